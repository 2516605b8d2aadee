// A server's releases, and two of them side by side.

import { bytes, counted, duration, number, percent, shortened, words } from "../format.js";
import { Card, badge, items, muted, none, when } from "../parts/blocks.js";
import { figureColumns } from "../parts/figures.js";
import { NO_VALUE, errorLink, figureLink, namesServers, ofServer, toolLink } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { reasonText, toolName } from "../parts/vocabulary.js";
import { change, hrefWith } from "../route.js";
import { html } from "../ui.js";

const ALL_REQUESTS = "_all";
const NEW_ERRORS_SHOWN = 5;

// `worse` lists the measures of the comparison that a column shows.
const MEASURES = [
  { heading: "Calls", of: (side) => side.calls, format: number, classes: "optional", outcome: "" },
  { heading: "Failed", of: (side) => side.failed_ratio, format: percent, outcome: "failed", worse: ["failed_ratio"] },
  {
    heading: "Rejected",
    of: (side) => side.rejected_ratio,
    format: percent,
    classes: "optional",
    outcome: "rejected",
    worse: ["rejected_ratio"],
  },
  { heading: "Asks per task", of: (side) => side.task_input_ratio, format: percent, classes: "optional" },
  {
    heading: "p95",
    of: (side) => side.latency?.p95_ms,
    format: duration,
    classes: "optional",
    worse: ["p50_ms", "p95_ms"],
  },
  {
    heading: "Result, p95",
    of: (side) => side.result_size?.p95_bytes,
    format: bytes,
    classes: "optional",
    worse: ["p95_bytes"],
  },
];
const WORSENINGS = {
  failed_ratio: ["Failures", percent],
  rejected_ratio: ["Rejections", percent],
  unknown_tool_ratio: ["Calls to unknown tools", percent],
  gave_up_ratio: ["Calls given up", percent],
  p50_ms: ["Median server time", duration],
  p95_ms: ["Server time at p95", duration],
  p95_bytes: ["Result size at p95", bytes],
};

export const title = () => "Releases";
export const period = { name: "history", fallback: "all" };

/** Without a choice, the latest release of a server is compared with the one before it. */
export async function load(ask, { scope, params }) {
  const releases = await ask("releases", { ...scope, release: "" });
  const named = releases.filter((each) => each.release);
  const siblings = (one) => named.filter((each) => each.server === one.server);
  const comparable = named.filter((each) => siblings(each).length > 1 && [undefined, each.server].includes(params.of));
  const after = comparable.find((each) => each.release === params.b) ?? comparable[0];
  if (!after) return { releases };
  const choices = siblings(after);
  const others = choices.filter((each) => each !== after);
  const before =
    others.find((each) => each.release === params.a) ?? choices[choices.indexOf(after) + 1] ?? others.at(-1);
  const pair = { server: after.server, release: "", before: before.release, after: after.release };
  return { releases, choices, comparison: await ask("compare", { ...scope, ...pair }) };
}

export function Page({ data: { releases, choices, comparison }, period, about }) {
  if (!releases.length) return html`<${Card}>${none("No release has had traffic in this period.")}<//>`;
  return html`
    ${
      comparison
        ? html`<${Comparison} comparison=${comparison} choices=${choices} period=${period} about=${about} />`
        : html`
            <p class="explanation">
              Once a server has had two releases, they are compared here. A release is named by${" "}
              <code>--release</code>, or else by the version that the server reports.
            </p>
          `
    }
    <${Card} kind="flush" title="Releases, the latest first">${releaseTable(releases, period, about)}<//>
  `;
}

function releaseTable(releases, period, about) {
  const { calls, failed, rejected, p95 } = figureColumns(({ server, release }) => ({
    ...ofServer(server, about),
    range: period.range,
    release: release || NO_VALUE,
  }));
  const name = ({ server, release }) =>
    release
      ? html`<a class="name" href=${hrefWith({ of: server, a: "", b: release })}>${release}</a>`
      : muted("not named");
  const columns = [
    { heading: "Release", cell: name, classes: "clip" },
    namesServers(about) && { heading: "Server", cell: (each) => each.server, classes: "clip" },
    { heading: "First seen", cell: (each) => when(each.first_seen), classes: "muted tight optional" },
    { heading: "Last seen", cell: (each) => when(each.last_seen), classes: "muted tight optional" },
    ...[calls, failed, rejected, p95],
  ];
  return html`<${Table} columns=${columns} rows=${releases} keyOf=${(each) => `${each.server} ${each.release}`} />`;
}

function Comparison({ comparison, choices, period, about }) {
  const { before, after, verdict, tools } = comparison;
  const { server } = choices[0];
  const worse = tools.filter((tool) => tool.worse.length && tool.tool !== ALL_REQUESTS);
  const where =
    worse.length > 2 ? counted(worse.length, "tool") : worse.map(({ tool }) => toolName(tool)).join(" and ");
  const [earlier, later] = [before, after].map((release) => shortened(release, 28));
  const [tone, statement] = {
    worse: ["bad", `${later} is worse than ${earlier}${where && `, in ${where}`}.`],
    no_worse: ["good", `${later} is no worse than ${earlier}.`],
    too_few: ["quiet", `There are too few calls to compare ${later} with ${earlier}.`],
  }[verdict];
  const select = (label, name, value) => html`
    <select
      aria-label=${label}
      value=${value}
      onChange=${({ target }) => change({ of: server, a: before, b: after, [name]: target.value })}
    >
      ${choices.map(({ release }) => html`<option key=${release} value=${release}>${release}</option>`)}
    </select>
  `;
  const pickers = html`<span class="row"
    >${select("Earlier release", "a", before)}→${select("Later release", "b", after)}</span
  >`;
  const scope = { ...ofServer(server, about), range: period.range };
  const differences = tools.flatMap((tool) => differencesOf(tool, { ...scope, release: after }));
  return html`
    <section class="health ${tone}" aria-label="Verdict">
      <div>
        <h2>${namesServers(about) && `${server}: `}${statement}</h2>
        <p>A difference counts only if it is both large and unlikely to be chance.</p>
      </div>
    </section>
    <${Card} kind="flush" title="Side by side" aside=${pickers}>${sideBySide(comparison, scope)}<//>
    ${differences.length > 0 && html`<${Card} title="What changed">${items(differences)}<//>`}
  `;
}

const nameOf = (tool) => (tool.tool === ALL_REQUESTS ? muted("All requests") : toolLink(tool));

function sideBySide(comparison, scope) {
  const column = ({ heading, of, format, classes, outcome, worse = [] }) => {
    const side = (tool, name, tone) => {
      const value = of(tool[name]);
      const subject = tool.tool === ALL_REQUESTS ? { method: "any" } : { tool: tool.tool };
      const params = { ...scope, ...subject, outcome, release: comparison[name] };
      return figureLink(value, format(value), params, tone);
    };
    const cell = (tool) => {
      if (of(tool.before) == null && of(tool.after) == null) return null;
      const isWorse = tool.worse.some(({ measure }) => worse.includes(measure));
      return html`${muted([side(tool, "before"), " → "])}<span class=${isWorse ? "worse" : ""}
          >${side(tool, "after", isWorse && "bad")}</span
        >`;
    };
    const hasValues = comparison.tools.some((tool) => of(tool.before) != null || of(tool.after) != null);
    return hasValues && { heading, cell, classes: `number ${classes ?? ""}` };
  };
  const verdict = (tool) => (tool.worse.length ? badge("worse", "bad") : tool.too_few && badge("too few", "quiet"));
  const columns = [
    { heading: "Tool", cell: nameOf, classes: "clip" },
    { heading: "Verdict", cell: verdict, classes: "tight" },
    ...MEASURES.map(column),
  ];
  return html`<${Table} columns=${columns} rows=${comparison.tools} keyOf=${(tool) => tool.tool} />`;
}

function differencesOf(tool, params) {
  const item = (text, label, tone) =>
    html`<li>
      <div>
        ${nameOf(tool)}
        <p class="muted">${text}</p>
      </div>
      ${badge(label, tone)}
    </li>`;
  const worsening = ({ measure, before, after }) => {
    const [name, format] = WORSENINGS[measure];
    return item(`${name} went from ${format(before)} to ${format(after)}`, "worse", "bad");
  };
  const newError = ({ error_ref, error_summary, reason, calls }) => {
    const link = errorLink(error_ref, error_summary || reasonText(reason), params);
    return item(html`${link}, in ${counted(calls, "call")}`, "new error", "warn");
  };
  const changed = ({ path, kind, breaking }) =>
    item(
      html`<code>${path}</code> ${words(kind)}`,
      breaking ? "breaking change" : "changed",
      breaking ? "bad" : "quiet",
    );
  const moreErrors = tool.new_errors.length - NEW_ERRORS_SHOWN;
  return [
    ...tool.worse.map(worsening),
    ...tool.new_errors.slice(0, NEW_ERRORS_SHOWN).map(newError),
    moreErrors > 0 && item(`And ${moreErrors} more`, "new error", "warn"),
    ...tool.changes.map(changed),
    tool.definition_changed && !tool.changes.length && item("Its definition differs", "changed", "quiet"),
  ].filter(Boolean);
}
