// The calls of a story on one time axis. The chosen call unfolds into its server time, its waits and its requests.

import { counted, duration, instant } from "../format.js";
import { change, hrefWith } from "../route.js";
import { html, useLayoutEffect, useRef } from "../ui.js";
import { outcomeBadge } from "./blocks.js";
import { toneOf } from "./vocabulary.js";

const SERVER = { label: "Server time", tone: "accent", figure: "server_ms" };
const WAITING = { label: "Waiting for input", tone: "waiting", figure: "wait_ms" };
const STEP_BY_KEY = { ArrowUp: -1, ArrowDown: 1 };

export const keyOf = (entry) => entry.facts.call_id ?? `${entry.events[0].instance}.${entry.events[0].seq}`;
export const nameOf = ({ facts, events }) =>
  facts.call_id
    ? (facts.tool ?? "call")
    : [facts.method ?? events[0].event, facts.prompt ?? facts.resource].filter(Boolean).join(" ");
export const stateOf = ({ facts, state, stranded }) =>
  stranded ? "stranded" : (facts.outcome ?? (state === "ended" ? (facts.kind ?? "") : state));
export const isOpen = ({ state, stranded }) => state !== "ended" && !stranded;

/** An ended call lasts as long as its event says, even if that event came late. */
export function lengthOf(entry, now) {
  const end = isOpen(entry) ? Math.max(now, instant(entry.end)) : instant(entry.end);
  return entry.facts.duration_ms ?? end - instant(entry.start);
}

export const spanOf = (entries, now) =>
  Math.max(...entries.map((entry) => instant(entry.start) + lengthOf(entry, now))) - instant(entries[0].start);

export function Waterfall({ entries, chosen, now }) {
  const box = useRef();
  useLayoutEffect(() => reveal(box.current), [keyOf(chosen)]);
  const axis = { start: instant(entries[0].start), length: 4 * roundUp(Math.max(spanOf(entries, now), 0.04) / 4) };
  const choose = (event, entry) => {
    if (!entry || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    change({ call: keyOf(entry) }, { replace: true });
  };
  const lanes = entries.flatMap((entry) => [
    html`
      <a
        key=${keyOf(entry)}
        class="lane"
        href=${hrefWith({ call: keyOf(entry) })}
        aria-current=${entry === chosen || null}
        tabindex=${entry === chosen ? 0 : -1}
        onClick=${(event) => choose(event, entry)}
      >
        <span class="label"
          ><span class="name">${nameOf(entry)}</span>${stateOf(entry) && outcomeBadge(stateOf(entry))}</span
        >
        ${track(barsOf(entry, now), axis)}
        <span class="took">${duration(lengthOf(entry, now))}</span>
      </a>
    `,
    ...(entry === chosen ? partsOf(entry, now) : []).map(
      ({ label, bars, ms }) => html`
        <div key=${label} class="lane part">
          <span class="label">${label}</span>${track(bars, axis)}<span class="took">${ms != null && duration(ms)}</span>
        </div>
      `,
    ),
  ]);
  const step = (event) => choose(event, entries[entries.indexOf(chosen) + STEP_BY_KEY[event.key]]);
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((at) => html`<span>${at ? duration(at * axis.length) : "0"}</span>`);
  return html`
    <div class="waterfall" ref=${box} onKeyDown=${step}>
      <div class="lane axis"><span class="label" /><span class="track">${ticks}</span><span class="took" /></div>
      ${lanes}
    </div>
  `;
}

export const Legend = () => html`
  <div class="legend">
    ${[SERVER, WAITING].map(({ label, tone }) => html`<span class="key ${tone}">${label}</span>`)}
    <span class="key thread">Neither</span>
  </div>
`;

/** The lanes scroll in a box of their own, so the chosen call and its details are in sight together. */
function reveal(box) {
  const lane = box.querySelector("[aria-current]");
  const top = lane.offsetTop - box.scrollTop;
  if (top < lane.offsetHeight || top > box.clientHeight - lane.offsetHeight) {
    box.scrollTop = lane.offsetTop - box.clientHeight / 3;
  }
  if (box.contains(document.activeElement)) lane.focus({ preventScroll: true });
}

function track(bars, { start, length }) {
  const along = (ms) => `${Math.min(Math.max(0, ms) / length, 1) * 100}%`;
  const bar = ({ tone, from, ms }) =>
    html`<span class="bar ${tone}" style=${{ left: along(from - start), width: along(ms) }} />`;
  return html`<span class="track">${bars.map(bar)}</span>`;
}

function barsOf(entry, now) {
  const whole = { from: instant(entry.start), ms: lengthOf(entry, now) };
  if (entry.phases.length > 1 || entry.state !== "ended") {
    return [{ ...whole, tone: "thread" }, ...phaseBars(entry, SERVER, now), ...phaseBars(entry, WAITING, now)];
  }
  return [{ ...whole, tone: stateOf(entry) === "success" ? "accent" : toneOf(stateOf(entry)) }];
}

function phaseBars(entry, part, now) {
  const phases = entry.phases.filter(({ kind }) => (kind === "waiting") === (part === WAITING));
  return phases.map(({ kind, start, duration_ms }) => {
    // A task is known to be at work only up to its last poll.
    const seenUntil = kind === "task" || !isOpen(entry) ? instant(entry.end) : now;
    return { tone: part.tone, from: instant(start), ms: duration_ms ?? seenUntil - instant(start) };
  });
}

function partsOf(entry, now) {
  const { facts, events, phases } = entry;
  const times = (phases.length > 1 ? [SERVER, WAITING] : []).map((part) => ({
    label: part.label,
    bars: phaseBars(entry, part, now),
    ms: facts[part.figure],
  }));
  const requests = facts.call_id ? events.filter((event) => event.event === "request.finished") : [];
  const methods = [...Map.groupBy(requests, (event) => event.method)].map(([method, alike]) => ({
    label: `${method} · ${counted(alike.length, "request")}`,
    bars: alike.map(({ time, duration_ms: ms = 0, outcome }) => ({
      tone: outcome === "success" ? "quiet" : "bad",
      from: instant(time) - ms,
      ms,
    })),
  }));
  return [...times, ...methods].filter(({ bars }) => bars.length);
}

/** The next duration that reads well on an axis. */
function roundUp(ms) {
  const unit = [3.6e6, 6e4].find((size) => ms >= size) ?? 1;
  const power = 10 ** Math.floor(Math.log10(ms / unit));
  return [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((digits) => digits * power * unit >= ms) * power * unit;
}
