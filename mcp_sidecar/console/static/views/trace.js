// The whole chain of one id: a waterfall of its calls, and the details of the chosen one.

import { counted, duration, number, sum } from "../format.js";
import { Card, Notice, Stat, when } from "../parts/blocks.js";
import { CallDetails, ID_NAMES } from "../parts/call-details.js";
import { Legend, Waterfall, isOpen, keyOf, lengthOf, nameOf, spanOf } from "../parts/waterfall.js";
import { href, redirect } from "../route.js";
import { html, useEffect } from "../ui.js";

const GAPS_SHOWN = 5;
const SPAN_OF_TRACEPARENT = /\b[\da-f]{2}-[\da-f]{32}-([\da-f]{16})-[\da-f]{2}\b/;

export const period = null;
export const section = "calls";
export const title = ({ data }) => (data ? `${ID_NAMES[data.field] ?? "Trace"} ${data.id}` : "Search");

const typedOf = ({ subject, state }) => subject || state.typed || "";

export async function load(ask, context) {
  if (!typedOf(context)) return null;
  try {
    return await ask("trace", { id: typedOf(context), until: context.params.until });
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

export function Page(context) {
  const { data: story, params, period } = context;
  const typed = typedOf(context);
  const named = story && namedByTraceparent(story.entries, typed);
  // A task or session id can act as a credential. The URL gets the recorded form, which is safe to share, or nothing.
  useEffect(() => {
    if ((story?.id ?? "") === context.subject) return;
    const url = href("trace", story?.id, { call: params.call ?? (named && keyOf(named)) });
    redirect(context, url, { typed: story ? "" : typed });
  }, [story?.id]);
  if (!story) return html`<${NotFound} typed=${typed} period=${period} />`;

  // A session can end a day after its calls, which would leave them no room on the axis.
  const exchanges = story.entries.filter((entry) => entry.events[0].event !== "session.ended");
  const entries = exchanges.length ? exchanges : story.entries;
  const calls = entries.filter((entry) => entry.facts.call_id);
  const chosen =
    entries.find((entry) => params.call && [keyOf(entry), entry.events[0].span_id].includes(params.call)) ??
    named ??
    calls.find((call) => call.facts[story.field] === story.id && ["call_id", "request_id"].includes(story.field)) ??
    calls.find((call) => call.facts.outcome !== "success") ??
    calls[0] ??
    entries[0];
  return html`
    <${Summary} entries=${entries} calls=${calls} now=${period.until} />
    <${Gaps} story=${story} entries=${entries} />
    <${Card} title="Waterfall" aside=${html`<${Legend} />`}>
      <${Waterfall} entries=${entries} chosen=${chosen} now=${period.until} />
    <//>
    <${CallDetails} entry=${chosen} about=${context.about} />
  `;
}

/** A traceparent names one span: ours, if it is from a reply or the server's log, else the caller's. */
function namedByTraceparent(entries, typed) {
  const [, span] = typed.toLowerCase().match(SPAN_OF_TRACEPARENT) ?? [];
  const having = (field) => entries.find(({ events }) => events.some((event) => event[field] === span));
  return span && (having("span_id") ?? having("parent_span_id"));
}

/** Server time and waiting are the terminal events' own figures, so a call that is still open has none yet. */
function Summary({ entries, calls, now }) {
  const open = calls.filter(isOpen).length;
  const total = (field) => {
    const known = calls.map((call) => call.facts[field]).filter((ms) => ms != null);
    return duration(known.length ? sum(known) : null);
  };
  const note = open > 0 && (open === calls.length ? "known at the end" : "of the ended calls");
  const events = sum(entries.map((entry) => entry.events.length));
  return html`
    <dl class="stats">
      <${Stat} label="Started" value=${when(entries[0].start)} />
      <${Stat} label="Calls" value=${number(calls.length)} note=${counted(events, "event")} />
      <${Stat}
        label="Duration"
        value=${duration(entries.length === 1 ? lengthOf(entries[0], now) : spanOf(entries, now))}
        note=${open > 0 && "so far"}
      />
      <${Stat} label="Server time" value=${total("server_ms")} note=${note} />
      ${
        calls.some((call) => call.phases.some((phase) => phase.kind === "waiting")) &&
        html`<${Stat} label="Waiting for input" value=${total("wait_ms")} note=${note} />`
      }
    </dl>
  `;
}

function Gaps({ story, entries }) {
  const gaps = entries.flatMap((entry) => entry.gaps.map((gap) => html`<li><b>${nameOf(entry)}</b>: ${gap}</li>`));
  if (!gaps.length && !story.truncated) return null;
  return html`
    <ul class="banner warn">
      ${story.truncated && html`<li>Only the latest events are shown. For more, use <code>mcp-sidecar trace</code>.</li>`}
      ${gaps.slice(0, GAPS_SHOWN)} ${gaps.length > GAPS_SHOWN && html`<li>And ${gaps.length - GAPS_SHOWN} more.</li>`}
    </ul>
  `;
}

function NotFound({ typed, period }) {
  if (!typed)
    return html`<${Notice} title="Paste an id"
      ><p>Press <kbd>/</kbd> to search for one.</p><//
    >`;
  const later = period.isPaused
    ? html`The page is paused at ${when(period.until)}: resume it to look at later events too.`
    : "This page keeps looking.";
  return html`
    <${Notice} title="No event has that id">
      <pre>${typed}</pre>
      <p>It may have expired, or have passed through another replica. ${later}</p>
    <//>
  `;
}
