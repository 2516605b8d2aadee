import { ask, href } from "../api.js";
import { chart } from "../charts.js";
import { h } from "../dom.js";
import { counted, duration, moment, number, percent, sum, words } from "../format.js";
import { OUTCOME_GROUPS, badge, card, clientName, idLink, muted, none, outcomeBadge, stat, stats, toolLink } from "../parts.js";

export const title = () => "Overview";
export const load = ({ scope }) => ask("overview", scope);
export const showsAges = (data) => data?.waiting.length > 0;

const inGroup = (outcomes, group) => sum(group.outcomes.map((outcome) => outcomes[outcome] ?? 0));
const FAILED = OUTCOME_GROUPS.find((group) => group.tone === "bad");

export function render(data, { about }) {
  const { total, series, thresholds, open_counts: open } = data;
  const ended = sum(Object.values(total.outcomes));
  const over = (label, tone, pick) => ({ label, tone, values: series.map((figures) => pick(figures) ?? null) });
  const common = { times: series.map((figures) => figures.start), step: data.step };
  const marks = data.changes.map(([time, tool]) => [time, `${tool} changed`]).sort(([a], [b]) => a - b);

  const ratioCard = (name, key, detail, spec) =>
    card(
      name,
      total[key] != null && (total[key] > thresholds[key] ? badge("above threshold", "bad") : badge("within threshold", "good")),
      h("p.headline", h("strong", percent(total[key])), muted(detail)),
      chart(name, { ...common, format: percent, floor: 0.1, threshold: thresholds[key], ...spec }),
    );

  return [
    stats(
      stat("Calls", number(total.started)),
      stat("Succeeded", percent(ended ? (total.outcomes.success ?? 0) / ended : null)),
      stat("Failed", number(inGroup(total.outcomes, FAILED))),
      stat("Server time, p95", duration(total.latency?.p95_ms)),
      stat("Open now", number(sum(Object.values(open))), open.input_required && `${number(open.input_required)} waiting`),
    ),
    h(
      "div.grid",
      ratioCard("Rejected ratio", "rejected_ratio", `${number(total.rejected)} of ${counted(total.started, "call")} refused before the tool ran`, {
        marks,
        series: [over("Rejected", "accent", (f) => f.rejected_ratio), over("Bad input alone", "warn", (f) => f.invalid_input_ratio)],
      }),
      ratioCard("Task input ratio", "task_input_ratio", `${counted(total.task_inputs, "request")} for input from ${counted(total.tasks, "task")}`, {
        series: [over("For each task", "accent", (f) => f.task_input_ratio), over("For each call, without tasks", "task", (f) => f.input_ratio)],
      }),
      card("Needs attention", h("a", { href: href("tools") }, "All tools"), list(data.attention.map(attention), "No tool stands out.")),
      card("Waiting now", h("a", { href: href("calls") }, "All calls"), list(data.waiting.map((call) => waiting(call, about.now)), "No call is waiting for input or on a task.")),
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
          series: [over("p95", "accent", (f) => f.latency?.p95_ms), over("p50", "task", (f) => f.latency?.p50_ms)],
        }),
      ),
    ),
  ];
}

const list = (items, otherwise) => (items.length ? h("ul.items", items) : none(otherwise));

function attention(tool) {
  const [violation] = tool.violations;
  const [change] = tool.history;
  const failed = inGroup(tool.outcomes, FAILED);
  const [reason] = Object.keys(tool.reasons).filter((name) => name !== "ok");
  const cause = violation
    ? [h("code", violation.path), ` ${violation.keyword}, mostly from ${clientName(Object.keys(violation.clients)[0])}`]
    : reason && `Mostly ${words(reason)}`;
  return h(
    "li",
    h("div", toolLink(tool), h("p.muted", cause, change && `${cause ? " · " : ""}changed at ${moment(change.time)}`)),
    change?.breaking && badge("breaking change", "bad"),
    tool.rejected > failed ? badge(`${percent(tool.rejected_ratio)} rejected`, "warn") : failed > 0 && badge(`${percent(failed / tool.calls)} failed`, "bad"),
  );
}

const waiting = ({ started, state, since }, now) =>
  h(
    "li",
    h("div", idLink(started.call_id, h("span.name", started.tool)), h("p.muted", [started.subject, started.client].filter(Boolean).join(" · "))),
    outcomeBadge(state),
    h("span.age", duration(Math.max(1000, Math.round((now - since) / 1000) * 1000))),
  );
