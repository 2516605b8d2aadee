"""The sink that feeds the audit store."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from mcp_sidecar.model.entry import Redacted
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.worker import Worker
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.chunk import Chunk, chunks_of
from mcp_sidecar.store.database import is_busy
from mcp_sidecar.store.writer import Writer

log = logging.getLogger(__name__)
Result = TypeVar("Result")

# Events, or a change that must be applied in order with them.
_Item = list[Chunk] | Callable[[], None]

_WRITE_EVERY_SECONDS = 0.3
_QUEUE_BYTES = 16 * 1024 * 1024
# A client waits while we start, so another process's lock gets little patience, and more only if calls may be at stake.
_BUSY_SECONDS_AT_START = 0.1
_BUSY_SECONDS_TO_RECOVER = 1.0


class StoreSink:
    name = "store"

    def __init__(self, settings: Settings, server: str, instance: str, health: Health, key: bytes) -> None:
        self._folder = settings.state_dir
        self._health = health
        self._writer = Writer(settings, server, instance, key)
        self._writing = threading.Lock()
        self._failing = False
        # Calls whose terminal event did not fit in the queue. They must not stay open in the store.
        self._ended_unstored: deque[str] = deque(maxlen=settings.max_tracked)
        health.errors[self.name] += 0
        self._worker = Worker(self.name, self._write, health, interval=_WRITE_EVERY_SECONDS, max_bytes=_QUEUE_BYTES)
        self._at_start(self._open)

    def accept(self, entries: Sequence[Redacted]) -> None:
        events = [entry.event for entry in entries]
        chunks = chunks_of(events, [entry.line for entry in entries])
        dropped = self._health.dropped[self.name]
        self._worker.put(chunks, records=len(events), size=sum(len(chunk.lines) for chunk in chunks))
        if self._health.dropped[self.name] != dropped:
            self._ended_unstored.extend(e.call_id for e in events if e.call_id and e.event in TERMINAL_EVENTS)

    def keep(self, call_id: str, state: bytes) -> None:
        """Store the state of a call that waits, until its `tool.resumed` or terminal event."""
        self._worker.put(partial(self._writer.open_calls.keep, call_id, state), records=0, size=len(state))

    def release(self, call_id: str) -> None:
        """Another process will end this call."""
        self._worker.put(partial(self._writer.open_calls.end, call_id), records=0, size=0)

    def recover(self) -> list[tuple[Event, bytes | None]]:
        """Take over the open calls of this server's dead instances: the `tool.started` event and the kept state."""
        return self._at_start(partial(self._writer.take_over, _BUSY_SECONDS_TO_RECOVER)) or []

    def remember(self, name: str, value: bytes) -> None:
        """Store a tool's definition."""
        self._worker.put(partial(self._writer.definitions.update, {name: value}), records=0, size=len(value))

    def recall(self) -> dict[str, bytes]:
        return self._at_start(partial(self._writer.stored_definitions, _BUSY_SECONDS_AT_START)) or {}

    def close(self, timeout: float) -> None:
        self._worker.close(timeout)
        if self._writing.acquire(blocking=False):  # else the disk hangs, and the process must still exit
            self._writer.close()
            self._writing.release()

    def _open(self) -> None:
        try:
            self._writer.write_chunks([], _BUSY_SECONDS_AT_START)
        except sqlite3.OperationalError as error:
            if not is_busy(error):  # else the next write opens it, on the writing thread, which can wait
                raise

    def _at_start(self, action: Callable[[], Result]) -> Result | None:
        try:
            with self._writing:
                return action()
        except (OSError, sqlite3.Error, UsageError) as error:
            self._health.errors[self.name] += 1
            if not self._failing:
                log.warning("cannot use the audit store in %s; traffic goes on without it: %s", self._folder, error)
            self._failing = True
            return None

    def _write(self, items: list[_Item]) -> None:
        chunks: list[Chunk] = []
        with self._writing:
            open_calls = self._writer.open_calls
            for item in items:
                if isinstance(item, list):
                    for chunk in item:
                        open_calls.observe(chunk.call_steps)
                    chunks += item
                else:
                    item()
            while self._ended_unstored:
                open_calls.end(self._ended_unstored.popleft())
            was_failing = self._failing
            self._failing = True
            self._writer.write_chunks(chunks)
            self._failing = False
        if was_failing:
            log.info("the audit store in %s is being written again", self._folder)
