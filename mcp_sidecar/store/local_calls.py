"""What the tracker keeps across restarts, in the audit store."""

from collections.abc import Callable
from functools import partial

from mcp_sidecar.model import steady_clock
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

    def recover(self, shared: CallStore, now: float) -> None:
        """Takes up the calls that a dead process left. Those that wait go on, and those in flight end.

        `shared` is the store of all replicas, which may know more of a call, or else this one.
        """
        for started, state in self._store.recover() if self._store else ():
            call = load(state, steady_clock.wall_offset())
            if call is None:
                is_counted = started.known_tool is None
                call = Call(started.call_id or "", started, now, False, is_counted or None, owner=started.instance)
            self._calls.inherit(call)
            shared.exclusively(call, partial(self._end_if_in_flight, call, call.owner, now))

    def _end_if_in_flight(self, call: Call, dead_owner: str | None, now: float) -> None:
        if call.wait is None and call.owner == dead_owner:  # else it waits, or has gone on at another replica
            self._calls.end_interrupted(call, now, "sidecar_restarted")
