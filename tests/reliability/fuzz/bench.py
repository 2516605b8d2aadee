"""The real listener, relay, pool and tracker, on transports that only record. h11 judges what they wrote."""

import asyncio
import functools
import logging
import time
from collections import Counter

import h11

from mcp_sidecar.identity.identifier import Identifier
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.listener import Listener
from mcp_sidecar.net.pool import Pool
from mcp_sidecar.proxy.http_tap import Taps
from mcp_sidecar.proxy.observer import Observer
from mcp_sidecar.proxy.relay import ObservedRelay
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import upstream
from mcp_sidecar.store.local_calls import LocalCallStore
from mcp_sidecar.tracking.tracker import Tracker

logging.disable(logging.WARNING)
SETTINGS = Settings(max_headers=600, max_body=600)
IDENTIFIER = Identifier(SETTINGS, b"key", Health())


class Wire(asyncio.Transport):
    def __init__(self, protocol):
        super().__init__()
        self.protocol, self.written, self.is_paused, self._is_closing = protocol, b"", False, False
        protocol.connection_made(self)

    def receive(self, data):
        if not self._is_closing:
            self.protocol.data_received(data)

    def write(self, data):
        self.written += data

    def close(self):
        if not self._is_closing:
            self._is_closing = True
            asyncio.get_running_loop().call_soon(self.protocol.connection_lost, None)

    abort = close

    def is_closing(self):
        return self._is_closing

    def pause_reading(self):
        self.is_paused = True

    def resume_reading(self):
        self.is_paused = False

    def get_write_buffer_size(self):
        return 0

    def set_write_buffer_limits(self, *_):
        pass

    def can_write_eof(self):
        return False


class TightBudget(Budget):
    """Small enough for a fuzzer's body to be streamed."""

    def take(self, size, held):
        return held + size < 300 and super().take(size, held)


class Loop(asyncio.SelectorEventLoop):
    async def create_connection(self, new_protocol, *_, **__):
        self.servers.append(Wire(new_protocol()))
        return self.servers[-1], self.servers[-1].protocol

    def call_later(self, *_):
        """Time stands still."""
        return asyncio.Handle(int, (), self)


LOOP = Loop()
# The observer's clock stands still too. Else, on a busy machine, it would wait for a timer that never fires.
time.perf_counter = lambda: 0.0


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


class Bench:
    def __init__(self):
        self.health, self.events, self.clients, self.faults = Health(), Counter(), [], []
        self.servers = LOOP.servers = []
        LOOP.set_exception_handler(lambda _, context: self.faults.append(context))
        store = LocalCallStore(None, lambda: None)
        self._tracker = Tracker(SETTINGS, "s", "i", self._publish, lambda *_: True, store, lambda text, _: text)
        self._observer = Observer(self._tracker, lambda: None, self.health)
        budget, pool = TightBudget(1 << 20, self.health), Pool(upstream("3000"), None, SETTINGS, self.health)
        taps = Taps(SETTINGS, self._observer, IDENTIFIER, budget)
        self._listener = Listener(SETTINGS, functools.partial(ObservedRelay, taps, pool.send), budget, self.health)

    def _publish(self, entry, _):
        if entry.event.correlated is not False:
            self.events[entry.event.event] += 1

    def connect(self):
        self.clients.append(Wire(self._listener.new_connection()))
        return self.clients[-1]

    async def check_nothing_is_left(self):
        for wire in self.clients + self.servers:
            wire.close()
        await settle()
        self._observer.catch_up()
        self._tracker.shut_down(2e9, waits_are_kept=False)
        assert (self.faults, dict(self.health.errors), self.health.buffered_bytes) == ([], {}, 0)
        endings = sum(self.events[f"tool.{name}"] for name in ("finished", "rejected", "abandoned"))
        assert self.events["tool.started"] == endings, self.events


def read_message(role, data, method="POST", *, at_eof=False):
    """The first message's head, its body if it is whole, and the bytes that follow it."""
    parser, head, body = h11.Connection(role), None, b""
    if role is h11.CLIENT:
        parser.send(h11.Request(method=method, target="/", headers=[("Host", "x")]))
    parser.receive_data(data)
    if at_eof:
        parser.receive_data(b"")
    while isinstance(event := parser.next_event(), h11.Request | h11.Response | h11.InformationalResponse | h11.Data):
        head, body = (head, body + event.data) if isinstance(event, h11.Data) else (event, body)
    return (head, body, parser.trailing_data[0]) if isinstance(event, h11.EndOfMessage) else (head, None, b"")
