// One tool: its figures over time, why its calls fail or are rejected, and how its definition has changed.

import { bytes, counted, duration, number, percent, words } from "../format.js";
import { Card, Stat, badge, items, muted, none, share, when } from "../parts/blocks.js";
import { CommonFactors, ErrorTable } from "../parts/errors.js";
import { chartCards } from "../parts/figures.js";
import { NO_VALUE, callsHref, figureLink, idLink, namesServers, ofServer, violationHref } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { clientName, reasonText, toolName, violationText } from "../parts/vocabulary.js";
import { href } from "../route.js";
import { html } from "../ui.js";

const CLIENTS_NAMED = 5;

export const section = "tools";
export const title = ({ subject }) => `Tool ${toolName(subject)}`;

export async function load(ask, { scope, subject, params }) {
  const [tool, ...others] = await ask("tools", { ...scope, tool: subject, server: scope.server ?? params.of });
  const own = { ...scope, tool: subject, server: tool?.server };
  return tool ? { tool, others, series: await ask("series", own), errors: await ask("errors", own) } : {};
}

export function Page({ data: { tool, others, series, errors }, period, about }) {
  if (!tool) return html`<${Card}>${none("No server has listed this tool, and no call to it matches.")}<//>`;
  const own = { ...ofServer(tool.server, about), tool: tool.tool };
  const marks = tool.history.map(({ time, breaking }) => ({
    time: Date.parse(time),
    text: breaking ? "breaking change" : "changed",
  }));
  const charts = chartCards(series, marks.reverse(), period, about);
  const elsewhere = others.map(
    ({ server }) => html` <a href=${href("tools", tool.tool, { of: server })}>${server}</a>`,
  );
  const factors = Object.entries(tool.common_factors ?? {}).map(
    ([outcome, common]) => html`
      <${Card} key=${outcome} title="What its ${outcome} calls have in common">
        <${CommonFactors} common=${common} filter=${{ ...own, outcome }} />
      <//>
    `,
  );
  return html`
    ${
      namesServers(about) &&
      html`<p class="explanation">
        Of the server <b>${tool.server}</b>.${others.length > 0 && html` Also on:${elsewhere}`}
      </p>`
    }
    <${Totals} tool=${tool} own=${own} />
    <div class="grid">
      ${charts.outcomes} ${charts.latency} ${tool.failed > 0 && charts.failed} ${tool.rejected > 0 && charts.rejected}
      ${factors} ${charts.inputs}
    </div>
    ${
      errors.length > 0 &&
      html`<${Card} kind="flush" title="Errors"><${ErrorTable} groups=${errors} params=${own} isCompact /><//>`
    }
    <div class="grid">
      ${tool.violations.length > 0 && html`<${Violations} tool=${tool} own=${own} />`}
      <${Card}
        title="Definition history"
        aside=${tool.definition_hash && html`<code class="muted">${tool.definition_hash}</code>`}
      >
        ${
          tool.history.length
            ? html`<ol class="history">
                ${tool.history.map(historyItem)}
              </ol>`
            : none("No change has been seen.")
        }
      <//>
      ${tool.affected_clients.length > 0 && html`<${AffectedClients} tool=${tool} own=${own} />`}
      <${Endings} tool=${tool} own=${own} />
    </div>
  `;
}

function Totals({ tool, own }) {
  const size = tool.result_size;
  const largest =
    size && html`largest ${size.max_call_id ? idLink(size.max_call_id, bytes(size.max_bytes)) : bytes(size.max_bytes)}`;
  const tokens = tool.estimated_definition_tokens;
  const ending = (label, outcome, ratio) => html`
    <${Stat}
      label=${label}
      value=${number(tool[outcome])}
      note=${tool[outcome] > 0 && ratio != null && percent(ratio)}
      to=${callsHref({ ...own, outcome })}
    />
  `;
  return html`
    <dl class="stats">
      <${Stat} label="Calls" value=${number(tool.calls)} to=${callsHref(own)} />
      ${ending("Failed", "failed", tool.failed_ratio)} ${ending("Rejected", "rejected", tool.rejected_ratio)}
      ${tool.gave_up > 0 && ending("Given up", "gave_up")}
      <${Stat} label="Server time, p95" value=${duration(tool.latency?.p95_ms)} />
      <${Stat} label="Result, p95" value=${bytes(size?.p95_bytes)} note=${largest} />
      <${Stat}
        label="Definition"
        value=${bytes(tool.definition_bytes)}
        note=${tokens && `about ${counted(tokens, "token")}`}
      />
    </dl>
  `;
}

function Violations({ tool, own }) {
  const most = Math.max(...tool.violations.map((each) => each.calls));
  const row = (violation) => html`
    <li key=${`${violation.keyword} ${violation.path}`}>
      <div>
        <a href=${violationHref(violation, own)}>${violationText(violation)}</a>
        <p class="muted">from ${Object.keys(violation.clients).slice(0, CLIENTS_NAMED).map(clientName).join(", ")}</p>
      </div>
      ${share(violation.calls / most, "warn", number(violation.calls))}
    </li>
  `;
  const { retries } = tool;
  return html`
    <${Card}
      title="Rejections by argument"
      aside=${html`<a href=${callsHref({ ...own, outcome: "invalid_input" })}>See the calls</a>`}
    >
      ${items(tool.violations.map(row))}
      ${
        retries &&
        html`<p class="footnote">
          The next try put it right in ${percent(retries.put_right_ratio)} of ${counted(retries.tried_again, "case")}.
        </p>`
      }
    <//>
  `;
}

function AffectedClients({ tool, own }) {
  const paramsOf = ({ client }, outcome) => ({ ...own, client: client || NO_VALUE, outcome });
  const count = (heading, field, outcome) => ({
    heading,
    classes: "number",
    cell: (row) => figureLink(row[field], number(row[field]), paramsOf(row, outcome)),
  });
  const columns = [
    {
      heading: "Client",
      cell: (row) => html`<a href=${callsHref(paramsOf(row))}>${clientName(row.client)}</a>`,
      classes: "clip",
    },
    count("Calls", "calls"),
    count("Rejected", "rejected", "rejected"),
    count("Bad input", "invalid_input", "invalid_input"),
  ];
  return html`
    <${Card} title="Clients that were rejected">
      <${Table} columns=${columns} rows=${tool.affected_clients} keyOf=${(row) => row.client} />
    <//>
  `;
}

function Endings({ tool, own }) {
  const row = ([reason, calls]) => html`
    <li key=${reason}>
      <div><a href=${callsHref({ ...own, reason })}>${reasonText(reason)}</a></div>
      ${share(calls / tool.calls, reason === "ok" ? "good" : "quiet", number(calls))}
    </li>
  `;
  return html`<${Card} title="How calls ended"
    >${items(Object.entries(tool.reasons).map(row), "No call ended in this period.")}<//
  >`;
}

function historyItem(change) {
  const side = (label, { calls, rejected_ratio }) =>
    html`<${Stat} label=${label} value=${percent(rejected_ratio)} note="of ${counted(calls, "call")}" />`;
  const difference = ({ path, kind, breaking, before, after }) => html`
    <div class="difference">
      <p><code>${path}</code> ${breaking ? html`<b>${words(kind)}</b>` : muted(words(kind))}</p>
      ${before != null && html`<del>${before}</del>`}${after != null && html`<ins>${after}</ins>`}
    </div>
  `;
  return html`
    <li key=${change.time}>
      <p class="row">
        <b>${when(change.time)}</b>${change.breaking ? badge("breaking", "bad") : badge("compatible", "quiet")}
      </p>
      ${change.changes.map(difference)}
      <dl class="before-after">${side("Rejected before", change.before)}${side("Rejected after", change.after)}</dl>
    </li>
  `;
}
