"""What the tracker keeps across restarts, in the audit store."""

from collections.abc import Callable
from functools import partial

from mcp_sidecar.store.sink import StoreSink
from mcp_sidecar.tracking.call import ENDED, Call, dump, load
from mcp_sidecar.tracking.exchange import Answer
from mcp_sidecar.tracking.keeper import Keeper
from mcp_sidecar.tracking.tracker import Tracker


class LocalKeeper(Keeper):
    """Without a store it remembers definitions while the process lives."""

    def __init__(self, store: StoreSink | None, flush: Callable[[], None]) -> None:
        self._store, self._flush = store, flush
        self._definitions = store.recall() if store else {}

    def changed(self, call: Call) -> None:
        if self._store and call.state != ENDED:
            self._flush()  # the store must hear of the call before its state
            self._store.keep(call.id, dump(call))

    def handed_over(self, call: Call) -> None:
        if self._store:
            self._flush()
            self._store.release(call.id)

    def swap_definition(self, name: str, record: bytes, replaced: Callable[[bytes | None], None]) -> None:
        before, self._definitions[name] = self._definitions.get(name), record
        if before != record and self._store:
            self._store.remember(name, record)
        replaced(before)

    def recover(self, tracker: Tracker, keeper: Keeper, now: float) -> None:
        """Take up the calls that a dead process left: those that wait go on, and those in flight end."""

        def end_if_in_flight(call: Call, dead_holder: str | None) -> None:
            if call.key is None and call.holder == dead_holder:  # else it waits, or has gone on at another replica
                tracker.lifecycle.end(call, Answer(now, "sidecar_restarted"), None)

        for started, state in self._store.recover() if self._store else ():
            if (call := load(state)) is None:
                is_vouched = started.tool in self._definitions
                call = Call(started.call_id or "", started, started.time.timestamp(), False, is_vouched)
                call.holder = started.instance  # another replica may know it to be waiting
            tracker.lifecycle.inherit(call)
            keeper.exclusively(call, partial(end_if_in_flight, call, call.holder))
