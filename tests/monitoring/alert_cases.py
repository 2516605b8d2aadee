"""For each alert: traffic that must fire it, and traffic much like it that must not.

Values are promtool's, one a minute: `0+10x20` starts at 0 and grows by 10 for 20 minutes.
"""

from dataclasses import dataclass, field


@dataclass
class Case:
    alert: str
    name: str
    minute: int
    series: str
    summary: str | None = None  # None where the alert must stay silent
    labels: dict[str, str] = field(default_factory=dict)


def fires(alert, name, minute, series, summary, severity="warning", **labels):
    return Case(alert, f"fires-{name}", minute, series, summary, labels | {"severity": severity})


def silent(alert, name, minute, series):
    return Case(alert, f"silent-{name}", minute, series)


def steady(rate, minutes=20):
    return f"0+{rate}x{minutes}"


def changing(before, after, at=120, minutes=70):
    return f"0+{before}x{at - 1} {before * at}+{after}x{minutes}"


def calls(started, invalid="0x200", denied="0x200", protocol="0x200"):
    return f"""
    mcp_tool_started_total{{tool="search"}} {started}
    mcp_tool_rejected_total{{tool="search",outcome="invalid_input",reason="invalid_arguments"}} {invalid}
    mcp_tool_rejected_total{{tool="search",outcome="denied",reason="unauthenticated"}} {denied}
    mcp_tool_rejected_total{{tool="search",outcome="protocol_error",reason="session_expired"}} {protocol}
    """


def counter(name, values, labels=""):
    return f'mcp_{name}{{tool="search",{labels}}} {values}\n'


def finished(outcome, reason, values):
    return counter("tool_finished_total", values, f'outcome="{outcome}",reason="{reason}"')


def failing(failed, succeeded, outcome="tool_error", reason="is_error"):
    return finished("success", "ok", succeeded) + finished(outcome, reason, failed)


def refused(rejected, succeeded, outcome="denied", reason="unauthenticated"):
    labels = f'outcome="{outcome}",reason="{reason}"'
    return finished("success", "ok", succeeded) + counter("tool_rejected_total", rejected, labels)


def requests(outcome, values):
    return f'mcp_requests_total{{client="ide",outcome="{outcome}"}} {values}\n'


def tasks(created, inputs):
    return counter("task_created_total", created) + counter("task_input_total", inputs)


def rounds(started, asked):
    return counter("tool_started_total", started) + counter("tool_input_required_total", asked)


def abandoned(started, left, reason="no_input"):
    return counter("tool_started_total", started) + counter("tool_abandoned_total", left, f'reason="{reason}"')


def slow(rate, task="false", quick=0):
    buckets = {"10.0": quick, "30.0": rate, "+Inf": rate}
    lines = [counter("tool_server_seconds_bucket", steady(n), f'task="{task}",le="{le}"') for le, n in buckets.items()]
    return "".join(lines) + counter("tool_server_seconds_count", steady(rate), f'task="{task}"')


def pod(name, errors="0x20", up="1x20", seen="1x20"):
    return f"""
    up{{job="any",instance="{name}"}} {up}
    mcp_sidecar_build_info{{job="any",instance="{name}"}} {seen}
    mcp_sidecar_upstream_errors_total{{job="any",instance="{name}",reason="not_ready"}} {errors}
    """


def instances(state, values):
    return "".join(f'mcp_sidecar_hub_instances{{state="{state}",instance="{hub}"}} {values}\n' for hub in "ab")


def definition(instance, values):
    return counter("tool_definition_hash", values, f'instance="{instance}"')


def changed(breaking):
    return counter("tool_last_change_timestamp_seconds", "_x60 3600x90", f'breaking="{breaking}"')


SEARCH = {"tool": "search"}
SPLIT = "mcp_sidecar_uncorrelated_total{} 0+1x60\n"
WAITING = counter("tool_oldest_wait_seconds", "0+60x60")
IN_PROGRESS = counter("tool_open_calls", "3x60", 'state="task_working"')
ROLLED_OUT = definition("old", "111x60 stale") + definition("new", "_x62 222x90")
FINDING = 'mcp_compat_findings_total{kind="legacy_fallback",client="ide"} _x10 1x200'
UNREAD = 'mcp_sidecar_unread_total{reason="charset"} _x10 1x30'
LAG = 'mcp_sidecar_hub_lag_seconds{instance="a"} '
LOST = 'mcp_sidecar_dropped_total{sink="hub"} '
FOUND = {"kind": "legacy_fallback", "client": "ide"}

CASES = [
    fires("McpInvalidInputHigh", "surge", 15, calls(steady(20), steady(6)),
          "search on shop rejects 30% of its calls for invalid input", **SEARCH),
    fires("McpInvalidInputHigh", "under-many-denials", 15, calls(steady(100), steady(6), steady(80)),
          "search on shop rejects 30% of its calls for invalid input", **SEARCH),
    silent("McpInvalidInputHigh", "low", 15, calls(steady(20), steady(2))),
    silent("McpInvalidInputHigh", "few-calls", 15, calls(steady(2), steady(2))),
    silent("McpInvalidInputHigh", "denials", 15, calls(steady(20), denied=steady(10))),
    fires("McpInvalidInputRising", "from-1-to-10-percent", 135, calls(steady(100, 200), changing(1, 10)),
          "search on shop rejects 10% of its calls for invalid input, well above its past day", **SEARCH),
    silent("McpInvalidInputRising", "always-so", 135, calls(steady(100, 200), steady(10, 200))),
    silent("McpInvalidInputRising", "still-tiny", 135, calls(steady(100, 200), changing(0, 2))),
    silent("McpInvalidInputRising", "no-past", 15, calls(steady(100), steady(10))),
    fires("McpDenialsHigh", "calls", 15, calls(steady(20), denied=steady(10)),
          "shop refuses 50% of its traffic as unauthenticated or forbidden"),
    fires("McpDenialsHigh", "handshakes", 15, requests("denied", steady(20)),
          "shop refuses 100% of its traffic as unauthenticated or forbidden"),
    silent("McpDenialsHigh", "routine", 15, calls(steady(20), steady(8), steady(1), steady(8))),
    silent("McpDenialsHigh", "few-calls", 15, calls(steady(1), denied=steady(1)) + requests("denied", steady(1))),
    fires("McpProtocolRejectionsHigh", "calls", 15, calls(steady(20), protocol=steady(5)),
          "shop refuses 25% of its traffic for protocol errors"),
    silent("McpProtocolRejectionsHigh", "other-rejections", 15, calls(steady(20), steady(8), steady(8), steady(1))),
    silent("McpProtocolRejectionsHigh", "probes", 15,
           requests("protocol_error", steady(10)) + requests("success", steady(40))),
    fires("McpTaskInputRatioHigh", "most-ask", 15, tasks(steady(4), steady(3)),
          "Tasks of search on shop ask for input 0.75 times each", **SEARCH),
    silent("McpTaskInputRatioHigh", "some-ask", 15, tasks(steady(4), steady(1))),
    silent("McpTaskInputRatioHigh", "few-tasks", 15, tasks("0 3x20", "0 3x20")),
    fires("McpToolInputRatioHigh", "twice-a-call", 15, rounds(steady(10), steady(20)),
          "Calls of search on shop ask for input 2.00 times each", **SEARCH),
    fires("McpToolInputRatioHigh", "rising", 181, rounds(steady(10, 200), changing(1, 8)),
          "Calls of search on shop ask for input 0.80 times each", **SEARCH),
    silent("McpToolInputRatioHigh", "always-confirms", 181, rounds(steady(10, 200), steady(10, 200))),
    fires("McpWorkAbandoned", "half", 15, abandoned(steady(10), steady(5)),
          "Clients abandon 50% of the calls of search on shop", **SEARCH),
    silent("McpWorkAbandoned", "unobserved", 15, abandoned(steady(10), steady(5), "unobserved")),
    silent("McpWorkAbandoned", "few-calls", 15, abandoned(steady(1), steady(1))),
    fires("McpErrorBudgetBurnFast", "a-fifth", 15, failing(steady(20), steady(80)),
          "shop failed 20% of its calls in 1h", "critical"),
    silent("McpErrorBudgetBurnFast", "a-tenth", 15, failing(steady(10), steady(90))),
    silent("McpErrorBudgetBurnFast", "over", 40, failing(changing(80, 0, at=30), steady(20, 60))),
    silent("McpErrorBudgetBurnFast", "few-calls", 15, failing(steady(1), steady(0))),
    silent("McpErrorBudgetBurnFast", "cancelled", 15, failing(steady(50), steady(50), "cancelled", "client_cancelled")),
    fires("McpErrorBudgetBurnSlow", "a-tenth", 15, failing(steady(10), steady(90), "unavailable", "http_503"),
          "shop failed 10% of its calls in 6h"),
    silent("McpErrorBudgetBurnSlow", "within", 15, failing(steady(2), steady(98))),
    silent("McpErrorBudgetBurnFast", "declined", 15, failing(steady(50), steady(50), "declined", "not_found")),
    fires("McpToolFailing", "an-expired-backend-token", 10, refused(steady(19), steady(1)),
          "95% of the calls of search on shop do not succeed", "critical", **SEARCH),
    fires("McpToolFailing", "a-quiet-tool", 40, failing(steady(1, 60), steady(0, 60), reason="crashed"),
          "100% of the calls of search on shop do not succeed", "critical", **SEARCH),
    fires("McpToolFailing", "suddenly-nothing-is-found", 135,
          failing(changing(1, 20), changing(20, 0), "declined", "not_found"),
          "100% of the calls of search on shop do not succeed", "critical", **SEARCH),
    silent("McpToolFailing", "little-is-ever-found", 135,
           failing(steady(19, 200), steady(1, 200), "declined", "not_found")),
    silent("McpToolFailing", "half", 10, refused(steady(10), steady(10))),
    silent("McpToolFailing", "few-calls", 10, refused(steady(1), steady(0))),
    silent("McpToolFailing", "recovered", 56, failing(changing(99, 0, at=50), changing(0, 1, at=50))),
    silent("McpToolFailing", "invented-names", 10,
           refused(steady(50), steady(0), "invalid_input", "unknown_tool").replace("search", "_other")),
    fires("McpDependencyFailing", "timeouts", 15, failing(steady(5), steady(15), reason="dependency_timeout"),
          "Something that search on shop depends on fails 25% of its calls", **SEARCH),
    silent("McpDependencyFailing", "crashes", 15, failing(steady(5), steady(15), reason="crashed")),
    silent("McpDependencyFailing", "rare", 15, failing(steady(1), steady(19), reason="dependency_failed")),
    fires("McpCallersGiveUp", "half", 15, failing(steady(5), steady(5), "cancelled", "client_disconnected"),
          "Callers give up on 50% of the calls of search on shop", **SEARCH),
    silent("McpCallersGiveUp", "by-the-server", 15, failing(steady(5), steady(5), "cancelled", "server_cancelled")),
    silent("McpCallersGiveUp", "rare", 15, failing(steady(1), steady(19), "cancelled", "client_cancelled")),
    fires("McpAgentLooping", "the-first", 12, counter("tool_loops_total", "0x10 1x30"),
          "An agent keeps making the same call of search on shop", **SEARCH),
    silent("McpAgentLooping", "over", 30, counter("tool_loops_total", "0x10 1x30")),
    silent("McpAgentLooping", "a-new-tool", 12, counter("tool_loops_total", "_x10 0x30")),
    fires("McpToolSlow", "slow", 15, slow(10), "search on shop takes 29s at the 95th percentile", **SEARCH),
    silent("McpToolSlow", "quick", 15, slow(10, quick=10)),
    silent("McpToolSlow", "tasks", 15, slow(10, task="true")),
    silent("McpToolSlow", "few-calls", 15, slow(1)),
    fires("McpUnknownOutcomes", "resets", 20, finished("unknown", "upstream_reset", steady(1)),
          "15 calls of search on shop may or may not have run", **SEARCH),
    silent("McpUnknownOutcomes", "one", 20, finished("unknown", "upstream_reset", "0x10 1x10")),
    silent("McpUnknownOutcomes", "large-replies", 20, finished("unknown", "not_inspected", steady(1))),
    fires("McpWaitStuck", "long", 40, WAITING, "A call of search on shop has waited 40m 0s for input", **SEARCH),
    silent("McpWaitStuck", "short", 25, WAITING),
    silent("McpWaitStuck", "may-be-at-another-replica", 40, WAITING + SPLIT),
    fires("McpWorkStalled", "none-end", 40, IN_PROGRESS + finished("success", "ok", "7x60"),
          "search on shop has 3 calls in progress and finishes none", **SEARCH),
    silent("McpWorkStalled", "busy", 40, IN_PROGRESS + finished("success", "ok", steady(1, 60))),
    silent("McpWorkStalled", "waiting", 40, counter("tool_open_calls", "3x60", 'state="input_required"')),
    fires("McpServerDown", "all-pods", 10, pod("a", steady(6)) + pod("b", steady(6)),
          "No sidecar of shop can reach its server", "critical"),
    silent("McpServerDown", "one-pod", 10, pod("a", steady(6)) + pod("b")),
    silent("McpServerDown", "still-answers", 10, pod("a", steady(6)) + requests("success", steady(50))),
    fires("McpSidecarDown", "unscrapeable", 10, pod("a", up="1x4 0x15", seen="1x4 stale"),
          "Prometheus cannot scrape the sidecar of shop at a", instance="a"),
    silent("McpSidecarDown", "deleted", 10, pod("a", up="1x4 stale", seen="1x4 stale")),
    silent("McpSidecarDown", "another-program", 10, pod("a") + 'up{job="db",instance="z"} 0x20'),
    fires("McpTelemetryDropped", "drops", 20, 'mcp_sidecar_dropped_total{sink="store"} 0+2x20',
          "The store sink of shop dropped 30 records", sink="store"),
    silent("McpTelemetryDropped", "long-ago", 20, 'mcp_sidecar_dropped_total{sink="store"} 0 50x20'),
    silent("McpTelemetryDropped", "the-hub-has-its-own", 20, LOST + "0+2x20"),
    fires("McpRequestsUnread", "the-first", 12, UNREAD,
          "shop got 1 requests that the sidecar could not read for sure (charset)", reason="charset"),
    silent("McpRequestsUnread", "not-repeated", 30, UNREAD),
    fires("McpHubLagging", "hub-down", 15, LAG + "0+60x20", "The hub is 15m 0s behind shop at a", instance="a"),
    silent("McpHubLagging", "a-restart", 15, LAG + "0x8 60+60x2 1x9"),
    fires("McpHubRecordsLost", "once", 20, LOST + "0x17 30x9", "30 records of shop will never reach the hub"),
    silent("McpHubRecordsLost", "none", 20, LOST + '0x20\nmcp_sidecar_dropped_total{sink="stdout"} 0+2x20'),
    fires("McpInstanceSilent", "seen-by-two-hubs", 15, instances("silent", "0x4 2x15"),
          "2 sidecars of shop went silent without stopping", "info"),
    silent("McpInstanceSilent", "back-again", 15, instances("silent", "0x11 1x1 0x9") + instances("running", "3x20")),
    fires("McpCallsUncorrelated", "steady", 20, "mcp_sidecar_uncorrelated_total{} 0+4x20",
          "60 events of shop could not be joined to their calls", "info"),
    silent("McpCallsUncorrelated", "a-restart", 20, "mcp_sidecar_uncorrelated_total{} 0x10 5x10"),
    fires("McpToolBreakingChange", "before-the-first-scrape", 61, changed("true"),
          "search on shop changed in a way that breaks its callers", **SEARCH),
    silent("McpToolBreakingChange", "description", 61, changed("false")),
    silent("McpToolBreakingChange", "an-hour-later", 125, changed("true")),
    fires("McpToolChanged", "new-pod", 70, ROLLED_OUT, "search on shop has a new definition", "info", **SEARCH),
    silent("McpToolChanged", "settled", 100, ROLLED_OUT),
    silent("McpToolChanged", "unchanged", 70, definition("old", "111x60 stale") + definition("new", "_x62 111x9")),
    silent("McpToolChanged", "new-tool", 70, definition("new", "_x62 222x90")),
    silent("McpToolChanged", "known-to-break", 70, ROLLED_OUT + changed("true")),
    fires("McpCompatFinding", "the-first", 12, FINDING, "legacy_fallback between ide and shop", "info", **FOUND),
    silent("McpCompatFinding", "not-repeated", 80, FINDING),
    silent("McpCompatFinding", "a-loop-has-its-own", 12, FINDING.replace("legacy_fallback", "agent_loop")),
]  # fmt: skip
