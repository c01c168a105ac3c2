// Shows a job's HTML or SVG in a frame with no scripts, no origin and no network.
// The frame's `sandbox` and the policy of frame.html enforce that.

import { h } from "../dom.js";
import { downloadButton } from "./download.js";

const MAX_CHARACTERS = 1_000_000;
const ROW_PX = 25;
// For the margins and a scroll bar.
const SPARE_PX = 36;
const MAX_HEIGHT_PX = 640;

// Tables look as they do in a notebook.
const HEAD = `<!doctype html><meta charset="utf-8"><style>
  :root { color-scheme: light dark; font: 13px/18px system-ui, sans-serif; }
  body { margin: 8px; }
  table { border: 0; border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { border: 0; padding: 3.5px 10px; text-align: right; white-space: nowrap; }
  thead { border-bottom: 1px solid #8888; }
  tbody tr:nth-child(odd) { background: #8882; }
  body > svg { max-width: 100%; height: auto; background: white; }
</style>`;

const INERT_ELEMENTS = "script, link, meta, base, iframe, frame, object, embed, audio, video";
const URL_ATTRIBUTE = /^(?:.*:)?(?:href|src|srcset|action|background|poster|ping)$/;

// What could not work in the frame would only leave holes, and links that lead to an error.
function removeWhatCannotWork(parsed) {
  for (const element of parsed.querySelectorAll(INERT_ELEMENTS)) element.remove();
  for (const element of parsed.querySelectorAll("*")) {
    for (const { name, value } of [...element.attributes]) {
      const isInside = element.localName !== "a" && /^(?:#|data:image\/)/.test(value);
      if (URL_ATTRIBUTE.test(name) && !isInside) element.removeAttribute(name);
    }
  }
}

// Handlers cannot run, but parsing one logs a violation. Some libraries' tables have hundreds.
function withoutHandlers(markup) {
  return markup.replace(/<[a-z][^<>]*/gi, (tag) => tag.replace(/\son(?=[a-z]+=)/gi, " data-on"));
}

// No policy stops <link rel=preconnect>, and markup can be made to parse differently a second time.
function withoutLinkTags(markup) {
  return markup.replace(/<(?=link|i?frame)/gi, "&lt;");
}

function svgHeight(image, frameWidth) {
  const toPx = (length) => Number.parseFloat(length) * (length?.endsWith("pt") ? 4 / 3 : 1);
  const [width, height] = ["width", "height"].map((name) => toPx(image.getAttribute(name)));
  return height * Math.min(1, frameWidth / width) || MAX_HEIGHT_PX / 2;
}

// The page may not look inside the frame, so it can only estimate. The reader can drag its corner.
function estimateHeight(parsed, frameWidth) {
  const image = [...parsed.children].find((child) => child.localName === "svg");
  if (image) return svgHeight(image, frameWidth);
  if (parsed.querySelector("img, svg")) return MAX_HEIGHT_PX / 2;
  const rows = parsed.querySelectorAll("tr, li, br").length;
  const blocks = parsed.querySelectorAll("p, h1, h2, h3, h4, pre, caption").length;
  return Math.max(1, rows + 2 * blocks) * ROW_PX;
}

function isBlank(parsed) {
  const hasText = (node) =>
    node.nodeType === Node.TEXT_NODE
      ? node.data.trim() !== ""
      : node.localName !== "style" && [...node.childNodes].some(hasText);
  return !hasText(parsed) && !parsed.querySelector("img, svg, table");
}

function showIn(frame, markup) {
  // A template's content is inert. It is the frame's, as the page's policy forbids parsing.
  const template = frame.contentDocument.createElement("template");
  template.innerHTML = withoutHandlers(markup);
  const parsed = template.content;
  removeWhatCannotWork(parsed);
  if (isBlank(parsed)) {
    frame.parentElement.replaceWith(notShown(markup, "It shows nothing without its scripts."));
    return;
  }
  const height = Math.min(estimateHeight(parsed, frame.clientWidth) + SPARE_PX, MAX_HEIGHT_PX);
  frame.parentElement.style.height = `${height}px`;
  frame.contentDocument.querySelector("iframe[sandbox='']").srcdoc =
    HEAD + withoutLinkTags(template.innerHTML);
}

function notShown(markup, reason) {
  const download = downloadButton("display.html", { content: markup });
  return h("p.aside", {}, `This HTML is not shown. ${reason} `, download);
}

export function sandboxedFrame(markup) {
  if (markup.length > MAX_CHARACTERS) return notShown(markup, "It is too large.");
  const frame = h("iframe", { src: "frame.html", title: "A job's display, in a sandbox" });
  frame.addEventListener("load", () => showIn(frame, markup));
  return h("div.frame", {}, frame);
}
