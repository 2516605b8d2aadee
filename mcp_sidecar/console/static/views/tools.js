// Every tool: how its calls end, and what it costs the model.

import { bytes, number, percent } from "../format.js";
import { Card, badge, muted, none, when } from "../parts/blocks.js";
import { figureColumns } from "../parts/figures.js";
import { figureLink, namesServers, ofServer, toolLink } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { html } from "../ui.js";

export const title = () => "Tools";
export const load = (ask, { scope }) => ask("tools", scope);

export function Page({ data, period, about }) {
  if (!data.length) return html`<${Card}>${none("No tool has been listed or called.")}<//>`;
  const paramsOf = (tool) => ({ ...ofServer(tool.server, about), tool: tool.tool });
  const { calls, failed, rejected, p95 } = figureColumns(paramsOf);
  const name = (tool) => html`
    ${toolLink(tool)}${namesServers(about) && muted(` ${tool.server}`)}
    <div class="brief">
      ${tool.rejected > 0 && html`<p class="muted">${percent(tool.rejected_ratio)} rejected</p>`}
      ${lastChange(tool, period)}
    </div>
  `;
  const size = (heading, hint, pick) =>
    data.some(pick) && { heading, hint, classes: "number optional", sortBy: pick, cell: (tool) => bytes(pick(tool)) };
  const columns = [
    { heading: "Tool", cell: name, classes: "clip" },
    calls,
    failed,
    rejected,
    data.some((tool) => tool.gave_up) && {
      heading: "Given up",
      hint: "The client stopped waiting",
      classes: "number optional",
      sortBy: (tool) => tool.gave_up,
      cell: (tool) => figureLink(tool.gave_up, number(tool.gave_up), { ...paramsOf(tool), outcome: "gave_up" }),
    },
    p95,
    size("Result, p95", "What a successful call adds to the model's context", (tool) => tool.result_size?.p95_bytes),
    size("Definition", "What the tool adds to every list of tools", (tool) => tool.definition_bytes),
    data.some((tool) => tool.history.length) && {
      heading: "Changed",
      cell: (tool) => lastChange(tool, period),
      classes: "tight optional",
    },
  ];
  const rows = data.toSorted((a, b) => b.failed - a.failed);
  return html`
    <${Card} kind="flush"><${Table} columns=${columns} rows=${rows} keyOf=${(t) => `${t.server} ${t.tool}`} /><//>
  `;
}

/** A harmless change must not hide a breaking one that came before it in the period. */
function lastChange({ history }, period) {
  const change = history.find(({ breaking, time }) => breaking && Date.parse(time) >= period.since) ?? history[0];
  return (
    change && html`${change.breaking ? badge("breaking", "bad") : badge("compatible", "quiet")} ${when(change.time)}`
  );
}
