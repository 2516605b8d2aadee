import { ask, hrefWith } from "../api.js";
import { h } from "../dom.js";
import { duration, words } from "../format.js";
import { OUTCOME_GROUPS, idLink, muted, none, outcomeBadge, reasonText, table, violation, when } from "../parts.js";

const TEXT_FILTERS = ["tool", "subject", "tenant", "client"];

export const title = () => "Calls";

export function load({ params, until }) {
  const filters = [...TEXT_FILTERS, "outcome", "reason", "server"].map((name) => [name, params[name]]);
  return ask("calls", { ...Object.fromEntries(filters), until });
}

export function controls({ params }) {
  const onchange = ({ target }) => (location.hash = hrefWith({ [target.name]: target.value.trim() }));
  const outcomes = ["", ...OUTCOME_GROUPS.flatMap((group) => group.outcomes)];
  // A reason is set by a link from a tool, and shown so that it can be cleared.
  const names = params.reason ? [...TEXT_FILTERS, "reason"] : TEXT_FILTERS;
  return [
    names.map((name) =>
      h("input.filter", { name, value: params[name], placeholder: name, "aria-label": `Filter by ${name}`, onchange }),
    ),
    h(
      "select",
      { name: "outcome", "aria-label": "Filter by outcome", onchange },
      outcomes.map((value) =>
        h("option", { value, selected: value === params.outcome }, words(value) || "Any outcome"),
      ),
    ),
  ];
}

const filterLink = (name) => (call) =>
  call[name] &&
  h("a.plain", { href: hrefWith({ [name]: call[name] }), title: `Only this ${name}`, tabindex: -1 }, call[name]);

function why({ outcome, reason, violations, error_text }) {
  if (violations?.length)
    return [violation(violations[0]), violations.length > 1 && ` and ${violations.length - 1} more`];
  return outcome !== "success" && reason && (error_text ?? reasonText(reason));
}

const COLUMNS = [
  ["Time", (call) => when(call.time), ".muted.tight"],
  ["Tool", (call) => idLink(call.call_id ?? call.trace_id, h("span.name", call.tool ?? "(no name)")), ".clip"],
  ["Outcome", (call) => outcomeBadge(call.outcome), ".tight"],
  ["Why", why, ".muted.clip.optional"],
  ["Subject", filterLink("subject"), ".clip.optional"],
  ["Tenant", filterLink("tenant"), ".clip.optional"],
  ["Client", filterLink("client"), ".clip.optional"],
  ["Waited", (call) => call.wait_ms > 0 && duration(call.wait_ms), ".number.muted.optional"],
  ["Duration", (call) => call.duration_ms != null && duration(call.duration_ms), ".number.optional"],
];

export function render({ open, ended, more, timed_out }) {
  const rows = [...open.map(({ started, state }) => ({ ...started, outcome: state })), ...ended];
  rows.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  const oldest = more && Date.parse(ended.at(-1).time);
  const shown = rows.filter((row) => !more || Date.parse(row.time) >= oldest);
  return [
    h("section.card.flush", shown.length ? table(COLUMNS, shown) : none("No call matches.")),
    more &&
      h(
        "p.more",
        h("a", { href: hrefWith({ until: oldest - (oldest === Date.parse(ended[0].time)) }) }, "Older calls"),
      ),
    timed_out &&
      h("p.more", muted("The search stopped early. For all of it, use ", h("code", "mcp-sidecar events"), ".")),
  ];
}
