// The pieces that views are made of.

import { href } from "./api.js";
import { h } from "./dom.js";
import { moment, percent, words } from "./format.js";

/** Outcomes by who should look at them. The tone names a colour. */
export const OUTCOME_GROUPS = [
  { label: "Success", tone: "good", outcomes: ["success"] },
  { label: "Bad input", tone: "warn", outcomes: ["invalid_input"] },
  { label: "Refused", tone: "refused", outcomes: ["denied", "protocol_error", "throttled"] },
  { label: "Failed", tone: "bad", outcomes: ["tool_error", "unavailable", "unknown"] },
  { label: "Given up", tone: "quiet", outcomes: ["cancelled", "abandoned"] },
];
const STATES = new Map([
  ["running", "running"],
  ["task_working", "task working"],
  ["input_required", "waiting for input"],
]);

const VIOLATIONS = new Map([
  ["required", "is missing"],
  ["type", "has the wrong type"],
  ["enum", "is not an allowed value"],
  ["additionalProperties", "is not expected"],
]);

export const violation = ({ path, keyword }) => [h("code", path), ` ${VIOLATIONS.get(keyword) ?? `breaks ${keyword}`}`];
export const reasonText = (reason) => (reason === "is_error" ? "the tool reported an error" : words(reason));
export const toolName = (tool) => (tool === "_other" ? "(unknown tools)" : tool);
export const toneOf = (outcome) => OUTCOME_GROUPS.find((group) => group.outcomes.includes(outcome))?.tone ?? "accent";
export const badge = (text, tone) => h(`span.badge.${tone}`, text);
export const outcomeBadge = (outcome) => badge(STATES.get(outcome) ?? words(outcome), toneOf(outcome));
export const muted = (...children) => h("span.muted", children);
export const none = (text) => h("p.none", text);
export const chips = (names) =>
  h(
    "span.chips",
    names.map((name) => h("code", name)),
  );
export const when = (time) =>
  h("time", { datetime: new Date(time).toISOString(), title: new Date(time).toISOString() }, moment(time));
export const idLink = (id, ...label) => h("a", { href: href("trace", id) }, label.length ? label : h("code", id));
export const toolLink = ({ tool, server }) =>
  h("a.name", { href: href("tools", tool, { of: server }) }, toolName(tool));
export const clientName = (client) => client || "unnamed";

export const card = (title, aside, ...body) => h("section.card", h("div.card-head", h("h2", title), aside), body);

export const stat = (label, value, note) =>
  h("div.stat", h("dt", label), h("dd", h("strong", value), note && muted(note)));
export const stats = (...items) => h("dl.stats", items);

/** Pairs of a label and a value; those without a value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value || value === 0).map(([label, value]) => [h("dt", label), h("dd", value)]),
  );

/** A column is `[heading, cell, classes]`. A click anywhere in a row follows its first link. */
export function table(columns, rows) {
  const cells = (tag, content) => columns.map((column) => h(`${tag}${column[2] ?? ""}`, content(column)));
  const follow = ({ target, currentTarget }) =>
    target.closest("a") || String(getSelection()) || currentTarget.querySelector("a")?.click();
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          cells("th", ([heading]) => heading),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            { onclick: follow },
            cells("td", ([, cell]) => cell(row)),
          ),
        ),
      ),
    ),
  );
}

export const meter = (share, tone) =>
  h("span.meter", h(`span.${tone}`, { style: { width: `${Math.min(1, share ?? 0) * 100}%` } }));
export const share = (value, tone) => h("span.share", percent(value), meter(value, tone));

export const notice = (title, ...body) => h("section.card.notice", h("h2", title), body);

export const noData = () =>
  notice(
    "No traffic yet",
    h("p", "This page fills as soon as a client calls a server through the sidecar."),
    h("h3", "If it is running, point your client at its --listen address, or make a few read-only calls"),
    h("pre", "mcp-sidecar check http://localhost:8080/mcp"),
    h("h3", "If not, see it with sample traffic"),
    h("pre", "mcp-sidecar demo"),
    h("h3", "Put it in front of an HTTP server, and point your client at port 8080"),
    h("pre", "mcp-sidecar run --upstream http://localhost:3000/mcp"),
    h("h3", "Wrap a stdio server in your client's configuration"),
    h("pre", "mcp-sidecar stdio -- python server.py"),
  );
