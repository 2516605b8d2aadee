"""Which report moves which metric."""

import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from mcp_sidecar import __version__
from mcp_sidecar.export.metrics import families as f
from mcp_sidecar.export.metrics.exposition import Exposition
from mcp_sidecar.export.metrics.labels import (
    ERROR_CODES,
    METHODS,
    OTHER,
    TASK_ENDS,
    TASK_STATES,
    UNKNOWN,
    Busiest,
    Revisions,
    printable,
)
from mcp_sidecar.export.metrics.series import Group, Reading
from mcp_sidecar.export.metrics.tools import (
    CALLS,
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
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.model.report import Report, Snapshot, Span
from mcp_sidecar.settings import Settings

_MOST_PROMPTS = 50
_OPEN_STATES = ("running", "input_required", "task_working")
_STARTED, _RESULT_SIZE = (f.STARTED,), (f.RESULT_SIZE,)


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
        self._settings, self._health = settings, health
        self._exposition = Exposition(printable(server))
        self._snapshot, self._clock = snapshot, clock
        # A scrape holds this for one tool at a time, so each tool's numbers agree and traffic never waits long.
        self._lock = threading.Lock()
        self._tools = Tools(settings)
        self._clients = Busiest(settings.max_client_labels)
        self._prompts = Busiest(_MOST_PROMPTS, "")
        self._revisions = Revisions()
        self._rest = Group()
        self._rest.values[(f.UNCORRELATED,)] = 0
        self._sessions = self._rest.histograms[(f.SESSION_TIME,)]

    def accept(self, reports: Sequence[Report]) -> None:
        with self._lock:
            now, tools = self._clock(), self._tools
            for report in reports:
                event = report.event
                if event.correlated is False:
                    self._rest.values[(f.UNCORRELATED,)] += 1
                    continue
                tool = tools.other
                if report.vouched:
                    tool = tools.get(event.tool) or tools.vouch(event.tool, listed=False)
                if report.counts_start:
                    tool.values[_STARTED] += 1
                    tool.rejections.add(CALLS, now)
                    tool.inputs.add(CALLS, now)
                if event.event in TERMINAL_EVENTS:
                    self._count_ending(event, tool, now)
                elif event.event != "tool.started":
                    self._count_step(event, tool, now)
                if report.task_state is not None:
                    state, seconds = report.task_state
                    tool.histograms[f.TASK_STATE_TIME, state if state in TASK_STATES else OTHER].observe(seconds)
                if report.span is not None:
                    self._count_exchange(event, report.span, tool, now)

    def close(self, timeout: float) -> None:
        """Nothing is queued."""

    def render(self, accept: str) -> tuple[bytes, str]:
        """The body and content type for a scrape with this Accept header."""
        readings: defaultdict[f.Family, list[Reading]] = defaultdict(list)
        for reading in self._read():
            readings[reading[0]].append(reading)
        return self._exposition.render(readings, accept)

    def _count_ending(self, event: Event, tool: Tool, now: float) -> None:
        tool.values[ENDINGS[event.reason]] += 1
        outcome = event.outcome
        if event.event == "tool.rejected":
            tool.rejections.add(INVALID if outcome == "invalid_input" else OTHERWISE_REJECTED, now)
        elif event.event == "tool.finished" and event.server_ms is not None and outcome != "unavailable":
            tool.histograms[f.SERVER_TIME, "true" if event.task_ref else "false"].observe(event.server_ms / 1000)
        if outcome == "success" and event.response_bytes is not None:
            tool.histograms[_RESULT_SIZE].observe(event.response_bytes)
        # An unobserved wait may have ended long ago at another replica.
        if event.wait_ms and event.reason != "unobserved":
            tool.histograms[(f.WAIT_TIME,)].observe(event.wait_ms / 1000)
        if event.violations:
            for violation in event.violations:
                tool.count_violation(violation, now)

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
                tool = self._tools.vouch(event.tool, listed=True)
                if tool is not self._tools.other and event.definition_hash:
                    # A value, not a label: a definition that never settles must not make new series.
                    tool.values[(f.DEFINITION_HASH,)] = zlib.crc32(event.definition_hash.encode())
                    tool.values[(f.DEFINITION_SIZE,)] = event.definition_bytes or 0
            case "tool.changed":
                tool = self._tools.vouch(event.tool, listed=True)
                breaking = "true" if event.breaking else "false"
                tool.values[f.CHANGES, breaking] += 1
                tool.values[f.LAST_CHANGE, breaking] = event.time.timestamp()
            case "compat.finding":
                self._clients.use(event.client or UNKNOWN, now).values[f.FINDINGS, event.kind or OTHER] += 1
            case "session.ended" if event.duration_ms is not None:
                self._sessions.observe(event.duration_ms / 1000)
            case "server.discover":
                for revision in event.supported_versions or ():
                    self._revisions.vouch(revision)

    def _count_exchange(self, event: Event, span: Span, tool: Tool, now: float) -> None:
        method = event.method if event.method in METHODS else OTHER
        outcome = event.outcome or "success"  # an exchange that leaves its call open went well
        error, code = ("", "") if outcome == "success" else _error_labels(event)
        seconds = span.end - span.start if span.end > span.start else 0.0  # the wall clock can step back
        if event.initiator == "server":
            self._rest.histograms[f.CLIENT_OPERATION, method, error, code].observe(seconds, span)
            return

        name = event.client or UNKNOWN
        client = self._clients.find(name) if outcome == "denied" else self._clients.use(name, now)
        client.values[f.REQUESTS, self._revisions[event.protocol_version], outcome] += 1

        if method == "tools/call":
            histogram = tool.histograms[f.SERVER_OPERATION, "", method, "execute_tool", error, code]
        elif method == "prompts/get" and event.prompt:
            prompt = self._prompts.use(event.prompt, now) if outcome == "success" else self._prompts.find(event.prompt)
            histogram = prompt.histograms[f.SERVER_OPERATION, method, "", error, code]
        elif method == "subscriptions/listen":  # stays open for hours
            return
        else:
            histogram = self._rest.histograms[f.SERVER_OPERATION, "", "", method, "", error, code]
        histogram.observe(seconds, span)

    def _read(self) -> Iterator[Reading]:
        yield from self._read_open_work()
        yield from _read_health(self._health)
        with self._lock:
            tools = [*self._tools.values(), self._tools.other]
            readings = [*self._clients.read(), *self._prompts.read(), *self._rest.read()]
        yield from readings
        yield f.LABELS, ("tool",), (len(tools) - 1) / max(self._settings.max_tool_labels, 1)
        yield f.LABELS, ("client",), len(self._clients) / max(self._settings.max_client_labels, 1)
        for tool in tools:
            with self._lock:
                readings = [*tool.read(), *tool.ratios(self._clock())]
            yield from readings

    def _read_open_work(self) -> Iterator[Reading]:
        snapshot = self._snapshot()
        # `_other` is always there, so that a sum over tools is zero and not absent.
        calls = defaultdict(int, {(OTHER, state): 0 for state in _OPEN_STATES})
        waits = defaultdict(float, {OTHER: 0.0})
        for (name, state), count in snapshot.open_calls.items():
            calls[self._tools[name].labels[0], state] += count
        for name, seconds in snapshot.oldest_wait.items():
            label = self._tools[name].labels[0]
            waits[label] = max(waits[label], seconds)
        yield from ((f.OPEN_CALLS, labels, count) for labels, count in calls.items())
        yield from ((f.OLDEST_WAIT, (label,), seconds) for label, seconds in waits.items())
        yield f.SESSIONS, (), snapshot.sessions


def _error_labels(event: Event) -> tuple[str, str]:
    """`error.type` and `rpc.response.status_code`."""
    error, code = error_type(event) or "", "" if event.rpc_code is None else str(event.rpc_code)
    if code and event.rpc_code not in ERROR_CODES:
        return OTHER if error == code else error, OTHER
    return error, code


def _read_health(health: Health) -> Iterator[Reading]:
    for family, counts in (
        (f.DROPPED, health.dropped),
        (f.REDACTIONS, health.redactions),
        (f.UNINSPECTED, health.uninspected),
        (f.REFUSED, health.refused),
        (f.UPSTREAM_ERRORS, health.upstream_errors),
        (f.ERRORS, health.errors),
    ):
        # Copied in one step, because other threads go on counting.
        yield from ((family, (label,), count) for label, count in dict(counts).items())
    yield f.STRAY_LINES, (), health.stray_lines
    yield f.CHILD_RESTARTS, (), health.child_restarts
    yield f.CHILDREN, (), health.children
    yield f.CONNECTIONS, (), health.connections
    yield f.BUFFERED, (), health.buffered_bytes
    yield f.BUILD, (__version__,), 1
