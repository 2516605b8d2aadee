// Every server, the worst first.

import { Card, badge, none, when } from "../parts/blocks.js";
import { figureColumns } from "../parts/figures.js";
import { Incomplete, loadIncomplete } from "../parts/instances.js";
import { healthSentence, levelOf } from "../parts/problems.js";
import { Table } from "../parts/table.js";
import { href } from "../route.js";
import { html } from "../ui.js";

export const title = () => "Servers";

// This page is where the reader picks another server, so it ignores the filter by server.
export async function load(ask, { period, scope: { server: _, ...scope } }) {
  return { rows: await ask("servers", scope), incomplete: await loadIncomplete(ask, { scope, period }) };
}

export function Page({ data: { rows, incomplete }, period, about }) {
  const { calls, failed, rejected, p95 } = figureColumns(
    ({ health }) => ({ server: health.server }),
    ({ health }) => health.calls,
  );
  const name = ({ health }) => html`
    <a class="name" href=${href("overview", "", { server: health.server })}>${health.server}</a>
    <p class="muted">${healthSentence(health, period, about)}</p>
  `;
  const level = ({ health }) => {
    const { label, tone } = levelOf(health, period);
    return badge(label, tone);
  };
  const columns = [
    { heading: "Health", cell: level, classes: "tight" },
    { heading: "Server", cell: name, classes: "wide" },
    { ...calls, classes: "number optional" },
    { ...failed, classes: "number optional" },
    rejected,
    p95,
    { heading: "Last traffic", cell: ({ health }) => when(health.last_traffic), classes: "number muted optional" },
  ];
  const table = html`<${Table} columns=${columns} rows=${rows} keyOf=${({ health }) => health.server} />`;
  return html`
    <${Incomplete} instances=${incomplete} />
    <${Card} kind="flush">${rows.length ? table : none("No server has had such a request.")}<//>
  `;
}
