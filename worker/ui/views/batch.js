// A batch: its verdicts, its pass rates and its tasks.

import { call } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { link, urls } from "../links.js";
import {
  badge,
  figures,
  heading,
  meter,
  notice,
  section,
  table,
  toneOf,
} from "../parts/widgets.js";

/** How many runs have each verdict or status. `filter` is which of the two. */
function tally(batch, filter, counts) {
  const href = (name) => urls.runs({ batch: batch.batch, [filter]: name });
  const columns = [
    { title: "Outcome", cell: ([name]) => badge(name) },
    { title: "Runs", cell: ([name, n]) => link(href(name), format.count(n)), kind: "number" },
    { title: "Share", cell: ([, n]) => format.percent(n / batch.runs), kind: "number" },
    { title: "", cell: ([name, n]) => meter(n / batch.runs, toneOf(name)), kind: "rest" },
  ];
  const rows = Object.entries(counts).sort((a, b) => b[1] - a[1]);
  return table(`Runs by ${filter}`, columns, rows);
}

function taskTable({ batch, tasks }) {
  const rate = (task) => task.passed / task.samples;
  const name = ({ task }) => (task == null ? "(none)" : link(urls.runs({ batch, task }), task));
  const columns = [
    { title: "Task", cell: name, kind: "long" },
    { title: "Samples", cell: (task) => format.count(task.samples), kind: "number" },
    { title: "Passed", cell: (task) => format.count(task.passed), kind: "number" },
    { title: "Rate", cell: (task) => format.percent(rate(task)), kind: "number" },
    { title: "", cell: (task) => meter(rate(task), "good"), kind: "rest optional" },
  ];
  const lowestFirst = tasks.toSorted((a, b) => (rate(a) || 0) - (rate(b) || 0));
  return table("Tasks", columns, lowestFirst);
}

/** @param {import("../main.js").Visit} visit */
export async function batchView({ id, signal }) {
  const batch = await call(`batches/${encodeURIComponent(id)}`, { signal });
  const all = h("a.button", { href: urls.runs({ batch: id }) }, "Its runs");
  const top = heading(`Batch ${id}`, null, all);
  const rates = Object.entries(batch.pass_at).map(([k, rate]) => [
    `pass@${k}`,
    format.percent(rate),
  ]);
  return [
    top,
    figures({
      Runs: format.count(batch.runs),
      Passed: format.count(batch.passed),
      ...Object.fromEntries(rates),
    }),
    h(
      "div.columns",
      {},
      section("Verdicts", tally(batch, "verdict", batch.verdicts)),
      section("Statuses", tally(batch, "status", batch.statuses)),
    ),
    section(
      "Tasks, the lowest rate first",
      batch.truncated && notice("warn", "Not all tasks are here. sandq audit stats has the rest."),
      taskTable(batch),
    ),
  ];
}
