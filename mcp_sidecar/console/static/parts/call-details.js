// Everything that is on record of one call.

import { bytes, counted, duration, instant, words } from "../format.js";
import { href } from "../route.js";
import { html } from "../ui.js";
import { Card, badge, codes, facts, muted, none, outcomeBadge } from "./blocks.js";
import { callsHref, errorLink, idLink, toolLink } from "./links.js";
import { Table } from "./table.js";
import { reasonText, violationText } from "./vocabulary.js";
import { nameOf, stateOf } from "./waterfall.js";

export const ID_NAMES = {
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

const joined = (...parts) => parts.filter(Boolean).join(" ");

export function CallDetails({ entry, about }) {
  const call = entry.facts;
  const ids = Object.entries(ID_NAMES).map(([field, name]) => [name, call[field] && idLink(call[field])]);
  return html`
    <div class="subhead" id="chosen">
      <h2>${call.tool ? toolLink(call) : nameOf(entry)}</h2>
      ${backendLink(call.trace_id, about.trace_url)}
    </div>
    <div class="grid">
      <${Card} title="Decision and result" aside=${stateOf(entry) && outcomeBadge(stateOf(entry))}>${result(entry)}<//>
      <${Card}
        title="Who called"
        aside=${call.identity && badge(call.identity, IDENTITY_TONES.get(call.identity) ?? "quiet")}
      >
        ${caller(call)}
      <//>
      <${Card}
        title="Arguments"
        aside=${muted(call.argument_values === undefined ? "types and sizes only" : "redacted")}
      >
        ${argumentShapes(call.arguments ?? {})} ${json("Values", call.argument_values)} ${json("Result", call.result)}
      <//>
      <${Card} title="Ids">${facts(ids)}<//>
    </div>
    <${Card} title="Events" aside=${muted(counted(entry.events.length, "event"))}>${eventTable(entry)}<//>
  `;
}

function backendLink(traceId, template) {
  if (!traceId || !/^https?:\/\//i.test(template ?? "")) return null;
  const url = template.replace(/\{trace_id\}|%7Btrace_id%7D/gi, () => encodeURIComponent(traceId));
  return html`<a class="button" href=${url} target="_blank" rel="noreferrer">Open trace ↗</a>`;
}

function result({ facts: call, events }) {
  if (call.call_id && !call.outcome) return none("No ending is on record.");
  const findings = events.filter(({ event }) => event === "compat.finding");
  const finding = ({ kind, detail }) => html`<div>${badge(words(kind), "warn")} ${detail}</div>`;
  return facts([
    ["Reason", call.reason && [reasonText(call.reason), call.evidence && muted(` · evidence: ${call.evidence}`)]],
    ["Decision", call.decision],
    ["Violations", call.violations?.map((each) => html`<div>${violationText(each)}</div>`)],
    ["Error group", call.error_ref && errorLink(call.error_ref, call.error_summary)],
    ["Error", call.error_text ?? call.detail],
    ["Findings", findings.length > 0 && findings.map(finding)],
    ["Not read", call.unread],
    ["Status", joined(call.http_status && `HTTP ${call.http_status}`, call.rpc_code && `JSON-RPC ${call.rpc_code}`)],
    ["Server time", call.server_ms != null && duration(call.server_ms)],
    ["Waited", call.wait_ms > 0 && `${duration(call.wait_ms)} in ${counted(call.rounds ?? 0, "round")}`],
    ["Repeats", call.repeats > 0 && `The run had this same answer ${counted(call.repeats, "time")} before`],
    ["Size", call.response_bytes != null && `${bytes(call.request_bytes)} in, ${bytes(call.response_bytes)} out`],
    ["Content", call.content_types?.length > 0 && codes(call.content_types)],
  ]);
}

function caller(call) {
  const link = (name) => call[name] && html`<a href=${callsHref({ [name]: call[name] })}>${call[name]}</a>`;
  return facts([
    ["Subject", link("subject") || muted("anonymous")],
    ["Tenant", link("tenant")],
    ["Scopes", call.scopes?.length > 0 && codes(call.scopes)],
    ["Client", call.client && html`${link("client")} ${call.client_version}`],
    ["Protocol", joined(call.protocol_version, call.transport && `over ${call.transport}`)],
    ["Server", joined(call.server, call.server_version)],
    ["Release", call.release && html`<a href=${href("releases")}>${call.release}</a>`],
  ]);
}

function argumentShapes(shapes) {
  const text = (shape) => (typeof shape === "string" ? shape : JSON.stringify(shape));
  const pairs = Object.entries(shapes).map(([name, shape]) => [html`<code>${name}</code>`, text(shape)]);
  return pairs.length ? facts(pairs) : none("None recorded.");
}

const json = (label, value) =>
  value !== undefined &&
  html`<h3>${label}</h3>
    <pre>${JSON.stringify(value, null, 2)}</pre>`;

function eventTable({ events, start }) {
  const detail = (event) => {
    const method = event.event === "request.finished" && event.method;
    const trace = event.exchange_trace_id && `in trace ${event.exchange_trace_id}`;
    const parts = [method, event.input_methods?.join(", "), event.outcome ?? event.status ?? event.kind, trace];
    return parts.filter(Boolean).join(" · ");
  };
  const after = (event) => `+${duration(Math.max(0, instant(event.time) - instant(start)))}`;
  const columns = [
    { heading: "After", cell: after, classes: "muted tight" },
    { heading: "Event", cell: (event) => html`<code>${event.event}</code>`, classes: "tight" },
    { heading: "Detail", cell: detail },
    { heading: "Instance", cell: (event) => event.instance, classes: "muted clip optional" },
    { heading: "Seq", cell: (event) => event.seq, classes: "number muted optional" },
  ];
  return html`<${Table} columns=${columns} rows=${events} keyOf=${(event) => `${event.instance} ${event.seq}`} />`;
}
