// A session as a notebook: its steps in order, a page at a time.

import { readRuns } from "../api.js";
import { asText, h } from "../dom.js";
import * as format from "../format.js";
import { link, runLink, urls } from "../links.js";
import {
  code,
  findingList,
  inputs,
  missingResultNotice,
  outputs,
  ranCode,
  sessionReplayHint,
} from "../parts/result.js";
import { badge, empty, heading, notice, pager } from "../parts/widgets.js";

const PAGE_SIZE = 20;
// What a step acts on, beside its code and its files.
const SUBJECT_FIELDS = ["interpreter", "process", "signal", "snapshot", "path", "paths", "to"];

function subject(job) {
  const names = SUBJECT_FIELDS.flatMap((name) => job[name] ?? []).map(asText);
  if (job.pid != null) names.unshift(`pid ${asText(job.pid)}`);
  return names.length > 0 && h("code", {}, format.cut(names.join(" "), 200));
}

function notKept(names) {
  return names?.length > 0 && ` Not kept: ${format.cut(names.join(", "), 1000)}.`;
}

function forkNotice(run) {
  const parent = link(urls.session(run.from_session_run), "another session");
  return notice(
    "busy",
    "Forked from ",
    parent,
    ", as it was after ",
    runLink(run.from_last_run),
    ".",
  );
}

function wakeNotice({ woke_from, worker, restored }) {
  const ended = restored?.processes_ended;
  return notice(
    "busy",
    woke_from === worker ? "The session woke here." : "The session woke here, on another worker.",
    notKept(restored?.not_kept),
    ended > 0 && ` Processes ended: ${ended}.`,
  );
}

function stateNotices(run, result) {
  const reached = result.access?.reached;
  return [
    run.from_session_run != null && forkNotice(run),
    run.woke_from != null && wakeNotice(run),
    result.state_lost && !run.restored && notice("warn", "The interpreter lost its variables."),
    result.not_kept?.length > 0 && notice("warn", notKept(result.not_kept)),
    reached?.length > 0 && h("p.aside", {}, `Reached ${reached.join(", ")}.`),
  ];
}

function stepHeader(run, job, result) {
  const isTurn = ranCode(run);
  const hasExited = run.op?.startsWith("process.") && result.running === false;
  return h(
    "header",
    {},
    h("h2", {}, isTurn ? (run.language ?? "turn") : run.op),
    subject(job),
    run.status !== "ok" && badge(run.status),
    hasExited && badge(`exit ${result.exit_code}`, result.exit_code ? "bad" : "plain"),
    h(
      "span.when",
      {},
      isTurn && h("span", {}, format.duration(run.wall_ms)),
      h("span", {}, format.time(run.started_at)),
      h("a.row-link", { href: urls.run(run.run) }, `run ${run.run}`),
    ),
  );
}

function step(run) {
  const [job, result] = [run.job ?? {}, run.result ?? {}];
  const body = [
    stateNotices(run, result),
    code(job, result),
    inputs(job, result, run.run),
    missingResultNotice(run),
    outputs(result, run.run),
    findingList(result),
  ];
  return h("li.card.step", {}, stepHeader(run, job, result), h("div.stack", {}, body));
}

/** @param {import("../main.js").Visit} visit */
export async function sessionView({ id, query: { cursor }, signal }) {
  const query = { session_run: id, order: "oldest", content: true, limit: PAGE_SIZE, cursor };
  const { runs, next } = await readRuns(query, signal);
  if (!runs.length) return [heading("Session"), empty("The audit has no steps of this session.")];
  const name = runs[0].session;
  const asList = h("a.button", { href: urls.runs({ session: name }) }, "As a list");
  return [
    heading(`Session ${name}`, null, asList),
    h("ol.stack.steps", {}, runs.map(step)),
    sessionReplayHint(id),
    pager(cursor && ["First steps", urls.session(id)], next && ["Later", urls.session(id, next)]),
  ];
}
