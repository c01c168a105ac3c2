// The files of a job or a result, and what a turn displayed.

import { asObjects, asText, escapeHidden, h } from "../dom.js";
import * as format from "../format.js";
import { decodeBase64, downloadButton } from "./download.js";
import { sandboxedFrame } from "./frame.js";
import { codeBlock, contentText, textBlock } from "./text.js";
import { folded, longList } from "./widgets.js";

const RASTER_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TEXT_TYPES = ["text/markdown", "text/latex", "application/json", "text/plain"];
const PICTURES_AT_ONCE = 10;
const SAMPLE_CHARACTERS = 1024;

function image(type, base64, description) {
  return h("img.picture", { src: `data:${type};base64,${base64}`, alt: escapeHidden(description) });
}

function display(forms) {
  const raster = RASTER_TYPES.find((type) => typeof forms[type] === "string");
  if (raster) return image(raster, forms[raster], format.cut(asText(forms["text/plain"]), 200));
  const markup = forms["image/svg+xml"] ?? forms["text/html"];
  if (typeof markup === "string") return sandboxedFrame(markup);
  return textBlock(forms[TEXT_TYPES.find((type) => type in forms)] ?? forms, "display.txt");
}

export function displayList(displays) {
  return longList(asObjects(displays), (forms) => h("div", {}, display(forms)), PICTURES_AT_ONCE);
}

function picture(file) {
  const content = RASTER_TYPES.includes(file.mime)
    ? image(file.mime, file.content_base64, file.path)
    : sandboxedFrame(contentText(file, "content"));
  return h("figure", {}, content, h("figcaption", {}, file.path));
}

/** The result's images, but for those that its displays have. */
export function pictureList({ files, displays }) {
  const pictures = asObjects(files).filter(
    (file) =>
      [...RASTER_TYPES, "image/svg+xml"].includes(file.mime) &&
      file.content_base64 &&
      !(displays && /^figure-\d+\./.test(file.path)),
  );
  return longList(pictures, picture, PICTURES_AT_ONCE);
}

/** An upload comes in base64 and with no type, even if it is code. */
function isText({ content, content_base64 }) {
  if (content || !content_base64) return Boolean(content);
  try {
    const sample = decodeBase64(content_base64.slice(0, SAMPLE_CHARACTERS));
    new TextDecoder("utf-8", { fatal: true }).decode(sample, { stream: true });
    return !sample.includes(0);
  } catch {
    return false;
  }
}

function sizeOf({ size, content_base64: base64 }) {
  if (typeof size === "number") return size;
  if (typeof base64 !== "string") return null;
  return Math.floor((base64.length * 3) / 4) - base64.slice(-2).replace(/[^=]/g, "").length;
}

function fileRow(file, run) {
  const path = asText(file.path);
  const about = [
    file.delete === true && "deleted",
    file.type !== "file" && file.type,
    file.mime !== "application/octet-stream" && file.mime,
    format.size(sizeOf(file)),
    typeof file.offset === "number" &&
      file.offset > 0 &&
      `a piece, from byte ${format.count(file.offset)}`,
    file.target != null && `→ ${asText(file.target)}`,
    file.omitted && "too large to keep",
  ].filter(Boolean);
  const name = [
    h("code", {}, format.cut(path, 300)),
    h("span.muted", {}, format.cut(about.map(asText).join(" · "), 300)),
  ];
  const left = isText(file)
    ? folded(name, () => codeBlock(contentText(file, "content")))
    : h("div.plain-row", {}, name);
  return h("div.file", {}, left, downloadButton(path, file, run));
}

export function fileList(files, run) {
  return longList(asObjects(files), (file) => fileRow(file, run));
}
