// Error groups as a table, and what failing calls have in common.

import { counted, number, percent, words } from "../format.js";
import { html } from "../ui.js";
import { items, meter, muted, none, outcomeBadge, when } from "./blocks.js";
import { NO_VALUE, callsHref, errorLink, figureLink } from "./links.js";
import { Table } from "./table.js";
import { reasonText, summaryText, toolName } from "./vocabulary.js";

/** The first of some counted names, and how many more there are. */
export function firstNames(counts, label = (name) => name) {
  const [first, ...others] = Object.entries(counts).sort(([, a], [, b]) => b - a);
  return first && html`${label(first[0])}${others.length > 0 && muted(` +${others.length}`)}`;
}

/** The filter for a group's calls. Events of version 0.1 have no group, and go by their reason. */
export function groupFilter({ error_ref, reason, tools }) {
  const hasOtherMethods = ["resources/read", "prompts/get", ""].some((method) => method in tools);
  return { error_ref: error_ref ?? NO_VALUE, reason: error_ref ? "" : reason, method: hasOtherMethods ? "any" : "" };
}

export function ErrorTable({ groups, params = {}, isCompact }) {
  const filterOf = (group) => ({ ...params, ...groupFilter(group) });
  const summary = (group) => {
    const text = html`<span class="name">${summaryText(group.error_summary ?? reasonText(group.reason))}</span>`;
    return html`
      ${group.error_ref ? errorLink(group.error_ref, text, params) : html`<a href=${callsHref(filterOf(group))}>${text}</a>`}
      <p class="muted">
        ${group.error_summary && reasonText(group.reason)}<span class="brief"
          >${firstNames(group.tools, toolName)}</span
        >
      </p>
    `;
  };
  const seen = (heading, field) => ({
    heading,
    classes: "tight muted optional",
    sortBy: (group) => Date.parse(group[field]),
    cell: (group) => when(group[field]),
  });
  const columns = [
    { heading: "Error", cell: summary, classes: "wide" },
    { heading: "Outcome", cell: (group) => outcomeBadge(group.outcome), classes: "tight" },
    {
      heading: "Calls",
      classes: "number",
      sortBy: (group) => group.calls,
      cell: (group) => figureLink(group.calls, number(group.calls), filterOf(group)),
    },
    !isCompact && { heading: "Tools", cell: (group) => firstNames(group.tools, toolName), classes: "clip optional" },
    { heading: "Clients", cell: (group) => firstNames(group.clients), classes: "clip optional" },
    seen("First seen", "first_seen"),
    seen("Last seen", "last_seen"),
  ];
  return html`<${Table} columns=${columns} rows=${groups} keyOf=${(group) => group.error_ref ?? group.reason} />`;
}

/** `filter` selects the failing calls. */
export function CommonFactors({ common, filter }) {
  const groups = `${counted(common.calls, "call")} against ${counted(common.other_calls, "other")}`;
  if (common.too_few) return none(`Too few to compare: ${groups}.`);
  const bar = (label, value, tone) =>
    html`<span class="share">${muted(label)}${meter(value, tone)}<b>${percent(value)}</b></span>`;
  const row = (factor) => html`
    <li key=${factor.field + factor.value}>
      <div>${trait(factor, filter)}</div>
      <span class="comparison"
        >${bar("these", factor.share, "bad")}${bar("others", factor.share_of_others, "quiet")}</span
      >
    </li>
  `;
  return items(common.factors.map(row), `Nothing stands out in ${groups}.`);
}

function trait({ field, value }, filter) {
  if (field === "argument") return html`They have the argument <code>${value}</code>`;
  if (field === "missing_argument") return html`They lack the argument <code>${value}</code>`;
  const to = callsHref({ ...filter, [field]: value || NO_VALUE });
  const name = field === "protocol_version" ? "revision" : words(field);
  return value ? html`Their ${name} is <a href=${to}>${value}</a>` : html`They have <a href=${to}>no ${name}</a>`;
}
