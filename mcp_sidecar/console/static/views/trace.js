import { ask, href, route } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted, duration, instant, sum } from "../format.js";
import {
  badge,
  card,
  chips,
  facts,
  idLink,
  muted,
  none,
  notice,
  outcomeBadge,
  reasonText,
  stat,
  stats,
  table,
  toolLink,
  violation,
  when,
} from "../parts.js";
import { endOf, keyOf, legend, nameOf, stateOf, waterfall } from "../waterfall.js";

const ID_NAMES = {
  trace_id: "Trace",
  call_id: "Call",
  request_id: "Request",
  run_id: "Run",
  task_ref: "Task",
  session_ref: "Session",
};
const IDENTITY_TONES = new Map([
  ["verified", "good"],
  ["claimed", "warn"],
]);

export const title = (_, story) => (story ? `${ID_NAMES[story.field] ?? "Trace"} ${story.id}` : "Search");
export const isLive = (story) => story?.field !== "call_id" || showsAges(story);
export const showsAges = (story) => story?.entries.some((entry) => entry.state !== "ended");

export async function load({ subject, params }) {
  try {
    const story = await ask("trace", { id: subject });
    // A task or session id can act as a credential, so the URL gets the recorded form, which is safe to share.
    if (story.id !== subject && route().subject === subject)
      history.replaceState(null, "", href("trace", story.id, params));
    return story;
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

export function render(story, { params, about }) {
  if (!story) {
    return notice(
      "No event has that id",
      h("p", "It may have expired, or have passed through another replica. This page keeps looking."),
    );
  }
  // A session can end a day after its calls, which would leave them no room on the axis.
  const exchanges = story.entries.filter((entry) => entry.events[0].event !== "session.ended");
  const entries = exchanges.length ? exchanges : story.entries;
  const calls = entries.filter((entry) => entry.facts.call_id);
  const selected =
    entries.find((entry) => keyOf(entry) === params.call) ??
    calls.find((call) => call.facts.outcome !== "success") ??
    calls[0] ??
    entries[0];
  const spent = (kinds) =>
    sum(
      entries.flatMap((entry) =>
        entry.phases
          .filter((phase) => kinds.includes(phase.kind))
          .map((phase) => phase.duration_ms ?? endOf(entry, about.now) - instant(phase.start)),
      ),
    );
  const gaps = entries.flatMap((entry) => entry.gaps.map((gap) => h("li", h("b", nameOf(entry)), `: ${gap}`)));
  return [
    stats(
      stat("Started", when(entries[0].start)),
      stat("Calls", String(calls.length), counted(sum(entries.map((entry) => entry.events.length)), "event")),
      stat(
        "Duration",
        duration(Math.max(...entries.map((entry) => endOf(entry, about.now))) - instant(entries[0].start)),
      ),
      stat("Server time", duration(spent(["server", "task"]))),
      stat("Waiting for input", duration(spent(["waiting"]))),
    ),
    !story.complete &&
      h(
        "ul.gaps",
        story.truncated &&
          h("li", "Only the latest events are shown. For more, use ", h("code", "mcp-sidecar trace"), "."),
        gaps.slice(0, 10),
      ),
    card("Waterfall", legend(), waterfall(entries, selected, about.now)),
    h(
      "div.subhead",
      h("h2", selected.facts.tool ? toolLink(selected.facts) : nameOf(selected)),
      backendLink(selected.facts, about),
    ),
    details(selected),
    card("Events", muted(counted(selected.events.length, "event")), eventTable(selected)),
  ];
}

function backendLink({ trace_id }, { trace_url }) {
  if (!trace_id || !/^https?:\/\//i.test(trace_url ?? "")) return null;
  const url = trace_url.replace(/\{trace_id\}|%7Btrace_id%7D/gi, () => encodeURIComponent(trace_id));
  return h("a.button", { href: url, target: "_blank", rel: "noreferrer" }, "Open trace ↗");
}

function details(entry) {
  const f = entry.facts;
  const json = (label, value) => value !== undefined && [h("h3", label), h("pre", JSON.stringify(value, null, 2))];
  const joined = (...parts) => parts.filter(Boolean).join(" ");
  return h(
    "div.grid",
    card(
      "Decision and result",
      stateOf(entry) && outcomeBadge(stateOf(entry)),
      facts([
        ["Decision", f.decision ?? (f.call_id && f.outcome && muted("none recorded"))],
        ["Reason", f.reason && [reasonText(f.reason), f.inferred && muted(" (inferred from the schema)")]],
        ["Violations", f.violations?.map((each) => h("div", violation(each)))],
        ["Error", f.error_text ?? f.detail],
        ["Status", joined(f.http_status && `HTTP ${f.http_status}`, f.rpc_code && `JSON-RPC ${f.rpc_code}`)],
        ["Server time", f.server_ms != null && duration(f.server_ms)],
        ["Waited", f.wait_ms > 0 && `${duration(f.wait_ms)} in ${counted(f.rounds ?? 0, "round")}`],
        ["Size", f.response_bytes != null && `${bytes(f.request_bytes)} in, ${bytes(f.response_bytes)} out`],
        ["Content", f.content_types?.length > 0 && chips(f.content_types)],
      ]),
    ),
    card(
      "Who called",
      f.identity && badge(f.identity, IDENTITY_TONES.get(f.identity) ?? "quiet"),
      facts([
        [
          "Subject",
          f.subject ? h("a", { href: href("calls", "", { subject: f.subject }) }, f.subject) : muted("anonymous"),
        ],
        ["Tenant", f.tenant],
        ["Scopes", f.scopes?.length > 0 && chips(f.scopes)],
        ["Client", joined(f.client, f.client_version)],
        ["Protocol", joined(f.protocol_version, f.transport && `over ${f.transport}`)],
        ["Server", joined(f.server, f.server_version)],
      ]),
    ),
    card(
      "Arguments",
      muted(f.argument_values === undefined ? "types and sizes only" : "redacted"),
      Object.keys(f.arguments ?? {}).length
        ? facts(
            Object.entries(f.arguments).map(([name, shape]) => [
              h("code", name),
              typeof shape === "string" ? shape : JSON.stringify(shape),
            ]),
          )
        : none("None recorded."),
      json("Values", f.argument_values),
      json("Result", f.result),
    ),
    card("Ids", null, facts(Object.entries(ID_NAMES).map(([field, name]) => [name, f[field] && idLink(f[field])]))),
  );
}

function eventTable({ events, start }) {
  const detail = (event) => {
    const method = event.event === "request.finished" && event.method;
    const trace = event.exchange_trace_id && `in trace ${event.exchange_trace_id}`;
    return [method, event.input_methods?.join(", "), event.outcome ?? event.status ?? event.kind, trace]
      .filter(Boolean)
      .join(" · ");
  };
  return table(
    [
      ["After", (event) => `+${duration(Math.max(0, instant(event.time) - instant(start)))}`, ".muted.tight"],
      ["Event", (event) => h("code", event.event), ".tight"],
      ["Detail", detail],
      ["Instance", (event) => event.instance, ".muted.clip.optional"],
      ["Seq", (event) => event.seq, ".number.muted.optional"],
    ],
    events,
  );
}
