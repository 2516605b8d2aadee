// Is it healthy, and if not, where does it hurt?

import { age, counted, duration, moment, number, percent, sum } from "../format.js";
import { Card, Stat, badge, items, muted, outcomeBadge } from "../parts/blocks.js";
import { chartCards } from "../parts/figures.js";
import { Incomplete, loadIncomplete } from "../parts/instances.js";
import { callsHref, errorLink, namesServers, ofServer, rowLink, toolLink, violationHref } from "../parts/links.js";
import { causeText, healthSentence, lastTraffic, levelOf, problemBadge } from "../parts/problems.js";
import { toolName, violationText } from "../parts/vocabulary.js";
import { href } from "../route.js";
import { html, useState } from "../ui.js";

const TOOLS_AT_FIRST = 4;

export const title = () => "Overview";

export async function load(ask, context) {
  return { ...(await ask("overview", context.scope)), incomplete: await loadIncomplete(ask, context) };
}

export function Page({ data, period, about }) {
  const marks = data.marks.map(({ time, tool, release }) => ({
    time,
    text: release ? `release ${release}` : `${tool} changed`,
  }));
  const charts = chartCards(data.series, marks, period, about);
  return html`
    <${Health} data=${data} period=${period} about=${about} />
    <${Incomplete} instances=${data.incomplete} />
    <${Totals} data=${data} period=${period} />
    <div class="grid">
      ${charts.outcomes}
      <${NeedsAttention} key="attention" data=${data} about=${about} />
      ${charts.failed} ${charts.rejected} ${charts.latency} ${charts.inputs}
      ${(data.waiting.length > 0 || charts.inputs) && html`<${Waiting} key="waiting" data=${data} period=${period} />`}
    </div>
  `;
}

function Health({ data, period, about }) {
  const [health, ...others] = data.health;
  if (!health)
    return html`<section class="health quiet"><h2>No request matches, in this period or before it.</h2></section>`;
  let { label, tone } = levelOf(health, period);
  if (tone === "good" && data.attention_count) {
    const verb = data.attention_count > 1 ? "need" : "needs";
    label = `Healthy overall, but ${counted(data.attention_count, "tool")} ${verb} attention`;
    tone = "warn";
  }
  const troubled = others.filter((each) => each.problem).length;
  const earlier = callsHref({ ...ofServer(health.server, about), outcome: "failed", method: "any" });
  return html`
    <section class="health ${tone}" aria-label="Health">
      <div>
        <h2>
          ${others.length > 0 && health.problem && `${health.server}: `}${label}.
          ${healthSentence(health, period, about)}
        </h2>
        <p>
          ${health.next_problem && html`Also, ${healthSentence(health, period, about, health.next_problem)}`} Last
          traffic at ${lastTraffic(health, period)}.
          ${
            health.earlier_failures > 0 &&
            html` Earlier in this period, <a href=${earlier}>${counted(health.earlier_failures, "request")}</a> failed.`
          }
          ${
            others.length > 0 &&
            html` <a href=${href("servers")}>${counted(others.length, "other server")}</a>, ${troubled || "none"} in
              trouble.`
          }
        </p>
      </div>
    </section>
  `;
}

function Totals({ data, period }) {
  const { total, other_requests_failed: othersFailed } = data.series;
  const { calls } = total;
  const others = sum(Object.values(total.other_requests));
  const open = sum(Object.values(data.open_counts));
  const stranded =
    data.stranded > 0 && html`<a href=${callsHref({ state: "stranded" })}>${number(data.stranded)} with no ending</a>`;
  const failedOthers = callsHref({ method: "other", outcome: "failed" });
  return html`
    <dl class="stats">
      <${Stat} label="Tool calls" value=${number(calls.calls)} to=${callsHref()} />
      <${Stat}
        label="Failed"
        value=${number(calls.failed)}
        note=${calls.failed > 0 && percent(calls.failed_ratio)}
        to=${callsHref({ outcome: "failed" })}
      />
      <${Stat}
        label="Rejected"
        value=${number(calls.rejected)}
        note=${calls.rejected > 0 && percent(calls.rejected_ratio)}
        to=${callsHref({ outcome: "rejected" })}
      />
      <${Stat}
        label="Other requests"
        value=${number(others)}
        note=${othersFailed > 0 && html`<a class="toned bad" href=${failedOthers}>${number(othersFailed)} failed</a>`}
        to=${callsHref({ method: "other" })}
      />
      <${Stat} label="Server time, p95" value=${duration(total.latency?.p95_ms)} to=${href("tools")} />
      <${Stat}
        label=${period.isPaused ? "Open then" : "Open now"}
        value=${number(open)}
        note=${stranded}
        to=${callsHref({ state: "open" })}
      />
    </dl>
  `;
}

function NeedsAttention({ data, about }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? data.attention : data.attention.slice(0, TOOLS_AT_FIRST);
  const more = data.attention_count - shown.length;
  const allTools = html`<a href=${href("tools")}>${more > 0 ? `${number(more)} more in Tools` : "All tools"}</a>`;
  const showMore = html`<button class="link" onClick=${() => setWhole(true)}>Show ${number(more)} more</button>`;
  return html`
    <${Card} title="Needs attention" aside=${more > 0 && !isWhole ? showMore : allTools}>
      ${items(
        shown.map((tool) => attentionItem(tool, about)),
        "No tool is above a threshold, and none has had a breaking change.",
      )}
    <//>
  `;
}

function attentionItem(tool, about) {
  const params = { ...ofServer(tool.server, about), tool: tool.tool };
  return html`
    <li key=${`${tool.server} ${tool.tool}`}>
      <div>
        ${toolLink(tool)}${namesServers(about) && muted(` ${tool.server}`)}
        <p class="muted clipped">${mainCause(tool, params)}</p>
      </div>
      ${tool.breaking_change && badge(`breaking change ${moment(tool.breaking_change)}`, "accent")}
      ${notable(tool.problems).map((problem) => problemBadge(problem, tool, params))}
    </li>
  `;
}

/** A problem can have a large share of very few calls. It is left out if the worst one has ten times as many. */
const notable = (problems) => problems.filter(({ count }) => count >= problems[0].count / 10).slice(0, 2);

function mainCause({ problems: [worst], argument, calls, since_change: since }, params) {
  if (!worst && since) return `${number(since.rejected)} of ${counted(since.calls, "call")} rejected since then`;
  if (!worst?.reason) return counted(calls, "call");
  const count = counted(worst.count, "call");
  if (worst.kind === "invalid_input" && argument) {
    const to = violationHref(argument, params);
    return html`${violationText(argument)} in <a href=${to}>${counted(argument.calls, "call")}</a>`;
  }
  const hasSummary = worst.kind === "failed" && worst.error_summary;
  return html`${count}: ${causeText(worst)}${hasSummary && html` · ${errorLink(worst.error_ref, worst.error_summary)}`}`;
}

function Waiting({ data, period }) {
  const count = (data.open_counts.input_required ?? 0) + (data.open_counts.task_working ?? 0);
  const row = ({ call, state, since }) => html`
    <li key=${call.id}>
      <div>
        ${rowLink(call, html`<span class="name">${call.requested_tool ?? toolName(call.tool)}</span>`)}
        <p class="muted clipped">${[call.subject, call.client].filter(Boolean).join(" · ")}</p>
      </div>
      ${outcomeBadge(state)}<span class="age">${age(period.until - since)}</span>
    </li>
  `;
  const all = count > 0 && html`<a href=${callsHref({ state: "waiting" })}>All ${number(count)}</a>`;
  return html`
    <${Card} title=${period.isPaused ? "Waiting then" : "Waiting now"} aside=${all}>
      ${items(data.waiting.map(row), "No call is waiting for input or on a task.")}
    <//>
  `;
}
