// A run and its replay, side by side.

import { call } from "../api.js";
import { h } from "../dom.js";
import { runLink } from "../links.js";
import { diffTable } from "../parts/diff.js";
import { caseList, testList } from "../parts/judging.js";
import { missingResultNotice, outcomeBadge, outputs, usage } from "../parts/result.js";
import { textBlock } from "../parts/text.js";
import { badge, facts, heading, notice, part, section } from "../parts/widgets.js";

function side(title, run, job) {
  const result = run.result ?? {};
  return section(
    [title, runLink(run.run), outcomeBadge(run.result ?? run)],
    missingResultNotice(run),
    facts({ Score: result.score, ...usage(result) }),
    part("Cases", caseList(job, result, run.run)),
    part("Tests", testList(result)),
    outputs(result, run.run),
  );
}

/** The streams side by side, and then what else the gateway reported, each as "FIELD\nDIFF". */
function differences(before, after, reported = []) {
  const parts = new Map();
  for (const name of before && after ? ["stdout", "stderr"] : [])
    parts.set(name, diffTable(["Recorded", "Replay"], before[name], after[name]));
  for (const text of reported) {
    const [name, ...lines] = text.split("\n");
    if (!parts.get(name)) parts.set(name, textBlock(lines.join("\n"), "difference.txt"));
  }
  return [...parts].map(([name, content]) => part(name, content));
}

async function replayedRun(original, { query, signal }) {
  if (!query.with) return history.state?.result && { result: history.state.result };
  const run = await call(`runs/${encodeURIComponent(query.with)}`, { signal });
  return run.replay_of === original.run && run;
}

/** @param {import("../main.js").Visit} visit */
export async function replayView(visit) {
  const original = await call(`runs/${visit.id}`, { signal: visit.signal });
  const replayed = await replayedRun(original, visit);
  const title = `Replay of run ${original.run}`;
  if (!replayed)
    return [heading(title), notice("warn", "This is no replay of ", runLink(original.run), ".")];

  // The gateway's judgement is not stored, so only the tab that asked for the replay has it.
  const judgement = history.state;
  const unreported = judgement && judgement.difference_count - judgement.differences.length;
  const job = original.job ?? {};
  return [
    heading(title, judgement && badge(judgement.same ? "same" : "different")),
    section(
      "Differences",
      differences(original.result, replayed.result, judgement?.differences),
      unreported > 0 && h("p.aside", {}, `And ${unreported} more.`),
    ),
    h("div.columns", {}, side("Recorded", original, job), side("Replay", replayed, job)),
  ];
}
