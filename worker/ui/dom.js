// Makes elements. All text reaches the page through here, as text nodes and never as markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

// Controls and invisible formats, but for tabs, line ends, and the joiners that some scripts need.
const HIDDEN = /((?:(?![\t\n]|\u200c|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/gu;

function escapeCharacter(character) {
  const code = character.codePointAt(0);
  if (character === "\r") return "\\r";
  if (code < 0x100) return `\\x${code.toString(16).padStart(2, "0")}`;
  return `\\u${code.toString(16).padStart(4, "0")}`;
}

/** Writes hidden characters as escapes, for places that cannot hold an element. */
export function escapeHidden(text) {
  return text.replace(HIDDEN, (run) => [...run].map(escapeCharacter).join(""));
}

/** A JSON value as text. The audit has invalid jobs too, so any field may be of any type. */
export function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");
}

/** The objects in what should be a list of them. */
export function asObjects(value) {
  return Array.isArray(value) ? value.filter((item) => item && typeof item === "object") : [];
}

function appendText(parent, text) {
  for (const [index, piece] of text.split(HIDDEN).entries()) {
    if (index % 2) parent.append(h("span.escape", {}, escapeHidden(piece)));
    else if (piece) parent.append(piece);
  }
}

/** @param {Element} parent @param {...Child} children */
export function append(parent, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) parent.append(child);
    else if (child !== false && child != null) appendText(parent, asText(child));
  }
  return parent;
}

/** Replaces what an element holds. @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren();
  return append(parent, ...children);
}

function setUp(element, classes, attributes) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return element;
}

/**
 * @param {string} selector A tag and its classes, as in "p.note".
 * @param {Object} attributes A function is a listener, as in `onclick`.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return append(setUp(document.createElement(tag), classes, attributes), children);
}

/** As `h`, for the elements of a chart. */
export function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return append(setUp(element, classes, attributes), children);
}
