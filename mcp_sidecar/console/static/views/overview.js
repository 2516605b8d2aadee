import { ask, href } from "../api.js";
import { chart } from "../charts.js";
import { h } from "../dom.js";
import { counted, duration, moment, number, percent, sum } from "../format.js";
import {
  OUTCOME_GROUPS,
  badge,
  card,
  clientName,
  idLink,
  muted,
  none,
  outcomeBadge,
  reasonText,
  stat,
  stats,
  toolLink,
  violation,
} from "../parts.js";

export const title = () => "Overview";
export const load = ({ scope }) => ask("overview", scope);
export const showsAges = (data) => data?.waiting.length > 0;

const inGroup = (outcomes, group) => sum(group.outcomes.map((outcome) => outcomes[outcome] ?? 0));
const FAILED = OUTCOME_GROUPS.find((group) => group.tone === "bad");

export function render(data, { about, until }) {
  const { total, series, thresholds, open_counts: open } = data;
  const ended = sum(Object.values(total.outcomes));
  const over = (label, tone, pick) => ({ label, tone, values: series.map((figures) => pick(figures) ?? null) });
  // A span that has only just begun holds too few calls for a ratio, and would end each line with a false jump.
  const isYoung = (until ?? about.now) - series.at(-1).start < data.step / 2 && series.at(-2)?.started > 0;
  const line = (label, tone, pick) =>
    over(label, tone, (figures) => (isYoung && figures === series.at(-1) ? null : pick(figures)));
  const common = { times: series.map((figures) => figures.start), step: data.step };
  const marks = data.changes.map(([time, tool]) => [time, `${tool} changed`]).sort(([a], [b]) => a - b);

  const ratioCard = (name, key, detail, spec) =>
    card(
      name,
      total[key] != null &&
        (total[key] > thresholds[key]
          ? badge("above threshold overall", "bad")
          : badge("within threshold overall", "good")),
      h("p.headline", h("strong", percent(total[key])), muted(detail)),
      chart(name, { ...common, format: percent, floor: 0.1, threshold: thresholds[key], ...spec }),
    );

  return [
    stats(
      stat("Calls", number(total.started)),
      stat("Succeeded", percent(ended ? (total.outcomes.success ?? 0) / ended : null)),
      stat("Failed", number(inGroup(total.outcomes, FAILED))),
      stat("Server time, p95", duration(total.latency?.p95_ms)),
      stat(
        "Open now",
        number(sum(Object.values(open))),
        open.input_required && `${number(open.input_required)} waiting`,
      ),
    ),
    h(
      "div.grid",
      ratioCard(
        "Rejected ratio",
        "rejected_ratio",
        `${number(total.rejected)} of ${counted(total.started, "call")} refused before the tool ran`,
        {
          marks,
          series: [
            line("Rejected", "accent", (f) => f.rejected_ratio),
            line("Bad input alone", "warn", (f) => f.invalid_input_ratio),
          ],
        },
      ),
      ratioCard(
        "Task input ratio",
        "task_input_ratio",
        `${counted(total.task_inputs, "request")} for input from ${counted(total.tasks, "task")}`,
        {
          series: [
            line("For each task", "accent", (f) => f.task_input_ratio),
            line("For each call, without tasks", "task", (f) => f.input_ratio),
          ],
        },
      ),
      card(
        "Needs attention",
        h("a", { href: href("tools") }, "All tools"),
        list(data.attention.map(attention), "No tool stands out."),
      ),
      card(
        "Waiting now",
        h("a", { href: href("calls") }, "All calls"),
        list(
          data.waiting.map((call) => waiting(call, about.now)),
          "No call is waiting for input or on a task.",
        ),
      ),
      card(
        "Calls by outcome",
        muted(`per ${duration(data.step)}`),
        chart("Calls by outcome", {
          ...common,
          stacked: true,
          format: number,
          floor: 4,
          series: OUTCOME_GROUPS.map((group) => over(group.label, group.tone, (f) => inGroup(f.outcomes, group))),
        }),
      ),
      card(
        "Server time",
        muted("without waits for input"),
        chart("Server time", {
          ...common,
          format: duration,
          floor: 1,
          series: [line("p95", "accent", (f) => f.latency?.p95_ms), line("p50", "task", (f) => f.latency?.p50_ms)],
        }),
      ),
    ),
  ];
}

const list = (items, otherwise) => (items.length ? h("ul.items", items) : none(otherwise));

function attention(tool) {
  const [top] = tool.violations;
  const [change] = tool.history;
  const failed = inGroup(tool.outcomes, FAILED);
  const isFailing = failed > tool.rejected;
  const reason = Object.keys(tool.reasons).find((name) => name !== "ok");
  const cause =
    top && !isFailing
      ? [violation(top), `, from ${clientName(Object.keys(top.clients)[0])}`]
      : reason && `Most often: ${reasonText(reason)}`;
  return h(
    "li",
    h("div", toolLink(tool), h("p.muted", cause)),
    change?.breaking && badge(`changed ${moment(change.time)}`, "bad"),
    isFailing
      ? badge(`${percent(failed / tool.calls)} failed`, "bad")
      : tool.rejected > 0 && badge(`${percent(tool.rejected_ratio)} rejected`, "warn"),
  );
}

const waiting = ({ started, state, since }, now) =>
  h(
    "li",
    h(
      "div",
      idLink(started.call_id, h("span.name", started.tool)),
      h("p.muted", [started.subject, started.client].filter(Boolean).join(" · ")),
    ),
    outcomeBadge(state),
    h("span.age", duration(Math.max(1000, Math.round((now - since) / 1000) * 1000))),
  );
