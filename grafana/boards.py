"""The dashboards. They read the sidecar's own metrics, so they work without the recording rules."""

from dataclasses import replace

from grafana_foundation_sdk.builders import dashboard, logs, loki, table, tempo
from grafana_foundation_sdk.models.common import LogsSortOrder
from grafana_foundation_sdk.models.dashboard import DataSourceRef

from grafana.panels import IN_SERVERS, IN_TOOLS, Query, frame, graph, listing, number
from grafana.promql import SERVER, TOOL, Scope, ratio, share
from grafana.thresholds import json_number

_NOW, _RANGE = "$__rate_interval", "$__range"
_SERVER_NAME, _TOOL_NAME = "{{namespace}} {{server}}", "{{namespace}} {{server}} {{tool}}"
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
_FAILED = "Failed calls over finished ones, in 5 minutes. Rejected and cancelled calls are left out."


def _failed_ratio(by: str) -> str:
    return share(_tools(by, "5m").failed(), _tools(by, "5m").budgeted())


def _overview() -> list[object]:
    return [
        graph("Rejected ratio", _REJECTED, "percentunit", (_tools(window="5m").rejected_ratio(), _TOOL_NAME),
              threshold="invalidInputRatio"),
        graph("Task input ratio", _TASK_INPUT, "percentunit", (_tools(window="1h").task_input_ratio(), _TOOL_NAME),
              threshold="inputRatio"),
        number("Calls", "Calls a second.", "reqps", _tools("").rate("mcp_tool_started_total")),
        number("Invalid input", _INVALID, "percentunit", _tools("", "5m").invalid_input_ratio(),
               red_from=json_number("invalidInputRatio")),
        number("Failed", _FAILED, "percentunit", _failed_ratio("")),
        number("Open calls", "Running, or waiting for input.", "short", _current(_tools(""), "mcp_tool_open_calls")),
        number("Oldest wait", "For input.", "s", _largest(_tools(""), "mcp_tool_oldest_wait_seconds"),
               red_from=json_number("waitSeconds")),
        number("Telemetry dropped", "Events and spans lost in the time range.", "short",
               f"round({_servers('', _RANGE).increase('mcp_sidecar_dropped_total')})", red_from=1),
        graph("Calls by outcome", "Rejected calls are the caller's doing. Failed ones are the server's.", "reqps",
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
        graph("Failed ratio", _FAILED, "percentunit", (_failed_ratio(TOOL), _TOOL_NAME)),
        graph("Calls", "`_other` holds names that the server has not vouched for.", "reqps",
              (_active(_tools().rate("mcp_tool_started_total")), _TOOL_NAME), stacked=True),
        graph("Server time", "At the 95th percentile, without tasks or waits for input.", "s",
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


def _task_panels() -> list[object]:
    waits, stays = _tools(window="5m"), _tools("state", "5m")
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
        listing("Compatibility findings", "Protocol mistakes seen in the time range.", "short", "Findings",
                _in_range(_servers(f"{SERVER}, kind, client"), "mcp_compat_findings_total")),
        graph("Requests that did not succeed", "By client.", "reqps", (refused, "{{client}} {{outcome}}")),
        graph("Latency by method", _EXEMPLARS, "s",
              (_servers("mcp_method_name").quantile(0.95, _OPERATION), "{{mcp_method_name}}"), exemplars=True),
        graph("Open sessions", "Only revisions with a handshake have sessions.", "short",
              (_current(_servers(), "mcp_server_open_sessions"), _SERVER_NAME)),
        graph("Session duration", "The median of those that ended.", "s",
              (sessions.quantile(0.5, "mcp_server_session_duration_seconds"), _SERVER_NAME)),
    ]  # fmt: skip


def _health_panels() -> list[object]:
    pods, pod = _servers(f"{SERVER}, instance"), "{{server}} {{instance}}"
    return [
        graph("Dropped", "Events and spans that a sink lost. Traffic goes on.", "ops",
              _by("sink", "mcp_sidecar_dropped_total"), span=8),
        graph("Upstream errors", "Failures to reach or hear the server.", "short",
              _rare("reason", "mcp_sidecar_upstream_errors_total"), span=8),
        graph("Uncorrelated", "Events whose call began at another replica, or before a restart.", "ops",
              (_servers().rate("mcp_sidecar_uncorrelated_total"), _SERVER_NAME), span=8),
        graph("Refused at a limit", "Requests that the sidecar turned away.", "short",
              _rare("limit", "mcp_sidecar_refused_total"), span=8),
        graph("Relayed unread", "Messages that were too large to inspect, or could not be read.", "short",
              _rare("reason", "mcp_sidecar_uninspected_total"), span=8),
        graph("Contained errors", "Failures inside the sidecar. Its stderr has the details.", "short",
              _rare("component", "mcp_sidecar_errors_total"), span=8),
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


def _event_panels() -> list[object]:
    events = '{service_name=~"$server"} |= ${id:doublequote} | json called="tool" | called=~"$tool"'
    spans = '{resource.service.name=~"${server:pipe}" && span.mcp.method.name="tools/call" && status=error}'
    chain = logs.Panel().title("Events").description("Give an id above to see its chain.").span(24).height(14)
    chain.datasource(DataSourceRef("loki", "${logs}")).with_target(loki.Dataquery().ref_id("A").expr(events))
    chain.show_time(True).wrap_log_message(True).enable_log_details(True).sort_order(LogsSortOrder.DESCENDING)
    failed = table.Panel().title("Traces of failed calls").description("Each id opens its trace.").span(24).height(10)
    failed.datasource(DataSourceRef("tempo", "${traces}"))
    failed.with_target(tempo.TempoQuery().ref_id("A").query_type("traceql").query(spans).limit(50))
    return [chain, failed]


_EVENT_VARIABLES = (
    dashboard.DatasourceVariable("logs").label("Logs").type("loki"),
    dashboard.DatasourceVariable("traces").label("Traces").type("tempo"),
    dashboard.TextBoxVariable("id").label("Trace, call, request or run id").default_value(""),
)

DASHBOARDS = [
    frame("overview", "Overview", "Was it the model's fault or the tool's?", _overview()),
    frame("tools", "Tools", "Why each tool is rejected, how it fails, and what changed.", _tool_panels()),
    frame("tasks", "Tasks and waiting", "Work that waits for input or runs as a task.", _task_panels()),
    frame("clients", "Clients", "Who calls, with which protocol version.", _client_panels()),
    frame("health", "Sidecar health", "What the sidecar costs, and what it has lost.", _health_panels()),
    frame("events", "Events and traces", "What happened to one call. Needs Loki and Tempo.", _event_panels(),
          _EVENT_VARIABLES),
]  # fmt: skip
