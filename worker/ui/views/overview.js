// Charts of rate, latency and failures, and the workers and queues as they are now.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { go, urls } from "../links.js";
import { timeChart } from "../parts/chart.js";
import {
  badge,
  button,
  empty,
  errorNotice,
  figures,
  folded,
  heading,
  meter,
  section,
  table,
} from "../parts/widgets.js";

const PERIOD_MINUTES = { "15m": 15, "1h": 60, "6h": 360, "1d": 1440, "7d": 10080, "30d": 43200 };
const DEFAULT_PERIOD = "1h";

const RUNS = { name: "Runs", tone: "busy", value: (bucket) => bucket.runs };
const FAILED = { name: "Failed", tone: "bad", value: (bucket) => bucket.failed };
const MEDIAN = { name: "Median", tone: "busy", value: (bucket) => bucket.wall_ms_p50 };
const SLOW = { name: "95th percentile", tone: "warn", value: (bucket) => bucket.wall_ms_p95 };

const WORKER_COLUMNS = [
  { title: "Worker", cell: (worker) => worker.name, kind: "long" },
  { title: "State", cell: ({ state }) => badge(state, state === "running" ? "good" : "warn") },
  { title: "Busy", cell: (worker) => `${worker.busy_slots} of ${worker.slots}`, kind: "number" },
  { title: "", cell: (w) => meter(w.busy_slots / w.slots, "busy"), kind: "rest optional" },
  { title: "Containers", cell: (worker) => worker.containers, kind: "number optional" },
  { title: "Up", cell: (w) => format.duration(w.uptime_s * 1000), kind: "number optional" },
  { title: "Version", cell: (worker) => worker.version, kind: "optional" },
];

const QUEUE_COLUMNS = [
  { title: "Queue", cell: (queue) => queue.name, kind: "rest" },
  { title: "Waiting", cell: (queue) => format.count(queue.waiting), kind: "number" },
  { title: "Consumers", cell: (queue) => format.count(queue.consumers), kind: "number" },
];

/** @returns {import("../parts/chart.js").Chart[]} */
function chartsFor(step) {
  const each = `per ${format.duration(step)}`;
  return [
    { title: `Runs ${each}`, kind: "bars", series: [RUNS], label: format.count },
    { title: "Wall time", kind: "lines", series: [SLOW, MEDIAN], label: format.duration },
    { title: `Failures ${each}`, kind: "bars", series: [FAILED], label: format.count },
  ];
}

/** @returns {import("../parts/chart.js").Timeline} */
function timelineOf(stats, period) {
  const step = stats.bucket_s * 1000;
  const buckets = stats.buckets.map((bucket) => ({ ...bucket, at: Date.parse(bucket.at) }));
  // The browser's clock may be off, and no bucket may fall outside.
  const end = Math.max(Date.now(), buckets.at(-1).at + step);
  const start = Math.min(end - PERIOD_MINUTES[period] * 60_000, buckets[0].at);
  return { start, end, step, buckets };
}

function chartsAsTable(charts, { buckets }) {
  const values = charts.flatMap(({ series, label }) =>
    series.map(({ name, value }) => ({
      title: name,
      cell: (b) => label(value(b)),
      kind: "number",
    })),
  );
  const columns = [{ title: "From (UTC)", cell: (bucket) => format.time(bucket.at) }, ...values];
  const withRuns = buckets.filter((bucket) => bucket.runs);
  return table("The charts' figures", columns, withRuns);
}

function activity(stats, period, signal) {
  const { total } = stats;
  if (!total.runs) return h("div.card", {}, empty("Nothing ran in this period."));
  const timeline = timelineOf(stats, period);
  const charts = chartsFor(timeline.step);
  const drawn = charts.map((chart) => timeChart(chart, timeline, signal));
  const asTable = folded("The charts as a table", () => chartsAsTable(charts, timeline));
  return [
    figures({
      Runs: format.count(total.runs),
      Failed: `${format.count(total.failed)} (${format.percent(total.failed / total.runs)})`,
      "Median time": format.duration(total.wall_ms_p50),
      "95th percentile": format.duration(total.wall_ms_p95),
    }),
    h("div.columns", {}, drawn),
    h("div.card", {}, asTable),
  ];
}

function fleet({ workers, queues }) {
  return h(
    "div.with-side",
    {},
    section("Workers", table("Workers", WORKER_COLUMNS, workers) ?? empty("No worker answers.")),
    section(
      "Queues",
      table("Queues", QUEUE_COLUMNS, queues) ?? empty("The broker has given none."),
    ),
  );
}

function periodLinks(chosen) {
  const links = Object.keys(PERIOD_MINUTES).map((since) => {
    const attributes = { href: urls.overview({ since }), id: `period-${since}` };
    return h("a", { ...attributes, "aria-current": since === chosen && "true" }, since);
  });
  return h("nav.segments", { "aria-label": "Period" }, links);
}

/** @param {import("../main.js").Visit} visit */
export async function overviewView({ query, signal }) {
  const since = Object.hasOwn(PERIOD_MINUTES, query.since) ? query.since : DEFAULT_PERIOD;
  // Each half is of use without the other, and the workers take a moment to answer.
  const now = h("div", {}, empty("Asking the workers…"));
  call("status", { signal })
    .then(fleet, errorNotice)
    .then((content) => fill(now, content));
  const past = await call("stats", { query: { since }, signal }).then(
    (stats) => activity(stats, since, signal),
    errorNotice,
  );
  const refresh = button("Refresh", () => go(location.hash), { id: "refresh" });
  return [heading("Overview", null, [periodLinks(since), refresh]), past, now];
}
