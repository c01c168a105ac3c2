// Shows a job's HTML or SVG in a frame with no scripts, no origin and no network.
// The frame's `sandbox` and the policy of frame.html enforce that. The page itself never parses the
// markup, since a few kilobytes of it can keep a parser busy for minutes.

import { h } from "../dom.js";
import { downloadButton } from "./download.js";

const MAX_CHARACTERS = 1_000_000;
const MAX_TAGS = 10_000;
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

const CONNECTING_TAG = /<(\/?)(?:a|area|link|meta|base|i?frame|object|embed)(?=[\s/>])/gi;
const REFUSED_ATTRIBUTE = /\s(?=on[a-z]+=|(?:src|srcset|href)=(?!["']?(?:#|data:image\/)))/gi;

/** No policy stops a browser from connecting ahead to the host of a link. <g> does nothing. */
function withoutLinks(markup) {
  return markup.replace(CONNECTING_TAG, "<$1g");
}

/** What this misses is still refused. It only keeps the refusals out of the console. */
function withoutRefusals(markup) {
  return markup
    .replace(/<[a-z][^<>]*/gi, (tag) => tag.replace(REFUSED_ATTRIBUTE, " data-"))
    .replace(/<script/gi, '<script type="text/plain"');
}

function countOf(pattern, markup) {
  return markup.match(pattern)?.length ?? 0;
}

function isBlank(markup) {
  const outsideScripts = markup.replace(/<(script|style).*?(?:<\/\1>|$)/gis, "");
  return !outsideScripts.replace(/<(?!img|svg)[^<>]*>/gi, "").trim();
}

// The page may not look inside the frame, so it can only estimate. The reader can drag its corner.
function estimateHeight(markup) {
  const rows = countOf(/<(?:tr|li|br)\b/gi, markup) + 2 * countOf(/<(?:p|h\d|pre)\b/gi, markup);
  const [image] = /<(?:svg|img)\b[^<>]*/i.exec(markup) ?? [];
  if (!image) return Math.max(1, rows) * ROW_PX;
  const [, height, unit] = /\sheight=["']([\d.]+)(pt|px|)["']/.exec(image) ?? [];
  return rows * ROW_PX + (height * (unit === "pt" ? 4 / 3 : 1) || MAX_HEIGHT_PX / 2);
}

function notShown(markup, reason) {
  const download = downloadButton("display.html", { content: markup });
  return h("p.aside", {}, `This display is not shown. ${reason} `, download);
}

export function sandboxedFrame(markup) {
  if (markup.length > MAX_CHARACTERS || countOf(/<[a-z]/gi, markup) > MAX_TAGS)
    return notShown(markup, "It is too large.");
  if (isBlank(markup)) return notShown(markup, "It shows nothing without its scripts.");
  const frame = h("iframe", { src: "frame.html", title: "A job's display, in a sandbox" });
  frame.addEventListener("load", () => {
    const sandbox = frame.contentDocument.querySelector("iframe[sandbox='']");
    sandbox.srcdoc = HEAD + withoutLinks(withoutRefusals(markup));
  });
  const box = h("div.frame", {}, frame);
  box.style.height = `${Math.min(estimateHeight(markup) + SPARE_PX, MAX_HEIGHT_PX)}px`;
  return box;
}
