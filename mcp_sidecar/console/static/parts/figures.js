// The figures that several views show in the same way: as table columns, and as charts.

import { compact, duration, number, percent, sum } from "../format.js";
import { html } from "../ui.js";
import { Card, muted, share } from "./blocks.js";
import { Chart } from "./chart.js";
import { figureLink } from "./links.js";
import { OUTCOME_GROUPS } from "./vocabulary.js";

/** `paramsOf` gives the filter for a row's calls, and `figuresOf` the part of a row that holds its figures. */
export function figureColumns(paramsOf, figuresOf = (row) => row) {
  const ratio = (heading, outcome, tone, classes, hint) => ({
    heading,
    hint,
    classes,
    sortBy: (row) => figuresOf(row)?.[`${outcome}_ratio`],
    cell: (row) => {
      const { [outcome]: count, [`${outcome}_ratio`]: value } = figuresOf(row) ?? {};
      const figures = html`${number(count ?? 0)}<span class="ratio">${count > 0 && percent(value)}</span>`;
      const text = count ? share(value, tone, figures) : muted(share(0, tone, figures));
      return figureLink(count, text, { ...paramsOf(row), outcome });
    },
  });
  return {
    calls: {
      heading: "Calls",
      classes: "number",
      sortBy: (row) => figuresOf(row)?.calls,
      cell: (row) => figureLink(figuresOf(row)?.calls, number(figuresOf(row)?.calls ?? 0), paramsOf(row)),
    },
    failed: ratio(
      "Failed",
      "failed",
      "bad",
      "number",
      "The tool broke, or the server was unavailable or did not answer",
    ),
    rejected: ratio("Rejected", "rejected", "warn", "number optional", "Refused: bad input, denied or throttled"),
    p95: {
      heading: "p95",
      hint: "Server time, without waits for input",
      classes: "number optional",
      sortBy: (row) => row.latency?.p95_ms,
      cell: (row) => duration(row.latency?.p95_ms),
    },
  };
}

/** The cards of a period's charts, by name. */
export function chartCards({ step, points, total }, marks, period, { thresholds }) {
  const common = { times: points.map((point) => point.start), step, period, marks };
  // A step that has only just begun holds too few calls for a ratio, and would end each line with a false jump.
  const isYoung = period.until - points.at(-1).start < step / 2 && points.at(-2)?.calls.calls > 0;
  const line = (label, tone, pick) => ({
    label,
    tone,
    values: points.map((point) => (isYoung && point === points.at(-1) ? null : (pick(point) ?? null))),
  });
  const card = (name, aside, spec) => html`
    <${Card} key=${name} title=${name} aside=${muted(aside)}><${Chart} name=${name} ...${common} ...${spec} /><//>
  `;
  const ratio = (name, aside, threshold, ...series) =>
    card(name, aside, { series, threshold, format: percent, floor: 0.04 });
  const ended = ({ calls, other_requests }, { outcomes }) =>
    sum(outcomes.map((outcome) => (calls.outcomes[outcome] ?? 0) + (other_requests[outcome] ?? 0)));
  const { inputs } = total;
  return {
    outcomes: card("Requests by outcome", `every method, per ${duration(step)}`, {
      stacked: true,
      format: number,
      axisFormat: compact,
      floor: 4,
      series: OUTCOME_GROUPS.map((group) => ({ ...group, values: points.map((point) => ended(point, group)) })),
    }),
    failed: ratio(
      "Failed ratio",
      "of the calls that succeeded or failed",
      { value: thresholds.failed_ratio, label: "Error budget" },
      line("Failed", "bad", (point) => point.calls.failed_ratio),
    ),
    rejected: ratio(
      "Rejected ratio",
      "of the calls that started",
      { value: thresholds.invalid_input_ratio, label: "Threshold for bad input" },
      line("Rejected", "refused", (point) => point.calls.rejected_ratio),
      line("Bad input alone", "warn", (point) => point.calls.invalid_input_ratio),
    ),
    latency: card("Server time", "without waits for input", {
      format: duration,
      floor: 1,
      series: [line("p95", "accent", (p) => p.latency?.p95_ms), line("p50", "task", (p) => p.latency?.p50_ms)],
    }),
    inputs:
      inputs.tasks + inputs.task_inputs + inputs.input_rounds > 0 &&
      ratio(
        inputs.tasks ? "Task input ratio" : "Input ratio",
        inputs.tasks
          ? `${percent(inputs.task_input_ratio)}: ${number(inputs.task_inputs)} asks in ${number(inputs.tasks)} tasks`
          : `${percent(inputs.input_ratio)}: ${number(inputs.input_rounds)} asks`,
        { value: thresholds.input_ratio, label: "Threshold" },
        ...(inputs.tasks ? [line("For each task", "accent", (point) => point.inputs.task_input_ratio)] : []),
        ...(inputs.input_rounds ? [line("For each call, without tasks", "task", (p) => p.inputs.input_ratio)] : []),
      ),
  };
}
