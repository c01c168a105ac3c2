// What a job was given and what came of it, as every view shows them.

import { h } from "../dom.js";
import * as format from "../format.js";
import { displayList, fileList, pictureList } from "./files.js";
import { codeBlock, contentBlock, streamBlock, terminalBlock, textBlock } from "./text.js";
import { badge, longList, notice, part } from "./widgets.js";

/** A verdict says more than a status, since a wrong answer is `ok`. */
export function outcomeBadge({ status, verdict }) {
  return badge(verdict ?? status);
}

/** Whether it is a job or a turn. A session's other steps measure no usage. */
export function ranCode({ op }) {
  return op == null || op === "run";
}

/** Why an audited run has no result, or null if it has one. */
export function missingResultNotice(run) {
  if (run.erased_at) return notice("plain", `Erased at ${format.time(run.erased_at)} UTC.`);
  if (run.result) return null;
  if (run.status === "running") return notice("busy", "It is still running.");
  return notice("warn", `It has no result, since it was ${run.status}.`);
}

/** A step means nothing without the session's earlier ones, and the gateway replays only one run. */
export function sessionReplayHint(number) {
  const command = h("code", {}, `sandq replay --run ${number}`);
  return h("p.aside", {}, "A session is replayed as a whole, with ", command, ".");
}

export function code(job, result) {
  return codeBlock(job.code ?? job.command, result.exception?.line);
}

export function inputs(job, result, run) {
  return [
    part("stdin", contentBlock(job, "stdin", run)),
    part("Live stdin", contentBlock(result.live_input ?? {}, "stdin")),
    part("Input", textBlock(job.input, "input.json")),
    part("Arguments", textBlock(job.args, "args.json")),
    part("Files sent", fileList(job.files, run)),
    part("Test files", fileList(job.tests?.files, run)),
  ];
}

function exceptionNotice({ type, message, line }) {
  const place = line != null && ` at line ${line}`;
  return notice("bad", h("b", {}, format.cut(type, 300)), place, ": ", format.cut(message, 1000));
}

function problems({ error, exception, message, truncated }) {
  return [
    error && notice("bad", h("b", {}, error.code), ": ", error.message),
    exception && exceptionNotice(exception),
    message && notice("warn", format.cut(message, 1000)),
    truncated?.length > 0 && notice("warn", `Cut to fit its limits: ${truncated.join(", ")}.`),
  ];
}

function compilerOutput({ compile, status }) {
  // Once a compile fails, the result's own stderr has the same words.
  if (!compile || status === "compile_error") return null;
  return terminalBlock(compile.stdout + compile.stderr, "compiler.txt");
}

export function outputs(result, run) {
  return [
    problems(result),
    part("Compiler", compilerOutput(result)),
    part("stdout", streamBlock(result, "stdout")),
    part("stderr", streamBlock(result, "stderr")),
    part("Traceback", terminalBlock(result.exception?.traceback, "traceback.txt")),
    displayList(result.displays) ?? part("Value", textBlock(result.value, "value.txt")),
    part("Data", textBlock(result.data, "data.json")),
    part("Processes", textBlock(result.processes, "processes.json")),
    part("Interpreters", textBlock(result.interpreters, "interpreters.json")),
    pictureList(result),
    part("Files", fileList(result.files, run)),
    part("Deleted", textBlock(result.deleted?.join("\n"), "deleted.txt")),
  ];
}

export function findingList({ findings }) {
  return longList(findings, ({ rule, file, line, message }) => {
    const place = [file, line != null && `line ${line}`].filter(Boolean).join(", ");
    return h(
      "div.plain-row",
      {},
      badge(rule, "warn"),
      h("span", {}, message),
      h("span.muted", {}, place),
    );
  });
}

export function usage({ usage = {}, exit_code, signal }) {
  return {
    "Exit code": signal ? `${exit_code} (${signal})` : exit_code,
    "Wall time": format.duration(usage.wall_ms),
    "CPU time": format.duration(usage.cpu_ms),
    "Peak memory": format.memory(usage.memory_peak_kb),
  };
}
