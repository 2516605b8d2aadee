"""What the tracker keeps across restarts, in the audit store."""

from collections.abc import Callable
from functools import partial
from typing import cast

from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.entry import Redacted
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.store.journal import Journal, LastOutput
from mcp_sidecar.store.sink import StoreSink
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.call_store import CallStore, StoredCalls
from mcp_sidecar.tracking.saved import dump, load
from mcp_sidecar.tracking.states import ENDED


class LocalCallStore(CallStore):
    """Without an audit store, it remembers only definitions, and only while the process lives."""

    def __init__(self, store: StoreSink | None, flush: Callable[[], None]) -> None:
        self._store = store
        self._flush = flush
        self._definitions = store.recall() if store else {}

    def attach(self, calls: StoredCalls) -> None:
        self._calls = calls

    def save(self, call: Call) -> None:
        if self._store and call.state != ENDED:
            self._flush()  # the store must hear of the call before its state
            self._store.keep(call.id, dump(call, steady_clock.wall_offset()))

    def ended_elsewhere(self, call_id: str) -> None:
        if self._store:
            self._flush()
            self._store.release(call_id)

    def swap_definition(self, name: str, record: bytes, replaced: Callable[[bytes | None], None]) -> None:
        before = self._definitions.get(name)
        self._definitions[name] = record
        if before != record and self._store:
            self._store.remember(name, record)
        replaced(before)

    def recover(self, shared: CallStore, journal: Journal | None, now: float) -> None:
        """Takes up the calls that a dead process left. Those that wait go on, and the others end.

        `shared` is the store of all replicas, which may know more of a call, or else this one.
        """
        if self._store is None:
            return
        left = {event.call_id: _Left(event, state) for event, state in self._store.recover()}
        for output in journal.take_over() if journal else ():
            unstored = [entry for entry in output.entries if (entry.event.seq or 0) > output.stored_through]
            self._store.accept(cast("list[Redacted]", unstored))
            _bring_up_to_date(left, output)
        for call_id, each in left.items():
            call = load(each.state, steady_clock.wall_offset())
            if call is None:
                call = Call(call_id or "", each.started, now, False, each.is_known_tool, owner=each.started.instance)
            self._calls.inherit(call)
            shared.exclusively(call, partial(self._end_unless_waiting, call, call.owner, each.reason, now))

    def _end_unless_waiting(self, call: Call, dead_owner: str | None, reason: str, now: float) -> None:
        if call.wait is None and call.owner == dead_owner:  # else it waits, or has gone on at another replica
            self._calls.end_interrupted(call, now, reason)


class _Left:
    """A call that a dead process may have left open."""

    def __init__(self, started: Event, state: bytes | None) -> None:
        self.started = started
        self.state = state
        self.is_known_tool = True if started.known_tool is None else None
        self.reason = "sidecar_restarted"  # what it ends with, unless it waits


def _bring_up_to_date(left: dict[str | None, _Left], output: LastOutput) -> None:
    """Changes the store's open calls to those that lack an ending on stdout."""
    for entry in output.entries:
        event = entry.event
        is_stored = (event.seq or 0) <= output.stored_through
        if event.event == "tool.started" and event.call_id not in left:
            left[event.call_id] = _Left(event, None)
            if is_stored:  # the store has seen it end, which stdout may not have
                left[event.call_id].reason = "unobserved"
        each = left.get(event.call_id)
        if each is None:
            continue
        if event.late_start:
            each.is_known_tool = event.known_tool is None
        if event.event in TERMINAL_EVENTS and (event.seq or 0) <= output.printed_through:
            del left[event.call_id]
        elif event.event in TERMINAL_EVENTS:
            each.state = None
            each.reason = "unobserved"
        elif event.event == "tool.resumed":
            each.state = each.state if is_stored else None
            each.reason = "sidecar_restarted"
        elif event.event in ("tool.input_required", "task.created"):  # it may go on, though its state is lost
            each.reason = "unobserved"
