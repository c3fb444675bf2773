// Small helpers for the page's elements.

export const $ = (selector) => document.querySelector(selector);
export const queryAll = (selector) => [...document.querySelectorAll(selector)];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const getRadioValue = (name) => $(`[name=${name}]:checked`).value;
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function setRadioValue(name, value) {
  $(`[name=${name}][value=${value}]`).checked = true;
}

export function createElement(tag, properties = {}, style = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  return node;
}

// Calls `onMove` for the pointer that went down in `event`, and `onEnd` when it is released.
export function trackPointer(event, onMove, onEnd = () => {}) {
  const target = event.currentTarget;
  const controller = new AbortController();
  const addListener = (type, listener) =>
    target.addEventListener(type, (next) => next.pointerId === event.pointerId && listener(next), { signal: controller.signal });
  event.stopPropagation();
  target.setPointerCapture(event.pointerId);
  addListener("pointermove", onMove);
  addListener("lostpointercapture", () => {
    controller.abort();
    onEnd();
  });
}

export function onFileChosen(input, handleFile) {
  input.onchange = () => {
    if (input.files.length) handleFile(input.files[0]);
    input.value = ""; // so that the same file can be chosen again
  };
}
