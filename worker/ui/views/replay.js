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

/** Each difference is "FIELD\nDIFF". The streams are put side by side instead. */
function differences(before, after, comparison) {
  const parts = comparison.differences.map((text) => {
    const [name, ...lines] = text.split("\n");
    const isStream = name === "stdout" || name === "stderr";
    const table =
      isStream && diffTable(["Recorded", "Replay"], before[name] ?? "", after[name] ?? "");
    return part(name, table || textBlock(lines.join("\n"), "difference.txt"));
  });
  const unreported = comparison.difference_count - parts.length;
  return [parts, unreported > 0 && h("p.aside", {}, `And ${unreported} more.`)];
}

/** Gives `{refusal}` if the gateway says why the two cannot be compared. */
function compare({ id, signal }) {
  return call(`runs/${id}/comparison`, { signal }).catch((error) => {
    if (error.status !== 409) throw error;
    return { refusal: error.message };
  });
}

/** @param {import("../main.js").Visit} visit */
export async function replayView(visit) {
  const { id, signal } = visit;
  const replayed = await call(`runs/${id}`, { signal });
  if (replayed.replay_of == null)
    return [heading("No replay"), h("p", {}, "This is no replay: ", runLink(replayed.run), ".")];
  const comparison = await compare(visit);
  const original = await call(`runs/${replayed.replay_of}`, { signal });
  const { refusal, same } = comparison;
  const job = original.job ?? {};
  return [
    heading(`Replay of run ${original.run}`, !refusal && badge(same ? "same" : "different")),
    refusal
      ? notice("warn", `They are not compared: ${refusal}.`)
      : section("Differences", differences(original.result ?? {}, replayed.result, comparison)),
    h("div.columns", {}, side("Recorded", original, job), side("Replay", replayed, job)),
  ];
}
