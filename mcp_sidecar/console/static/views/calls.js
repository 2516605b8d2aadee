// The calls of a period. Open ones stay on top, however long ago they started.

import { age, counted, duration, number, words } from "../format.js";
import { Card, muted, none, outcomeBadge, when } from "../parts/blocks.js";
import { namesServers, rowLink } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { OUTCOME_GROUPS, reasonText, toolName, violationText } from "../parts/vocabulary.js";
import { CALL_FILTERS, change, hrefWith, pick } from "../route.js";
import { clearFiltersHref } from "../shell/filters.js";
import { html } from "../ui.js";

// Each choice sets one of two parameters.
const CHOICES = [
  ["Open", "state", { open: "open", running: "running", waiting: "waiting or on a task" }],
  [
    "Open",
    "state",
    { input_required: "waiting for input", task_working: "task working", stranded: "no ending on record" },
  ],
  ["Ended", "outcome", { failed: "failed", rejected: "rejected", gave_up: "given up by the client" }],
  ["Outcome", "outcome", Object.fromEntries(OUTCOME_GROUPS.flatMap((g) => g.outcomes).map((o) => [o, words(o)]))],
].flatMap(([group, name, labels]) => Object.entries(labels).map(([value, label]) => ({ group, name, value, label })));
const METHODS = { "": "Tool calls", other: "Other requests", any: "Every method" };

export const title = () => "Calls";
export const chips = CALL_FILTERS.filter((name) => !["state", "outcome", "method"].includes(name));

export function load(ask, { scope, params }) {
  const { run, outcome, ...filters } = pick(params, [...CALL_FILTERS, "before"]);
  return ask("calls", { ...scope, ...filters, id: run, outcome: outcome?.split(",") });
}

export function Filters({ params }) {
  const chosen = params.state ?? params.outcome ?? "";
  const choose = ({ target: { value } }) => {
    const name = CHOICES.find((choice) => choice.value === value)?.name ?? "outcome";
    change({ state: "", outcome: "", violation: "", finding: "", [name]: value });
  };
  const option = ({ value, label }) => html`<option value=${value}>${label}</option>`;
  const methods = { ...(params.method && { [params.method]: params.method }), ...METHODS };
  return html`
    <select aria-label="Filter by outcome" class=${chosen && "set"} value=${chosen} onChange=${choose}>
      <option value="">Any outcome</option>
      ${chosen && !CHOICES.some(({ value }) => value === chosen) && option({ value: chosen, label: words(chosen) })}
      ${[...Map.groupBy(CHOICES, (choice) => choice.group)].map(
        ([group, choices]) => html`<optgroup label=${group}>${choices.map(option)}</optgroup>`,
      )}
    </select>
    <select
      aria-label="Filter by method"
      class=${params.method ? "set" : ""}
      value=${params.method ?? ""}
      onChange=${({ target }) => change({ method: target.value })}
    >
      ${Object.entries(methods).map(([value, label]) => option({ value, label }))}
    </select>
  `;
}

export function Page({ data, params, period, about }) {
  const rows = [...data.open, ...data.ended];
  const has = (field) => rows.some(({ call }) => call[field]);
  const caller = (heading, field) =>
    has(field) && { heading, cell: ({ call }) => filterLink(field, call[field]), classes: "clip short optional" };
  const columns = [
    { heading: "Started", cell: ({ call }) => when(call.time), classes: "muted tight" },
    {
      heading: params.method ? "Tool or method" : "Tool",
      cell: ({ call }) => rowLink(call, nameOf(call)),
      classes: "clip",
    },
    { heading: "Outcome", cell: outcomeCell, classes: "tight" },
    { heading: "Why", cell: (row) => why(row, period), classes: "muted clip optional" },
    namesServers(about) && caller("Server", "server"),
    caller("Subject", "subject"),
    caller("Tenant", "tenant"),
    caller("Client", "client"),
    { heading: "Server time", cell: serverTime, classes: "number optional" },
  ];
  // Older pages are of a fixed moment, or new calls would push rows from one page to the next.
  const older = hrefWith({ before: data.older, until: period.until, range: period.range });
  return html`
    <${Card}
      kind="flush"
      title=${heading(data, params)}
      aside=${params.before && html`<a href=${hrefWith({})}>Latest</a>`}
    >
      ${
        rows.length
          ? html`<${Table} columns=${columns} rows=${rows} keyOf=${({ call }) => `${call.id} ${call.kind}`} />`
          : none(html`No call matches in this period. <a href=${clearFiltersHref()}>Clear the filters</a>`)
      }
      ${data.older && html`<p class="more"><a href=${older}>Older calls</a></p>`}
    <//>
  `;
}

function heading({ open, open_count, ended_count, stranded_count }, params) {
  const isCut = open.length > 0 && open.length < open_count;
  const oldest = isCut && muted(` (the oldest ${number(open.length)} are shown)`);
  if (params.state) return [counted(open_count, "call"), oldest];
  if (params.finding) return counted(ended_count, "finding");
  const link = (state, count, text) => count > 0 && html`, <a href=${hrefWith({ state })}>${number(count)} ${text}</a>`;
  return [
    `${counted(ended_count, params.method ? "request" : "call")} ended`,
    link("open", open_count, "open"),
    oldest,
    link("stranded", stranded_count, "with no ending on record"),
  ];
}

/** A finding may belong to a request whose ending is not on record. */
const outcomeCell = ({ call, state }) => (call.outcome || state !== "ended") && outcomeBadge(call.outcome ?? state);

function nameOf(call) {
  const tool = call.kind !== "request" && (call.requested_tool ?? toolName(call.tool));
  return html`<span class="name">${tool || call.method || "(not read)"}</span>`;
}

const filterLink = (name, value) =>
  value && html`<a class="plain" href=${hrefWith({ [name]: value })} title="Only ${value}" tabindex="-1">${value}</a>`;

const serverTime = ({ call }) => call.timed > 0 && duration((call.server_us ?? 0) / 1000);

function why({ call, state, since, violations }, period) {
  if (state === "stranded") return "its sidecar stopped, or it went on at another replica";
  if (state !== "ended") return `for ${age(period.until - since)}`;
  if (violations.length) {
    const [, keyword, path] = violations[0].match(/^(\S*) (.*)$/s);
    return [violationText({ keyword, path }), violations.length > 1 && ` and ${violations.length - 1} more`];
  }
  const text = call.outcome !== "success" && (call.error_summary ?? reasonText(call.reason ?? ""));
  return text && html`<span title=${text}>${text}</span>`;
}
