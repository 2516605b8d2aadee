"""Counts events into series, by the rules in `counting`. An entry's span is read only for its exemplar."""

import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Final

from mcp_sidecar.counting.rules import (
    OTHER,
    is_counted,
    result_size,
    server_time_ms,
    starts_call,
    tool_label,
    wait_time_ms,
)
from mcp_sidecar.export.metrics import families as f
from mcp_sidecar.export.metrics.exposition import Exposition
from mcp_sidecar.export.metrics.health import read_health
from mcp_sidecar.export.metrics.labels import (
    ERROR_CODES,
    METHODS,
    TASK_ENDS,
    TASK_STATES,
    UNKNOWN,
    Busiest,
    Revisions,
    printable,
)
from mcp_sidecar.export.metrics.series import Group, Reading
from mcp_sidecar.export.metrics.tools import (
    ENDINGS,
    INPUT_ROUNDS,
    INVALID,
    OTHERWISE_REJECTED,
    TASK_INPUTS,
    TASKS,
    Tool,
    Tools,
)
from mcp_sidecar.export.otlp.conventions import error_type
from mcp_sidecar.model.entry import Entry, Snapshot, Span
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.settings import Settings

_MAX_PROMPTS: Final = 50
_OPEN_STATES: Final = ("running", "input_required", "task_working")
_NO_ERROR: Final = ("", "", "")

# The keys that every successful call needs are built once.
_RESULT_SIZE: Final = (f.RESULT_SIZE,)
_DIRECT_SERVER_TIME: Final = (f.SERVER_TIME, "false")
_TASK_SERVER_TIME: Final = (f.SERVER_TIME, "true")
_TOOL_OPERATION: Final = (f.SERVER_OPERATION, "", "tools/call", "execute_tool")
_SUCCESSFUL_TOOL_OPERATION: Final = _TOOL_OPERATION + _NO_ERROR


class MetricsSink:
    """`accept` runs on the event loop and `render` on any thread."""

    name = "metrics"

    def __init__(
        self,
        settings: Settings,
        server: str,
        health: Health,
        snapshot: Callable[[], Snapshot],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._health = health
        self._snapshot = snapshot
        self._clock = clock
        self._exposition = Exposition(printable(server))
        # A scrape holds this for one tool at a time, so each tool's numbers agree and traffic never waits long.
        self._lock = threading.Lock()
        self._release = settings.release
        self._tools = Tools(settings)
        self._clients = Busiest(settings.max_client_labels)
        self._tenants = Busiest(settings.tenant_labels) if settings.tenant_labels else None
        self._prompts = Busiest(_MAX_PROMPTS, "")
        self._revisions = Revisions()
        self._whole_server = Group()
        self._whole_server.values[(f.UNCORRELATED,)] = 0
        self._sessions = self._whole_server.histograms[(f.SESSION_TIME,)]

    def accept(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            now = self._clock()
            labelled_tools = self._tools.by_name
            for entry in entries:
                event = entry.event
                # Several events of one request can have `unread`, but only one ends its exchange.
                if event.unread and event.exchange_ms is not None:
                    self._whole_server.values[f.UNREAD, event.unread] += 1
                if not is_counted(event):
                    self._whole_server.values[(f.UNCORRELATED,)] += 1
                    continue
                if event.release != self._release:
                    self._note_release(event)
                label = tool_label(event)
                tool = labelled_tools.get(label) or self._tools.admit(label, listed=False)
                if now >= tool.slot_ends:
                    tool.advance_windows(now)
                if starts_call(event):
                    tool.started += 1
                if event.event in TERMINAL_EVENTS:
                    self._count_ending(event, tool, now)
                elif event.event != "tool.started":
                    self._count_step(event, tool, now)
                if event.previous_status_ms is not None:
                    state = event.previous_status if event.previous_status in TASK_STATES else OTHER
                    tool.histograms[f.TASK_STATE_TIME, state].observe(event.previous_status_ms / 1000)
                if event.exchange_ms is not None:
                    self._count_exchange(event, event.exchange_ms / 1000, entry.span, tool, now)

    def close(self, timeout: float) -> None:
        """Nothing is queued."""

    def render(self, accept: str) -> tuple[bytes, str]:
        """The body and content type for a scrape with this Accept header."""
        readings: defaultdict[f.Family, list[Reading]] = defaultdict(list)
        for reading in self._read():
            readings[reading[0]].append(reading)
        return self._exposition.render(readings, accept)

    def _note_release(self, event: Event) -> None:
        """The later events of a long call may still name the release that the call began under."""
        if event.release and (event.call_id is None or event.event == "tool.started" or self._release is None):
            self._release = event.release

    def _count_ending(self, event: Event, tool: Tool, now: float) -> None:
        tool.values[ENDINGS[event.reason]] += 1
        if event.event == "tool.rejected":
            tool.rejections.add(INVALID if event.outcome == "invalid_input" else OTHERWISE_REJECTED, now)
        if (server_ms := server_time_ms(event)) is not None:
            tool.histograms[_TASK_SERVER_TIME if event.task_ref else _DIRECT_SERVER_TIME].observe(server_ms / 1000)
        if (size := result_size(event)) is not None:
            tool.histograms[_RESULT_SIZE].observe(size)
        if event.wait_ms and (wait_ms := wait_time_ms(event)) is not None:
            tool.histograms[(f.WAIT_TIME,)].observe(wait_ms / 1000)
        if event.violations:
            for violation in event.violations:
                tool.count_violation(violation, now)
        if event.error_ref:
            tool.count_error(event.error_ref, event, now)
        if self._tenants is not None:
            tenant = _caller_group(self._tenants, event.tenant, event, now)
            tenant.values[f.TENANT_CALLS, event.outcome] += 1
            tenant.values[(f.TENANT_SERVER_TIME,)] += (server_ms or 0) / 1000
            tenant.values[(f.TENANT_RESULT_SIZE,)] += size or 0

    def _count_step(self, event: Event, tool: Tool, now: float) -> None:
        match event.event:
            case "tool.input_required":
                tool.values[(f.INPUT_REQUIRED,)] += 1
                tool.inputs.add(INPUT_ROUNDS, now)
            case "task.created":
                tool.values[(f.TASK_CREATED,)] += 1
                tool.inputs.add(TASKS, now)
            case "task.input":
                tool.values[(f.TASK_INPUT,)] += 1
                tool.inputs.add(TASK_INPUTS, now)
            case "task.finished":
                tool.values[f.TASK_FINISHED, event.status if event.status in TASK_ENDS else OTHER] += 1
            case "catalog.listed":
                tool = self._tools.admit(event.tool, listed=True)
                if tool is not self._tools.other and event.definition_hash:
                    # A value, not a label: a definition that keeps changing must not keep making series.
                    tool.values[(f.DEFINITION_HASH,)] = zlib.crc32(event.definition_hash.encode())
                    tool.values[(f.DEFINITION_SIZE,)] = event.definition_bytes or 0
            case "tool.changed":
                tool = self._tools.admit(event.tool, listed=True)
                breaking = "true" if event.breaking else "false"
                tool.values[f.CHANGES, breaking] += 1
                tool.values[f.LAST_CHANGE, breaking] = event.time.timestamp()
            case "compat.finding":
                client = self._clients.use(event.client or UNKNOWN, now)
                client.values[f.FINDINGS, event.kind or OTHER] += 1
                if event.kind == "agent_loop":
                    tool.values[(f.LOOPS,)] += 1
            case "session.ended" if event.duration_ms is not None:
                self._sessions.observe(event.duration_ms / 1000)
            case "server.discover":
                for revision in event.supported_versions or ():
                    self._revisions.add(revision)

    def _count_exchange(self, event: Event, seconds: float, span: Span | None, tool: Tool, now: float) -> None:
        method = event.method if event.method in METHODS else OTHER
        outcome = event.outcome or "success"  # an exchange that leaves its call open went well
        errors = _NO_ERROR if outcome == "success" else _error_labels(event)
        if event.initiator == "server":
            self._whole_server.histograms[f.CLIENT_OPERATION, method, *errors].observe(seconds, span)
            return

        client = _caller_group(self._clients, event.client, event, now)
        client.values[f.REQUESTS, self._revisions[event.protocol_version], outcome] += 1

        if method == "tools/call":
            key = _SUCCESSFUL_TOOL_OPERATION if outcome == "success" else _TOOL_OPERATION + errors
            histogram = tool.histograms[key]
        elif method == "prompts/get" and event.prompt:
            prompt = self._prompts.use(event.prompt, now) if outcome == "success" else self._prompts.find(event.prompt)
            histogram = prompt.histograms[f.SERVER_OPERATION, method, "", *errors]
        elif method == "subscriptions/listen":  # stays open for hours
            return
        else:
            histogram = self._whole_server.histograms[f.SERVER_OPERATION, "", "", method, "", *errors]
        histogram.observe(seconds, span)

    def _read(self) -> Iterator[Reading]:
        yield from self._read_open_work()
        yield from read_health(self._health)
        with self._lock:
            tools = [*self._tools.by_name.values(), self._tools.other]
            readings = list(self._read_all_but_tools())
        yield from readings
        for tool in tools:
            with self._lock:
                readings = [*tool.read(), *tool.ratios(self._clock())]
            yield from readings

    def _read_all_but_tools(self) -> Iterator[Reading]:
        yield from self._clients.read()
        yield from self._prompts.read()
        yield from self._whole_server.read()
        yield f.LABELS, ("tool",), self._tools.share_in_use()
        yield f.LABELS, ("client",), self._clients.share_in_use()
        if self._tenants is not None:
            yield from self._tenants.read()
            yield f.LABELS, ("tenant",), self._tenants.share_in_use()
        if self._release:
            yield f.RELEASE, (printable(self._release),), 1

    def _read_open_work(self) -> Iterator[Reading]:
        snapshot = self._snapshot()
        # `_other` is always there, so that a sum over tools is zero and not absent.
        calls = defaultdict(int, {(OTHER, state): 0 for state in _OPEN_STATES})
        waits = defaultdict(float, {OTHER: 0.0})
        for (name, state), count in snapshot.open_calls.items():
            calls[self._tools.label_of(name), state] += count
        for name, seconds in snapshot.oldest_wait.items():
            label = self._tools.label_of(name)
            waits[label] = max(waits[label], seconds)
        yield from ((f.OPEN_CALLS, labels, count) for labels, count in calls.items())
        yield from ((f.OLDEST_WAIT, (label,), seconds) for label, seconds in waits.items())
        yield f.SESSIONS, (), snapshot.sessions


def _caller_group(callers: Busiest, name: str | None, event: Event, now: float) -> Group:
    """A denied request earns its client or tenant no label, since anyone can send one under any name."""
    return callers.find(name or UNKNOWN) if event.outcome == "denied" else callers.use(name or UNKNOWN, now)


def _error_labels(event: Event) -> tuple[str, str, str]:
    """`error.type`, and `rpc.status_code` under its two names."""
    error = error_type(event) or ""
    code = "" if event.rpc_code is None else str(event.rpc_code)
    if code and event.rpc_code not in ERROR_CODES:
        return OTHER if error == code else error, OTHER, OTHER
    return error, code, code
