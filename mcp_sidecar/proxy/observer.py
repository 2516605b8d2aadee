"""The queue from every transport to the tracker. It keeps observation, and its faults, off the request path."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Final

from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.proxy.requests import Sent
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import Origin, Stream
from mcp_sidecar.tracking.tracker import Tracker

log = logging.getLogger(__name__)

# Steps cost much less back to back than between system calls, so they are gathered. Short slices let traffic through.
_GATHER_SECONDS: Final = 0.002
_SLICE_SECONDS: Final = 0.001
# With this many steps waiting, slices are longer. Past the second limit traffic waits, so that memory is bounded.
_BEHIND_STEPS: Final = 512
_BEHIND_SLICE_SECONDS: Final = 0.008
_MOST_STEPS: Final = 8192
# Work that cannot be divided may take this long or longer. Traffic then gets the process to itself for a moment.
_LONG_SECONDS: Final = 0.015
_REST_SECONDS: Final = 0.01
_STEPS_A_FLUSH: Final = 64  # while more are waiting, since each flush has a cost of its own
_HURRY_SECONDS: Final = 0.025
_TICK_SECONDS: Final = 0.25

FindElsewhere = Callable[[Request, Origin], Awaitable[Call | None]]
Step = tuple[Callable[..., object], tuple[Any, ...]]


def captures_values(settings: Settings) -> bool:
    """If so, a large result is kept whole where that is affordable, since its values may be recorded."""
    return settings.capture != "shape" or bool(settings.capture_tool)


class Observer:
    def __init__(self, tracker: Tracker, flush: Callable[[], None], health: Health) -> None:
        self.tracker = tracker
        self.health = health
        self.find_elsewhere: FindElsewhere | None = None  # asks the other replicas for a call
        self._flush = flush
        self._loop = asyncio.get_running_loop()
        self._steps = deque[Step]()
        self._is_scheduled = False
        self._unflushed_steps = 0
        self._rest_until = 0.0
        self.large_work = asyncio.Lock()  # large requests are read one at a time
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)

    def later(self, step: Callable[..., object], *arguments: Any) -> None:
        """Run `step` once the bytes are on their way. Steps run in the order given."""
        self._steps.append((step, arguments))
        if not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_later(_GATHER_SECONDS, self._run_slice)

    def soon(self, step: Callable[[], None]) -> None:
        """Run `step` after traffic has had a turn."""
        self._loop.call_soon(self.later, step)

    def now(self, step: Callable[[], None]) -> None:
        """Run `step` at once, after every step that is waiting."""
        self.later(step)
        self.catch_up()

    def divide(self, parts: list[Step]) -> None:
        """Splits the running step: `parts` run next, in order, and traffic may be served between them."""
        self._steps.extendleft(reversed(parts))

    def catch_up(self) -> None:
        """Run every waiting step now, however long that holds traffic."""
        self._run(float("inf"))

    def hurry(self) -> None:
        """Run what is waiting now, unless that is a great deal."""
        self._run(_HURRY_SECONDS)

    def try_catch_up(self) -> bool:
        """Run one slice now. Returns whether that left nothing waiting."""
        if self._steps and time.perf_counter() >= self._rest_until:
            self._run(_SLICE_SECONDS)
        return not self._steps

    async def caught_up(self) -> None:
        """Returns once the steps that are waiting now have run."""
        if len(self._steps) >= _BEHIND_STEPS or not self.try_catch_up():
            reached = asyncio.Event()
            self.later(reached.set)
            await reached.wait()

    async def turn_for_long_work(self) -> None:
        """Returns once earlier work is observed, and traffic has had its turn."""
        await self.caught_up()
        while time.perf_counter() < self._rest_until:
            await asyncio.sleep(_GATHER_SECONDS)

    @contextlib.contextmanager
    def long_work(self) -> Iterator[None]:
        """Around work that may take long, so that traffic gets a turn after it."""
        started = time.perf_counter()
        try:
            yield
        finally:
            self._rest_if_long(started)

    def _rest_if_long(self, started: float) -> None:
        now = time.perf_counter()
        if now - started > _LONG_SECONDS:
            self._rest_until = now + _REST_SECONDS

    def failed(self) -> None:
        """Call while handling an exception from observation."""
        self.health.errors["observer"] += 1
        log.exception("observation failed, and traffic goes on")

    def close(self) -> None:
        self._timer.cancel()
        self.catch_up()

    def _run_slice(self) -> None:
        if len(self._steps) < _MOST_STEPS and time.perf_counter() < self._rest_until:
            self._loop.call_later(_GATHER_SECONDS, self._run_slice)
            return
        self._run(_SLICE_SECONDS if len(self._steps) < _BEHIND_STEPS else _BEHIND_SLICE_SECONDS)
        self._is_scheduled = bool(self._steps)
        if self._is_scheduled:
            self._loop.call_soon(self._run_slice)

    def _run(self, seconds: float) -> None:
        steps = self._steps
        clock = time.perf_counter
        started = clock()
        stop_at = started + seconds
        while steps:
            step, arguments = steps.popleft()
            try:
                step(*arguments)
            except Exception:
                self.failed()
            self._unflushed_steps += 1
            if clock() > stop_at and len(steps) < _MOST_STEPS:
                break
        if not steps or self._unflushed_steps >= _STEPS_A_FLUSH:
            self._unflushed_steps = 0
            self._flush()
        self._rest_if_long(started)

    def _tick(self) -> None:
        self.later(self.tracker.expire, steady_clock.now(), steady_clock.wall_offset())
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)

    # The little that must happen before a request is forwarded

    def may_continue(self, sent: Sent, now: float) -> bool:
        """Whether any request may continue a call. If so, the tracker must catch up before `continued_calls`."""
        for request in sent.requests:
            if self.tracker.may_continue(request, now):
                return sent.unread is None
        return False

    def continued_calls(self, sent: Sent, stream: Stream) -> list[Call | None]:
        tracker = self.tracker
        return [
            tracker.continued_call(request, stream.origin) if tracker.may_continue(request, stream.opened) else None
            for request in sent.requests
        ]

    def place(self, sent: Sent, stream: Stream, size: int, continued: list[Call | None] | None) -> None:
        if sent.unread:
            self.health.uninspected[sent.unread] += 1
        for index, request in enumerate(sent.requests):
            call = continued[index] if continued else None
            stream.arrivals.append(self.tracker.place(request, stream.origin, size // len(sent.requests), call))

    # Steps that tell the tracker of a batch one message at a time

    def received(self, stream: Stream) -> None:
        if len(stream.arrivals) + len(stream.client_answers) <= 1:
            self.tracker.received(stream)
            return
        # The parts share the stream's list of exchanges, which the tracker fills.
        parts = [stream.part([arrival], [], stream.exchanges) for arrival in stream.arrivals]
        parts += [stream.part([], [answer], stream.exchanges) for answer in stream.client_answers]
        self.divide([(self.tracker.received, (part,)) for part in parts])

    def replied(self, stream: Stream, messages: list[Message], size: int, now: float) -> None:
        if len(messages) == 1:
            self.tracker.replied(stream, messages[0], size, now)
        else:
            self.divide([(self.tracker.replied, (stream, each, size // len(messages), now)) for each in messages])

    def closed(self, stream: Stream, failure: str | None, now: float) -> None:
        if len(stream.exchanges) <= 1:
            self.tracker.closed(stream, failure, now)
            return
        parts = [stream.part(stream.arrivals, stream.client_answers, [exchange]) for exchange in stream.exchanges]
        self.divide([(self.tracker.closed, (part, failure, now)) for part in parts])
