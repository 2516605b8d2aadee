// Time series, drawn by uPlot. A chart outlives each refresh of its view, so that it does not flicker.

import { h, refill } from "./dom.js";
import { clock, day, moment, sum } from "./format.js";

const HEIGHT = 168;
const charts = new Map();
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const { plot } of charts.values()) plot.redraw(false, true);
});

/**
 * `series` is a list of `{label, tone, values}`, one value for each of `times`. `marks` are `[time, text]` pairs.
 * Also: `step` (ms), `format`, `stacked` (bars), `threshold`, and `floor`, the least that the y axis shows.
 */
export function chart(name, spec) {
  if (!charts.has(name)) charts.set(name, create(name, spec));
  const state = Object.assign(charts.get(name), { spec });
  const values = spec.series.map((series) => series.values);
  // Stacked bars are running sums, with the tallest drawn first.
  const sums = values.map((_, upTo) => spec.times.map((_, at) => sum(values.slice(0, upTo + 1).map((v) => v[at]))));
  state.plot.setData([spec.times.map((time) => time + spec.step / 2), ...(spec.stacked ? sums.reverse() : values)]);
  return state.element;
}

function create(name, spec) {
  const canvas = h("div.plot", { role: "img", "aria-label": name });
  const tip = h("div.tip", { hidden: true });
  const legend = h(
    "div.legend",
    spec.series.map(({ label, tone }) => h(`span.key.${tone}`, label)),
  );
  if (spec.threshold) legend.append(h("span.key.dashed", `Threshold ${spec.format(spec.threshold)}`));
  const state = { spec, element: h("div.chart", canvas, tip, legend) };
  const axis = { stroke: () => colour("muted"), font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
  const tick = (time, step) => (step >= 8.64e7 ? day(time) : clock(time).slice(0, step < 6e4 ? 8 : 5));
  const options = {
    width: 400,
    height: HEIGHT,
    ms: 1,
    padding: [14, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { range: () => [state.spec.times[0], state.spec.times.at(-1) + state.spec.step] },
      y: { range: (_, __, max) => [0, Math.max(max ?? 0, spec.floor, (spec.threshold ?? 0) * 1.5) * 1.08] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        grid: { show: false },
        values: (_, times, __, ___, step) => times.map((time) => tick(time, step)),
      },
      {
        ...axis,
        size: 48,
        space: 34,
        grid: { stroke: () => colour("line"), width: 1 },
        values: (_, values) => values.map(spec.format),
      },
    ],
    series: [{}, ...(spec.stacked ? spec.series.map(bars).reverse() : spec.series.map(line))],
    hooks: { draw: [(plot) => annotate(plot, state.spec)], setCursor: [(plot) => explain(plot, state.spec, tip)] },
  };
  state.plot = new uPlot(options, [], canvas);
  new ResizeObserver(
    () => canvas.clientWidth && state.plot.setSize({ width: canvas.clientWidth, height: HEIGHT }),
  ).observe(canvas);
  return state;
}

const bars = ({ tone }) => ({
  fill: () => colour(tone),
  width: 0,
  paths: uPlot.paths.bars({ size: [0.76, 28] }),
  points: { show: false },
});

function line({ tone }, at) {
  // A value with no neighbour has no line, so it gets a dot.
  const alone = (plot, index) =>
    plot.data[index].flatMap((value, i, all) => (value != null && all[i - 1] == null && all[i + 1] == null ? [i] : []));
  return {
    stroke: () => colour(tone),
    fill: at ? undefined : () => `${colour(tone)}1c`,
    width: at ? 1.5 : 2,
    points: { show: false, filter: alone, size: 6, fill: () => colour(tone) },
  };
}

function annotate(plot, { threshold, marks = [] }) {
  const { ctx, bbox } = plot;
  const rule = (tone, dash, from, to) => {
    ctx.strokeStyle = ctx.fillStyle = colour(tone);
    ctx.setLineDash(dash.map((length) => length * devicePixelRatio));
    ctx.beginPath();
    ctx.moveTo(...from);
    ctx.lineTo(...to);
    ctx.stroke();
  };
  ctx.save();
  Object.assign(ctx, {
    lineWidth: devicePixelRatio,
    font: `${11 * devicePixelRatio}px Inter, system-ui, sans-serif`,
    textBaseline: "bottom",
  });
  if (threshold) {
    const y = plot.valToPos(threshold, "y", true);
    rule("bad", [5, 4], [bbox.left, y], [bbox.left + bbox.width, y]);
  }
  const shown = marks.map(([time, text]) => [plot.valToPos(time, "x", true), text]).filter(([x]) => x >= bbox.left);
  for (const [x] of shown) rule("muted", [2, 3], [x, bbox.top], [x, bbox.top + bbox.height]);
  for (const [x, text] of shown.slice(-1)) {
    ctx.textAlign = x > bbox.left + bbox.width / 2 ? "right" : "left";
    ctx.fillText(text, x, bbox.top - 1);
  }
  ctx.restore();
}

function explain(plot, spec, tip) {
  const { idx, left } = plot.cursor;
  tip.hidden = idx == null || !spec.times[idx];
  if (tip.hidden) return;
  tip.classList.toggle("left", left > plot.over.clientWidth / 2);
  const rows = spec.series.map(({ label, tone, values }) => [
    h(`span.key.${tone}`, label),
    h("b", spec.format(values[idx])),
  ]);
  refill(tip, h("time", moment(spec.times[idx])), rows);
}
