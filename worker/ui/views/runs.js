// The list of runs, with its filters.

import { readRuns } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { batchLink, filterLink, go, link, sessionLink, urls } from "../links.js";
import { outcomeBadge } from "../parts/result.js";
import {
  badge,
  empty,
  errorNotice,
  field,
  heading,
  pager,
  select,
  table,
} from "../parts/widgets.js";

const PAGE_SIZE = 50;
const STATUSES = `ok error compile_error timeout memory_limit cancelled expired rejected invalid
  dependency_error system_error running abandoned interrupted`.split(/\s+/);
const VERDICTS = `accepted wrong_answer time_limit memory_limit output_limit runtime_error
  checker_error compile_error`.split(/\s+/);

const FILTERS = [
  { name: "since", label: "Since", placeholder: "2h, today" },
  { name: "until", label: "Until", placeholder: "2030-01-31 09:30" },
  { name: "status", label: "Status", choices: STATUSES },
  { name: "verdict", label: "Verdict", choices: VERDICTS },
  { name: "language", label: "Language" },
  { name: "tenant", label: "Tenant" },
  { name: "user", label: "User" },
  { name: "agent", label: "Agent" },
  { name: "batch", label: "Batch" },
  { name: "task", label: "Task" },
  { name: "session", label: "Session" },
  { name: "id", label: "Job id" },
];

function preview(run) {
  if (run.erased_at) return badge("erased");
  const code = run.code_preview?.trim().replace(/\s*\n\s*/g, " ↵ ");
  return code ? h("code", {}, code) : h("span.muted", {}, run.op);
}

const COLUMNS = [
  { title: "Run", cell: (run) => h("a.row-link", { href: urls.run(run.run) }, run.run) },
  { title: "Started (UTC)", cell: (run) => format.time(run.started_at), kind: "optional" },
  { title: "Outcome", cell: outcomeBadge },
  { title: "Language", cell: (run) => run.language, kind: "short optional" },
  { title: "Code", cell: preview, kind: "rest" },
  { title: "User", cell: (run) => filterLink("user", run.user_id), kind: "short optional" },
  { title: "Agent", cell: (run) => filterLink("agent", run.agent_id), kind: "short optional" },
  {
    title: "Session or batch",
    cell: (run) => sessionLink(run) ?? batchLink(run),
    kind: "short optional",
  },
  { title: "Time", cell: (run) => format.duration(run.wall_ms), kind: "number optional" },
];

function filterField({ name, label, placeholder, choices }, value) {
  const attributes = { name, id: `filter-${name}` };
  if (!choices) return field(label, h("input", { ...attributes, placeholder, value }));
  const options = [["", "any"], ...choices.map((choice) => [choice, choice])];
  return field(label, select(attributes, options, value));
}

function filterForm(filters) {
  function onsubmit(event) {
    event.preventDefault();
    go(urls.runs(Object.fromEntries(new FormData(event.target))));
  }
  const used = FILTERS.filter(({ name }) => filters[name]).length;
  const form = h(
    "form.filters",
    { onsubmit, role: "search", autocomplete: "off", spellcheck: "false" },
    FILTERS.map((filter) => filterField(filter, filters[filter.name])),
    h(
      "div.actions",
      {},
      h("button.primary", { id: "apply" }, "Apply"),
      used > 0 && h("a.button", { href: urls.runs() }, "Clear"),
    ),
  );
  // On a narrow screen the fields alone would fill it.
  const open = matchMedia("(min-width: 720px)").matches || used > 0;
  return h("details.card", { open }, h("summary", {}, "Filters", used > 0 && ` (${used})`), form);
}

function whyEmpty(filters, cursor, next) {
  // With several filters, the gateway looks through only so many runs for one page.
  if (next) return "No match so far. There are older runs to search.";
  if (cursor) return "No older run matches.";
  if (Object.keys(filters).length) return "No run matches these filters.";
  return ["Nothing has run yet. ", link(urls.tryIt(), "Try a job"), "."];
}

function runList({ runs, next }, filters, cursor) {
  return [
    h("div.card", {}, table("Runs", COLUMNS, runs) ?? empty(whyEmpty(filters, cursor, next))),
    pager(
      cursor && ["Newest", urls.runs(filters)],
      next && [
        runs.length < PAGE_SIZE ? "Search older runs" : "Older",
        urls.runs({ ...filters, cursor: next }),
      ],
    ),
  ];
}

/** @param {import("../main.js").Visit} visit */
export async function runsView({ query, signal }) {
  const { cursor, ...filters } = query;
  const list = await readRuns({ ...query, limit: PAGE_SIZE }, signal).then(
    (page) => runList(page, filters, cursor),
    (error) => {
      // The form stays, so that the reader can mend a filter.
      if (error.status !== 400 && error.status !== 504) throw error;
      return errorNotice(error);
    },
  );
  const batch = filters.batch && h("a.button", { href: urls.batch(filters.batch) }, "Pass rates");
  return [heading("Runs", null, batch), filterForm(filters), list];
}
