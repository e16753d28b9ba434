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

// Shows a message in an element and scrolls to it, or hides the element if there is none.
export function say(id, text) {
  if ($(id).textContent === text) return; // or a screen reader would repeat it
  Object.assign($(id), { textContent: text, hidden: !text }).scrollIntoView({ block: "nearest" });
}
