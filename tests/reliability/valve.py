"""A loopback forwarder that makes what is behind it look down or slow."""

import asyncio
import contextlib

from tests.support.wire import free_port


class Valve:
    def __init__(self, target_port):
        self.port, self._target_port, self.delay, self._writers = free_port(), target_port, 0.0, []

    async def open(self, delay=0.0):
        self._server, self.delay = await asyncio.start_server(self._forward, "127.0.0.1", self.port), delay

    def close(self):
        self._server.close()
        while self._writers:
            self._writers.pop().transport.abort()

    async def _forward(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
        self._writers += (writer, far_writer)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, far_writer, False), self._copy(far_reader, writer, True))

    async def _copy(self, reader, writer, is_reply):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                await asyncio.sleep(self.delay * is_reply)
                writer.write(data)
                await writer.drain()
