import { ask, href } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted, duration, number, percent, words } from "../format.js";
import {
  badge,
  card,
  clientName,
  meter,
  muted,
  none,
  reasonText,
  share,
  stat,
  stats,
  table,
  toolLink,
  toolName,
  violation,
  when,
} from "../parts.js";

export const title = ({ subject }) => (subject ? `Tool ${toolName(subject)}` : "Tools");
export const load = ({ scope, subject, params }) =>
  ask("tools", { ...scope, tool: subject, server: (subject && params.of) || scope.server });

const changeBadge = (change) => (change.breaking ? badge("breaking", "bad") : badge("compatible", "quiet"));

/** What a narrow window must not lose with its optional columns. */
const brief = ({ violations: [top], history: [last] }) =>
  h("div.brief", top && h("p.muted", violation(top)), last && h("p", changeBadge(last), " ", when(last.time)));

export function render(tools, { subject, about }) {
  if (!tools.length)
    return h(
      "section.card",
      none(subject ? "No server has listed or run this tool." : "No tool has been listed or called."),
    );
  const server = (tool) => about.servers.length > 1 && muted(` ${tool.server}`);
  if (subject) return tools.map((tool) => [tools.length > 1 && h("div.subhead", h("h2", tool.server)), detail(tool)]);
  const columns = [
    ["Tool", (tool) => [toolLink(tool), server(tool), brief(tool)], ".clip"],
    ["Calls", (tool) => number(tool.calls), ".number"],
    ["Rejected", (tool) => share(tool.rejected_ratio, "warn"), ".number"],
    ["Top violation", ({ violations: [top] }) => top && violation(top), ".muted.clip.optional"],
    ["Errors", (tool) => number(tool.outcomes.tool_error ?? 0), ".number.optional"],
    ["p95", (tool) => duration(tool.latency?.p95_ms), ".number.optional"],
    ["Definition", (tool) => bytes(tool.definition_bytes), ".number.optional"],
    ["Mean result", (tool) => bytes(tool.mean_result_bytes), ".number.optional"],
    ["Last change", ({ history: [last] }) => last && [when(last.time), " ", changeBadge(last)], ".tight.optional"],
  ];
  return h("section.card.flush", table(columns, tools));
}

function detail(tool) {
  // Calls to unknown tools are stored under the names that were asked for.
  const own = tool.tool === "_other" ? { reason: "unknown_tool" } : { tool: tool.tool };
  const calls = (params, ...label) => h("a", { href: href("calls", "", { ...own, ...params }) }, label);
  const most = Math.max(...tool.violations.map((each) => each.calls));
  const violations = tool.violations.map(({ calls, clients, ...broken }) =>
    h(
      "li",
      h("div", violation(broken), h("p.muted", `from ${Object.keys(clients).slice(0, 5).map(clientName).join(", ")}`)),
      h("span.share", number(calls), meter(calls / most, "warn")),
    ),
  );
  const clientColumns = [
    ["Client", ({ client }) => calls({ client }, clientName(client)), ".clip"],
    ["Calls", (client) => number(client.calls), ".number"],
    ["Bad input", (client) => number(client.invalid_input), ".number.optional"],
    ["Rejected", (client) => share(client.rejected / client.calls, "warn"), ".number"],
  ];
  const reasons = Object.entries(tool.reasons).map(([reason, n]) =>
    h(
      "li",
      h("div", calls({ reason }, reasonText(reason))),
      h("span.share", number(n), meter(n / tool.calls, reason === "ok" ? "good" : "quiet")),
    ),
  );
  return [
    stats(
      stat("Calls", calls({}, number(tool.calls))),
      stat("Rejected", percent(tool.rejected_ratio), `${percent(tool.invalid_input_ratio)} bad input`),
      stat("Server time, p95", duration(tool.latency?.p95_ms)),
      stat("Definition", bytes(tool.definition_bytes)),
      stat("Mean result", bytes(tool.mean_result_bytes), `${bytes(tool.total_result_bytes)} in all`),
    ),
    h(
      "div.grid",
      card(
        "Rejections by argument",
        violations.length > 0 && calls({ outcome: "invalid_input" }, "See the calls"),
        violations.length ? h("ul.items", violations) : none("No arguments broke the schema."),
      ),
      card(
        "Definition history",
        tool.definition_hash && h("code.muted", tool.definition_hash),
        tool.history.length ? h("ol.history", tool.history.map(change)) : none("No change has been seen."),
      ),
      card(
        "Affected clients",
        null,
        tool.affected_clients.length ? table(clientColumns, tool.affected_clients) : none("No client was rejected."),
      ),
      card("How calls ended", null, reasons.length ? h("ul.items", reasons) : none("No calls in this range.")),
    ),
  ];
}

function change(each) {
  const period = (label, { calls, rejected_ratio }) =>
    stat(label, percent(rejected_ratio), `of ${counted(calls, "call")}`);
  const differences = each.changes.map(({ path, kind, breaking, before, after }) =>
    h(
      "div.difference",
      h("p", h("code", path), " ", breaking ? h("b", words(kind)) : words(kind)),
      before != null && h("del", before),
      after != null && h("ins", after),
    ),
  );
  return h(
    "li",
    h("p.row", h("b", when(each.time)), changeBadge(each)),
    differences,
    h("dl.before-after", period("Rejected before", each.before), period("Rejected after", each.after)),
  );
}
