// Blocks of users' text. A long one is shown a piece at a time, so that no size stalls the page.

import { append, asText, fill, h } from "../dom.js";
import * as format from "../format.js";
import { decodeBase64, downloadButton, save } from "./download.js";
import { terminalPainter } from "./terminal.js";
import { button } from "./widgets.js";

const FIRST_PIECE = { characters: 8_000, lines: 200 };
const LATER_PIECE = { characters: 50_000, lines: 2_000 };
const ENDING = { characters: 2_000, lines: 12 };

function endOfPiece(text, start, { characters, lines }) {
  const piece = text.slice(start, start + characters);
  const kept = piece.split("\n", lines + 1);
  if (kept.length === 1 || (kept.length <= lines && piece.length < characters))
    return start + piece.length;
  return start + kept.slice(0, -1).join("\n").length + 1;
}

function endingOf(text) {
  return text.slice(-ENDING.characters).split("\n").slice(-ENDING.lines).join("\n");
}

/** `addPiece` adds the next piece of the text to the `pre`, and `drawEnding` draws its last lines. */
function inPieces(pre, text, name, addPiece, drawEnding = (last) => last) {
  let shown = 0;
  const ending = h("pre");
  const left = h("span");
  const more = button("Show more", () => addNext(LATER_PIECE));
  const all = button("Download all", () => save(name, text));
  const rest = h("div", {}, h("div.gap", {}, left, more, all), ending);
  function addNext(limits) {
    const end = endOfPiece(text, shown, limits);
    addPiece(text.slice(shown, end));
    shown = end;
    const last = endingOf(text.slice(shown));
    const hidden = text.length - shown - last.length;
    fill(left, `${format.plural(hidden, "character")} not shown`);
    fill(ending, drawEnding(last));
    if (hidden) return;
    if (last) addPiece(last);
    rest.remove();
    if (limits === LATER_PIECE) pre.focus({ preventScroll: true });
  }
  const block = h("div.block", {}, pre, rest);
  addNext(FIRST_PIECE);
  return block;
}

/** Any value as a block of text, or null if there is none. `name` is for its download. */
export function textBlock(value, name) {
  if (value == null || value === "") return null;
  const pre = h("pre", { tabindex: -1 });
  return inPieces(pre, asText(value), name, (piece) => append(pre, piece));
}

/** As `textBlock`, for what a program printed, with its colours. */
export function terminalBlock(value, name) {
  if (value == null || value === "") return null;
  const pre = h("pre", { tabindex: -1 });
  const paint = terminalPainter();
  const addPiece = (piece) => append(pre, paint(piece));
  return inPieces(pre, asText(value), name, addPiece, (last) => terminalPainter()(last));
}

/** As `textBlock`, with line numbers. `markedLine` is where an exception was raised. */
export function codeBlock(value, markedLine) {
  if (value == null || value === "") return null;
  const pre = h("pre.code", { tabindex: -1 });
  let number = 0;
  let line = null;
  return inPieces(pre, asText(value), "code.txt", (piece) => {
    for (const text of piece.split(/(?<=\n)/)) {
      if (!line) {
        number++;
        line = h(number === markedLine ? "mark.line" : "span.line", { "data-number": number });
        pre.append(line);
      }
      append(line, text);
      if (text.endsWith("\n")) line = null;
    }
  });
}

/** The text of a field such as `stdin`, which may be in base64. Null if it is a blob or absent. */
export function contentText(owner, name) {
  if (owner[name] != null) return asText(owner[name]);
  const base64 = owner[`${name}_base64`];
  try {
    return base64 == null ? null : new TextDecoder().decode(decodeBase64(base64));
  } catch {
    return asText(base64);
  }
}

/** Such a field as a block, with a download of its exact bytes if those are not text. */
export function contentBlock(owner, name, run, makeBlock = textBlock) {
  const file = { content_base64: owner[`${name}_base64`], blob: owner[`${name}_blob`] };
  const download = downloadButton(name, file, run);
  const block = makeBlock(contentText(owner, name), `${name}.txt`);
  if (!download) return block;
  const label = file.blob == null ? "The exact bytes" : "Stored as a blob";
  return [block, h("p.aside", {}, label, " ", download)];
}

/** As `contentBlock`, for `stdout` or `stderr`. */
export function streamBlock(result, name) {
  return contentBlock(result, name, null, terminalBlock);
}
