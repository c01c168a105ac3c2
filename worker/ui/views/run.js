// One run: what it was given, what came of it, and where it ran.

import { call } from "../api.js";
import { asText, h } from "../dom.js";
import * as format from "../format.js";
import { batchLink, filterLink, go, link, runLink, sessionLink, urls } from "../links.js";
import { save } from "../parts/download.js";
import { caseList, testList } from "../parts/judging.js";
import {
  code,
  findingList,
  inputs,
  missingResultNotice,
  outcomeBadge,
  outputs,
  ranCode,
  sessionReplayHint,
  usage,
} from "../parts/result.js";
import { codeBlock, contentBlock, textBlock } from "../parts/text.js";
import { actionButton, button, empty, facts, folded, heading, section } from "../parts/widgets.js";

const POLL_MS = 1000;
// These have no result of the program to compare with.
const NOT_REPLAYED = ["invalid", "rejected", "expired", "cancelled", "system_error"];

async function replay(number, signal) {
  const answer = await call(`runs/${number}/replay`, { method: "POST", signal });
  if (answer.run == null) throw new Error("the audit does not have the replay; try again");
  go(urls.replay(answer.run));
}

function actions(run, { access, signal }) {
  const canRun = access.runs_jobs && run.result && run.session == null;
  const canReplay = canRun && !NOT_REPLAYED.includes(run.status);
  const canEdit = canRun && typeof run.job?.code === "string";
  return [
    canReplay && actionButton("Replay", () => replay(run.run, signal)),
    run.session_run != null && sessionReplayHint(run.run),
    canEdit && h("a.button", { href: urls.tryIt(run.run) }, "Edit and run"),
    button("Download JSON", () => save(`run-${run.run}.json`, asText(run))),
  ];
}

function aboutRun(run, result) {
  const comparison = run.replay_of != null && link(urls.replay(run.run), "compare");
  return facts({
    "Job id": filterLink("id", run.id),
    Status: run.verdict && run.status,
    Attempt: run.attempt > 1 && run.attempt,
    Started: `${format.time(run.started_at)} UTC`,
    Language: [run.language, result.version].filter(Boolean).join(" "),
    Step: run.op,
    Session: sessionLink(run),
    Batch: batchLink(run),
    Task: filterLink("task", run.task),
    Score: run.score,
    Tenant: run.tenant,
    User: filterLink("user", run.user_id),
    Agent: filterLink("agent", run.agent_id),
    "Replay of": comparison && [runLink(run.replay_of), " (", comparison, ")"],
    Worker: run.worker,
    Image: run.image && h("code", { title: run.image }, format.cut(run.image, 19)),
    Packages: result.dependencies?.resolved.join(", "),
  });
}

function accessFacts({ access }) {
  if (!access) return null;
  return facts({
    Network: access.network.allow?.join(", ") ?? access.network,
    Secrets: access.secrets.join(", "),
    Volumes: access.volumes.map((volume) => volume.name).join(", "),
    GPUs: access.gpus,
    Reached: access.reached?.join(", "),
    Refused: access.refused?.join(", "),
    Unreachable: access.unreachable?.join(", "),
  });
}

function content(run, job, result) {
  const judged = [
    section("Cases", caseList(job, result, run.run)),
    section("Tests", testList(result)),
  ];
  const hasNothingElse = run.result && !judged.some(Boolean);
  return [
    missingResultNotice(run),
    section("Code", code(job, result), inputs(job, result, run.run)),
    section("The message, which was not a job", !run.job && contentBlock(run, "job")),
    judged,
    section("Output", outputs(result, run.run)) ??
      (hasNothingElse && section("Output", empty("It printed nothing."))),
    section("Findings", findingList(result)),
    section("Checker", codeBlock(job.checker?.code)),
    run.job &&
      h(
        "div.card",
        {},
        folded("The job as JSON", () => textBlock(job, "job.json")),
      ),
  ];
}

function reloadOnceFinished(run, signal) {
  const timer = setTimeout(async () => {
    // Its summary is enough, and the job may be large.
    const page = await call("runs", { query: { id: run.id }, signal }).catch(() => null);
    if (signal.aborted) return;
    if (page?.runs.some((each) => each.run === run.run && each.status !== "running"))
      go(location.hash);
    else reloadOnceFinished(run, signal);
  }, POLL_MS);
  signal.onabort = () => clearTimeout(timer);
}

/** @param {import("../main.js").Visit} visit */
export async function runView(visit) {
  const run = await call(`runs/${visit.id}`, { signal: visit.signal });
  const [job, result] = [run.job ?? {}, run.result ?? {}];
  if (run.status === "running") reloadOnceFinished(run, visit.signal);
  const used = { usage: ranCode(run) ? run : {}, exit_code: run.exit_code, signal: result.signal };
  const side = [
    section("Run", aboutRun(run, result)),
    section("Usage", facts(usage(used))),
    section("Access", accessFacts(result)),
    section("Limits", facts(run.limits ?? {})),
  ];
  return [
    heading(`Run ${run.run}`, outcomeBadge(run), actions(run, visit)),
    h(
      "div.with-side",
      {},
      h("div.stack", {}, content(run, job, result)),
      h("aside.stack", {}, side),
    ),
  ];
}
