// Element factories. They take only nodes and strings, so that message text is never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Sets `attributes` (`on*` are event listeners; false and nullish values are skipped) and `children`; returns `element`. */
function initElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Replaces the children of `element` with `children`, flattened and without falsy values; returns `element`. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Returns a new HTML element. The name and signature follow the hyperscript convention. */
export const h = (tag, attributes = {}, ...children) => initElement(document.createElement(tag), attributes, children);

/** Returns a new SVG element, with the same signature as `h`. */
export const svg = (tag, attributes = {}, ...children) =>
  initElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

/** Returns a button that calls `onclick` and does not submit its form. */
export const createButton = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, label);

/** Returns a form field: a label element with the text `label` around `control`. */
export const createField = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** Returns an option for a select or datalist. */
export const createOption = (value, label = value) => h("option", { value }, label);

/** Returns the placeholder for a view without content, with `title` and `description`. */
export const createEmptyState = (title, ...description) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, description));

/** Returns a form that calls `handleSubmit(event)` instead of navigating. */
export function createForm(attributes, handleSubmit, ...children) {
  /** Cancels the native submission and calls `handleSubmit`. */
  const onsubmit = (event) => {
    event.preventDefault();
    handleSubmit(event);
  };
  return h("form", { ...attributes, onsubmit }, children);
}

/** Returns `text` as children: `spans` through `renderSpan`, the rest through `renderGap`. Offsets are code points, as in the API. */
export function renderWithSpans(text, spans, renderSpan, renderGap = (segment) => segment) {
  const characters = Array.from(text);
  /** Returns the substring between two code point offsets; string indices would count UTF-16 units. */
  const sliceText = (start, end) => characters.slice(start, end).join("");
  const segments = spans.map(([start, end], index) =>
    [renderGap(sliceText(index ? spans[index - 1][1] : 0, start)), renderSpan(sliceText(start, end))]);
  return [segments, renderGap(sliceText(spans.length ? spans[spans.length - 1][1] : 0))];
}
