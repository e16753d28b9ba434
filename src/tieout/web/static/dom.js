// Building the page. Whatever comes from a file or the database goes into it as text, never as markup.
export const $ = (id) => document.getElementById(id);
export const number = (count) => count?.toLocaleString("en-US") ?? "";
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);

// `properties` is an object of DOM properties, or just a class name.
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...children);
  return element;
}

// Sets an element's text, and hides it if there is none.
export function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader would repeat it
  $(id).hidden = !text;
}
