"""An event in the terms of the OpenTelemetry conventions for MCP, on semantic conventions 1.45."""

from collections.abc import Iterable
from typing import Any

from mcp_sidecar.model.event import Event

_CONVENTIONAL = {
    "method": "mcp.method.name",
    "tool": "gen_ai.tool.name",
    "prompt": "gen_ai.prompt.name",
    "resource": "mcp.resource.uri",
    "protocol_version": "mcp.protocol.version",
    "session_ref": "mcp.session.id",
    "rpc_id": "jsonrpc.request.id",
    "rpc_code": "rpc.status_code",
    "http_status": "http.response.status_code",
    "run_id": "gen_ai.conversation.id",
    "subject": "enduser.id",
    "transport": "network.transport",
    "argument_values": "gen_ai.tool.call.arguments",
    "result": "gen_ai.tool.call.result",
}
# The earlier name of `rpc.status_code`. Both are sent, since saved queries and the Python SDK still use this one.
EARLIER_STATUS_CODE = "rpc.response.status_code"
# The conventions do not count these codes as errors of the server.
_CALLERS_FAULTS = frozenset({-32700, -32600, -32601, -32602, -32002})
# The outcomes that a result with `isError` can have.
_RESULT_OUTCOMES = frozenset({"tool_error", "declined", "invalid_input", "denied", "throttled"})


def attribute_of(field: str) -> str:
    return _CONVENTIONAL.get(field, f"mcp_sidecar.{field}")


def attributes_of(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {attribute_of(field): value for field, value in fields}


def error_type(event: Event) -> str | None:
    """The convention's `error.type`, or None where it sees no failure."""
    if event.outcome in (None, "success", "cancelled"):
        return None
    if event.outcome in ("unavailable", "unknown"):  # any JSON-RPC code is likely to be our own
        return event.reason
    if event.rpc_code is not None:
        excused = event.rpc_code in _CALLERS_FAULTS and event.initiator != "server" and event.reason != "invalid_output"
        return None if excused else str(event.rpc_code)
    if event.outcome in _RESULT_OUTCOMES and (event.http_status or 200) < 300:
        return "tool_error"
    return event.reason
