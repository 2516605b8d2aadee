"""Clients that call as fast as they are answered, and compare each reply with the script byte for byte."""

import asyncio
import contextlib
import random
import time
from collections import Counter

import httptools

from tests.reliability import script
from tests.support.sidecar import PATIENCE
from tests.support.wire import http_request


async def until(probe, timeout=PATIENCE):
    """`eventually`, for a probe that may block while the clients go on."""
    async with asyncio.timeout(timeout):
        while not (value := await asyncio.to_thread(probe)):
            await asyncio.sleep(0.05)
    return value


class Connection(asyncio.Protocol):
    @classmethod
    async def open(cls, port, tls=None):
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port, ssl=tls))[1]

    def connection_made(self, transport):
        self.transport, self._parser, self._reply = transport, httptools.HttpResponseParser(self), None
        self.is_open, self._is_lost, self.headers = True, False, {}

    def send(self, data=b""):
        """A future of the status and the body. The status is None if the reply breaks off."""
        self._reply, self._body, self.headers = asyncio.get_running_loop().create_future(), [], {}
        self.transport.write(data)
        if not self.is_open:
            self._settle(None)
        return self._reply

    def call(self, body, headers):
        return self.send(http_request(body, headers))

    def close(self):
        self.is_open = False
        if not self._is_lost:
            self.transport.abort()

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_header(self, name, value):
        self.headers[name.lower()] = value

    def on_body(self, data):
        self._body.append(data)

    def on_message_complete(self):
        self.is_open = self._parser.should_keep_alive()
        self._settle(self._parser.get_status_code())

    def connection_lost(self, error):
        self.is_open, self._is_lost = False, True
        self._settle(None)

    def _settle(self, status):
        if self._reply and not self._reply.done():
            self._reply.set_result((status, b"".join(self._body)))


class Load:
    """`async with Load(...) as load`. By serial number, `kinds` has each call's kind and `results` how it went."""

    def __init__(self, connect, ledger, mix=script.MIX, clients=16, most=script.MOST_CALLS, pause=0):
        self._connect, self._ledger, self._clients, self._most, self._pause = connect, ledger, clients, most, pause
        self._deck = [kind for kind, (share, _) in mix.items() for _ in range(share)]
        self._random = random.Random(1)
        self.kinds, self.results, self.done, self.slowest = [], [], 0, 0.0

    async def __aenter__(self):
        self._tasks = [asyncio.create_task(self._client()) for _ in range(self._clients)]
        return self

    async def __aexit__(self, *_):
        self._most = 0
        await self.ended()

    async def ended(self):
        await asyncio.wait_for(asyncio.gather(*self._tasks), PATIENCE)

    async def more(self, count):
        """Returns once this many more calls are over."""
        goal, moved = self.done + count, time.monotonic()
        while (before := self.done) < goal:
            await asyncio.sleep(0.02)
            moved = time.monotonic() if self.done > before else moved
            assert time.monotonic() < moved + PATIENCE, "the calls have stalled"

    @property
    def tally(self):
        return dict(Counter(self.results))

    async def _client(self):
        connection = await self._connect()
        with contextlib.suppress(ConnectionRefusedError, ConnectionResetError):
            while len(self.kinds) < self._most:
                serial, kind, began = len(self.kinds), self._random.choice(self._deck), time.monotonic()
                self.kinds.append(kind)
                self.results.append("unsent")
                for step in range(script.STEPS.get(kind, 1)):
                    if not connection.is_open:
                        connection.close()
                        connection = await self._connect()
                    self.results[serial] = await self._exchange(connection, kind, serial, step)
                    if self.results[serial] != "right":
                        break
                self.done, self.slowest = self.done + 1, max(self.slowest, time.monotonic() - began)
                if self._pause:
                    await asyncio.sleep(self._pause)
        connection.close()

    async def _exchange(self, connection, kind, serial, step):
        pending = connection.call(*script.request(kind, serial, step))
        if kind == "hanging":
            await until(lambda: self._ledger.of(serial)[0])
            await asyncio.wait([pending], timeout=0.1)
            if not pending.done():
                connection.close()
                return "gave up"
        (status, body), expected = await pending, script.reply(kind, serial, step)
        if (status, body) == (expected.status, b"".join(expected.parts)):
            return "right"
        if status is None:
            return "broken" if b"".join(expected.parts).startswith(body) else "wrong"
        return str(status) if b'"id":"%d.%d"' % (serial, step) in body and b"mcp-sidecar:" in body else "wrong"
