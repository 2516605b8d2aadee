"""Lets any replica carry on a call that another began, and has each of its events emitted once.

A call that waits has one holder, who watches its deadline: the replica that touched it last, or whoever takes over
from a dead one. A task changes only under its lock, and a retry takes its call with one atomic claim.
While the ledger cannot be reached, each replica goes by what it knows itself.
"""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from redis.exceptions import RedisError

from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.proxy.observer import Observer
from mcp_sidecar.store.local_calls import LocalKeeper
from mcp_sidecar.store.redis_ledger import HEARTBEAT_LIFE, TIMEOUT, Ledger
from mcp_sidecar.tracking.call import ENDED, RUNNING, Call, catch_up
from mcp_sidecar.tracking.continuations import TASK_METHODS, continuation_key, likeliest_first
from mcp_sidecar.tracking.exchange import Answer, Origin
from mcp_sidecar.tracking.keeper import Keeper

log = logging.getLogger(__name__)

# A reply leaves before its call is saved, so a quick client can get to the next replica first.
_LOOKUP_PAUSES = (0.002, 0.004, 0.008, 0.016, 0.03, 0.06, 0.12, 0.26)
_LOOKUP_SECONDS = 1.0
_CLAIM_SECONDS = 5.0  # whoever has claimed a call and not saved it by then has failed
_TICK_SECONDS = 1.0
_CALLS_A_TICK = 1000
_MAX_JOBS = 10_000


class SharedKeeper(Keeper):
    def __init__(self, url: str, server: str, instance: str, local: LocalKeeper, health: Health) -> None:
        self._ledger, self._instance, self._local, self._health = Ledger(url, server, instance), instance, local, health
        self._known = weakref.WeakValueDictionary[str, Call]()  # so that there is one object for each call
        self._steps: dict[Call, list[Callable[[], None]]] = {}  # by each call that has a job running
        self._unsaved: set[Call] = set()
        self._jobs: set[asyncio.Task[None]] = set()
        self._is_up, self._failed_at = True, float("-inf")
        health.errors["redis"] += 0

    def start(self, observer: Observer) -> None:
        self._observer, self._lifecycle = observer, observer.tracker.lifecycle
        observer.find_elsewhere = self._find
        self._ticker = asyncio.create_task(self._tick_for_ever())

    async def close(self) -> None:
        self._ticker.cancel()
        with self._guard():
            async with asyncio.timeout(TIMEOUT):
                while self._jobs:
                    await asyncio.wait(self._jobs)
                if self._is_up:
                    await self._ledger.resign()
                await self._ledger.close()

    # What the tracker asks

    def saw_everything_since(self, when: float) -> bool:
        return self._failed_at < when

    def changed(self, call: Call) -> None:
        self._known[call.id] = call
        self._unsaved.add(call)
        if not self._can_queue(call):
            self._keep_locally(call)

    def exclusively(self, call: Call, step: Callable[[], None]) -> None:
        if call.holder and self._can_queue(call):
            self._known[call.id] = call
            self._steps[call].append(step)
        else:
            step()

    def swap_definition(self, name: str, record: bytes, replaced: Callable[[bytes | None], None]) -> None:
        seen_here: list[bytes | None] = []
        self._local.swap_definition(name, record, seen_here.append)

        async def swap() -> None:
            before = None
            with self._guard():
                before = await self._ledger.swap_definition(name, record) if self._is_up else None
            self._observer.later(replaced, before or seen_here[0])
            self._observer.catch_up()

        self._spawn(swap())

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
                steps, self._steps[call] = self._steps[call], []
                for step in steps if may_step else ():
                    self._observer.later(step)
                self._observer.catch_up()
                await self._save(call, unlock=is_locked)
        finally:
            del self._steps[call]
        if call in self._unsaved:
            self._keep_locally(call)

    async def _lock_and_refresh(self, call: Call) -> bool:
        """Returns false if a retry has just claimed the call, whose deadline will then come round again."""
        with self._guard():
            shared = await self._ledger.lock_and_load(call.id)
            if shared is None:
                return True
            self._adopt(shared)
            overdue = time.time() - call.deadline
            if call.state not in (RUNNING, ENDED) and not call.task_status and overdue >= 0:
                is_ours = await self._ledger.claim(call)
                if not is_ours and overdue < _CLAIM_SECONDS:
                    self._lifecycle.restore(call)
                    return False
        return True

    async def _save(self, call: Call, *, unlock: bool) -> None:
        has_changed = call in self._unsaved
        if self._is_up and (has_changed or unlock):
            self._unsaved.discard(call)
            with self._guard():
                await self._ledger.save(call, has_changed=has_changed, unlock=unlock)
                self._local.handed_over(call)
                return
            self._unsaved.update([call] * has_changed)

    def _keep_locally(self, call: Call) -> None:
        self._local.changed(call)
        if len(self._unsaved) > _MAX_JOBS:
            self._unsaved.discard(call)

    def _adopt(self, shared: Call) -> Call:
        call = self._known.setdefault(shared.id, shared)
        is_behind = shared.state == ENDED if call in self._unsaved else shared.holder != self._instance
        if call is shared or (is_behind and call.state != ENDED):
            self._lifecycle.forget(call)
            catch_up(call, shared)
            if call.key and (call.state != ENDED or call.task_status):  # one in flight is its holder's alone
                self._lifecycle.restore(call)
        return call

    def _let_go(self, call: Call) -> None:
        self._lifecycle.forget(call)
        self._local.handed_over(call)

    # On the request path, for continuations alone

    async def _find(self, request: Request, origin: Origin) -> Call | None:
        tracker, key = self._observer.tracker, continuation_key(request, origin)
        here = self._lifecycle.waiting.find(key, request, origin) if key else None
        is_poll, is_shared = request.method in TASK_METHODS, here is not None and here.holder is not None
        if key and request.id and self._is_up and not (is_poll and is_shared):
            with self._guard():
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    for pause in _LOOKUP_PAUSES if here is None or is_shared else (0,):
                        if call := await self._take(key, request, origin, is_poll):
                            return call
                        await asyncio.sleep(pause)
                    if here and is_shared and here not in self._unsaved and await self._ledger.state_of(here.id):
                        return None  # another retry has taken it, and our copy is stale
        return tracker.continued_call(request, origin)

    async def _take(self, key: str, request: Request, origin: Origin, is_poll: bool) -> Call | None:
        for shared in likeliest_first(await self._ledger.waiting_under(key), request, origin):
            if is_poll:  # read without the lock, so it must not replace what another poll has done meanwhile
                return self._lifecycle.calls.get(shared.id) or self._adopt(shared)
            if await self._ledger.claim(shared):
                self._lifecycle.claim(call := self._adopt(shared))
                return call
        return None

    # Once a second

    async def _tick_for_ever(self) -> None:
        cursor, unchecked = 0, list[Call]()
        while True:
            with self._guard():
                await self._ledger.beat()
                if not self._is_up:
                    self._is_up = True
                    log.info("--redis-url can be reached again")
                for call in list(self._unsaved):
                    self.exclusively(call, lambda: None)  # saves it, unless it has ended elsewhere
                unchecked = unchecked or [c for c in self._lifecycle.calls.values() if c.holder and c.state != ENDED]
                await self._reconcile([unchecked.pop() for _ in unchecked[:_CALLS_A_TICK]])
                if self.saw_everything_since(time.time() - HEARTBEAT_LIFE):  # else the living look dead too
                    cursor, orphans = await self._ledger.orphans(cursor, _CALLS_A_TICK)
                    await self._take_over(orphans)
            await asyncio.sleep(_TICK_SECONDS)

    async def _reconcile(self, calls: list[Call]) -> None:
        """Let go of calls that have gone on elsewhere, and save again those that the ledger has lost."""
        calls = [call for call in calls if self._is_at_rest(call)]
        deadlines = [call.deadline for call in calls]
        holders = await self._ledger.holders_of([call.id for call in calls])
        for call, deadline, holder in zip(calls, deadlines, holders, strict=True):
            if holder == self._instance or call.deadline != deadline or not self._is_at_rest(call):
                continue
            if holder:
                self._let_go(call)
            else:
                self.exclusively(call, partial(self._hold, call, call.holder))

    def _is_at_rest(self, call: Call) -> bool:
        return call.state not in (RUNNING, ENDED) and call not in self._steps and call not in self._unsaved

    async def _take_over(self, orphans: dict[str, str]) -> None:
        for call_id, dead_holder in orphans.items():
            if shared := await self._ledger.state_of(call_id):
                call = self._known.setdefault(call_id, shared)
                self.exclusively(call, partial(self._hold, call, dead_holder))

    def _hold(self, call: Call, expected_holder: str | None) -> None:
        if call.state == ENDED or call.holder != expected_holder:
            return
        if expected_holder == self._instance:
            self._lifecycle.restore(call)
        else:
            self._lifecycle.inherit(call)
        if call.key is None:
            self._lifecycle.end(call, Answer(time.time(), "sidecar_restarted"), None)
        else:
            call.holder = self._instance
            self.changed(call)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError) as error:
            self._health.errors["redis"] += 1
            if self._is_up:
                log.warning("--redis-url failed, so calls go on uncorrelated: %s", str(error) or type(error).__name__)
            self._is_up, self._failed_at = False, time.time()
