// Runs: what one agent did in one conversation. Loops come first.

import { counted, duration, number } from "../format.js";
import { Card, Choices, badge, muted, none, when } from "../parts/blocks.js";
import { firstNames } from "../parts/errors.js";
import { NO_VALUE, callsHref, figureLink, idLink, namesServers } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { toolName } from "../parts/vocabulary.js";
import { html } from "../ui.js";

const ORDERS = { repeats: "Loops, then latest", count: "Most calls", server_us: "Most server time" };
const MOST_LISTED = 100;

export const title = () => "Runs";
export const load = (ask, { scope, params }) => ask("runs", { ...scope, sort: params.sort });

const idOf = (run) => run.run_id ?? run.session_ref;

/** A run without an id or a session is one caller's calls between two pauses. */
function filterOf(run, period) {
  if (idOf(run)) return { run: idOf(run) };
  const only = (counts) => Object.keys(counts)[0] ?? NO_VALUE;
  const caller = { tenant: only(run.tenants), subject: only(run.subjects), client: only(run.clients) };
  // The period ends a little after the last call's start, by when that call has usually ended too.
  const until = Math.min(Date.parse(run.last_seen) + 60_000, period.until);
  return { ...caller, until, range: `${until + 1 - Date.parse(run.first_seen)}ms` };
}

export function Page({ data, params, period, about }) {
  const name = (run) => {
    const label = html`<span class="name">${idOf(run) ?? (firstNames(run.subjects) || "anonymous")}</span>`;
    return html`
      ${idOf(run) ? idLink(idOf(run), label) : html`<a href=${callsHref(filterOf(run, period))}>${label}</a>`}
      ${run.inferred && muted(` inferred from the ${run.grouped_by}${run.partial ? ", in part" : ""}`)}
      ${run.loop && html`<p class="muted">${badge("loop", "bad")} ${toolName(run.loop_tool)}, ${counted(run.repeats, "repeat")}</p>`}
    `;
  };
  const count = (heading, field, outcome, tone, classes = "number") => ({
    heading,
    classes,
    cell: (run) =>
      figureLink(run[field], run[field] ? number(run[field]) : muted("0"), { ...filterOf(run, period), outcome }, tone),
  });
  const names = (heading, field, label) =>
    data.some((run) => Object.keys(run[field]).length) && {
      heading,
      cell: (run) => firstNames(run[field], label),
      classes: "clip short optional",
    };
  const columns = [
    { heading: "Run", cell: name, classes: "clip long" },
    { heading: "Started", cell: (run) => when(run.first_seen), classes: "muted tight optional" },
    count("Calls", "calls"),
    count("Failed", "failed", "failed", "bad"),
    count("Rejected", "rejected", "rejected", "warn", "number optional"),
    { heading: "Server time", cell: (run) => duration(run.server_ms), classes: "number optional" },
    names("Tools", "tools", toolName),
    namesServers(about) && names("Servers", "servers"),
    names("Subject", "subjects"),
    names("Client", "clients"),
  ];
  const keyOf = (run) =>
    idOf(run) ?? JSON.stringify([run.first_seen, Object.keys({ ...run.subjects, ...run.clients })]);
  const heading = data.length < MOST_LISTED ? counted(data.length, "run") : `The first ${MOST_LISTED} runs`;
  return html`
    <${Card}
      kind="flush"
      title=${heading}
      aside=${html`<${Choices} name="sort" label="Order" choices=${ORDERS} params=${params} />`}
    >
      ${data.length ? html`<${Table} columns=${columns} rows=${data} keyOf=${keyOf} />` : none("No call started in this period.")}
    <//>
  `;
}
