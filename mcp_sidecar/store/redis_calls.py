"""Lets any replica carry on a call that another began, and has each of its events emitted once.

A call that waits has one owner, who watches its deadline: the replica that touched it last, or whoever takes over
from a dead one. A task changes only under its lock, and a retry takes its call with one atomic claim.

While Redis cannot be reached, each replica goes by what it knows itself. That, or a loss of what Redis held, is a gap.
Every replica learns of a gap, and a call that was open during one may have ended unseen.
"""

import asyncio
import contextlib
import logging
import math
import weakref
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from redis.exceptions import RedisError

from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.store.local_calls import LocalCallStore
from mcp_sidecar.store.redis_state import HEARTBEAT_LIFE, TIMEOUT, RedisState
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.call_store import CallStore, StoredCalls
from mcp_sidecar.tracking.continuations import TASK_METHODS, is_retry, likeliest_first
from mcp_sidecar.tracking.exchange import Origin
from mcp_sidecar.tracking.states import AWAITING_INPUT, AWAITING_RESEND, ENDED

log = logging.getLogger(__name__)
Step = Callable[[], None]

# A reply leaves before its call is saved, so a quick client can get to the next replica first.
_LOOKUP_PAUSES = (0.002, 0.004, 0.008, 0.016, 0.03, 0.06, 0.12, 0.26)
_LOOKUP_SECONDS = 1.0
_CLAIM_SECONDS = 5.0  # whoever has claimed a call and not saved it by then has failed
_TICK_SECONDS = 1.0
_CALLS_A_TICK = 1000
_MAX_JOBS = 10_000


class RedisCallStore(CallStore):
    """Everything also goes to `local`, so that this replica's own store lists the calls that started here."""

    def __init__(self, url: str, server: str, instance: str, local: LocalCallStore, health: Health) -> None:
        self._redis = RedisState(url, server, instance)
        self._instance = instance
        self._local = local
        self._health = health
        self._known = weakref.WeakValueDictionary[str, Call]()  # so that there is one object for each call
        self._open_ids: set[str] = set()  # the calls that the local store may list as open
        self._steps: dict[Call, list[Step]] = {}  # by each call that has a job running
        self._unsaved: set[Call] = set()
        self._jobs: set[asyncio.Task[None]] = set()
        self._is_up = True
        self._last_gap: float | None = None  # by the wall clock, as last read from Redis
        self._must_announce_gap = False
        health.errors["redis"] += 0

    def attach(self, calls: StoredCalls) -> None:
        self._calls = calls
        self._local.attach(calls)

    def start(self, run: Callable[[Step], None]) -> None:
        """`run` runs a step at once, after whatever the tracker has yet to hear."""
        self._run = run
        self._ticker = asyncio.create_task(self._tick_for_ever())

    async def close(self) -> None:
        self._ticker.cancel()
        with self._guard():
            async with asyncio.timeout(TIMEOUT):
                while self._jobs:
                    await asyncio.wait(self._jobs)
                if self._is_up:
                    await self._redis.resign()
                await self._redis.close()

    # What the tracker asks

    def is_complete_since(self, when: float) -> bool:
        return not self._must_announce_gap and (self._last_gap or -math.inf) < when + steady_clock.wall_offset()

    def save(self, call: Call) -> None:
        self._remember(call)
        self._local.save(call)
        if self._can_queue(call) or len(self._unsaved) < _MAX_JOBS:
            self._unsaved.add(call)

    def exclusively(self, call: Call, step: Step) -> None:
        if call.owner and self._can_queue(call):
            self._remember(call)
            self._steps[call].append(step)
        else:
            step()

    def swap_definition(self, name: str, record: bytes, replaced: Callable[[bytes | None], None]) -> None:
        seen_here: list[bytes | None] = []
        self._local.swap_definition(name, record, seen_here.append)

        async def swap() -> None:
            before = None
            with self._guard():
                before = await self._redis.swap_definition(name, record) if self._is_up else None
            self._run(partial(replaced, before or seen_here[0]))

        self._spawn(swap())

    def _remember(self, call: Call) -> None:
        self._known[call.id] = call
        if call.state != ENDED:
            self._open_ids.add(call.id)
        elif call.owner == self._instance:  # its terminal event has closed it in the local store
            self._open_ids.discard(call.id)

    # One job for each call, so that its steps keep their order

    def _can_queue(self, call: Call) -> bool:
        if call not in self._steps and self._is_up and len(self._jobs) < _MAX_JOBS:
            self._steps[call] = []
            self._spawn(self._work_on(call))
        return call in self._steps

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(job)
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    async def _work_on(self, call: Call) -> None:
        try:
            while self._steps[call] or (self._is_up and call in self._unsaved):
                is_locked = bool(self._steps[call]) and self._is_up
                may_step = await self._lock_and_refresh(call) if is_locked else True
                steps = self._steps[call]
                self._steps[call] = []
                for step in steps if may_step else ():
                    self._run(step)
                await self._write(call, unlock=is_locked)
        finally:
            del self._steps[call]

    async def _lock_and_refresh(self, call: Call) -> bool:
        """Returns false if a retry has just claimed the call, whose deadline will then come round again."""
        with self._guard():
            shared = await self._redis.lock_and_load(call.id)
            if shared is None:
                if call.wait and call not in self._unsaved:  # it was saved, so Redis has lost it
                    self._must_announce_gap = True
                return True
            self._adopt(shared)
            if call.wait and call.state in (AWAITING_INPUT, AWAITING_RESEND):
                overdue = steady_clock.now() - call.wait.deadline
                if overdue >= 0 and not await self._redis.claim(call) and overdue < _CLAIM_SECONDS:
                    self._calls.restore(call)
                    return False
        return True

    async def _write(self, call: Call, *, unlock: bool) -> None:
        has_changed = call in self._unsaved
        if self._is_up and (has_changed or unlock):
            self._unsaved.discard(call)
            with self._guard():
                await self._redis.save(call, has_changed=has_changed, unlock=unlock)
                return
            if has_changed:
                self._unsaved.add(call)

    def _adopt(self, shared: Call) -> Call:
        call = self._known.setdefault(shared.id, shared)
        is_behind = shared.state == ENDED if call in self._unsaved else shared.owner != self._instance
        if call is shared or (is_behind and call.state != ENDED):
            self._calls.refresh(call, shared)
        return call

    # On the request path, for continuations alone

    async def find(self, request: Request, origin: Origin) -> Call | None:
        """The call that a request continues, at whichever replica it waits."""
        is_poll = request.method in TASK_METHODS
        here = self._calls.find(request, origin)
        is_shared = here is not None and here.owner is not None
        if self._is_up and (not is_shared if is_poll else is_retry(request)):
            keys = self._calls.keys.to_look_up(request, origin)
            with self._guard():
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    for pause in _LOOKUP_PAUSES if here is None or is_shared else (0,):
                        for key in keys:
                            if call := await self._take(key, request, origin):
                                return call
                        await asyncio.sleep(pause)
                    await self._heartbeat()  # the call may be missing because Redis has just lost it
                    if here and is_shared and here not in self._unsaved and await self._redis.state_of(here.id):
                        return None  # another retry has taken it, and our copy is stale
        return self._calls.take(request, origin)

    async def _take(self, key: str, request: Request, origin: Origin) -> Call | None:
        for shared in likeliest_first(await self._redis.waiting_under(key), request, origin):
            if request.method in TASK_METHODS:
                # It was read without the lock, so it must not replace what another poll has done meanwhile.
                return self._calls.get(key, shared.id) or self._adopt(shared)
            if await self._redis.claim(shared):
                call = self._adopt(shared)
                self._calls.claim(call)
                return call
        return None

    # Once a second

    async def _tick_for_ever(self) -> None:
        cursor = 0
        unchecked: list[str] = []
        while True:
            with self._guard():
                if not self._is_up:
                    await self._redis.reconnect()
                await self._heartbeat()
                if not self._is_up:
                    self._is_up = True
                    log.info("--redis-url can be reached again")
                for call in list(self._unsaved):
                    self.exclusively(call, lambda: None)  # saves it, unless it has ended elsewhere
                unchecked = unchecked or list(self._open_ids | {call.id for call in self._calls.owned()})
                await self._reconcile([unchecked.pop() for _ in unchecked[:_CALLS_A_TICK]])
                if self.is_complete_since(steady_clock.now() - HEARTBEAT_LIFE):  # else living owners look dead too
                    cursor, orphans = await self._redis.orphans(cursor, _CALLS_A_TICK)
                    await self._take_over(orphans)
            await asyncio.sleep(_TICK_SECONDS)

    async def _heartbeat(self) -> None:
        known_gap = self._last_gap
        gap = await self._redis.heartbeat()
        if self._must_announce_gap or (known_gap is not None and (gap is None or gap < known_gap)):
            self._must_announce_gap = True
            gap = max(steady_clock.now() + steady_clock.wall_offset(), gap or 0, known_gap or 0)
            await self._redis.announce_gap(gap)
            self._must_announce_gap = False
        self._last_gap = max(gap or 0, self._last_gap or 0)

    async def _reconcile(self, call_ids: list[str]) -> None:
        """Lets go of calls that have gone on elsewhere, and saves again those that Redis has lost."""
        calls = [self._known.get(call_id) for call_id in call_ids]
        waits = [call.wait if call and self._is_at_rest(call) else None for call in calls]
        owners = await self._redis.owners_of(call_ids)
        for call_id, call, wait, owner in zip(call_ids, calls, waits, owners, strict=True):
            if call is None or not self._calls.is_open_here(call):
                if owner is None:
                    self._open_ids.discard(call_id)
                    self._local.ended_elsewhere(call_id)
            elif wait and call.wait is wait and owner != self._instance and self._is_at_rest(call):
                if owner:
                    self._calls.forget(call)
                else:
                    self.exclusively(call, partial(self._own, call, call.owner))

    def _is_at_rest(self, call: Call) -> bool:
        return call not in self._steps and call not in self._unsaved

    async def _take_over(self, orphans: dict[str, str]) -> None:
        for call_id, dead_owner in orphans.items():
            if shared := await self._redis.state_of(call_id):
                call = self._known.setdefault(call_id, shared)
                self.exclusively(call, partial(self._own, call, dead_owner))

    def _own(self, call: Call, expected_owner: str | None) -> None:
        if call.state == ENDED or call.owner != expected_owner:
            return
        if expected_owner == self._instance:
            self._calls.restore(call)
        else:
            self._calls.inherit(call)
        if call.wait:
            self._calls.save(call)
        else:  # its owner may have seen it end, and died or been cut off before it could say so here
            self._calls.end_interrupted(call, steady_clock.now(), self._reason_for_interruption(call))

    def _reason_for_interruption(self, call: Call) -> str:
        return "sidecar_restarted" if self.is_complete_since(call.started) else "unobserved"

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError) as error:
            self._health.errors["redis"] += 1
            if self._is_up:
                log.warning("--redis-url failed, so calls go on uncorrelated: %s", str(error) or type(error).__name__)
            self._is_up = False
            self._must_announce_gap = True
