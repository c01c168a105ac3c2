// An editor that runs a job, and shows its output as it comes.

import { ApiError, call, events, send, stored } from "../api.js";
import { append, asText, fill, h } from "../dom.js";
import * as format from "../format.js";
import { link, urls } from "../links.js";
import { findingList, outcomeBadge, outputs, usage } from "../parts/result.js";
import { terminalPainter } from "../parts/terminal.js";
import {
  badge,
  button,
  empty,
  errorNotice,
  facts,
  field,
  heading,
  notice,
  part,
  select,
} from "../parts/widgets.js";

const LIVE_CHARACTERS = 8_000;
const EXAMPLE = {
  language: "python",
  code: 'import time\n\nfor step in range(1, 6):\n    print("step", step)\n    time.sleep(0.4)\n',
  stdin: "",
};

// The fields that the editor has, or that do not change what a job does.
const KEPT_FIELDS = /^(?:language|code|stdin|id|tenant|context|stream|deadline|replay_of)$/;

function leftOutNotice(fields = []) {
  const names = format.cut(fields.join(", "), 300);
  return fields.length > 0 && notice("warn", `The editor leaves out that job's ${names}.`);
}

async function firstDraft({ query, signal }) {
  if (!query.from) return JSON.parse(stored.get("draft")) ?? EXAMPLE;
  const { job, language } = await call(`runs/${encodeURIComponent(query.from)}`, { signal });
  // A reload must not undo the reader's edits.
  history.replaceState(null, "", urls.tryIt());
  const leftOut = Object.keys(job ?? {}).filter((name) => !KEPT_FIELDS.test(name));
  return { language, code: asText(job?.code), stdin: asText(job?.stdin ?? ""), leftOut };
}

function keepDraft(draft) {
  try {
    stored.set("draft", JSON.stringify(draft));
  } catch {
    // It is too large to keep, and can still run.
    stored.remove("draft");
  }
}

/** Tab is left alone, so that it leaves the editor. Enter keeps the line's indentation. */
function keepIndentation(event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const before = event.target.value.slice(0, event.target.selectionStart);
  const [indentation] = /^[ \t]*/.exec(before.slice(before.lastIndexOf("\n") + 1));
  // Unlike a change of the value, this can be undone.
  if (document.execCommand("insertText", false, `\n${indentation}`)) event.preventDefault();
}

function textArea(name, value, attributes) {
  const plain = { spellcheck: "false", autocapitalize: "off", wrap: "off" };
  return Object.assign(h("textarea", { name, ...plain, ...attributes }), { value });
}

/** Returns a function that takes output. Only the newest is shown, and at most once a frame. */
function liveOutput(pre) {
  let newest = "";
  let isDue = false;
  function draw() {
    const isAtEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 40;
    fill(pre, terminalPainter()(newest));
    if (isAtEnd) pre.scrollTop = pre.scrollHeight;
    isDue = false;
  }
  return (text) => {
    newest = (newest + text).slice(-LIVE_CHARACTERS);
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  };
}

async function awaitResult(response, onOutput) {
  for await (const { name, data } of events(response)) {
    if (name === "output") onOutput(data.text);
    if (name === "result") return data;
    if (name === "error") throw new ApiError(0, data.error.message);
  }
  throw new ApiError(0, "the connection ended before the result came; look for the job in Runs");
}

async function linkToRun(id, { access, signal }) {
  if (!access.reads_audit) return null;
  const page = await call("runs", { query: { id, limit: 1 }, signal }).catch(() => null);
  const run = page?.runs[0]?.run;
  return run != null && link(urls.run(run), `run ${run}`);
}

function showResult(panel, result) {
  const parts = [outputs(result), part("Findings", findingList(result))];
  fill(panel.state, outcomeBadge(result));
  fill(panel.body, parts, facts(usage(result)));
}

async function runJob(draft, panel, visit) {
  const pre = h("pre.live", { role: "log", "aria-label": "Live output", tabindex: 0 });
  fill(panel.state, badge("running"));
  fill(panel.body, h("div.block", {}, pre));
  const body = { ...draft, stream: true };
  const response = await send("jobs", { method: "POST", body, signal: visit.signal });
  // A proxy may have put its prefix into the header.
  const path = `jobs/${response.headers.get("Location").split("/").pop()}`;
  panel.stop.onclick = () =>
    send(path, { method: "DELETE" }).catch((error) => append(panel.body, errorNotice(error)));
  panel.stop.disabled = false;
  const result = await awaitResult(response, liveOutput(pre));
  showResult(panel, result);
  append(panel.state, await linkToRun(result.id, visit));
}

function editor(draft, languages, panel, visit) {
  const choices = languages
    .filter(({ missing, name }) => !missing || name === draft.language)
    .map(({ name, version }) => [name, `${name} ${version ?? ""}`]);
  const start = h("button.primary", {}, "Run");
  const currentDraft = () => Object.fromEntries(new FormData(form));
  async function onsubmit(event) {
    event.preventDefault();
    if (start.ariaDisabled) return;
    start.ariaDisabled = "true";
    await runJob(currentDraft(), panel, visit).catch((error) => {
      fill(panel.state);
      append(panel.body, errorNotice(error));
    });
    if (document.activeElement === panel.stop) start.focus();
    panel.stop.disabled = true;
    start.ariaDisabled = null;
  }
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }
  const form = h(
    "form.card.stack.editor",
    { onsubmit, onkeydown, oninput: () => keepDraft(currentDraft()) },
    field("Language", select({ name: "language" }, choices, draft.language)),
    field("Code", textArea("code", draft.code, { rows: 18, onkeydown: keepIndentation })),
    field("stdin", textArea("stdin", draft.stdin, { rows: 3 })),
    h("div.actions", {}, start, panel.stop, h("span.muted", {}, "Ctrl+Enter runs it")),
  );
  return form;
}

/** @param {import("../main.js").Visit} visit */
export async function tryView(visit) {
  if (!visit.access.runs_jobs) {
    const setting = h("code", {}, "read_only = true");
    return [heading("Try it"), notice("warn", "This key may not run jobs: it has ", setting, ".")];
  }
  const languages = await call("languages", { signal: visit.signal });
  const { leftOut, ...draft } = await firstDraft(visit);
  keepDraft(draft);
  const panel = {
    state: h("span.actions", { role: "status" }),
    body: h("div.stack", {}, empty("Output appears here while the program runs.")),
    stop: button("Stop", null, { disabled: true }),
  };
  const output = h("section.card", {}, h("h2", {}, "Output", panel.state), panel.body);
  return [
    heading("Try it"),
    leftOutNotice(leftOut),
    h("div.columns", {}, editor(draft, languages, panel, visit), output),
  ];
}
