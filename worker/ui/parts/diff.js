// Two texts side by side, with the lines that differ marked.

import { h } from "../dom.js";
import { cut } from "../format.js";

const CONTEXT_LINES = 2;
const MAX_ROWS = 60;
const MAX_LINE = 300;

function linesOf(text) {
  return text === "" ? [] : text.replace(/\n$/, "").split("\n");
}

function commonStart(left, right) {
  let length = 0;
  while (length < left.length && left[length] === right[length]) length++;
  return length;
}

/** Pairs the lines in order, but so that a common ending lines up. A line is `[number, text]`. */
function pairing(left, right) {
  const rows = Math.max(left.length, right.length);
  const start = commonStart(left, right);
  const most = Math.min(left.length, right.length) - start;
  let ending = 0;
  while (ending < most && left.at(-1 - ending) === right.at(-1 - ending)) ending++;
  function lineAt(lines, row) {
    if (row < 0 || row >= rows) return null;
    if (row >= rows - ending) return [row - rows + lines.length + 1, lines.at(row - rows)];
    return row < lines.length - ending ? [row + 1, lines[row]] : null;
  }
  return { rows, start, at: (row) => [lineAt(left, row), lineAt(right, row)] };
}

function differs([left, right]) {
  return left?.[1] !== right?.[1];
}

function isNearChange(pairs, row) {
  for (let near = row - CONTEXT_LINES; near <= row + CONTEXT_LINES; near++)
    if (differs(pairs.at(near))) return true;
  return false;
}

function pairRow(pair) {
  const isChanged = differs(pair);
  const column = isChanged ? commonStart(pair[0]?.[1] ?? "", pair[1]?.[1] ?? "") : 0;
  // A long line is shown from just before its first difference.
  const from = column > MAX_LINE / 2 ? column - MAX_LINE / 10 : 0;
  const cells = pair.map((line, side) => {
    if (!line) return [h("td.line-number"), h("td")];
    const text = (from ? "…" : "") + cut(line[1].slice(from), MAX_LINE);
    const tag = side ? "ins" : "del";
    const cell = isChanged ? h(`td.${tag}`, {}, h(tag, {}, text)) : h("td", {}, text);
    return [h("td.line-number", {}, line[0]), cell];
  });
  return h("tr", {}, cells);
}

function gapRow(text) {
  return h("tr", {}, h("td.skipped", { colspan: 4 }, text));
}

function changedRows(pairs, first) {
  const rows = [];
  let next = 0;
  for (let row = Math.max(0, first - CONTEXT_LINES); row < pairs.rows; row++) {
    if (!isNearChange(pairs, row)) continue;
    if (rows.length >= MAX_ROWS) return [rows, gapRow("Later lines are not shown.")];
    if (row > next) rows.push(gapRow("⋯"));
    rows.push(pairRow(pairs.at(row)));
    next = row + 1;
  }
  return rows;
}

/**
 * Null if the texts have the same lines.
 * @param {[string, string]} titles
 * @param {number} [firstLine] Where to begin, if differences before it do not count.
 */
export function diffTable(titles, left, right, firstLine = 1) {
  const pairs = pairing(linesOf(left), linesOf(right));
  const rows = changedRows(pairs, Math.max(pairs.start, firstLine - 1));
  if (!rows.length) return null;
  const columns = titles.map(() => [h("col.line-number"), h("col")]);
  const head = titles.map((title) => h("th", { scope: "col", colspan: 2 }, title));
  return h(
    "table.diff",
    {},
    h("colgroup", {}, columns),
    h("thead", {}, h("tr", {}, head)),
    h("tbody", {}, rows),
  );
}
