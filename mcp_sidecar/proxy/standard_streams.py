"""Our own stdin and stdout, on threads: they may be pipes, sockets, terminals or files, and must stay blocking."""

import asyncio
import os
import queue
import select
import threading
from collections.abc import Callable

from mcp_sidecar.export.log import write_all

_CHUNK = 262144
_HIGH_WATER = 1 << 20


class Stdin:
    """Reads the next chunk only when asked, so the client feels the child's back-pressure."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._wanted = queue.SimpleQueue[asyncio.Future[bytes]]()
        threading.Thread(target=self._run, name="stdin", daemon=True).start()

    def read(self) -> asyncio.Future[bytes]:
        """Empty at the end."""
        chunk = self._loop.create_future()
        self._wanted.put(chunk)
        return chunk

    def _run(self) -> None:
        while wanted := self._wanted.get():
            try:
                select.select([0], [], [])  # the descriptor may be non-blocking
                chunk = os.read(0, _CHUNK)
            except OSError:
                chunk = b""
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(_resolve, wanted, chunk)


def _resolve(wanted: asyncio.Future[bytes], chunk: bytes) -> None:
    if not wanted.done():
        wanted.set_result(chunk)


class Stdout:
    """Drops nothing: past its high water it asks the source to pause."""

    def __init__(self, pause_source: Callable[[bool], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pause_source = pause_source
        self._chunks = queue.SimpleQueue[bytes | None]()
        self._queued = self._written = 0  # each has one writer, so neither needs a lock
        self._is_full = False
        self.is_broken = asyncio.Event()
        self._is_done = asyncio.Event()
        threading.Thread(target=self._run, name="stdout", daemon=True).start()

    def write(self, data: bytes) -> None:
        self._queued += len(data)
        if self._queued - self._written > _HIGH_WATER and not self._is_full:
            self._is_full = True
            self._pause_source(True)
        self._chunks.put(data)

    @property
    def has_reader(self) -> bool:
        watcher = select.poll()
        watcher.register(1, 0)  # errors and hang-ups are always reported
        return not watcher.poll(0)

    async def close(self) -> None:
        self._chunks.put(None)
        await self._is_done.wait()

    def _run(self) -> None:
        while (data := self._chunks.get()) is not None:
            try:
                write_all(1, data)
            except OSError:
                self._loop.call_soon_threadsafe(self.is_broken.set)
            self._written += len(data)
            if self._is_full:
                self._loop.call_soon_threadsafe(self._make_room)
        self._loop.call_soon_threadsafe(self._is_done.set)

    def _make_room(self) -> None:
        if self._is_full and self._queued - self._written < _HIGH_WATER // 2:
            self._is_full = False
            self._pause_source(False)
