"""Turns events into rows. The result does not depend on the order of the events, or on how they are batched."""

from collections.abc import Iterable

from msgspec.structs import replace

from mcp_sidecar.counting import rules
from mcp_sidecar.counting.buckets import bucket_of
from mcp_sidecar.counting.rows import RETRY, Row, joined
from mcp_sidecar.counting.runs import LOOP_REPEATS, run_of
from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event

CallKey = tuple[str, str]  # server and call id

# What a call is doing after each of these events.
STATE_AFTER = {
    "tool.started": "running",
    "tool.input_required": "input_required",
    "tool.resumed": "running",
    "task.created": "task_working",
    "task.input": "input_required",
    "task.resumed": "task_working",
}
DEFINITION_EVENTS = ("catalog.listed", "tool.changed")
# The fields that a call's row has only once it has ended.
ENDING_FIELDS = (
    *("event", "outcome", "reason", "error_ref", "error_summary", "detail", "time_bucket", "size_bucket", "ended"),
    *("timed", "server_us", "sized", "result_bytes", "repeats"),
)

_REQUEST_EVENTS = frozenset({"request.finished", "protocol.initialized", "server.discover"})
_MAX_ARGUMENT_NAMES = 24


def derive(events: Iterable[Event]) -> tuple[dict[CallKey, Row], list[Row]]:
    """The rows of calls by server and id, which may each be only part of a call, and all other rows."""
    calls: dict[CallKey, Row] = {}
    others: list[Row] = []
    for event in events:
        if not rules.is_counted(event):
            continue
        if event.event not in TERMINAL_EVENTS and event.event != "tool.started":
            if other := _other_row(event):
                others.append(other)
            if not event.late_start:
                continue
        if event.call_id is None:
            continue
        key = event.server, event.call_id
        call = calls.get(key)
        if call is not None and call.has_start and not call.ended and event.event in TERMINAL_EVENTS:
            _add_ending(call, event)  # the usual case, which needs no second row
        else:
            part = _call_row(event)
            calls[key] = merge(call, part) if call else part
        if event.violations:
            others += (_row(event, "violation", f"{each.keyword} {each.path}") for each in event.violations)
    return calls, others


def merge(one: Row, other: Row) -> Row:
    """Two parts of a call as one row. Of several endings, the first sure one is the true one."""
    start = min(one, other, key=lambda row: (not row.has_start, row.time))
    ending = min(one, other, key=lambda row: (not row.ended, is_unsure(row), row.ended))
    labelled = max(one, other, key=lambda row: (row.started, row.tool != rules.OTHER))
    merged = replace(start, **{name: getattr(ending, name) for name in ENDING_FIELDS})
    merged.started = labelled.started
    merged.tool = labelled.tool
    merged.requested_tool = labelled.requested_tool
    merged.task_ref = one.task_ref or other.task_ref
    merged.release = ending.release or start.release
    merged.findable = _may_change(merged)
    return merged


def is_unsure(call: Row | Event) -> bool:
    """The sidecar gave up on it, and may have missed its real ending."""
    return call.outcome == "abandoned" or call.reason == "sidecar_restarted"


def _may_change(call: Row) -> int:
    """Like the other flags of a row it is 0 or 1, since SQLite's driver is slow to take a `bool`."""
    return 0 if call.has_start and call.started and call.ended and not is_unsure(call) else 1


def _call_row(event: Event) -> Row:
    is_terminal = event.event in TERMINAL_EVENTS
    row = _row(event, "call", earlier_ms=round(event.duration_ms or 0) if is_terminal else 0)
    row.event = ""
    row.has_start = 1 if event.event == "tool.started" else 0
    row.started = 1 if rules.starts_call(event) else 0
    row.findable = 1
    row.arguments_ref = event.arguments_ref or ""
    if event.arguments:
        row.argument_names = joined(sorted(event.arguments)[:_MAX_ARGUMENT_NAMES])
    if is_terminal:
        _add_ending(row, event)
    return row


def _add_ending(call: Row, event: Event) -> None:
    call.event = event.event
    call.ended = milliseconds(event.time)
    call.outcome = event.outcome or ""
    call.reason = event.reason or ""
    call.error_ref = event.error_ref or ""
    call.error_summary = event.error_summary or ""
    call.detail = RETRY if event.after_rejection else ""
    call.repeats = event.repeats if event.repeats and event.repeats >= LOOP_REPEATS else 0
    call.task_ref = event.task_ref or call.task_ref
    # A server names itself in its answer, so the first call after a rollout starts under the old release.
    call.release = event.release or event.server_version or call.release
    # Events of version 0.1 do not say whether the tool is known, but this reason does.
    is_invented = event.reason == "unknown_tool" and event.evidence is None
    if event.late_start or is_invented:
        call.started = call.started or int(rules.starts_call(event))
        call.tool = rules.OTHER if is_invented else rules.tool_label(event)
        call.requested_tool = (event.tool or "") if call.tool == rules.OTHER else ""
    if (server_ms := rules.server_time_ms(event)) is not None:
        call.timed = 1
        call.server_us = round(server_ms * 1000)
        call.time_bucket = bucket_of(call.server_us)
    if (size := rules.result_size(event)) is not None:
        call.sized = 1
        call.result_bytes = size
        call.size_bucket = bucket_of(size)
    call.findable = _may_change(call)


def _other_row(event: Event) -> Row | None:
    if event.event in STATE_AFTER:
        row = _row(event, "step", joined(event.input_methods))
        row.findable = 1
    elif event.event in _REQUEST_EVENTS:
        row = _row(event, "note" if event.initiator == "server" else "request")
    elif event.event in DEFINITION_EVENTS:
        row = _row(event, "note", event.definition_hash or "")
        row.result_bytes = event.definition_bytes or 0
    elif event.event == "compat.finding":
        row = _row(event, "note", event.kind or "")
    else:
        return None
    return row


def _row(event: Event, kind: str, detail: str = "", earlier_ms: int = 0) -> Row:
    time = milliseconds(event.time) - earlier_ms
    tool = rules.tool_label(event) if event.tool or kind == "call" else ""
    # By position as far as it goes, which takes half the time of keywords.
    return Row(
        kind,
        event.event,
        event.server,
        event.instance,
        event.release or event.server_version or "",
        event.method or "",
        tool,
        event.client or "",
        event.client_version or "",
        event.protocol_version or "",
        event.transport or "",
        event.tenant or "",
        event.subject or "",
        run_of(event, time),
        joined(event.capabilities),
        outcome=event.outcome or "",
        reason=event.reason or "",
        error_ref=event.error_ref or "",
        error_summary=event.error_summary or "",
        detail=detail,
        time=time,
        id=event.call_id or event.span_id or "",
        trace_id=event.trace_id or "",
        request_id=event.request_id or "",
        session_ref=event.session_ref or "",
        task_ref=event.task_ref or "",
        requested_tool=(event.tool or "") if tool == rules.OTHER else "",
    )
