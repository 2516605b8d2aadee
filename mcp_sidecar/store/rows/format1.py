"""Format 1 kept running totals, which outlived their events. Those whose events are gone become rows."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcp_sidecar.counting.buckets import bucket_of
from mcp_sidecar.counting.rows import Row
from mcp_sidecar.counting.rules import OTHER, REJECTED_OUTCOMES
from mcp_sidecar.model.clock import FOREVER, milliseconds
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.store.database import has_table
from mcp_sidecar.store.packing import events_in

_LATENCY_BOUNDS_MS = tuple(digits * 10.0**power for power in range(-1, 7) for digits in (1, 1.5, 2, 3, 5, 7))
_CALL_STEPS = ("tool.started", "tool.input_required", "task.created", "task.input")
_ARRIVALS = ("tool.started", "request.finished", "protocol.initialized", "server.discover")


class _Key(NamedTuple):
    measure: str
    server: str
    tool: str
    client: str
    client_version: str
    label: str


def rows_without_events(store: sqlite3.Connection) -> list[Row]:
    """The totals, less what the remaining events added to them. Call it inside one read transaction."""
    oldest = store.execute("SELECT id, last_time FROM batches ORDER BY id LIMIT 1").fetchone()
    if not has_table(store, "counts") or (oldest and oldest[0] == 1):
        return []
    last_batch = (
        store.execute("SELECT last_batch FROM format1").fetchone()[0] if has_table(store, "format1") else FOREVER
    )
    # Events were removed from the old end, so only the spans that began before the oldest batch ended can lack some.
    (boundary,) = store.execute(
        "SELECT coalesce(max(start + step), 0) FROM counts WHERE start <= ?", (oldest[1] if oldest else FOREVER,)
    ).fetchone()
    totals: dict[_Key, list[list[int]]] = {}
    for *key, count, size, last in store.execute(
        f"SELECT {', '.join(_Key._fields)}, n, total, last FROM counts WHERE start < ? ORDER BY last", (boundary,)
    ):
        totals.setdefault(_Key(*key), []).append([count, size, last])
    batches = store.execute("SELECT lines FROM batches WHERE first_time < ? AND id <= ?", (boundary, last_batch))
    for (packed,) in batches:
        for event in events_in(packed):
            if event and milliseconds(event.time) < boundary and event.correlated is not False:
                _subtract(totals, event)
    return [_row(key, *sums) for key, spans in totals.items() for sums in spans]


def _subtract(totals: dict[_Key, list[list[int]]], event: Event) -> None:
    for key in _keys(event):
        # The remaining events are the latest, so they come off the latest span.
        if spans := next((totals[each] for each in _with_other(key) if totals.get(each)), None):
            spans[-1][0] -= 1
            spans[-1][1] -= (event.response_bytes or 0) if key.measure == "outcome" else 0
            if not spans[-1][0]:
                spans.pop()


def _with_other(key: _Key) -> Iterable[_Key]:
    """Format 1 counted names as `_other` by rules that depended on what came before, so each way is tried."""
    return (
        _Key(key.measure, key.server, tool, client, version, label)
        for label in (key.label, OTHER)
        for version in (key.client_version, OTHER)
        for client in (key.client, OTHER)
        for tool in (key.tool, OTHER)
    )


def _keys(event: Event) -> Iterator[_Key]:
    """The totals that format 1 added this event to."""
    name = event.event

    def of_tool(measure: str, label: str, client: str | None = None) -> _Key:
        return _Key(measure, event.server, event.tool or OTHER, client or "", "", label)

    def of_client(measure: str, label: str | None) -> _Key:
        return _Key(measure, event.server, "", event.client or "", event.client_version or "", label or "")

    if name in _CALL_STEPS:
        yield of_tool("event", name)
    if name in TERMINAL_EVENTS:
        yield of_tool("outcome", f"{event.outcome} {event.reason}", event.client)
        yield from (
            of_tool("violation", f"{each.keyword} {each.path}", event.client) for each in event.violations or ()
        )
        if event.outcome in ("success", "tool_error") and event.server_ms is not None:
            yield of_tool("latency", str(bisect_left(_LATENCY_BOUNDS_MS, event.server_ms)))
    elif name in _ARRIVALS:
        if event.initiator != "server":
            yield of_client("revision", event.protocol_version)
            yield from (of_client("capability", capability) for capability in event.capabilities or ())
        if event.method and not event.method.startswith("notifications/"):
            yield of_client("use", event.method)
        if event.transport == "sse":
            yield of_client("use", "HTTP+SSE")
    elif name in ("catalog.listed", "tool.changed"):
        yield of_tool("definition", f"{event.definition_hash or ''} {event.definition_bytes or 0}")
    elif name == "compat.finding":
        yield of_client("finding", event.kind)
    elif name == "task.created":
        yield of_client("use", "tasks")
    elif name in ("tool.input_required", "task.input"):
        yield from (of_client("use", method) for method in event.input_methods or ())


def _row(key: _Key, count: int, size: int, last: int) -> Row:
    row = Row(kind="call", server=key.server, tool=key.tool, client=key.client, client_version=key.client_version)
    row.tenant = row.subject = OTHER
    row.time = last
    row.count = count
    match key.measure:
        case "event" if key.label == "tool.started":
            row.count = 0
            row.started = count
        case "event":
            row.kind = "step"
            row.event = key.label
        case "outcome":
            row.outcome, _, row.reason = key.label.partition(" ")
            row.event = "tool.rejected" if row.outcome in REJECTED_OUTCOMES else "tool.finished"
            if row.outcome == "abandoned":
                row.event = "tool.abandoned"
            elif row.outcome == "success":
                row.sized = count
                row.result_bytes = max(0, size)
                row.size_bucket = bucket_of(row.result_bytes // count)
        case "latency":
            bounds = (0, *_LATENCY_BOUNDS_MS, _LATENCY_BOUNDS_MS[-1])
            middle_us = round((bounds[int(key.label)] + bounds[int(key.label) + 1]) * 500)
            row.count = 0
            row.timed = count
            row.server_us = middle_us * count
            row.time_bucket = bucket_of(middle_us)
        case "violation":
            row.kind = "violation"
            row.detail = key.label
        case "definition":
            row.kind = "note"
            row.event = "catalog.listed"
            row.detail, _, definition_bytes = key.label.partition(" ")
            row.result_bytes = int(definition_bytes)
        case _:
            row.kind = "note"
            row.event = "compat.finding" if key.measure == "finding" else f"format1.{key.measure}"
            row.detail = key.label
    return row
