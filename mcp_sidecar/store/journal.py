"""A copy of the last seconds of stdout, for the next process to read if this one is killed.

Stdout is written far more often than the audit store, so after a kill the store alone cannot tell which calls have
started and which have ended. The journal is two files, used in turn. Each piece of output is appended before it goes
to stdout, and an empty line after it says that it got there.
"""

import contextlib
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.entry import Entry
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.worker import Worker
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.store.database import open_for_reading
from mcp_sidecar.store.packing import unpack
from mcp_sidecar.store.stamp import read_stamp

# The files swap after this much. The store is normally a third of a second behind.
_TURN_SECONDS = 3.0
_TURN_BYTES = 8 << 20
_WAIT_FOR_DISK_SECONDS = 0.5
_decode = msgspec.json.Decoder(Event).decode


@dataclass
class LastOutput:
    """What a dead process wrote last."""

    entries: list[Entry] = field(default_factory=list)  # in order, each with its sealed line
    printed_through: int = 0  # the last `seq` that surely reached stdout
    stored_through: int = 0  # the last of these that the store has


class Journal:
    """Only the thread that writes stdout may call `record`."""

    def __init__(self, data_dir: Path, server: str, instance: str) -> None:
        self._data_dir = data_dir
        self._folder = data_dir / "running"
        self._prefix = ref_of(server)
        self._first_path = self._folder / f"{self._prefix}-{ref_of(instance)}.journal"
        self._files: list[int] = []  # the one in use comes first
        self._turn_ends = 0.0
        self._turn_bytes = 0
        self._is_stalled = False
        # What it drops is not counted, since the store reports the same disk.
        self._disk = Worker("journal", self._run_steps, Health(), interval=0, max_bytes=_TURN_BYTES)

    def record(self, lines: bytes, write_out: Callable[[bytes], None]) -> None:
        """A disk that is full, missing or hung must not stop stdout, which then goes ahead of the journal."""
        appended = threading.Event()
        self._disk.put(partial(self._append, lines, appended), records=0, size=len(lines))
        if not self._is_stalled and not appended.wait(_WAIT_FOR_DISK_SECONDS):
            self._is_stalled = True
        write_out(lines)
        self._disk.put(self._mark_printed, records=0, size=1)

    def _run_steps(self, steps: list[Callable[[], None]]) -> None:
        for step in steps:
            with contextlib.suppress(OSError):
                step()
        self._is_stalled = False

    def _append(self, lines: bytes, appended: threading.Event) -> None:
        try:
            os.write(self._current_file(len(lines)), lines)
        finally:
            appended.set()

    def _mark_printed(self) -> None:
        if self._files:
            os.write(self._files[0], b"\n")

    def _current_file(self, size: int) -> int:
        while len(self._files) < 2:
            path = _paths_of(self._first_path)[len(self._files)]
            self._files.append(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
            fcntl.flock(self._files[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system drops this when we die
        if time.monotonic() > self._turn_ends or self._turn_bytes > _TURN_BYTES:
            self._files.reverse()
            os.ftruncate(self._files[0], 0)
            self._turn_ends = time.monotonic() + _TURN_SECONDS
            self._turn_bytes = 0
        self._turn_bytes += size
        return self._files[0]

    def close(self) -> None:
        self._disk.put(partial(_remove, self._first_path), records=0, size=0)
        self._disk.close(2 * _WAIT_FOR_DISK_SECONDS)

    def take_over(self) -> Iterator[LastOutput]:
        """Reads and removes the journals of this server's dead instances."""
        for path in self._folder.glob(f"{self._prefix}-*.journal"):
            if path == self._first_path:
                continue
            # The lock fails if its process is alive. A journal that cannot be read leaves the store to go by.
            with contextlib.suppress(OSError, sqlite3.Error, UsageError, ValueError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                contents = [each.read_bytes() for each in _paths_of(path)]
                if any(contents):  # else its process may be about to lock it
                    _remove(path)
                    output = _parse(contents)
                    output.stored_through = _last_stored(self._data_dir, [entry.event for entry in output.entries])
                    yield output


def _paths_of(first: Path) -> tuple[Path, Path]:
    return first, first.with_suffix(".journal2")


def _remove(first: Path) -> None:
    for path in _paths_of(first):
        with contextlib.suppress(OSError):
            path.unlink()


def _parse(contents: list[bytes]) -> LastOutput:
    output = LastOutput()
    for content in contents:
        seq = 0
        for line in content.split(b"\n")[:-1]:
            if not line:
                output.printed_through = max(output.printed_through, seq)
                continue
            with contextlib.suppress(ValueError):  # a full disk may have cut it short
                event = _decode(line)
                seq = event.seq or 0
                output.entries.append(Entry(event, line=line))
    output.entries.sort(key=lambda entry: entry.event.seq or 0)
    return output


def _last_stored(data_dir: Path, events: list[Event]) -> int:
    db = open_for_reading(data_dir) if events else None
    if db is None:
        return 0
    times = [milliseconds(event.time) for event in events]
    query = "SELECT lines FROM batches WHERE last_time >= ? AND first_time <= ? ORDER BY id DESC"
    with contextlib.closing(db):
        for (packed,) in db.execute(query, (min(times), max(times))):
            stamps = map(read_stamp, unpack(packed))
            if last := max((stamp.seq for stamp in stamps if stamp.instance == events[0].instance), default=0):
                return last
    return 0
