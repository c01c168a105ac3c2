// How a program was judged: its cases, or its unit tests.

import { asObjects, h } from "../dom.js";
import * as format from "../format.js";
import { diffTable } from "./diff.js";
import { fileList } from "./files.js";
import { contentBlock, contentText, streamBlock, terminalBlock, textBlock } from "./text.js";
import { badge, folded, longList, part } from "./widgets.js";

function difference(given, outcome) {
  const expected = contentText(given, "expected_stdout");
  if (outcome.passed || expected == null || outcome.stdout == null) return null;
  // With a tolerance, earlier lines may differ and still be right.
  const firstLine = Number(/^line (\d+)/.exec(outcome.message)?.[1] ?? 1);
  return diffTable(["Expected", "Output"], expected, outcome.stdout, firstLine);
}

function caseDetails(given, outcome, run) {
  return [
    part("Message", textBlock(outcome.message, "message.txt")),
    part("Difference", difference(given, outcome)),
    h(
      "div.columns",
      {},
      part("Input", contentBlock(given, "stdin", run)),
      part("Expected", contentBlock(given, "expected_stdout", run)),
      // Its colours stay escapes, since they may be why it is wrong.
      part("Output", contentBlock(outcome, "stdout")),
    ),
    part("stderr", streamBlock(outcome, "stderr")),
    part("Arguments", textBlock(given.args, "args.json")),
    part("Files", fileList(given.files, run)),
  ];
}

/** Rows that unfold, with the failures first and the first of those open. */
function outcomeList(rows) {
  const failed = rows.filter((row) => row.hasFailed);
  const ordered = [...failed, ...rows.filter((row) => !row.hasFailed)];
  return longList(ordered, (row) => folded(row.summary(), row.details, row === failed[0]));
}

function summary(verdict, name, note) {
  return [badge(verdict), h("span.name", {}, name), h("span.muted", {}, note)];
}

export function caseList(job, result, run) {
  const given = asObjects(job.cases);
  const rows = asObjects(result.cases).map((outcome, index) => ({
    hasFailed: !outcome.passed,
    summary: () =>
      summary(
        outcome.verdict ?? outcome.status,
        outcome.name ?? `Case ${index + 1}`,
        format.duration(outcome.usage?.wall_ms),
      ),
    details: () => caseDetails(given[index] ?? {}, outcome, run),
  }));
  if (!rows.length) return null;
  const passed = rows.filter((row) => !row.hasFailed).length;
  const notRun = given.length - rows.length;
  const tally = `${format.count(passed)} of ${format.count(rows.length)} accepted`;
  return [
    h("p.aside", {}, tally, notRun > 0 && `, and ${format.count(notRun)} not run`),
    outcomeList(rows),
  ];
}

export function testList(result) {
  const rows = asObjects(result.tests).map((test) => ({
    hasFailed: test.status === "failed" || test.status === "error",
    summary: () => summary(test.status, format.cut(test.name, 300)),
    details: () => terminalBlock(test.message, "message.txt") ?? h("p.aside", {}, "No message."),
  }));
  return outcomeList(rows);
}
