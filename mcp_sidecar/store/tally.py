"""What each event adds to the running totals."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.store.counts import MINUTE, TIERS, Key, Measure
from mcp_sidecar.store.database import milliseconds

OTHER = "_other"
# Upper bounds in ms; part of the store's format.
LATENCY_BOUNDS = tuple(digits * 10.0**power for power in range(-1, 7) for digits in (1, 1.5, 2, 3, 5, 7))

_STEP = TIERS[0][0]
# Clients choose these texts, so each kind gets this many distinct values in a period. The rest count as OTHER.
_MAX_VALUES, _VALUES_PERIOD = 200, 30 * MINUTE
_CALL_STEPS = frozenset({"tool.started", "tool.input_required", "task.created", "task.input"})
_ARRIVALS = frozenset({"tool.started", "request.finished", "protocol.initialized", "server.discover"})
_DEFINITIONS = frozenset({"catalog.listed", "tool.changed"})
_PROVES_TOOL = frozenset({"ok", "is_error", "invalid_output", "invalid_arguments"})

# Events that agree in these fields add the same rows, so the rows are worked out once for them all.
_likeness = attrgetter(
    *("event", "server", "tool", "client", "client_version", "protocol_version", "transport", "method", "reason"),
    *("capabilities", "violations", "input_methods", "kind", "definition_hash", "initiator", "correlated"),
)
_time, _server_ms, _response_bytes = attrgetter("time"), attrgetter("server_ms"), attrgetter("response_bytes")
_latency_bucket = partial(bisect_left, LATENCY_BOUNDS)


class Tally:
    def __init__(self, max_tools: int) -> None:
        self._max_tools = max_tools
        self._tools: set[tuple[str, str]] = set()
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._period = self._cut = 0
        self._groups: defaultdict[tuple[int, int], defaultdict[object, list[Event]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def vouch(self, tools: Iterable[tuple[str, str]]) -> None:
        """As with metric labels, only a name that the server has listed, run or faulted gets rows of its own."""
        for tool in tools:
            if len(self._tools) < self._max_tools:
                self._tools.add(tool)

    def add(self, events: Sequence[Event], first_time: int, last_time: int) -> None:
        spans: Iterable[tuple[int, Iterable[Event]]] = [(first_time // _STEP, events)]
        if first_time // _STEP != last_time // _STEP:
            spans = groupby(events, lambda event: milliseconds(event.time) // _STEP)
        for span, some in spans:
            groups = self._groups[span * _STEP, self._cut]
            for event in some:
                if event.changes is not None and event.event == "tool.changed":
                    self._cut = milliseconds(event.time)
                    groups = self._groups[span * _STEP, self._cut]
                groups[_likeness(event)].append(event)

    def take(self) -> dict[Key, list[int]]:
        """The rows of the events added since the last time: n, total and last."""
        groups = [(span, alike) for span, by_likeness in self._groups.items() for alike in by_likeness.values()]
        self._groups.clear()
        self.vouch((e.server, e.tool) for _, alike in groups if (e := alike[0]).tool and _vouches(e))
        rows: dict[Key, list[int]] = {}
        for (start, cut), alike in groups:
            if start // _VALUES_PERIOD > self._period:
                self._period = start // _VALUES_PERIOD
                self._values.clear()
            server, last = alike[0].server, milliseconds(alike[-1].time)
            for measure, tool, client, version, label, n, total in self._measure(alike):
                key = (measure, start, server, tool, client, version, label, cut)
                if sums := rows.get(key):
                    sums[:] = sums[0] + n, sums[1] + total, max(sums[2], last)
                else:
                    rows[key] = [n, total, last]
        return rows

    def _measure(self, alike: list[Event]) -> Iterator[tuple[Measure, str, str, str, str, int, int]]:
        event, n = alike[0], len(alike)
        name = event.event
        tool = event.tool if event.tool and (event.server, event.tool) in self._tools else OTHER
        client, version = self._bounded("client", event.client), event.client_version or ""
        if version and self._bounded("version", f"{client} {version}") == OTHER:
            version = OTHER
        if event.correlated is False:
            return
        if name in _CALL_STEPS:
            yield "event", tool, "", "", name, n, 0
        if name in TERMINAL_EVENTS:
            size = sum(filter(None, map(_response_bytes, alike)))
            yield "outcome", tool, client, "", f"{event.outcome} {event.reason}", n, size
            for violation in event.violations or ():
                label = self._bounded("violation", f"{violation.keyword} {violation.path}")
                yield "violation", tool, client, "", label, n, 0
            if event.outcome in ("success", "tool_error"):
                times = [ms for ms in map(_server_ms, alike) if ms is not None]
                for bucket, calls in Counter(map(_latency_bucket, times)).items():
                    yield "latency", tool, "", "", str(bucket), calls, 0
        elif name in _ARRIVALS and event.initiator != "server":
            yield "revision", "", client, version, self._bounded("revision", event.protocol_version), n, 0
            for capability in event.capabilities or ():
                yield "capability", "", client, version, self._bounded("capability", capability), n, 0
        elif name in _DEFINITIONS:
            yield "definition", tool, "", "", f"{event.definition_hash or ''} {event.definition_bytes or 0}", n, 0
        elif name == "compat.finding":
            yield "finding", "", client, version, event.kind or "", n, 0
        for use in _uses(event):
            yield "use", "", client, version, self._bounded("use", use), n, 0

    def _bounded(self, kind: str, value: str | None) -> str:
        seen = self._values[kind]
        if value and value not in seen:
            if len(seen) >= _MAX_VALUES:
                return OTHER
            seen.add(value)
        return value or ""


def _vouches(event: Event) -> bool:
    if event.event in TERMINAL_EVENTS:
        return event.reason in _PROVES_TOOL
    return event.event in _DEFINITIONS or event.event in ("task.created", "tool.input_required")


def _uses(event: Event) -> Iterator[str]:
    """The parts of the protocol that an event shows a client using."""
    if event.event in _ARRIVALS:
        if event.method and not event.method.startswith("notifications/"):
            yield event.method
        if event.transport == "sse":
            yield "HTTP+SSE"
    elif event.event == "task.created":
        yield "tasks"
    elif event.event in ("tool.input_required", "task.input"):
        yield from event.input_methods or ()
