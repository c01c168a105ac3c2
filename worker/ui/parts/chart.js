// A chart of values over time, drawn in SVG at the width that it is given.

import { fill, h, svg } from "../dom.js";
import * as format from "../format.js";

/**
 * @typedef {Object} Chart
 * @property {string} title
 * @property {"bars" | "lines"} kind
 * @property {{name: string, tone: string, value: (bucket: Object) => ?number}[]} series
 * @property {(value: number) => string} label
 *
 * @typedef {Object} Timeline Times are in milliseconds.
 * @property {number} start
 * @property {number} end
 * @property {number} step The length of a bucket.
 * @property {{at: number}[]} buckets
 */

const HEIGHT = 180;
const MARGIN = { top: 10, right: 18, bottom: 24, left: 52 };
const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080, 20160];
const PX_PER_TICK = 64;

function peakOf(chart, { buckets }) {
  return Math.max(0, ...chart.series.flatMap(({ value }) => buckets.map((b) => value(b) ?? 0)));
}

/** Up to five round, whole values from 0, of which the last is no less than the peak. */
function valueTicks(peak) {
  const least = Math.max(1, peak / 4);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
  return Array.from({ length: Math.ceil(peak / step || 1) + 1 }, (_, index) => index * step);
}

function timeTicks({ start, end }, width) {
  const least = ((end - start) * PX_PER_TICK) / width;
  const minutes = TICK_MINUTES.find((each) => each * MINUTE >= least);
  const step = minutes ? minutes * MINUTE : Math.ceil(least / DAY) * DAY;
  const ticks = [];
  for (let at = Math.ceil(start / step) * step; at <= end; at += step) {
    const text = format.time(at);
    ticks.push({ at, label: at % DAY ? text.slice(11, 16) : text.slice(5, 10) });
  }
  return ticks;
}

function axes(chart, timeline, { x, y, ticks }) {
  const [left, right] = [x(timeline.start), x(timeline.end)];
  return [
    ticks.map((value) => [
      svg(value ? "line.grid" : "line.axis", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, chart.label(value)),
    ]),
    timeTicks(timeline, right - left).map(({ at, label }) => [
      svg("line.axis", { x1: x(at), x2: x(at), y1: y(0), y2: y(0) + 4 }),
      svg("text", { x: x(at), y: HEIGHT - 6, "text-anchor": "middle" }, label),
    ]),
  ];
}

function bars(points, step, { x, y }) {
  const width = Math.max(1, 0.8 * (x(step) - x(0)));
  return points.map(({ at, value, tip }) =>
    svg("rect", { x: x(at), y: y(value), width, height: y(0) - y(value) }, tip),
  );
}

/** A line is broken where a bucket has no value. */
function lines(points, step, { x, y }) {
  const moves = points.map(({ at, value }, index) => {
    const isJoined = index > 0 && at - points[index - 1].at <= step;
    return `${isJoined ? "L" : "M"}${x(at + step / 2)} ${y(value)}`;
  });
  const dots = points.map(({ at, value, tip }) =>
    svg("circle", { cx: x(at + step / 2), cy: y(value), r: 2 }, tip),
  );
  return [svg("path", { d: moves.join("") }), dots];
}

function pointsOf(chart, series, buckets) {
  return buckets
    .filter((bucket) => series.value(bucket) != null)
    .map((bucket) => {
      const value = series.value(bucket);
      const text = `${format.time(bucket.at)}, ${series.name}: ${chart.label(value)}`;
      return { at: bucket.at, value, tip: svg("title", {}, text) };
    });
}

function draw(chart, timeline, width) {
  const { start, end, step, buckets } = timeline;
  const peak = peakOf(chart, timeline);
  const ticks = valueTicks(peak);
  const plot = { width: width - MARGIN.left - MARGIN.right, bottom: HEIGHT - MARGIN.bottom };
  const scale = {
    ticks,
    x: (at) => MARGIN.left + ((at - start) / (end - start)) * plot.width,
    y: (value) => plot.bottom - (value / ticks.at(-1)) * (plot.bottom - MARGIN.top),
  };
  const marks = chart.kind === "bars" ? bars : lines;
  const drawn = chart.series.map((series) =>
    svg(`g.${series.tone}`, {}, marks(pointsOf(chart, series, buckets), step, scale)),
  );
  const period = `from ${format.time(start)} to ${format.time(end)} UTC`;
  const label = `${chart.title}, ${period}. The highest is ${chart.label(peak)}.`;
  const attributes = { width, height: HEIGHT, role: "img", "aria-label": label };
  return svg("svg", attributes, axes(chart, timeline, scale), drawn);
}

/** @param {Chart} chart @param {Timeline} timeline @param {AbortSignal} signal */
export function timeChart(chart, timeline, signal) {
  const area = h("div.chart");
  area.style.height = `${HEIGHT}px`;
  const observer = new ResizeObserver(() => fill(area, draw(chart, timeline, area.clientWidth)));
  observer.observe(area);
  signal.addEventListener("abort", () => observer.disconnect());
  const legend = chart.series.map(({ name, tone }) => h(`span.legend.${tone}`, {}, name));
  return h("section.card", {}, h("h2", {}, chart.title, legend.length > 1 && legend), area);
}
