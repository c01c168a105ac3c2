// Shows a job's HTML or SVG in a frame with no scripts, no origin and no network.
// The frame's `sandbox` and the policy of frame.html enforce that.

import { h } from "../dom.js";
import { downloadButton } from "./download.js";

const MAX_CHARACTERS = 1_000_000;
const ROW_PX = 25;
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
      if (name.startsWith("on") || (URL_ATTRIBUTE.test(name) && !isInside))
        element.removeAttribute(name);
    }
  }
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
function estimateHeight(body, frameWidth) {
  const image = body.querySelector(":scope > svg");
  if (image) return svgHeight(image, frameWidth) + ROW_PX;
  if (body.querySelector("img, svg")) return MAX_HEIGHT_PX / 2;
  const rows = body.querySelectorAll("tr, li, br").length;
  const blocks = body.querySelectorAll("p, h1, h2, h3, h4, pre, caption").length;
  return (Math.max(1, rows + 2 * blocks) + 1) * ROW_PX;
}

function showIn(frame, markup) {
  // The page's own parser takes no string, by its policy.
  const parsed = new frame.contentWindow.DOMParser().parseFromString(markup, "text/html");
  removeWhatCannotWork(parsed);
  if (!parsed.body?.innerText.trim() && !parsed.querySelector("img, svg, table")) {
    frame.parentElement.replaceWith(notShown(markup, "It shows nothing without its scripts."));
    return;
  }
  const height = Math.min(estimateHeight(parsed.body, frame.clientWidth), MAX_HEIGHT_PX);
  frame.parentElement.style.height = `${height}px`;
  frame.contentDocument.querySelector("iframe[sandbox='']").srcdoc =
    HEAD + withoutLinkTags(parsed.documentElement.outerHTML);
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
