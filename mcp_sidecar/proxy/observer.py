"""The way from every transport to the tracker. It keeps observation off the request path, and its faults too."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.messages import Message, Request, as_request
from mcp_sidecar.protocol.splice import spliced, trace_context_edits
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import Origin, Stream
from mcp_sidecar.tracking.tracker import Tracker

log = logging.getLogger(__name__)

# Work done in a run is much cheaper than the same work between system calls, but a long run delays traffic.
_GATHER_SECONDS = 0.002
_STEPS_A_SLICE = 64
_MOST_BEHIND = 2048
_TICK_SECONDS = 0.25
_MOST_COPIED = 65536  # from the headers into one body, however many requests it holds

FindElsewhere = Callable[[Request, Origin], Awaitable[Call | None]]


class Observer:
    def __init__(self, tracker: Tracker, flush: Callable[[], None], health: Health) -> None:
        self.tracker, self.health, self._flush = tracker, health, flush
        self.find_elsewhere: FindElsewhere | None = None  # asks the other replicas for a call
        self._loop = asyncio.get_running_loop()
        self._steps = deque[tuple[Callable[..., object], tuple[Any, ...]]]()
        self._is_scheduled = False
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)

    def later(self, step: Callable[..., object], *arguments: Any) -> None:
        """Run `step` once the bytes are on their way. Steps run in the order given."""
        self._steps.append((step, arguments))
        if not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_later(_GATHER_SECONDS, self._run_slice)

    def catch_up(self) -> None:
        self._run(len(self._steps))

    def failed(self) -> None:
        """Call while handling an exception from observation."""
        self.health.errors["observer"] += 1
        log.exception("observation failed, and traffic goes on")

    def close(self) -> None:
        self._timer.cancel()
        self.catch_up()

    def _run_slice(self) -> None:
        self._run(_STEPS_A_SLICE if len(self._steps) < _MOST_BEHIND else len(self._steps))
        self._is_scheduled = bool(self._steps)
        if self._is_scheduled:
            self._loop.call_soon(self._run_slice)

    def _run(self, count: int) -> None:
        steps = self._steps
        while steps and count:
            count -= 1
            step, arguments = steps.popleft()
            try:
                step(*arguments)
            except Exception:
                self.failed()
        self._flush()

    def _tick(self) -> None:
        self.later(self.tracker.expire, time.time())
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)

    # The little that must happen before a request is forwarded

    def open_stream(self, messages: list[Message], origin: Origin, now: float) -> tuple[Stream, list[Request], bool]:
        """Also returns the requests among the messages, and whether one may continue a call."""
        stream, requests, may_continue = Stream(origin, now, [], [], []), [], False
        for message in messages:
            if request := as_request(message):
                requests.append(request)
                may_continue = may_continue or self.tracker.may_continue(request, now)
            else:
                stream.client_answers.append(message)
        return stream, requests, may_continue

    def continued_calls(self, requests: list[Request], stream: Stream) -> list[Call | None]:
        self.catch_up()
        tracker, origin = self.tracker, stream.origin
        return [tracker.continued_call(r, origin) if tracker.may_continue(r, stream.opened) else None for r in requests]

    def place(self, stream: Stream, requests: list[Request], size: int, continued: list[Call | None] | None) -> None:
        for index, request in enumerate(requests):
            call = continued[index] if continued else None
            stream.arrivals.append(self.tracker.place(request, stream.origin, size // len(requests), call))


def with_trace_context(body: bytes, source: bytes, stream: Stream) -> bytes:
    edits = []
    for arrival in stream.arrivals:
        tracestate, baggage = arrival.context.tracestate, stream.origin.baggage
        if (tracestate or baggage) and len(f"{tracestate}{baggage}") * len(stream.arrivals) > _MOST_COPIED:
            tracestate = baggage = None
        edits += trace_context_edits(arrival.request, source, arrival.context.traceparent, tracestate, baggage)
    return spliced(body, edits) if edits else body
