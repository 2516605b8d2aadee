"""Calls that have no open exchange: how they are found again, saved, and ended when nobody comes back."""

import math
from collections import Counter
from functools import partial
from itertools import islice

import msgspec
from msgspec.structs import replace

from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.messages import Request, text
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.call import Call, Wait
from mcp_sidecar.tracking.call_store import CallStore
from mcp_sidecar.tracking.calls import Calls
from mcp_sidecar.tracking.continuations import (
    MAX_CANDIDATES,
    TASK_METHODS,
    ContinuationKeys,
    likeliest_first,
    likeliest_task_first,
    task_key,
)
from mcp_sidecar.tracking.deadlines import EXPIRIES_AT_ONCE, Deadlines
from mcp_sidecar.tracking.exchange import Answer, Exchange, Origin
from mcp_sidecar.tracking.states import ENDED, IDLE, WAITS_FOR_INPUT

DEFAULT_TIMEOUT = 3600.0
# So that many waiting calls take little memory, arguments are held for so many calls, of so many bytes each.
MAX_CALLS_WITH_ARGUMENTS = 1000
MAX_HELD_BYTES = 65536
_SMALL_SHAPE_BYTES = 512
_ENDED_TASK_SECONDS = 600.0  # an ended task is remembered, so that late polls still join its chain


class WaitingCalls:
    def __init__(
        self, settings: Settings, instance: str, calls: Calls, keys: ContinuationKeys, store: CallStore
    ) -> None:
        self.keys = keys
        self._settings = settings
        self._instance = instance
        self._calls = calls
        self._store = store
        self._by_key: dict[str, dict[str, Call]] = {}
        self._deadlines = Deadlines[Call]()
        self._ended_tasks = Deadlines[Call]()  # apart, so that they never crowd out open calls
        self._clients_waiting = Counter[str]()  # by call, the open `tasks/result` requests

    def __len__(self) -> int:
        return len(self._deadlines)

    # Finding a call

    def find(self, request: Request, origin: Origin) -> Call | None:
        if request.method in TASK_METHODS:
            return self.find_task(text(request.params.task_id), origin)
        for key in self.keys.to_look_up(request, origin):
            if calls := self._by_key.get(key):
                return likeliest_first(islice(calls.values(), MAX_CANDIDATES), request, origin)[0]
        return None

    def take(self, request: Request, origin: Origin) -> Call | None:
        """Finds the call that a request continues. A retry claims it, and a poll leaves it waiting."""
        call = self.find(request, origin)
        if call and request.method == "tools/call":
            self.claim(call)
        return call

    def find_task(self, task_id: str | None, origin: Origin) -> Call | None:
        calls = None if task_id is None else self._by_key.get(task_key(task_id))
        return likeliest_task_first(islice(reversed(calls.values()), MAX_CANDIDATES), origin)[0] if calls else None

    def get(self, key: str, call_id: str) -> Call | None:
        return self._by_key.get(key, {}).get(call_id)

    def is_open_here(self, call: Call) -> bool:
        return call.id in self._calls.open

    def claim(self, call: Call) -> None:
        """A retry has arrived, so no other may take this call, and its deadline no longer holds."""
        self._deadlines.discard(call)
        if call.wait and (calls := self._by_key.get(call.wait.key)):
            calls.pop(call.id, None)
            if not calls:
                del self._by_key[call.wait.key]

    def may_have_started_elsewhere(self, retry: Exchange) -> bool:
        """Whether a retry that matches no call of ours can belong to another replica's."""
        return not self._sees_all_of(retry.event, retry.started - self.timeout(None))

    def _sees_all_of(self, event: Event, since: float) -> bool:
        return bool(self._settings.only_replica or event.session_ref) or self._store.is_complete_since(since)

    # Waiting

    def timeout(self, ttl: float | None) -> float:
        return self._settings.abandon_after or ttl or DEFAULT_TIMEOUT

    def wait(self, call: Call, wait: Wait) -> None:
        self.claim(call)
        call.wait = wait
        self._watch(call)
        self.save(call)
        limit = self._settings.max_tracked
        if len(self._ended_tasks) * 10 > limit and (oldest := self._ended_tasks.pop_due(math.inf)):
            self.forget(oldest)
        if len(self._deadlines) > limit:
            self._give_up(self._deadlines.pop_longest_silent(), wait.last_heard, "evicted")

    def stop_waiting(self, call: Call) -> None:
        self.claim(call)
        call.wait = None
        self._watch(call)

    def count_waiting_client(self, call: Call, change: int) -> None:
        """A `tasks/result` request has opened (1) or closed (-1). While one is open, the client has not left."""
        self._clients_waiting[call.id] += change
        if self._clients_waiting[call.id] <= 0:
            del self._clients_waiting[call.id]

    def _watch(self, call: Call) -> None:
        has_ended = call.state == ENDED
        if not has_ended:
            self._calls.open[call.id] = call
        if call.wait:
            if has_ended or len(self._deadlines) > MAX_CALLS_WITH_ARGUMENTS:
                call.first_event = without_large_shape(call.first_event)
            self._by_key.setdefault(call.wait.key, {})[call.id] = call
            (self._ended_tasks if has_ended else self._deadlines).set(call, call.wait.deadline)

    # Ending

    def end(self, call: Call, answer: Answer, exchange: Exchange | None, until: float | None) -> None:
        """`Calls.end`, for a call that waits or once did."""
        if call.state == ENDED:
            return
        self._calls.end(call, answer, exchange, until)
        if call.task and call.wait:
            self.wait(call, Wait(call.wait.key, answer.at, answer.at + _ENDED_TASK_SECONDS))
        else:
            self.forget(call)
            self.save(call)

    def expire(self, now: float) -> None:
        for _ in range(EXPIRIES_AT_ONCE):
            if call := self._deadlines.pop_due(now):
                self._give_up(call, now, None)
            elif call := self._ended_tasks.pop_due(now):
                self.forget(call)
            else:
                return

    def shut_down(self, now: float, are_stored: bool) -> None:
        """Ends the calls that no later process will know. One that waits only for a redirect is never stored."""
        for call in self._deadlines:
            if call.wait and (call.owner is None or not are_stored):
                self._end_unheard(call, call.wait, now, "unobserved")

    def _give_up(self, call: Call, now: float, reason: str | None) -> None:
        if call.wait:
            self._store.exclusively(call, partial(self._end_if_still_unheard, call, call.wait.deadline, now, reason))

    def _end_if_still_unheard(self, call: Call, deadline: float, now: float, reason: str | None) -> None:
        wait = call.wait
        if wait is None or wait.deadline != deadline or call.state == ENDED:
            return
        if call.id in self._clients_waiting and not reason:
            self.wait(call, replace(wait, last_heard=now, deadline=now + max(1.0, wait.deadline - wait.last_heard)))
        else:
            self._end_unheard(call, wait, now, reason)

    def _end_unheard(self, call: Call, wait: Wait, now: float, reason: str | None) -> None:
        if call.first_event.correlated is False:
            self.forget(call)
            return
        if wait.fallback_reason:
            answer = Answer(wait.last_heard, wait.fallback_reason, http_status=wait.fallback_status)
        else:
            answer = Answer(now, reason or self._reason_for_silence(call))
        self.end(call, answer, None, last_known_time(call, answer.at))
        if reason:
            self.forget(call)

    def _reason_for_silence(self, call: Call) -> str:
        if not self._sees_all_of(call.first_event, call.started):
            return "unobserved"
        return "no_poll" if call.task and call.state not in WAITS_FOR_INPUT else "no_input"

    # Calls that come from, or leave for, the store or another replica

    def own(self, call: Call) -> None:
        """From now on the call's state is saved, and this instance watches its deadline."""
        call.owner = self._instance

    def save(self, call: Call) -> None:
        if call.owner:
            self.own(call)
            self._store.save(call)

    def owned(self) -> list[Call]:
        return [call for call in self._calls.open.values() if call.owner]

    def restore(self, call: Call) -> None:
        call.first_event.instance = self._instance
        self._watch(call)

    def inherit(self, call: Call) -> None:
        """Restores a call of a dead process, whose requests to the client died with it."""
        call.open_questions = 0
        self.restore(call)

    def end_interrupted(self, call: Call, now: float, reason: str) -> None:
        """Ends a call that was in flight in a dead process. Nobody knows how long it took."""
        self.end(call, Answer(now, reason), None, None)

    def refresh(self, call: Call, newer: Call) -> None:
        """Takes on the state that another replica has left. A call that is in flight there is not watched here."""
        self.forget(call)
        for name in Call.__struct_fields__:
            if name != "payload":
                setattr(call, name, getattr(newer, name))
        if can_be_continued(call):
            self.restore(call)

    def forget(self, call: Call) -> None:
        self.claim(call)
        self._ended_tasks.discard(call)
        self._calls.open.pop(call.id, None)


def can_be_continued(call: Call) -> bool:
    """A task can be polled after its end, but a call that has ended cannot be retried."""
    return call.wait is not None and (call.state != ENDED or call.task is not None)


def last_known_time(call: Call, now: float) -> float:
    """Until when a call is known to have gone on. Neither the client's silence nor our own downtime adds to it."""
    if call.wait is None:
        return now
    if call.state in WAITS_FOR_INPUT:
        return min(now, call.wait.deadline)
    return call.since if call.state in IDLE else call.wait.last_heard


def without_large_shape(event: Event) -> Event:
    """`tool.started` has already shown the shape of the arguments, so a large one need not be held."""
    is_large = len(msgspec.json.encode(event.arguments)) > _SMALL_SHAPE_BYTES
    return replace(event, arguments=None) if is_large else event
