// The URLs of the views. They are fragments, so they work under any prefix.

import { queryString } from "./api.js";
import { h } from "./dom.js";

export const urls = {
  runs: (filters = {}) => `#/runs${queryString(filters)}`,
  run: (run) => `#/runs/${run}`,
  replay: (run) => `#/replays/${run}`,
  session: (run, cursor) => `#/sessions/${run}${queryString({ cursor })}`,
  batch: (name) => `#/batches/${encodeURIComponent(name)}`,
  overview: (filters) => `#/overview${queryString(filters)}`,
  tryIt: (from) => `#/try${queryString({ from })}`,
};

export function link(href, ...children) {
  return h("a", { href }, children);
}

/** Opens a view, or loads it again if it is the one that is open. */
export function go(href) {
  if (href !== location.hash) history.pushState(null, "", href);
  window.dispatchEvent(new Event("hashchange"));
}

// Each of these is null if the run has no such thing.

export function runLink(number) {
  return number == null ? null : link(urls.run(number), `run ${number}`);
}

export function filterLink(filter, value) {
  return value == null ? null : link(urls.runs({ [filter]: value }), value);
}

export function batchLink(run) {
  return run.batch == null ? null : link(urls.batch(run.batch), run.batch);
}

export function sessionLink(run) {
  if (run.session == null || run.session_run == null) return filterLink("session", run.session);
  return link(urls.session(run.session_run), run.session);
}
