"""The whole chain of an id: its calls, what each spent its time on, and what is missing from the record."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice, pairwise
from typing import Any

import msgspec
from msgspec import Struct

from mcp_sidecar.counting.derive import STATE_AFTER, is_unsure
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.trace_context import parse_traceparent, trace_id_of_run
from mcp_sidecar.query.open_calls import stranded_among
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.index import ID_FIELDS
from mcp_sidecar.store.source import Filter

_IDS_PER_QUERY = 150  # they must fit in a URL
_TRACEPARENT_LENGTH = 55
_MAX_ID_LENGTH = 1000
_AROUND_ID = "\"'`,"
# As in a request's header, or in the Server-Timing of our reply.
_AROUND_TRACEPARENT = re.compile(r'^(?:server-timing:\s*)?traceparent(?::\s*|;desc="?)')
# As the commands print an id, and as it stands in a line of JSON.
_LABELLED_ID = re.compile(rf"""["']?(?:{"|".join(ID_FIELDS)})["']?\s*[=: ]\s*(\S.*)""", re.IGNORECASE)
_MILLISECOND = timedelta(milliseconds=1)
_PHASE_OF_STATE = {"running": "server", "input_required": "waiting", "task_working": "task"}
_OF_ONE_EVENT = ("schema", "event", "time", "instance", "span_id", "exchange_trace_id", "seq", "mac", "key_id")


class Phase(Struct):
    kind: str  # server, task or waiting
    start: datetime
    duration_ms: float | None  # None while it lasts


class Entry(Struct):
    """A call, or an exchange that belongs to none."""

    start: datetime
    end: datetime
    state: str  # ended, running, input_required or task_working
    facts: dict[str, Any]  # the fields of its first event and its terminal one
    phases: list[Phase]
    gaps: list[str]
    events: list[Event]
    stranded: bool = False  # it has not ended, and no sidecar among the sources will end it


class Story(Struct):
    id: str  # as it is recorded: for a task or session id, its ref
    field: str
    complete: bool  # no entry has a gap, and nothing was cut off
    truncated: bool
    entries: list[Entry]


def spellings(typed: str) -> tuple[str, ...]:
    """The recorded values that a pasted id may stand for."""
    bare = text = typed.strip().strip(_AROUND_ID)
    if labelled := _LABELLED_ID.fullmatch(text):
        text = labelled[1].strip(_AROUND_ID)
    # A shorter text is no traceparent, and asking the library would load it for nothing.
    if len(text) >= _TRACEPARENT_LENGTH and (parent := parse_traceparent(_AROUND_TRACEPARENT.sub("", text.lower()))):
        return (parent.trace_id,)
    # Trace backends show ids in upper case, with dashes, or without their leading zeros.
    as_trace = text.lower().replace("-", "").zfill(32) if len(text) >= 16 else text
    found = (typed, bare, text, text.lower(), as_trace, ref_of(text), trace_id_of_run(text))
    return tuple(dict.fromkeys(value for value in found if len(value) <= _MAX_ID_LENGTH and value.isprintable()))


def find_story(trail: Trail, typed: str, limit: int, until: int | None = None) -> Story | None:
    """As it stood at `until`. Of more than `limit` matching events, the latest are kept."""
    candidates = spellings(typed)
    hits = _latest(trail, Filter(id=candidates, until=until), limit + 1)
    if not hits:
        return None
    value, field = next(
        (value, field)
        for value in candidates
        for event in hits
        for field in ID_FIELDS
        if getattr(event, field) == value
    )
    truncated = len(hits) > limit
    events = {_identity(event): event for event in hits[:limit]}
    # An id may be on only some events of a call, and a continuation that we could not match has only its task.
    asked = set(candidates)
    for link in ("task_ref", "call_id", "task_ref"):
        ids = sorted({getattr(event, link) for event in events.values()} - asked - {None})
        asked.update(ids)
        for at in range(0, len(ids), _IDS_PER_QUERY):
            some = tuple(ids[at : at + _IDS_PER_QUERY])
            more = _latest(trail, Filter(id=some, until=until), 2 * limit + 1)
            truncated |= len(more) > 2 * limit
            events |= {_identity(event): event for event in more if getattr(event, link) in some}
            if len(events) > 4 * limit:
                truncated = True
                break
    entries = _entries(sorted(events.values(), key=_order))
    _mark_stranded(trail, entries, until)
    complete = not truncated and not any(entry.gaps for entry in entries)
    return Story(value, field, complete, truncated, entries)


def _latest(trail: Trail, wanted: Filter, limit: int) -> list[Event]:
    return [record.event for record in islice(trail.records(wanted, backward=True), limit)]


def _mark_stranded(trail: Trail, entries: Sequence[Entry], until: int | None) -> None:
    open_calls = {entry.facts.get("call_id", ""): entry for entry in entries if entry.state != "ended"}
    if open_calls:
        instances = {call_id: entry.events[-1].instance for call_id, entry in open_calls.items()}
        for call_id in stranded_among(trail, instances, until):
            open_calls[call_id].stranded = True


def _identity(event: Event) -> tuple[object, ...]:
    return event.instance, event.seq, event.time, event.event


def _order(event: Event) -> tuple[datetime, int]:
    return event.time, event.seq or 0


def _entries(events: Sequence[Event]) -> list[Entry]:
    call_of_task = {event.task_ref: event.call_id for event in events if event.event == "task.created"}
    groups: dict[object, list[Event]] = {}
    for event in events:
        key = event.call_id or call_of_task.get(event.task_ref) or event.span_id or id(event)
        groups.setdefault(key, []).append(event)
    return sorted(map(_entry, groups.values()), key=lambda entry: entry.start)


def _entry(events: list[Event]) -> Entry:
    # Replicas' clocks differ, but a call starts before it does anything else.
    events.sort(key=lambda event: event.event != "tool.started")
    if not events[0].call_id:  # the exchange itself, then what it revealed
        events.sort(key=lambda event: event.duration_ms is None)
    steps = [event for event in events if event.event in STATE_AFTER or event.event in TERMINAL_EVENTS]
    terminal = _true_ending(steps)
    facts = msgspec.to_builtins(steps[0] if steps else events[0]) | msgspec.to_builtins(terminal or {})
    if task_ref := next((event.task_ref for event in events if event.task_ref), None):
        facts["task_ref"] = task_ref
    start = min(map(_began, events))
    phases = [
        Phase(_PHASE_OF_STATE[STATE_AFTER[name]], began, max(0, (ended - began) / _MILLISECOND))
        for (name, began), (_, ended) in pairwise(_turning_points(events, terminal))
        if name in STATE_AFTER
    ]
    state = "ended"
    if steps and not terminal:
        state = STATE_AFTER[steps[-1].event]
        phases.append(Phase(_PHASE_OF_STATE[state], steps[-1].time, None))
    elif terminal:
        phases = _within_figures(phases, terminal)
    kept = {name: value for name, value in facts.items() if name not in _OF_ONE_EVENT}
    return Entry(start, max(event.time for event in events), state, kept, phases, list(_gaps(events, steps)), events)


def _true_ending(steps: Sequence[Event]) -> Event | None:
    """Of several endings, the first that a sidecar really saw."""
    return min((step for step in steps if step.event in TERMINAL_EVENTS), key=is_unsure, default=None)


def _within_figures(phases: list[Phase], terminal: Event) -> list[Phase]:
    """The time between events also takes in the client's silence and our downtime. The terminal event's does not."""
    server_ms = terminal.server_ms or 0
    wait_ms = terminal.wait_ms or 0
    for phase in phases:
        if phase.kind == "waiting":
            phase.duration_ms = min(phase.duration_ms or 0, wait_ms)
            wait_ms -= phase.duration_ms
        else:
            phase.duration_ms = min(phase.duration_ms or 0, server_ms)
            server_ms -= phase.duration_ms
    return phases


def _turning_points(events: Sequence[Event], terminal: Event | None) -> Iterator[tuple[str, datetime]]:
    """A task is seen to have resumed at the next poll, but its wait ended when the input was given."""
    answered = None
    for event in events:
        if event.method == "tasks/update" and event.outcome == "success":
            answered = event.time
        elif event is terminal:
            yield event.event, event.time
            return
        elif event.event in STATE_AFTER:
            yield event.event, answered if answered and event.event == "task.resumed" else event.time
            answered = None


def _began(event: Event) -> datetime:
    is_exchange = not event.call_id and event.event != "session.ended"
    return event.time - (event.duration_ms or 0) * _MILLISECOND if is_exchange else event.time


def _gaps(events: Sequence[Event], steps: Sequence[Event]) -> Iterator[str]:
    names = [step.event for step in steps]
    if any(event.correlated is False for event in events):
        yield "It continues a call whose start this sidecar never saw. Add the other replicas as sources."
    elif (steps or events[0].call_id) and "tool.started" not in names:
        yield "Its tool.started is missing: expired, dropped, or held by another replica."
    ends = [step for step in steps if step.event in TERMINAL_EVENTS]
    if steps and not ends:
        yield "It has no terminal event: still open, or ended at another replica."
    if len(ends) > 1:
        yield f"It has {len(ends)} terminal events."
    ending = _true_ending(steps)
    if ending and ending.reason == "unobserved":
        yield "The wait ended unobserved: the client left, or went on at another replica."
    for asked, given in (("tool.input_required", "tool.resumed"), ("task.input", "task.resumed")):
        if names.count(given) > names.count(asked):
            yield f"A {given} has no {asked} before it."
    if "task.created" not in names and any(event.event.startswith("task.") for event in events):
        yield "Its task.created is missing."
    recorded = names.count("tool.input_required") + names.count("task.input")
    if ending and (ending.rounds or 0) > recorded:
        yield f"It had {ending.rounds} rounds of input, of which {recorded} are on record."
