"""The recording rules and alerts. Grouping by `namespace` is harmless where there is no such label."""

from typing import Any

from grafana.promql import SERVER, TOOL, Scope, ratio, share

Rule = dict[str, Any]

_TOOL_5M = Scope(TOOL, "5m")
_TOOL_15M = Scope(TOOL, "15m")
_TOOL_1H = Scope(TOOL, "1h")
_SERVER_5M = Scope(SERVER, "5m")
_SERVER_15M = Scope(SERVER, "15m")
_SUCCEEDED = 'outcome="success"'
_DECLINED = 'outcome="declined"'
_ON_SERVER = "{{ $labels.server }}"
_ON_TOOL = "{{ $labels.tool }} on {{ $labels.server }}"
_PERCENT = "{{ $value | humanizePercentage }}"
_WHOLE = '{{ $value | printf "%.0f" }}'
_DECIMAL = '{{ $value | printf "%.2f" }}'


def _record(name: str, expression: str) -> Rule:
    return {"record": name, "expr": expression}


def _alert(name: str, severity: str, summary: str, *lines: str, sustain: str | None = "${sustain}") -> Rule:
    rule = {"alert": name, "expr": "\n".join(lines)} | ({"for": sustain} if sustain else {})
    annotations = {"summary": summary, "runbook_url": "${runbookUrl}#" + name.lower()}
    return rule | {"labels": {"severity": severity}, "annotations": annotations}


def _past_day(part: str, whole: str) -> str:
    """The last hour is left out, so that a rise is not its own baseline."""
    part, whole = (f"sum_over_time({recorded}[1d] offset 1h)" for recorded in (part, whole))
    return ratio(part, whole)


def _refusals(name: str, outcome: str, threshold: str, what: str) -> Rule:
    """Clients that are refused at the handshake never call a tool, so requests of every method count too."""
    requests = _SERVER_5M.increase("mcp_requests_total")
    matcher = f'outcome="{outcome}"'
    return _alert(
        name,
        "warning",
        f"{_ON_SERVER} refuses {_PERCENT} of its traffic {what}",
        f"{share(_SERVER_5M.rejected(matcher), _SERVER_5M.calls())} > {threshold}",
        f"  and {_SERVER_5M.calls()} >= ${{minCalls}}",
        f"or {share(_SERVER_5M.increase('mcp_requests_total', matcher), requests)} > ${{refusedRequestRatio}}",
        f"  and {requests} >= ${{minCalls}}",
    )


def _burn(name: str, severity: str, factor: float, long: str, short: str, sustain: str) -> Rule:
    """The long window shows that it matters, and the short one that it still goes on."""
    failed = "server:mcp_failed:increase5m"
    budgeted = "server:mcp_budgeted:increase5m"

    def over(window: str) -> str:
        errors = ratio(f"sum_over_time({failed}[{window}])", f"sum_over_time({budgeted}[{window}])")
        return f"{errors} > {factor} * (1 - ${{successObjective}})"

    summary = f"{_ON_SERVER} failed {_PERCENT} of its calls in {long}"
    enough = f"and {Scope(SERVER, long).budgeted()} >= ${{minCalls}}"
    return _alert(name, severity, summary, over(long), f"and {over(short)}", enough, sustain=sustain)


def _nearly_all_fail(window: str) -> str:
    """Invented tool names never succeed, so `_other` is left out."""
    scope = Scope(TOOL, window, 'tool!="_other"')
    return f"{scope.unsuccessful_ratio()} > ${{outageRatio}} and {scope.ended()} >= ${{minCalls}}"


def _definitions(series: str) -> str:
    return f'count_values by ({TOOL}) ("hash", {series})'


_RECORDED = [
    _record("tool:mcp_tool_rejected_ratio:5m", _TOOL_5M.rejected_ratio()),
    _record("tool:mcp_tool_invalid_input_ratio:5m", _TOOL_5M.invalid_input_ratio()),
    _record("tool:mcp_task_input_ratio:1h", _TOOL_1H.task_input_ratio()),
    _record("tool:mcp_tool_input_ratio:1h", _TOOL_1H.tool_input_ratio()),
    _record("tool:mcp_started:increase5m", _TOOL_5M.calls()),
    _record("tool:mcp_judged:increase5m", _TOOL_5M.judged()),
    _record("tool:mcp_invalid:increase5m", _TOOL_5M.invalid()),
    _record("tool:mcp_input_required:increase5m", _TOOL_5M.increase("mcp_tool_input_required_total")),
    _record("tool:mcp_ended:increase5m", _TOOL_5M.ended()),
    _record("tool:mcp_declined:increase5m", _TOOL_5M.finished(_DECLINED)),
    _record("server:mcp_failed:increase5m", _SERVER_5M.failed()),
    _record("server:mcp_budgeted:increase5m", _SERVER_5M.budgeted()),
]

_CALLERS = [
    _alert(
        "McpInvalidInputHigh",
        "warning",
        f"{_ON_TOOL} rejects {_PERCENT} of its calls for invalid input",
        "tool:mcp_tool_invalid_input_ratio:5m > ${invalidInputRatio}",
        "and tool:mcp_judged:increase5m >= ${minCalls}",
    ),
    _alert(
        "McpInvalidInputRising",
        "warning",
        f"{_ON_TOOL} rejects {_PERCENT} of its calls for invalid input, well above its past day",
        "tool:mcp_tool_invalid_input_ratio:5m > ${riseFloor} <= ${invalidInputRatio}",
        "and tool:mcp_tool_invalid_input_ratio:5m > ${riseFactor} * tool:mcp_tool_invalid_input_ratio:past_day",
        "and tool:mcp_judged:increase5m >= ${minCalls}",
    ),
    _refusals("McpDenialsHigh", "denied", "${deniedRatio}", "as unauthenticated or forbidden"),
    _refusals("McpProtocolRejectionsHigh", "protocol_error", "${protocolErrorRatio}", "for protocol errors"),
    _alert(
        "McpTaskInputRatioHigh",
        "warning",
        f"Tasks of {_ON_TOOL} ask for input {_DECIMAL} times each",
        "tool:mcp_task_input_ratio:1h > ${inputRatio}",
        f"and {_TOOL_1H.tasks()} >= ${{minTasks}}",
    ),
    # A tool that confirms every call has a ratio of 1 by design, so a steady one up to `inputRounds` is left alone.
    _alert(
        "McpToolInputRatioHigh",
        "warning",
        f"Calls of {_ON_TOOL} ask for input {_DECIMAL} times each",
        "(",
        "  tool:mcp_tool_input_ratio:1h > ${inputRounds}",
        "  or tool:mcp_tool_input_ratio:1h > ${inputRatio} > ${riseFactor} * tool:mcp_tool_input_ratio:past_day",
        ")",
        f"and {_TOOL_1H.calls()} >= ${{minCalls}}",
    ),
    _alert(
        "McpAgentLooping",
        "warning",
        f"An agent keeps making the same call of {_ON_TOOL}",
        _TOOL_15M.occurrences("mcp_tool_loops_total") + " > 0",
        sustain=None,
    ),
    _alert(
        "McpWorkAbandoned",
        "warning",
        f"Clients abandon {_PERCENT} of the calls of {_ON_TOOL}",
        share(_TOOL_1H.increase("mcp_tool_abandoned_total", 'reason!="unobserved"'), _TOOL_1H.calls())
        + " > ${abandonedRatio}",
        f"and {_TOOL_1H.calls()} >= ${{minCalls}}",
    ),
]

# Without shared state, a call that went on at another replica looks open here.
_UNLESS_SPLIT = f"unless on ({SERVER}) {Scope(SERVER, '1h').increase('mcp_sidecar_uncorrelated_total')} > 0"
# The first call of a tool that is not yet known is open as `_other`, and ends under the tool's name.
_IN_PROGRESS = _TOOL_5M.sum('mcp_tool_open_calls{state!="input_required", tool!="_other"}')
_ANSWERED = Scope(SERVER, "2m").increase("mcp_requests_total", 'outcome=~"success|declined|tool_error|invalid_input"')
_POD = f"{SERVER}, instance"

_SERVERS = [
    _burn("McpErrorBudgetBurnFast", "critical", 14.4, "1h", "5m", "${downFor}"),
    _burn("McpErrorBudgetBurnSlow", "warning", 6, "6h", "30m", "${sustain}"),
    # The error budget misses this outage where the calls are denied or throttled, or the tool is one of many.
    _alert(
        "McpToolFailing",
        "critical",
        f"{_PERCENT} of the calls of {_ON_TOOL} do not succeed",
        "(",
        f"  {_nearly_all_fail('5m')}",
        # A quiet tool needs an hour to gather enough calls.
        f"  or ({_nearly_all_fail('1h')} unless {_TOOL_15M.finished(_SUCCEEDED)} > 0)",
        ")",
        # Some lookups have always answered "not found" to most calls.
        f"unless (tool:mcp_tool_declined_ratio:past_day > 0.5 and {_TOOL_15M.finished(_DECLINED)} > 0)",
        sustain="${downFor}",
    ),
    _alert(
        "McpDependencyFailing",
        "warning",
        f"Something that {_ON_TOOL} depends on fails {_PERCENT} of its calls",
        _TOOL_5M.dependency_ratio() + " > ${dependencyRatio}",
        f"and {_TOOL_5M.finished()} >= ${{minCalls}}",
    ),
    _alert(
        "McpCallersGiveUp",
        "warning",
        f"Callers give up on {_PERCENT} of the calls of {_ON_TOOL}",
        _TOOL_15M.gave_up_ratio() + " > ${cancelledRatio}",
        f"and {_TOOL_15M.finished()} >= ${{minCalls}}",
    ),
    _alert(
        "McpToolSlow",
        "warning",
        f"{_ON_TOOL} takes {{{{ $value | humanizeDuration }}}} at the 95th percentile",
        _TOOL_5M.quantile(0.95, "mcp_tool_server_seconds", 'task="false"') + " > ${latencySeconds}",
        "and " + _TOOL_5M.increase("mcp_tool_server_seconds_count", 'task="false"') + " >= ${minCalls}",
    ),
    _alert(
        "McpUnknownOutcomes",
        "warning",
        f"{_WHOLE} calls of {_ON_TOOL} may or may not have run",
        _TOOL_15M.finished('outcome="unknown"') + " >= ${unknownOutcomes}",
        sustain=None,
    ),
    _alert(
        "McpWaitStuck",
        "warning",
        f"A call of {_ON_TOOL} has waited {{{{ $value | humanizeDuration }}}} for input",
        f"max by ({TOOL}) (mcp_tool_oldest_wait_seconds) > ${{waitSeconds}}",
        _UNLESS_SPLIT,
    ),
    _alert(
        "McpWorkStalled",
        "warning",
        f"{_ON_TOOL} has {_WHOLE} calls in progress and finishes none",
        f"{_IN_PROGRESS} > 0",
        f"unless {_TOOL_5M.increase('mcp_tool_finished_total')} > 0",
        _UNLESS_SPLIT,
        sustain="${stalledFor}",
    ),
    _alert(
        "McpServerDown",
        "critical",
        f"No sidecar of {_ON_SERVER} can reach its server",
        f"count by ({SERVER}) ({Scope(_POD, '2m').increase('mcp_sidecar_upstream_errors_total')} > 0)",
        f"  >= count by ({SERVER}) (mcp_sidecar_build_info)",
        f"unless {_ANSWERED} > 0",
        sustain="${downFor}",
    ),
]

_SIDECARS = [
    # `up` has no `server` label, and the job has whatever name its owner gave it.
    _alert(
        "McpSidecarDown",
        "warning",
        f"Prometheus cannot scrape the sidecar of {_ON_SERVER} at {{{{ $labels.instance }}}}",
        f"group by ({_POD}) (last_over_time(mcp_sidecar_build_info[6h]) and on (job, instance) up == 0)",
        sustain="${downFor}",
    ),
    _alert(
        "McpTelemetryDropped",
        "warning",
        f"The {{{{ $labels.sink }}}} sink of {_ON_SERVER} dropped {_WHOLE} records",
        Scope(f"{SERVER}, sink", "15m").increase("mcp_sidecar_dropped_total", 'sink!="hub"') + " > 0",
    ),
    _alert(
        "McpRequestsUnread",
        "warning",
        f"{_ON_SERVER} got {_WHOLE} requests that the sidecar could not read for sure ({{{{ $labels.reason }}}})",
        Scope(f"{SERVER}, reason", "15m").occurrences("mcp_sidecar_unread_total") + " > 0",
        sustain=None,
    ),
    _alert(
        "McpHubLagging",
        "warning",
        f"The hub is {{{{ $value | humanizeDuration }}}} behind {_ON_SERVER} at {{{{ $labels.instance }}}}",
        f"max by ({_POD}) (mcp_sidecar_hub_lag_seconds) > ${{shippingLagSeconds}}",
    ),
    _alert(
        "McpHubRecordsLost",
        "warning",
        f"{_WHOLE} records of {_ON_SERVER} will never reach the hub",
        _SERVER_15M.occurrences("mcp_sidecar_dropped_total", 'sink="hub"') + " > 0",
        sustain=None,
    ),
    # From the hub's own metrics, since a sidecar that was killed cannot report what it lost.
    _alert(
        "McpInstanceSilent",
        "info",
        f"{_WHOLE} sidecars of {_ON_SERVER} went silent without stopping",
        f'max by ({SERVER}) (mcp_sidecar_hub_instances{{state="silent"}}) > 0',
    ),
    _alert(
        "McpCallsUncorrelated",
        "info",
        f"{_WHOLE} events of {_ON_SERVER} could not be joined to their calls",
        _SERVER_15M.increase("mcp_sidecar_uncorrelated_total") + " >= ${minCalls}",
    ),
]

_BROKEN = f'time() - max by ({TOOL}) (last_over_time(mcp_tool_last_change_timestamp_seconds{{breaking="true"}}[1h]))'
_KNOWN = "last_over_time(mcp_tool_definition_hash[1d] offset 30m)"

_CONTRACT = [
    _alert(
        "McpToolBreakingChange",
        "warning",
        f"{_ON_TOOL} changed in a way that breaks its callers",
        f"{_BROKEN} < 3600",
        sustain=None,
    ),
    _alert(
        "McpCompatFinding",
        "info",
        f"{{{{ $labels.kind }}}} between {{{{ $labels.client }}}} and {_ON_SERVER}",
        Scope(f"{SERVER}, kind, client", "1h").occurrences("mcp_compat_findings_total", 'kind!="agent_loop"') + " > 0",
        sustain=None,
    ),
]

# These read a day of samples, so they run less often.
_HISTORY = [
    _record(
        "tool:mcp_tool_invalid_input_ratio:past_day",
        _past_day("tool:mcp_invalid:increase5m", "tool:mcp_judged:increase5m"),
    ),
    _record(
        "tool:mcp_tool_input_ratio:past_day",
        _past_day("tool:mcp_input_required:increase5m", "tool:mcp_started:increase5m"),
    ),
    _record(
        "tool:mcp_tool_declined_ratio:past_day",
        _past_day("tool:mcp_declined:increase5m", "tool:mcp_ended:increase5m"),
    ),
    # A new pod with a new disk has no old definition to compare with, but Prometheus has the old pod's hash.
    _alert(
        "McpToolChanged",
        "info",
        f"{_ON_TOOL} has a new definition",
        f"group by ({TOOL}) (",
        f"  {_definitions('mcp_tool_definition_hash')}",
        f"  unless {_definitions(_KNOWN)}",
        ")",
        f"and on ({TOOL}) {_KNOWN}",
        f"unless {_BROKEN} < 3600",
        sustain=None,
    ),
]

GROUPS: list[dict[str, Any]] = [
    {"name": "mcp-sidecar", "rules": [*_RECORDED, *_CALLERS, *_SERVERS, *_SIDECARS, *_CONTRACT]},
    {"name": "mcp-sidecar-history", "interval": "2m", "rules": _HISTORY},
]
ALERTS: list[str] = [rule["alert"] for group in GROUPS for rule in group["rules"] if "alert" in rule]
