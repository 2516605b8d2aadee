// The words for what is wrong: a server's health, and a tool's problems.

import { age, counted, duration, moment, number, percent } from "../format.js";
import { MINUTE } from "../time.js";
import { html } from "../ui.js";
import { when } from "./blocks.js";
import { callsHref, ofServer } from "./links.js";
import { reasonText } from "./vocabulary.js";

const QUIET_MS = 5 * MINUTE;

/** `short` follows a share in a badge, and `long` follows "5 of 9 calls". */
const KINDS = {
  failed: { tone: "bad", short: "failed", long: "failed" },
  hanging: { tone: "bad", short: "hanging", long: "have had no answer yet", filter: { state: "running" } },
  gave_up: { tone: "bad", short: "given up", long: "were given up by their client" },
  denied: { tone: "refused", short: "denied", long: "were denied" },
  throttled: { tone: "refused", short: "throttled", long: "were throttled" },
  protocol_error: { tone: "refused", short: "protocol errors", long: "broke the protocol" },
  invalid_input: { tone: "warn", short: "bad input", long: "had bad input" },
  abandoned: { tone: "quiet", short: "abandoned", long: "were abandoned" },
  waiting: { tone: "warn", short: "waiting long", long: "have waited long", filter: { state: "input_required" } },
  slow: { tone: "warn", short: "slow", long: "are slow", filter: {} },
};

const LEVELS = {
  down: { label: "Down", tone: "bad" },
  failing: { label: "Failing", tone: "bad" },
  degraded: { label: "Degraded", tone: "warn" },
  healthy: { label: "Healthy", tone: "good" },
  idle: { label: "No traffic", tone: "quiet" },
};

const problemFilter = ({ kind }) => KINDS[kind].filter ?? { outcome: kind };

export function problemBadge(problem, tool, params) {
  const { tone, short, filter } = KINDS[problem.kind];
  const figure = filter ? number(problem.count) : percent(problem.share);
  const text = problem.kind === "slow" ? `p95 ${duration(tool.p95_ms)}` : `${figure} ${short}`;
  return html`<a class="badge ${tone}" href=${callsHref({ ...params, ...problemFilter(problem) })}>${text}</a>`;
}

export function causeText({ reason, reason_count, count }) {
  if (!reason) return "";
  return reason_count === count ? reasonText(reason) : `${reasonText(reason)} (${number(reason_count)} of them)`;
}

/** Health is only known for as long as there is traffic, so a server that has gone quiet is never shown as green. */
export function levelOf(health, period) {
  const isQuiet = health.level === "healthy" && period.until - health.last_traffic > QUIET_MS;
  return isQuiet ? { label: "Quiet", tone: "quiet" } : LEVELS[health.level];
}

/** What the level rests on, or another of the server's problems, in one sentence. */
export function healthSentence(health, period, about, problem = health.problem) {
  const { level, requests, since } = health;
  if (level === "idle") return "No request has come in this period.";
  const span = since > period.since ? `in the last ${age(period.until - since)}` : "in this period";
  if (!problem)
    return `The ${counted(requests, "request")} ${span} ${requests > 1 ? "are" : "is"} within the thresholds.`;
  const noun = problem.is_of_requests ? "request" : "tool call";
  const to = callsHref({
    ...ofServer(health.server, about),
    ...problemFilter(problem),
    method: problem.is_of_requests ? "any" : "",
    ...(since > period.since && { until: period.until, range: `${period.until + 1 - since}ms` }),
  });
  const affected = html`<a href=${to}>${counted(problem.count, noun)}</a>`;
  const cause = problem.reason ? `: ${causeText(problem)}.` : ".";
  if (level === "down") return html`${affected} failed since ${moment(since)}, and none succeeded${cause}`;
  return html`${affected} (${percent(problem.share)}) ${KINDS[problem.kind].long} ${span}${cause}`;
}

export const lastTraffic = ({ last_traffic }, period) =>
  html`${when(last_traffic)}, ${age(period.until - last_traffic)} ${period.isPaused ? "earlier" : "ago"}`;
