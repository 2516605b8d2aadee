"""The event: the one public record, as it is logged, stored and exported."""

from datetime import datetime
from typing import Any

from msgspec import Struct

SCHEMA_VERSION = 1
TERMINAL_EVENTS = frozenset({"tool.finished", "tool.rejected", "tool.abandoned"})
# The first and, after a clean stop, the last record of an instance.
SIDECAR_STARTED = "sidecar.started"
SIDECAR_STOPPED = "sidecar.stopped"


class Violation(Struct, frozen=True, gc=False):
    """Where arguments break the tool's schema. Never holds the value."""

    path: str
    keyword: str


class Change(Struct, frozen=True, gc=False, omit_defaults=True):
    """One difference between two definitions of a tool."""

    path: str
    kind: str
    breaking: bool
    before: str | None = None
    after: str | None = None


class Event(Struct, omit_defaults=True, gc=False):
    """Fields are left out where unknown. docs/events.md describes each."""

    schema: int
    event: str
    time: datetime
    server: str
    instance: str
    server_version: str | None = None
    release: str | None = None

    # Ids
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    exchange_trace_id: str | None = None
    call_id: str | None = None
    request_id: str | None = None
    rpc_id: str | None = None
    run_id: str | None = None
    session_ref: str | None = None
    task_ref: str | None = None
    correlated: bool | None = None

    # What was asked, and by whom
    method: str | None = None
    initiator: str | None = None
    tool: str | None = None
    known_tool: bool | None = None
    late_start: bool | None = None
    prompt: str | None = None
    resource: str | None = None
    protocol_version: str | None = None
    transport: str | None = None
    client: str | None = None
    client_version: str | None = None
    subject: str | None = None
    tenant: str | None = None
    scopes: tuple[str, ...] | None = None
    identity: str | None = None
    arguments: dict[str, Any] | None = None
    arguments_ref: str | None = None
    argument_values: Any = None
    unread: str | None = None

    # How it went
    input_methods: tuple[str, ...] | None = None
    status: str | None = None
    previous_status: str | None = None
    previous_status_ms: float | None = None
    outcome: str | None = None
    reason: str | None = None
    evidence: str | None = None
    inferred: bool | None = None
    decision: str | None = None
    duration_ms: float | None = None
    server_ms: float | None = None
    wait_ms: float | None = None
    exchange_ms: float | None = None
    rounds: int | None = None
    repeats: int | None = None
    after_rejection: bool | None = None
    http_status: int | None = None
    rpc_code: int | None = None
    request_bytes: int | None = None
    response_bytes: int | None = None
    result_bytes: int | None = None
    content_types: tuple[str, ...] | None = None
    violations: tuple[Violation, ...] | None = None
    required_scopes: tuple[str, ...] | None = None
    error_ref: str | None = None
    error_summary: str | None = None
    error_text: str | None = None
    result: Any = None

    # Handshake and discovery
    capabilities: tuple[str, ...] | None = None
    server_capabilities: tuple[str, ...] | None = None
    requested_version: str | None = None
    supported_versions: tuple[str, ...] | None = None

    # Tool definitions and compatibility findings
    definition_hash: str | None = None
    definition_bytes: int | None = None
    changes: tuple[Change, ...] | None = None
    breaking: bool | None = None
    kind: str | None = None
    detail: str | None = None

    # The audit chain. `mac` stays last: it covers everything before it.
    key_id: str | None = None
    seq: int | None = None
    mac: str | None = None
