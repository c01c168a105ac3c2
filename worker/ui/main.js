// Finds the view that the URL names, and shows it.

import { call, stored } from "./api.js";
import { escapeHidden, fill, h } from "./dom.js";
import { go, link, urls } from "./links.js";
import { button, errorNotice, heading, notice } from "./parts/widgets.js";
import { batchView } from "./views/batch.js";
import { keyView } from "./views/key.js";
import { overviewView } from "./views/overview.js";
import { replayView } from "./views/replay.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { sessionView } from "./views/session.js";
import { tryView } from "./views/try.js";

/**
 * What a view is given. It returns its elements, with one h1 among them.
 * @typedef {Object} Visit
 * @property {string} id The name or the number in its path.
 * @property {Object<string, string>} query
 * @property {{tenant: string, reads_audit: boolean, runs_jobs: boolean}} access What the key may do.
 * @property {AbortSignal} signal Aborted when the reader leaves the view.
 */

const ROUTES = [
  { path: /^(?:\/|\/runs)?$/, view: runsView, tab: "#/runs" },
  { path: /^\/runs\/(\d+)$/, view: runView, tab: "#/runs" },
  { path: /^\/replays\/(\d+)$/, view: replayView, tab: "#/runs" },
  { path: /^\/sessions\/(\d+)$/, view: sessionView, tab: "#/runs" },
  { path: /^\/batches\/(.+)$/, view: batchView, tab: "#/runs" },
  { path: /^\/overview$/, view: overviewView, tab: "#/overview" },
  { path: /^\/try$/, view: tryView, tab: "#/try", needsNoAudit: true },
];

const main = document.querySelector("main");
let access = null;
let current = { hash: null, leaving: new AbortController() };

function forgetKey() {
  stored.remove("key");
  stored.remove("draft");
}

function askForKey(refusal) {
  access = null;
  return keyView(refusal);
}

function notFoundView() {
  return [heading("No such page"), h("p", {}, link(urls.runs(), "See the runs"), ".")];
}

function noAuditView() {
  return [
    heading("This key may not read the audit"),
    notice(
      "warn",
      "Have the operator set ",
      h("code", {}, "audit = true"),
      " in its row of ",
      h("code", {}, "gateway.keys"),
      ", or sign out and give another key.",
    ),
    access.runs_jobs && h("p", {}, "It may still ", link(urls.tryIt(), "run a job"), "."),
  ];
}

function failureView(error) {
  if (error.status === 401) {
    forgetKey();
    return askForKey(error);
  }
  const retry = button("Try again", () => go(location.hash));
  return [heading(error.status === 404 ? "Not found" : "That failed"), errorNotice(error), retry];
}

async function render(route, path, query, signal) {
  if (!stored.get("key")) return askForKey();
  access ??= await call("key", { signal });
  if (!route) return notFoundView();
  if (!access.reads_audit && !route.needsNoAudit) return noAuditView();
  return route.view({
    id: decodeURIComponent(route.path.exec(path)[1] ?? ""),
    query: Object.fromEntries(new URLSearchParams(query)),
    access,
    signal,
  });
}

function signOut() {
  forgetKey();
  go(location.hash);
}

function updateBar(route) {
  for (const tab of document.querySelectorAll(".bar nav a"))
    tab.ariaCurrent = tab.getAttribute("href") === route?.tab ? "page" : null;
  fill(
    document.getElementById("account"),
    access && [h("span.tenant", { title: "Tenant" }, access.tenant), button("Sign out", signOut)],
  );
}

function setLoading(isLoading) {
  main.ariaBusy = String(isLoading);
  fill(document.getElementById("loading"), isLoading && "Loading…");
}

/** Stays on a control that the new view has too, or returns to the row that the reader came from. */
function moveFocus(controlId, previousHash) {
  const rows = [...main.querySelectorAll("a.row-link")];
  const target =
    (controlId && document.getElementById(controlId)) ||
    rows.find((row) => row.getAttribute("href") === previousHash) ||
    main.querySelector("[data-focus]") ||
    main.querySelector("h1");
  target.focus();
}

async function show() {
  const previous = current;
  previous.leaving.abort();
  current = { hash: location.hash, leaving: new AbortController() };
  const { signal } = current.leaving;
  const [, path, query] = /^#?([^?]*)(.*)$/.exec(location.hash);
  const route = ROUTES.find((each) => each.path.test(path));
  const controlId = document.activeElement?.id;

  setLoading(true);
  const content = await render(route, path, query, signal).catch(failureView);
  if (signal.aborted) return;
  fill(main, content);
  setLoading(false);
  updateBar(route);
  document.title = `${escapeHidden(main.querySelector("h1").textContent)} · sandq`;
  if (previous.hash !== current.hash) window.scrollTo(0, 0);
  moveFocus(controlId, previous.hash);
}

history.scrollRestoration = "manual";
window.addEventListener("hashchange", show);
show();
