// The words and colours for outcomes, reasons and violations.

import { words } from "../format.js";
import { html } from "../ui.js";

/** Outcomes by who should look at them. A tone names a colour. */
export const OUTCOME_GROUPS = [
  { label: "Success", tone: "good", outcomes: ["success"] },
  { label: "Declined", tone: "task", outcomes: ["declined"] },
  { label: "Bad input", tone: "warn", outcomes: ["invalid_input"] },
  { label: "Refused", tone: "refused", outcomes: ["denied", "protocol_error", "throttled"] },
  { label: "Failed", tone: "bad", outcomes: ["tool_error", "unavailable", "unknown"] },
  { label: "Cancelled or abandoned", tone: "quiet", outcomes: ["cancelled", "abandoned"] },
];

export const STATES = new Map([
  ["running", "running"],
  ["task_working", "task working"],
  ["input_required", "waiting for input"],
  ["stranded", "no ending on record"],
]);

const REASONS = new Map([
  ["ok", "success"],
  ["is_error", "cause unknown (error result)"],
  ["internal_error", "cause unknown (internal error)"],
  ["connect_refused", "connection refused"],
  ["connect_failed", "connection failed"],
  ["http_503", "HTTP 503"],
  ["upstream_reset", "connection lost before the answer"],
  ["crashed", "the tool crashed"],
  ["dependency_failed", "a dependency failed"],
  ["dependency_timeout", "a dependency timed out"],
  ["no_input", "nobody answered"],
  ["no_poll", "nobody polled"],
]);

const VIOLATIONS = new Map([
  ["required", "is missing"],
  ["type", "has the wrong type"],
  ["enum", "is not an allowed value"],
  ["additionalProperties", "is not expected"],
]);

export const OTHER_TOOLS = "_other";

export const toneOf = (outcome) =>
  OUTCOME_GROUPS.find((group) => group.outcomes.includes(outcome))?.tone ??
  (outcome === "stranded" ? "quiet" : "accent");
export const outcomeText = (outcome) => STATES.get(outcome) ?? words(outcome);
export const reasonText = (reason) => REASONS.get(reason) ?? words(reason);
export const toolName = (tool) => (tool === OTHER_TOOLS ? "(unknown tools)" : tool);
export const clientName = (client) => client || "unnamed";
/** An error's summary, with the placeholders that stand for its values set apart. */
export const summaryText = (summary) =>
  summary.split(/(<[a-z]+>)/).map((part, at) => (at % 2 ? html`<span class="placeholder">${part}</span>` : part));
export const violationText = ({ path, keyword }) =>
  html`<code>${path}</code> ${VIOLATIONS.get(keyword) ?? `breaks ${keyword}`}`;
