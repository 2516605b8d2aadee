"""Handles all the messages of one turn of the event loop back to back, and only then writes what they caused.

A system call leaves the processor's caches cold. Under load, the same work takes much less time without any between.
"""

import asyncio
import functools
import logging
from typing import Final, cast

from mcp_sidecar.net.http_message import HeadReader

log = logging.getLogger(__name__)

SMALL: Final = 16384  # more than this is read or written at once


class _Batch:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._readers: list[BatchedConnection] = []
        self.writers: list[BatchedConnection] = []
        self.is_reading = False

    def add(self, reader: "BatchedConnection") -> None:
        if not self._readers:
            self._loop.call_soon(self._run)
        self._readers.append(reader)

    def _run(self) -> None:
        readers = self._readers
        self._readers = []
        self.is_reading = True
        for reader in readers:
            try:
                reader.read_now()
            except Exception:
                _cut(reader)
        self.is_reading = False
        for writer in self.writers:
            try:
                writer.write_now()
            except Exception:
                _cut(writer)
        self.writers = []


def _cut(connection: "BatchedConnection") -> None:
    """As the event loop does when a protocol raises."""
    log.exception("a connection failed, and is cut")
    connection.transport.abort()


@functools.lru_cache(maxsize=1)
def _batch_of(loop: asyncio.AbstractEventLoop) -> _Batch:
    return _Batch(loop)


class BatchedConnection(HeadReader):
    """A subclass calls `read_now` first when the connection is lost, and `write_now` before it closes it."""

    transport: asyncio.Transport

    def __init__(self, withheld: frozenset[bytes]) -> None:
        super().__init__(withheld)
        self._batch = _batch_of(asyncio.get_running_loop())
        self._unread = b""
        self._unwritten = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.read_now()
        if len(data) > SMALL:
            self._read(data)
        else:
            self._unread = data
            self._batch.add(self)

    def eof_received(self) -> None:
        self.read_now()

    def read_now(self) -> None:
        if data := self._unread:
            self._unread = b""
            self._read(data)

    def _read(self, data: bytes) -> None:
        raise NotImplementedError

    def write(self, parts: list[bytes]) -> None:
        if len(self._unwritten) + sum(len(part) for part in parts) > SMALL:
            self.write_now()
            if not self.transport.is_closing():
                self.transport.writelines(parts)
                self._written()
            return
        self._unwritten += b"".join(parts)
        if self._batch.is_reading:
            self._batch.writers.append(self)
        else:
            self.write_now()

    def write_now(self) -> None:
        if data := self._unwritten:
            self._unwritten = b""
            if not self.transport.is_closing():
                self.transport.write(data)
                self._written()

    def _written(self) -> None:
        """Called after each write to the transport."""
