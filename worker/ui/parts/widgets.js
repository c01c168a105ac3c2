// Small pieces that several views use.

import { append, fill, h } from "../dom.js";
import * as format from "../format.js";

const TONES = {
  good: ["ok", "accepted", "passed", "same"],
  busy: ["running", "queued"],
  warn: ["timeout", "time_limit", "memory_limit", "output_limit", "different", "rejected"],
  plain: ["cancelled", "expired", "skipped", "interrupted", "erased"],
};

/** The colour of a status or a verdict. */
export function toneOf(name) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(name)) ?? "bad";
}

export function badge(name, tone = toneOf(name)) {
  return name == null ? null : h(`span.badge.${tone}`, {}, name);
}

/** The top of a view: its title, what stands beside that, and its actions. */
export function heading(title, beside, actions) {
  const h1 = h("h1", { tabindex: -1 }, title);
  return h("div.heading", {}, h1, beside, actions && h("div.actions", {}, actions));
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** A button for work that takes time and may fail. It says so beside itself. */
export function actionButton(label, action) {
  const state = h("span.action-state", { role: "status" });
  const control = button(label, async () => {
    // Not `disabled`, which would take the focus away.
    if (control.ariaDisabled) return;
    control.ariaDisabled = "true";
    fill(state, "Working…");
    try {
      await action();
      fill(state);
    } catch (error) {
      fill(state, h("span.failure", {}, error.message));
    }
    control.ariaDisabled = null;
  });
  return h("span.action", {}, control, state);
}

export function field(label, control) {
  return h("label.field", {}, h("span", {}, label), control);
}

/** @param {[string, string][]} choices Each value and its label. */
export function select(attributes, choices, chosen) {
  const options = choices.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", attributes, options);
}

export function notice(tone, ...children) {
  return h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, children);
}

export function errorNotice(error) {
  return notice("bad", error.message);
}

export function empty(...children) {
  return h("p.empty", {}, children);
}

/** A titled box, or null if it would hold nothing. */
export function section(title, ...children) {
  if (!children.flat(Infinity).some(Boolean)) return null;
  return h("section.card", {}, h("h2", {}, title), h("div.stack", {}, children));
}

/** A labelled part of a section, or null if there is no content. */
export function part(label, content) {
  return content ? h("div.part", {}, h("h3", {}, label), content) : null;
}

function definitions(selector, values) {
  const rows = Object.entries(values)
    .filter(([, value]) => value != null && value !== "" && value !== false)
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return rows.length ? h(selector, {}, rows) : null;
}

/** Names and their values, without those that have none. */
export function facts(values) {
  return definitions("dl.facts", values);
}

/** As `facts`, for a few figures in large type. */
export function figures(values) {
  return definitions("dl.figures", values);
}

/** Folded content, which is made only when it is first opened. */
export function folded(summary, makeContent, isOpen = false) {
  const details = h("details", { open: isOpen }, h("summary", {}, summary));
  const addContent = () => append(details, h("div.stack", {}, makeContent()));
  if (isOpen) addContent();
  else details.addEventListener("toggle", addContent, { once: true });
  return details;
}

/** Adds the first `step` items to the parent, and returns a button that adds the next. */
function addInSteps(parent, items, render, step) {
  let shown = 0;
  const more = button("", () => {
    const first = addNext();
    first.tabIndex = -1;
    first.focus();
  });
  function addNext() {
    const added = items.slice(shown, shown + step).map((item) => render(item));
    append(parent, added);
    shown += added.length;
    fill(more, `Show more (${format.count(items.length - shown)} left)`);
    more.hidden = shown === items.length;
    return added[0];
  }
  addNext();
  return more;
}

/** A list of any length, or null for an empty one. `render` gives one element for an item. */
export function longList(items, render, step = 50) {
  if (!items?.length) return null;
  const list = h("div.list");
  return h("div.long", {}, list, addInSteps(list, items, render, step));
}

/**
 * A table of any length, or null for an empty one.
 * @param {{title: string, cell: (item: any) => any, kind?: string}[]} columns `kind` is a class.
 */
export function table(label, columns, items, step = 100) {
  if (!items?.length) return null;
  const titles = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const cellsOf = (item) => columns.map(({ cell, kind }) => h("td", { class: kind }, cell(item)));
  const body = h("tbody");
  const more = addInSteps(body, items, (item) => h("tr", {}, cellsOf(item)), step);
  const grid = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, titles)), body);
  return h("div.long", {}, h("div.scroller", {}, grid), more);
}

/** Links to the first page and the next. Each is `[label, href]`, or falsy if there is none. */
export function pager(first, next) {
  const links = [first, next]
    .filter(Boolean)
    .map(([label, href]) => h("a.button", { href }, label));
  return links.length ? h("nav.pager", { "aria-label": "Pages" }, links) : null;
}

/** A bar that is filled by that share, from 0 to 1. The figure must stand beside it. */
export function meter(share, tone) {
  const filled = h(`span.${tone}`);
  filled.style.width = `${100 * (share || 0)}%`;
  return h("span.meter", { "aria-hidden": "true" }, filled);
}
