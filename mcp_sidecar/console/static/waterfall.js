// The calls of a story on one time axis. The selected call unfolds into its phases and exchanges.

import { hrefWith } from "./api.js";
import { h } from "./dom.js";
import { counted, duration, instant, sum } from "./format.js";
import { outcomeBadge, toneOf } from "./parts.js";

const PHASES = {
  server: { label: "Server", tone: "accent" },
  task: { label: "Task working", tone: "task" },
  waiting: { label: "Waiting for input", tone: "waiting" },
};

export const keyOf = (entry) => entry.facts.call_id ?? `${entry.events[0].instance}.${entry.events[0].seq}`;
export const nameOf = ({ facts, events }) =>
  facts.call_id
    ? (facts.tool ?? "call")
    : [facts.method ?? events[0].event, facts.prompt ?? facts.resource].filter(Boolean).join(" ");
export const stateOf = ({ facts, state }) => facts.outcome ?? (state === "ended" ? (facts.kind ?? "") : state);
export const endOf = (entry, now) => (entry.state === "ended" ? instant(entry.end) : Math.max(now, instant(entry.end)));

export function waterfall(entries, selected, now) {
  const start = instant(entries[0].start);
  const length = 4 * roundUp(Math.max(...entries.map((entry) => endOf(entry, now) - start), 0.04) / 4);
  const along = (ms) => `${(Math.max(0, ms) / length) * 100}%`;
  const bar = ({ tone, label, from, ms }) =>
    h(`span.bar.${tone}`, {
      style: { left: along(from - start), width: along(ms) },
      title: `${label}: ${duration(ms)}`,
    });
  const row = (selector, attributes, label, spans, ms) =>
    h(selector, attributes, h("span.label", label), h("span.track", spans.map(bar)), h("span.took", duration(ms)));

  const rows = entries.map((entry) => {
    const [from, ms] = [instant(entry.start), endOf(entry, now) - instant(entry.start)];
    const phases = entry.phases.map((phase) => {
      return {
        ...PHASES[phase.kind],
        from: instant(phase.start),
        ms: phase.duration_ms ?? endOf(entry, now) - instant(phase.start),
      };
    });
    const outcome = stateOf(entry);
    const plain = { tone: outcome === "success" ? "accent" : toneOf(outcome), label: nameOf(entry), from, ms };
    const link = { href: hrefWith({ call: keyOf(entry) }), "aria-current": entry === selected && "true" };
    const label = [h("span.name", nameOf(entry)), outcome && outcomeBadge(outcome)];
    const parts =
      entry === selected
        ? [...(phases.length > 1 ? phases.map((phase) => [phase.label, [phase]]) : []), ...exchanges(entry)]
        : [];
    return [
      row(
        "a.lane",
        link,
        label,
        phases.length > 1 || entry.state !== "ended" ? phases : [plain],
        entry.facts.duration_ms ?? ms,
      ),
      parts.map(([name, spans]) => row("div.lane.part", {}, name, spans, sum(spans.map((span) => span.ms)))),
    ];
  });
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((at) => h("span", at ? duration(at * length) : "0"));
  return h("div.waterfall", h("div.lane.axis", h("span.label"), h("span.track", ticks), h("span.took")), rows);
}

/** The next duration that reads well on an axis. */
function roundUp(ms) {
  const unit = [3.6e6, 6e4].find((size) => ms >= size) ?? 1;
  const power = 10 ** Math.floor(Math.log10(ms / unit));
  return [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((digits) => digits * power * unit >= ms) * power * unit;
}

export const legend = () =>
  h(
    "div.legend",
    Object.values(PHASES).map(({ label, tone }) => h(`span.key.${tone}`, label)),
  );

/** The further requests of a call, such as polls, with one lane for each method. */
function exchanges({ facts, events }) {
  const requests = facts.call_id ? events.filter((event) => event.event === "request.finished") : [];
  return [...Map.groupBy(requests, (event) => event.method)].map(([method, alike]) => [
    `${method} · ${counted(alike.length, "request")}`,
    alike.map(({ time, duration_ms: ms = 0, outcome }) => {
      return { tone: outcome === "success" ? "quiet" : "bad", label: method, from: instant(time) - ms, ms };
    }),
  ]);
}
