// One error group: when it happens, to whom, and what its calls have in common.

import { capital, number } from "../format.js";
import { Card, Stat, items, none, outcomeBadge, share, when } from "../parts/blocks.js";
import { CommonFactors, groupFilter } from "../parts/errors.js";
import { chartCards } from "../parts/figures.js";
import { NO_VALUE, callsHref, idLink, namesServers } from "../parts/links.js";
import { clientName, reasonText, summaryText, toolName } from "../parts/vocabulary.js";
import { hrefWith } from "../route.js";
import { html } from "../ui.js";

const NAMES_SHOWN = 6;

export const section = "errors";
export const title = ({ subject }) => `Error ${subject}`;

export async function load(ask, { scope, subject }) {
  const [group] = await ask("errors", { ...scope, error_ref: subject });
  return { group, series: group && (await ask("series", { ...scope, error_ref: subject })) };
}

export function Page({ data: { group, series }, period, about }) {
  if (!group) {
    const wider = html`<a href=${hrefWith({ range: "all" })}>Look at all that is stored.</a>`;
    return html`<${Card}>${none(html`No call had this error in this period. ${period.range !== "all" && wider}`)}<//>`;
  }
  const filter = groupFilter(group);
  const example = group.call_id ?? group.trace_id;
  const breakdown = (heading, field, counts, label) => {
    const row = ([name, calls]) => html`
      <li key=${name}>
        <div><a href=${callsHref({ ...filter, [fieldOf(field, name)]: name || NO_VALUE })}>${label(name)}</a></div>
        ${share(calls / group.calls, "accent", number(calls))}
      </li>
    `;
    const largest = Object.entries(counts).sort(([, a], [, b]) => b - a);
    return html`<${Card} title=${heading}>${items(largest.slice(0, NAMES_SHOWN).map(row))}<//>`;
  };
  return html`
    <${Card} title=${capital(reasonText(group.reason))} aside=${outcomeBadge(group.outcome)}>
      <pre>${summaryText(group.error_summary ?? "It had no message.")}</pre>
    <//>
    <dl class="stats">
      <${Stat} label="Calls" value=${number(group.calls)} to=${callsHref(filter)} />
      <${Stat} label="First in this period" value=${when(group.first_seen)} />
      <${Stat} label="Latest" value=${when(group.last_seen)} note=${example && idLink(example, "Open that call")} />
    </dl>
    <div class="grid">
      <${Card} title="What these calls have in common">
        <${CommonFactors} common=${group.common_factors} filter=${filter} />
      <//>
      ${chartCards(series, [], period, about).outcomes} ${breakdown("Tools", "tool", group.tools, toolName)}
      ${breakdown("Clients", "client", group.clients, clientName)}
      ${namesServers(about) && breakdown("Servers", "server", group.servers, String)}
    </div>
  `;
}

/** A group's tools also list the methods that are no tool call. */
const fieldOf = (field, name) =>
  field === "tool" && ["resources/read", "prompts/get"].includes(name) ? "method" : field;
