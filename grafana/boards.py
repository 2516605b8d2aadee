"""The dashboards. They read the sidecar's own metrics, so they work without the recording rules."""

from dataclasses import replace

from grafana_foundation_sdk.builders import dashboard, logs, loki, table, tempo
from grafana_foundation_sdk.models.common import LogsSortOrder
from grafana_foundation_sdk.models.dashboard import DataSourceRef

from grafana.frame import frame
from grafana.panels import IN_SERVERS, IN_TOOLS, Query, graph, listing, number
from grafana.promql import SERVER, TOOL, Scope, ratio
from grafana.thresholds import json_number

_NOW = "$__rate_interval"
_RANGE = "$__range"
_SERVER_NAME = "{{namespace}} {{server}}"
_TOOL_NAME = "{{namespace}} {{server}} {{tool}}"
_OPERATION = "mcp_server_operation_duration_seconds"
_DIRECT = 'task="false"'


def _tools(by: str = TOOL, window: str = _NOW) -> Scope:
    return Scope(by, window, IN_TOOLS)


def _servers(by: str = SERVER, window: str = _NOW) -> Scope:
    return Scope(by, window, IN_SERVERS)


def _current(scope: Scope, gauge: str, *matchers: str) -> str:
    return scope.sum(scope.select(gauge, *matchers))


def _largest(scope: Scope, gauge: str) -> str:
    return f"max by ({scope.by}) ({scope.select(gauge)})"


def _active(expression: str) -> str:
    """Counters start at zero, and a legend of every series that never moved would hide those that did."""
    return f"({expression}) > 0"


def _by(label: str, metric: str, scope: Scope | None = None) -> Query:
    return replace(scope or _servers(), by=label).rate(metric), f"{{{{{label}}}}}"


def _rare(label: str, metric: str) -> Query:
    """For series that do not exist until something goes wrong. The zero shows that the sidecar is reporting."""
    zero = f'label_replace(0 * {_current(_servers(""), "mcp_sidecar_build_info")}, "{label}", "none", "", "")'
    return f"{_servers(label).occurrences(metric)} or {zero}", f"{{{{{label}}}}}"


def _in_range(scope: Scope, metric: str) -> str:
    return _active(f"round({replace(scope, window=_RANGE).occurrences(metric)})")


_REJECTED = "Rejected calls over all calls, in 5 minutes. A rise points at a changed description, schema or prompt."
_INVALID = "As the rejected ratio, less denials, protocol errors and throttling. This is the one that alerts."
_TASK_INPUT = "Requests for input over tasks created, in an hour. A rise means that tasks start with too little."
_EXEMPLARS = "One exchange, at the 95th percentile. Each dot opens a trace."
_CALLS_IN_TOOLS = Scope(f"{SERVER}, gen_ai_tool_name", _NOW, f'{IN_SERVERS}, gen_ai_tool_name=~"$tool"')
_FAILED = "Failed calls over failed and successful ones, in 5 minutes. Rejected, declined and cancelled are left out."
_CAUSE_UNKNOWN = "Of the failed calls, those whose reply does not show why. A verdict rule can place them."


def _overview() -> list[object]:
    return [
        graph("Rejected ratio", _REJECTED, "percentunit", (_tools(window="5m").rejected_ratio(), _TOOL_NAME),
              threshold="invalidInputRatio"),
        graph("Task input ratio", _TASK_INPUT, "percentunit", (_tools(window="1h").task_input_ratio(), _TOOL_NAME),
              threshold="inputRatio"),
        number("Calls", "Calls a second.", "reqps", _tools("").rate("mcp_tool_started_total")),
        number("Invalid input", _INVALID, "percentunit", _tools("", "5m").invalid_input_ratio(),
               red_from=json_number("invalidInputRatio")),
        number("Failed", _FAILED, "percentunit", _tools("", "5m").failed_ratio()),
        number("Cause unknown", _CAUSE_UNKNOWN, "percentunit", _tools("", _RANGE).cause_unknown_ratio()),
        number("Gave up", "Finished calls whose client stopped waiting, in 15 minutes.", "percentunit",
               _tools("", "15m").gave_up_ratio(), red_from=json_number("cancelledRatio")),
        number("Open calls", "Running, or waiting for input.", "short", _current(_tools(""), "mcp_tool_open_calls")),
        number("Oldest wait", "For input.", "s", _largest(_tools(""), "mcp_tool_oldest_wait_seconds"),
               red_from=json_number("waitSeconds")),
        number("Telemetry dropped", "Events and spans lost in the time range.", "short",
               f"round({_servers('', _RANGE).increase('mcp_sidecar_dropped_total')})", red_from=1),
        graph("Calls by outcome", "A rejected call was refused, a declined one got no for an answer.", "reqps",
              _by("outcome", "mcp_tool_finished_total", _tools()), _by("outcome", "mcp_tool_rejected_total", _tools()),
              stacked=True),
        graph("Latency", _EXEMPLARS, "s",
              (_CALLS_IN_TOOLS.quantile(0.95, _OPERATION, 'mcp_method_name="tools/call"'),
               "{{namespace}} {{server}} {{gen_ai_tool_name}}"), exemplars=True),
        listing("Why calls were rejected", "Over the time range.", "short", "Calls",
                _in_range(_tools(f"{TOOL}, reason"), "mcp_tool_rejected_total")),
        listing("Arguments at fault", "The argument, and the schema keyword that it broke.", "short", "Violations",
                _in_range(_tools(f"{TOOL}, argument, keyword"), "mcp_tool_violations_total")),
    ]  # fmt: skip


def _tool_panels() -> list[object]:
    changed = _largest(_tools(f"{TOOL}, breaking"), "mcp_tool_last_change_timestamp_seconds")
    return [
        graph("Invalid-input ratio", _INVALID, "percentunit", (_tools(window="5m").invalid_input_ratio(), _TOOL_NAME),
              threshold="invalidInputRatio"),
        graph("Failed ratio", _FAILED, "percentunit", (_tools(window="5m").failed_ratio(), _TOOL_NAME)),
        graph("Calls", "`_other` holds names that the server is not known to have.", "reqps",
              (_active(_tools().rate("mcp_tool_started_total")), _TOOL_NAME), stacked=True),
        graph("Server time", "At the 95th percentile, with cancelled calls. Tasks and waits are left out.", "s",
              (_tools().quantile(0.95, "mcp_tool_server_seconds", _DIRECT), _TOOL_NAME), threshold="latencySeconds"),
        graph("Violations", "Breaches of the input schema, by argument.", "ops",
              (_tools(f"{TOOL}, argument").rate("mcp_tool_violations_total"), _TOOL_NAME + " {{argument}}")),
        listing("Last changes", "When each definition last changed, and whether that breaks callers.",
                "dateTimeFromNow", "Changed", f"{changed} * 1000"),
        listing("How calls ended", "Calls that were accepted, over the time range.", "short", "Calls",
                _in_range(_tools(f"{TOOL}, outcome, reason"), "mcp_tool_finished_total"), span=8),
        graph("Result size", "At the 95th percentile. Results fill the model's context.", "decbytes",
              (_tools().quantile(0.95, "mcp_tool_result_bytes"), _TOOL_NAME), span=8),
        listing("Definition size", "What each tool adds to every prompt.", "decbytes", "Size",
                _largest(_tools(), "mcp_tool_definition_bytes"), span=8),
    ]  # fmt: skip


def _by_release(outcomes: str) -> str:
    """Each pod's calls count for the release that the pod fronts."""
    pod = f"{SERVER}, instance"
    calls = _tools(pod, "5m").finished(f'outcome=~"{outcomes}"')
    releases = f"group by ({pod}, release) ({_servers().select('mcp_server_release_info')})"
    return f"sum by ({SERVER}, release) ({releases} * on ({pod}) group_left {calls})"


def _error_panels() -> list[object]:
    tools = _tools(window="5m")
    by_release = ratio(_by_release("${failedOutcomes}"), _by_release("success|${failedOutcomes}"))
    return [
        listing("Error groups", "Errors that differ only in their values are one group.", "short", "Calls",
                _in_range(_tools(f"{TOOL}, reason, error_summary, error_ref"), "mcp_tool_error_groups_total"), span=24),
        graph("Failures by reason", "The calls that spend the error budget.", "reqps",
              (_active(_tools("reason").rate("mcp_tool_finished_total", 'outcome=~"${failedOutcomes}"')), "{{reason}}"),
              stacked=True),
        graph("Failed ratio by release", _FAILED, "percentunit", (by_release, _SERVER_NAME + " {{release}}")),
        graph("Calls that do not succeed", "Whatever the cause, in 5 minutes. Above the line, it pages.", "percentunit",
              (Scope(TOOL, "5m", f'{IN_TOOLS}, tool!="_other"').unsuccessful_ratio(), _TOOL_NAME),
              threshold="outageRatio"),
        graph("Failed by a dependency", "Of finished calls, in 5 minutes.", "percentunit",
              (tools.dependency_ratio(), _TOOL_NAME), threshold="dependencyRatio"),
        graph("Callers gave up", "Finished calls whose client stopped waiting, in 15 minutes.", "percentunit",
              (_tools(window="15m").gave_up_ratio(), _TOOL_NAME), threshold="cancelledRatio"),
        graph("Cause unknown", _CAUSE_UNKNOWN, "percentunit", (tools.cause_unknown_ratio(), _TOOL_NAME)),
    ]  # fmt: skip


def _usage_panels() -> list[object]:
    def by_tenant(title: str, description: str, unit: str, metric: str) -> object:
        query = _servers(f"{SERVER}, tenant").rate(metric), _SERVER_NAME + " {{tenant}}"
        panel = graph(title, description, unit, query, stacked=True)
        return panel.no_value("Metrics by tenant are off until the sidecar has --tenant-labels.")

    return [
        by_tenant("Calls by tenant", "Calls that ended.", "reqps", "mcp_tenant_calls_total"),
        by_tenant("Server time by tenant", "Seconds of server time a second.", "short",
                  "mcp_tenant_server_seconds_total"),
        by_tenant("Results by tenant", "What enters the model's context.", "Bps", "mcp_tenant_result_bytes_total"),
        graph("Agent loops", "An agent repeated one call and got nowhere. `mcp-sidecar runs` names the run.", "short",
              (_tools().occurrences("mcp_tool_loops_total"), _TOOL_NAME)),
    ]  # fmt: skip


def _task_panels() -> list[object]:
    waits = _tools(window="5m")
    stays = _tools("state", "5m")
    mean_stay = ratio(stays.rate("mcp_task_state_seconds_sum"), stays.rate("mcp_task_state_seconds_count"))
    return [
        graph("Task input ratio", _TASK_INPUT, "percentunit", (_tools(window="1h").task_input_ratio(), _TOOL_NAME),
              threshold="inputRatio"),
        graph("Call input ratio", "Rounds of input over calls, in an hour, for tools that ask without a task.",
              "percentunit", (_active(_tools(window="1h").tool_input_ratio()), _TOOL_NAME), threshold="inputRounds"),
        graph("Open calls", "By state.", "short", (_current(_tools("state"), "mcp_tool_open_calls"), "{{state}}"),
              stacked=True, span=8),
        graph("Oldest wait", "How long the oldest call has waited for input.", "s",
              (_largest(_tools(), "mcp_tool_oldest_wait_seconds"), _TOOL_NAME), span=8),
        graph("Wait for input", "Of calls that waited at all, at the 95th percentile.", "s",
              (waits.quantile(0.95, "mcp_tool_input_wait_seconds"), _TOOL_NAME), span=8),
        graph("Tasks", "Created, and ended by status.", "ops", (_tools("").rate("mcp_task_created_total"), "created"),
              _by("status", "mcp_task_finished_total", _tools()), span=8),
        graph("Time in each task state", "The mean stay.", "s", (mean_stay, "{{state}}"), span=8),
        graph("Abandoned calls", "`unobserved` calls may have gone on at another replica.", "ops",
              _by("reason", "mcp_tool_abandoned_total", _tools()), span=8),
    ]  # fmt: skip


def _client_panels() -> list[object]:
    refused = _servers("client, outcome").rate("mcp_requests_total", 'outcome!="success"')
    sessions = _servers(window="5m")
    return [
        graph("Requests by client", "The name is the client's own claim.", "reqps", _by("client", "mcp_requests_total"),
              stacked=True),
        graph("Requests by protocol version", "Revisions before 2026-07-28 need the handshake.", "reqps",
              _by("protocol_version", "mcp_requests_total"), stacked=True),
        listing("Who uses which revision", "Over the time range.", "short", "Requests",
                _in_range(_servers(f"{SERVER}, client, protocol_version"), "mcp_requests_total")),
        listing("Compatibility findings", "Protocol mistakes, hidden failures and loops.", "short", "Findings",
                _in_range(_servers(f"{SERVER}, kind, client"), "mcp_compat_findings_total")),
        graph("Requests that did not succeed", "By client.", "reqps", (refused, "{{client}} {{outcome}}")),
        graph("Latency by method", _EXEMPLARS, "s",
              (_servers("mcp_method_name").quantile(0.95, _OPERATION), "{{mcp_method_name}}"), exemplars=True),
        graph("Open sessions", "Only revisions with a handshake have sessions.", "short",
              (_current(_servers(), "mcp_server_open_sessions"), _SERVER_NAME)),
        graph("Session duration", "The median of those that ended.", "s",
              (sessions.quantile(0.5, "mcp_server_session_duration_seconds"), _SERVER_NAME)),
    ]  # fmt: skip


_NO_HUB = "No sidecar has --hub."


def _health_panels() -> list[object]:
    pods = _servers(f"{SERVER}, instance")
    pod = "{{server}} {{instance}}"
    return [
        graph("Dropped", "Events and spans that a sink lost. Traffic goes on.", "ops",
              _by("sink", "mcp_sidecar_dropped_total"), span=8),
        graph("Upstream errors", "Failures to reach or hear the server.", "short",
              _rare("reason", "mcp_sidecar_upstream_errors_total"), span=8),
        graph("Uncorrelated", "Events whose call began at another replica, or before a restart.", "ops",
              (_servers().rate("mcp_sidecar_uncorrelated_total"), _SERVER_NAME), span=8),
        graph("Refused at a limit", "Requests that the sidecar turned away.", "short",
              _rare("limit", "mcp_sidecar_refused_total"), span=8),
        graph("Not inspected", "Messages that were too large to inspect, or could not be parsed.", "short",
              _rare("reason", "mcp_sidecar_uninspected_total"), span=8),
        graph("Contained errors", "Failures inside the sidecar. Its stderr has the details.", "short",
              _rare("component", "mcp_sidecar_errors_total"), span=8),
        graph("Unread requests", "The server may have read these otherwise than the audit trail says.", "short",
              _rare("reason", "mcp_sidecar_unread_total"), span=8),
        graph("Hub lag", "The age of the oldest record that the hub has not acknowledged.", "s",
              (_largest(pods, "mcp_sidecar_hub_lag_seconds"), pod), threshold="shippingLagSeconds",
              span=8).no_value(_NO_HUB),
        graph("Shipped to the hub", "Records that it has acknowledged.", "ops",
              (_servers().rate("mcp_sidecar_hub_shipped_total"), _SERVER_NAME), span=8).no_value(_NO_HUB),
        graph("CPU", "Of one core.", "percentunit", (pods.rate("process_cpu_seconds_total"), pod), span=8),
        graph("Memory", "Resident, and the part that holds messages.", "bytes",
              (_current(pods, "process_resident_memory_bytes"), pod),
              (_current(pods, "mcp_sidecar_buffered_bytes"), f"{pod} buffered"), span=8),
        graph("Connections", "From clients.", "short", (_current(pods, "mcp_sidecar_connections"), pod), span=8),
        graph("Redactions", "Values masked, by rule.", "short", _rare("rule", "mcp_sidecar_redactions_total"), span=8),
        graph("Stdio servers", "Processes, restarts and stray lines of output.", "short",
              (_current(_servers(""), "mcp_sidecar_children"), "running"),
              (_servers("").increase("mcp_sidecar_child_restarts_total"), "restarts"),
              (_servers("").increase("mcp_sidecar_stray_lines_total"), "stray lines"), span=8),
        graph("Label caps", "At 100%, further names are counted as `_other`.", "percentunit",
              (_largest(_servers(f"{SERVER}, label"), "mcp_sidecar_label_usage_ratio"), _SERVER_NAME + " {{label}}"),
              span=8),
    ]  # fmt: skip


# Events are told from other programs' lines by their content, because the stream's labels depend on how they reached
# Loki. Its namespace label has one name over OTLP and another from stdout, and is missing outside Kubernetes.
_EVENTS = (
    '{service_name=~"$service"} |= `"schema":1,"event":` |= ${id:doublequote}'
    ' | k8s_namespace_name=~"$namespace" or k8s_namespace_name="" | namespace=~"$namespace" or namespace=""'
    ' | json event_server="server", event_tool="tool" | event_server=~"$server" | event_tool=~"$tool"'
)
# The span's status is no guide: most rejected calls have an error too.
# With no id given, the pattern for the call id matches every call.
_FAILED_CALLS = (
    '{resource.mcp_sidecar.server=~"${server:pipe}" && span.gen_ai.tool.name=~"${tool:pipe}"'
    ' && span.mcp.method.name="tools/call" && span.mcp_sidecar.outcome=~"${failedOutcomes}"'
    " && (span.mcp_sidecar.call_id=~`${id:regex}.*` || trace:id=${id:doublequote}"
    " || span.mcp_sidecar.request_id=${id:doublequote} || span.gen_ai.conversation.id=${id:doublequote})}"
    " | select(span.mcp_sidecar.reason, span.mcp_sidecar.error_summary)"
)


def _event_panels() -> list[object]:
    chain = logs.Panel().title("Events").description("Give an id above to see its chain.").span(24).height(14)
    chain.datasource(DataSourceRef("loki", "${logs}")).with_target(loki.Dataquery().ref_id("A").expr(_EVENTS))
    chain.show_time(True).wrap_log_message(True).enable_log_details(True).sort_order(LogsSortOrder.DESCENDING)
    failed = table.Panel().title("Traces of failed calls").description("Each id opens its trace.").span(24).height(10)
    failed.datasource(DataSourceRef("tempo", "${traces}"))
    failed.with_target(tempo.TempoQuery().ref_id("A").query_type("traceql").query(_FAILED_CALLS).limit(50))
    return [chain, failed]


_EVENT_VARIABLES = (
    dashboard.DatasourceVariable("logs").label("Logs").type("loki"),
    dashboard.DatasourceVariable("traces").label("Traces").type("tempo"),
    # In a large Loki, naming the service makes the search much quicker.
    dashboard.TextBoxVariable("service").label("Loki service (a pattern)").default_value(".+"),
    dashboard.TextBoxVariable("id").label("Trace, call, request or run id").default_value(""),
)

DASHBOARDS = [
    frame("overview", "Overview", "Was it the model's fault or the tool's?", _overview(), "overview"),
    frame("tools", "Tools", "Why each tool is rejected, how it fails, and what changed.", _tool_panels(), "tools"),
    frame("errors", "Errors", "What fails, why, and since which release.", _error_panels(), "errors"),
    frame("tasks", "Tasks and waiting", "Work that waits for input or runs as a task.", _task_panels(), "calls"),
    frame("clients", "Clients", "Who calls, with which protocol version.", _client_panels(), "clients"),
    frame("usage", "Usage", "Which tenant uses the server up, and whether an agent loops.", _usage_panels(), "usage"),
    frame("health", "Sidecar health", "What the sidecar costs, and what it has lost.", _health_panels(), "servers"),
    frame("events", "Events and traces", "What happened to one call. Needs Loki and Tempo.", _event_panels(), "calls",
          _EVENT_VARIABLES),
]  # fmt: skip
