// Time series, drawn by uPlot. A drag across a chart chooses that period.

import { clock, day, moment, shortened, sum } from "../format.js";
import { change } from "../route.js";
import { DAY, MINUTE, SECOND, spanText } from "../time.js";
import { html, useEffect, useRef, useState } from "../ui.js";

const HEIGHT = 184;
const FONT = "Inter, system-ui, sans-serif";
const LEAST_DRAG_PX = 6;
const MARK_SPACING_PX = 8;
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/**
 * `series` is a list of `{label, tone, values}`, with one value for each of `times`. `marks` are `{time, text}`.
 * Also: `period`, `step` (ms), `format`, `stacked` (bars), `threshold` (a `value` and a `label`), and `floor`, the
 * least that the y axis shows.
 */
export function Chart(spec) {
  const canvas = useRef();
  const chart = useRef({}).current;
  const [cursor, setCursor] = useState();
  chart.spec = spec;

  useEffect(() => {
    const plot = new uPlot(optionsOf(chart, setCursor, canvas.current.clientWidth), [], canvas.current);
    chart.plot = plot;
    const resizing = new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width) plot.setSize({ width: contentRect.width, height: HEIGHT });
    });
    resizing.observe(canvas.current);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => plot.redraw(false, true);
    return () => {
      scheme.onchange = null;
      resizing.disconnect();
      plot.destroy();
    };
  }, [spec.series.map(({ label }) => label).join()]);
  useEffect(() => chart.plot.setData(dataOf(spec)), [spec.series]);

  const { threshold } = spec;
  const keys = spec.series.filter(({ values }) => !spec.stacked || values.some(Boolean));
  return html`
    <div class="chart">
      <div class="plot" ref=${canvas} role="img" aria-label=${spec.name} />
      ${spec.times[cursor?.index] && html`<${Tip} spec=${spec} keys=${keys} ...${cursor} />`}
      <div class="legend">
        ${keys.map(({ label, tone }) => html`<span class="key ${tone}">${label}</span>`)}
        ${threshold && html`<span class="key dashed">${threshold.label} ${spec.format(threshold.value)}</span>`}
      </div>
    </div>
  `;
}

const Tip = ({ spec, keys, index, isOnRight }) => html`
  <div class="tip ${isOnRight ? "left" : ""}">
    <time>${moment(spec.times[index])}</time>
    ${keys.map(
      ({ label, tone, values }) => html`<span class="key ${tone}">${label}</span><b>${spec.format(values[index])}</b>`,
    )}
  </div>
`;

function dataOf({ times, step, series, stacked, period }) {
  const values = series.map((each) => each.values);
  // The first and the last step reach beyond the period, and their points must still lie within it.
  const middles = times.map((time) => (Math.max(time, period.since) + Math.min(time + step, period.until)) / 2);
  if (!stacked) return [middles, ...values];
  // Stacked bars are running sums, with the tallest drawn first.
  const sums = values.map((_, last) => times.map((_, at) => sum(values.slice(0, last + 1).map((each) => each[at]))));
  return [times.map((time) => time + step / 2), ...sums.reverse()];
}

function optionsOf(chart, setCursor, width) {
  const { series, stacked, format } = chart.spec;
  const axis = { stroke: () => colour("muted"), font: `11px ${FONT}`, ticks: { show: false } };
  const tick = (time, step) =>
    step >= DAY || clock(time) === "00:00:00" ? day(time) : clock(time).slice(0, step < MINUTE ? 8 : 5);
  const top = (max) => Math.max(max ?? 0, chart.spec.floor, (chart.spec.threshold?.value ?? 0) * 1.5) * 1.08;
  const bounds = ({ times, step, period }) =>
    stacked ? [times[0], times.at(-1) + step] : [period.since, period.until];
  const moveTip = ({ cursor, over }) =>
    setCursor(cursor.idx == null ? undefined : { index: cursor.idx, isOnRight: cursor.left > over.clientWidth / 2 });
  return {
    width,
    height: HEIGHT,
    ms: 1,
    padding: [16, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: true, setScale: false }, points: { show: false } },
    scales: { x: { range: () => bounds(chart.spec) }, y: { range: (_, __, max) => [0, top(max)] } },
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
        size: 54,
        space: 30,
        ...(stacked && { incrs: WHOLE_STEPS }),
        grid: { stroke: () => colour("line"), width: 1 },
        values: (_, values) => values.map(chart.spec.axisFormat ?? format),
      },
    ],
    series: [{}, ...(stacked ? series.map(bars).reverse() : series.map(line))],
    hooks: {
      draw: [(plot) => annotate(plot, chart.spec)],
      setCursor: [moveTip],
      setSelect: [(plot) => choosePeriod(plot, chart.spec.period)],
    },
  };
}

function choosePeriod(plot, period) {
  const { left, width } = plot.select;
  plot.setSelect({ left: 0, width: 0 }, false);
  if (width < LEAST_DRAG_PX) return;
  const since = Math.floor(plot.posToVal(left, "x") / SECOND) * SECOND;
  const end = Math.ceil(plot.posToVal(left + width, "x") / SECOND) * SECOND;
  const until = Math.min(end - 1, period.until);
  change({ until, [period.name]: spanText(Math.max(until + 1 - since, SECOND)) });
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
    ctx.strokeStyle = colour(tone);
    ctx.fillStyle = colour(tone);
    ctx.setLineDash(dash.map((length) => length * devicePixelRatio));
    ctx.beginPath();
    ctx.moveTo(...from);
    ctx.lineTo(...to);
    ctx.stroke();
  };
  ctx.save();
  Object.assign(ctx, {
    lineWidth: devicePixelRatio,
    font: `${11 * devicePixelRatio}px ${FONT}`,
    textBaseline: "bottom",
  });
  if (threshold) {
    const y = plot.valToPos(threshold.value, "y", true);
    rule("bad", [5, 4], [bbox.left, y], [bbox.left + bbox.width, y]);
  }
  // Of marks that fall together, such as a release and the change that it brought, the first stands for all.
  const shown = marks
    .map(({ time, text }) => [plot.valToPos(time, "x", true), text])
    .filter(([x], at, all) => x >= bbox.left && !(x - all[at - 1]?.[0] < MARK_SPACING_PX * devicePixelRatio));
  for (const [x] of shown) rule("muted", [2, 3], [x, bbox.top], [x, bbox.top + bbox.height]);
  // Only the latest is named, since names would overlap.
  for (const [x, text] of shown.slice(-1)) {
    const isOnRight = x > bbox.left + bbox.width / 2;
    const room = isOnRight ? x : ctx.canvas.width - x;
    ctx.textAlign = isOnRight ? "right" : "left";
    ctx.fillText(shortened(text, Math.min(40, Math.floor(room / ctx.measureText("0").width))), x, bbox.top - 1);
  }
  ctx.restore();
}
