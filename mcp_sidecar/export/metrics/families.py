"""Every metric, declared once. Each also carries `server`. docs/metrics.md is checked against this list."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    type: str
    labels: tuple[str, ...]
    help: str
    buckets: tuple[float, ...] = ()


FAMILIES: list[Family] = []


def _declare(type: str, name: str, labels: str, help: str, buckets: tuple[float, ...] = ()) -> Family:
    FAMILIES.append(Family(name, type, tuple(labels.split()), help, buckets))
    return FAMILIES[-1]


def _counter(name: str, labels: str, help: str) -> Family:
    return _declare("counter", name, labels, help)


def _gauge(name: str, labels: str, help: str) -> Family:
    return _declare("gauge", name, labels, help)


def _histogram(name: str, labels: str, help: str, buckets: tuple[float, ...]) -> Family:
    return _declare("histogram", name, labels, help, tuple(map(float, buckets)))


_OPERATION_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)  # the OpenTelemetry convention's
_SERVER_SECONDS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 120, 600, 3600)
_WAIT_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 14400)
_RESULT_BYTES = (1_000, 4_000, 16_000, 64_000, 256_000, 1_000_000, 8_000_000)
# The conventions renamed the status code. Queries written for the earlier name, which comes last, keep working.
_ERROR_LABELS = "error_type rpc_status_code rpc_response_status_code"

# Calls
STARTED = _counter("mcp_tool_started_total", "tool", "Calls, including those that are then rejected.")
FINISHED = _counter("mcp_tool_finished_total", "tool outcome reason", "Calls that were accepted and ended.")
REJECTED = _counter(
    "mcp_tool_rejected_total", "tool outcome reason", "Calls refused by the server, the tool or its backend."
)
ABANDONED = _counter("mcp_tool_abandoned_total", "tool reason", "Calls whose client never came back.")
INPUT_REQUIRED = _counter("mcp_tool_input_required_total", "tool", "Rounds of input asked for outside a task.")
OPEN_CALLS = _gauge("mcp_tool_open_calls", "tool state", "Calls that have not ended.")
OLDEST_WAIT = _gauge("mcp_tool_oldest_wait_seconds", "tool", "How long the oldest call has waited for input.")
SERVER_TIME = _histogram(
    "mcp_tool_server_seconds", "tool task", "A finished call's time, less its waits for input.", _SERVER_SECONDS
)
WAIT_TIME = _histogram("mcp_tool_input_wait_seconds", "tool", "A call's time waiting for input, if any.", _WAIT_SECONDS)
RESULT_SIZE = _histogram("mcp_tool_result_bytes", "tool", "A successful result, without `_meta`.", _RESULT_BYTES)
ERROR_GROUPS = _counter(
    "mcp_tool_error_groups_total", "tool error_ref reason error_summary", "Calls that did not succeed, by error group."
)
LOOPS = _counter("mcp_tool_loops_total", "tool", "Findings that an agent repeats one call and gets nowhere.")

# Tasks
TASK_CREATED = _counter("mcp_task_created_total", "tool", "Tasks created.")
TASK_INPUT = _counter("mcp_task_input_total", "tool", "Times that a task asked for new input.")
TASK_FINISHED = _counter("mcp_task_finished_total", "tool status", "Tasks that reached a terminal status.")
TASK_STATE_TIME = _histogram("mcp_task_state_seconds", "tool state", "Each stay in a task state.", _WAIT_SECONDS)

# Ratios
REJECTED_RATIO = _gauge("mcp_tool_rejected_ratio", "tool", "Rejected calls over started calls.")
INVALID_INPUT_RATIO = _gauge(
    "mcp_tool_invalid_input_ratio", "tool", "Calls rejected for invalid input, over started less other rejections."
)
TASK_INPUT_RATIO = _gauge("mcp_task_input_ratio", "tool", "Requests for input over tasks created. May exceed 1.")
TOOL_INPUT_RATIO = _gauge("mcp_tool_input_ratio", "tool", "Rounds of input over started calls. May exceed 1.")

# Definitions and compatibility
VIOLATIONS = _counter("mcp_tool_violations_total", "tool argument keyword", "Breaches of a tool's input schema.")
CHANGES = _counter("mcp_tool_changes_total", "tool breaking", "Changes of a tool's definition.")
LAST_CHANGE = _gauge("mcp_tool_last_change_timestamp_seconds", "tool breaking", "When a definition last changed.")
DEFINITION_HASH = _gauge("mcp_tool_definition_hash", "tool", "A number that changes when the definition does.")
DEFINITION_SIZE = _gauge("mcp_tool_definition_bytes", "tool", "The size of the definition in a tool list.")
FINDINGS = _counter("mcp_compat_findings_total", "client kind", "Protocol mistakes, hidden failures and loops.")
RELEASE = _gauge("mcp_server_release_info", "release", "Always 1, for the release that is now behind this sidecar.")

# Tenants, with --tenant-labels
TENANT_CALLS = _counter("mcp_tenant_calls_total", "tenant outcome", "A tenant's calls that have ended.")
TENANT_SERVER_TIME = _counter("mcp_tenant_server_seconds_total", "tenant", "The server time of those calls.")
TENANT_RESULT_SIZE = _counter("mcp_tenant_result_bytes_total", "tenant", "The size of their successful results.")

# Exchanges and sessions
REQUESTS = _counter("mcp_requests_total", "client protocol_version outcome", "Requests and notifications from clients.")
SERVER_OPERATION = _histogram(
    "mcp_server_operation_duration_seconds",
    f"gen_ai_tool_name gen_ai_prompt_name mcp_method_name gen_ai_operation_name {_ERROR_LABELS}",
    "One exchange that a client began.",
    _OPERATION_SECONDS,
)
CLIENT_OPERATION = _histogram(
    "mcp_client_operation_duration_seconds",
    f"mcp_method_name {_ERROR_LABELS}",
    "One exchange that the server began.",
    _OPERATION_SECONDS,
)
SESSIONS = _gauge("mcp_server_open_sessions", "", "Sessions that have not ended.")
SESSION_TIME = _histogram("mcp_server_session_duration_seconds", "", "Sessions that have ended.", _WAIT_SECONDS)

# The sidecar itself
BUILD = _gauge("mcp_sidecar_build_info", "version", "Always 1.")
DROPPED = _counter("mcp_sidecar_dropped_total", "sink", "Events or spans that a sink lost.")
UNCORRELATED = _counter("mcp_sidecar_uncorrelated_total", "", "Events of calls whose start was never seen.")
REDACTIONS = _counter("mcp_sidecar_redactions_total", "rule", "Values that were masked.")
UNINSPECTED = _counter("mcp_sidecar_uninspected_total", "reason", "Messages relayed without inspection.")
UNREAD = _counter("mcp_sidecar_unread_total", "reason", "Requests that could not be read for sure.")
REFUSED = _counter("mcp_sidecar_refused_total", "limit", "Requests turned away at a limit.")
UPSTREAM_ERRORS = _counter("mcp_sidecar_upstream_errors_total", "reason", "Failures to reach or hear the server.")
ERRORS = _counter("mcp_sidecar_errors_total", "component", "Failures inside the sidecar, kept away from traffic.")
STRAY_LINES = _counter("mcp_sidecar_stray_lines_total", "", "Lines on a stdio server's stdout that are not JSON-RPC.")
CHILD_RESTARTS = _counter("mcp_sidecar_child_restarts_total", "", "Restarts of a stdio server.")
CHILDREN = _gauge("mcp_sidecar_children", "", "Running stdio server processes.")
CONNECTIONS = _gauge("mcp_sidecar_connections", "", "Open client connections.")
BUFFERED = _gauge("mcp_sidecar_buffered_bytes", "", "Bytes held for inspection.")
HUB_SHIPPED = _counter("mcp_sidecar_hub_shipped_total", "", "Records that the hub has acknowledged.")
HUB_LAG = _gauge("mcp_sidecar_hub_lag_seconds", "", "The age of the oldest record that the hub has not acknowledged.")
LABELS = _gauge("mcp_sidecar_label_usage_ratio", "label", "The share of the tool, client or tenant label cap in use.")
