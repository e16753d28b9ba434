// Requests to the server. A failed one throws an Error with the HTTP `status`, which is 0 if no answer came.
const TOKEN = "tieout-token";

// The token lasts as long as the tab, so that a reload finds its result again.
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));

// This is XMLHttpRequest because fetch cannot tell how much of an upload has been sent.
export function request(method, path, { body, onProgress, responseType = "json" } = {}) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const fail = (message) => reject(Object.assign(new Error(message), { status: xhr.status }));
    xhr.open(method, path.replace(/^\//, ""));
    xhr.responseType = responseType;
    if (hasToken()) xhr.setRequestHeader("Authorization", `Bearer ${encodeHeader(sessionStorage.getItem(TOKEN))}`);
    if (onProgress) xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    xhr.onerror = xhr.onabort = () => fail("The server cannot be reached.");
    xhr.onload = () => {
      const detail = xhr.response?.detail;
      if (xhr.status < 400) resolve(xhr.response);
      else fail(typeof detail === "string" ? detail : `The server answered ${xhr.status}.`);
    };
    if (body === undefined || body instanceof FormData) return xhr.send(body);
    xhr.setRequestHeader("Content-Type", "application/json");
    xhr.send(JSON.stringify(body));
  });
}

// A token is ASCII. Anything else would make the browser throw, where the server should answer that it is wrong.
const encodeHeader = (text) => text.replace(/[^ -~]/g, "?");

// No answer, or a proxy's word that the server behind it is gone.
export const isDisconnected = (error) => [0, 502, 503, 504].includes(error.status);
