"""Calls that have started and not ended, so that the next process can carry them on or end them."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from mcp_sidecar.counting.derive import STATE_AFTER
from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.store.chunk import CallStep
from mcp_sidecar.store.sealed_form import read_event

log = logging.getLogger(__name__)


class OpenCalls:
    """Changes to the table. They are kept when a write fails, so that no restart ends a call a second time."""

    def __init__(self, server: str, owner: str) -> None:
        self._server = server
        self._owner = owner
        self._started: dict[str, tuple[bytes, datetime]] = {}
        self._latest: dict[str, tuple[str, datetime]] = {}  # the state, and since when
        self._kept: dict[str, bytes | None] = {}
        self._ended: set[str] = set()

    def observe(self, steps: list[CallStep]) -> None:
        for call_id, name, time, line in steps:
            if name == "tool.started":
                self._started[call_id] = line, time
            elif name in TERMINAL_EVENTS:
                self.end(call_id)
            elif name in STATE_AFTER:
                self._latest[call_id] = STATE_AFTER[name], time
                if name == "tool.resumed":
                    self._kept[call_id] = None

    def keep(self, call_id: str, state: bytes) -> None:
        self._kept[call_id] = state

    def end(self, call_id: str) -> None:
        # Most calls start and end between two writes, and never reach the table.
        if self._started.pop(call_id, None) is None:
            self._ended.add(call_id)
        if self._latest or self._kept:
            self._latest.pop(call_id, None)
            self._kept.pop(call_id, None)

    def write(self, db: sqlite3.Connection) -> None:
        db.executemany("DELETE FROM open_calls WHERE call_id = ?", [(call_id,) for call_id in self._ended])
        db.executemany(
            "INSERT OR REPLACE INTO open_calls VALUES (?, ?, ?, ?, 'running', ?, NULL)",
            [(id_, self._server, self._owner, line, milliseconds(at)) for id_, (line, at) in self._started.items()],
        )
        db.executemany(
            "UPDATE open_calls SET state = ?, since = ? WHERE call_id = ?",
            [(state, milliseconds(since), id_) for id_, (state, since) in self._latest.items()],
        )
        db.executemany("UPDATE open_calls SET kept = ?2 WHERE call_id = ?1", self._kept.items())

    def written(self) -> None:
        for changes in (self._started, self._latest, self._kept, self._ended):
            changes.clear()


class Presence:
    """Shows other processes that this one is alive, by a lock that the system drops when it dies.

    The lock is SQLite's, on an empty file, because that works on every platform and between containers. Create one, and
    call `take_over`, only inside a write transaction on the store: then nobody sees a file that is not yet locked.
    """

    def __init__(self, folder: Path, instance: str) -> None:
        self._instance = instance
        self._path = _lock_file(folder, instance)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._lock = _lock(self._path)

    def take_over(self, db: sqlite3.Connection, server: str) -> list[tuple[Event, bytes | None]]:
        """The `tool.started` event and the kept state of each call that a dead instance of `server` left open."""
        alive = set(self._alive())
        # As bytes, so that no value in a damaged row can fail the whole query.
        query = """
            SELECT rowid, CAST(owner AS BLOB), CAST(call_id AS BLOB), CAST(started AS BLOB), CAST(kept AS BLOB)
            FROM open_calls WHERE server = ? ORDER BY rowid"""
        calls = []
        for row, owner, call_id, line, kept in db.execute(query, (server,)).fetchall():
            if owner.hex() in alive:
                continue
            started = read_event(line or b"")
            if started and started.call_id and started.call_id.encode() == call_id:
                calls.append((started, kept))
                db.execute("UPDATE open_calls SET owner = ? WHERE rowid = ?", (self._instance, row))
            else:
                log.warning("an open call in the audit store cannot be read, so it gets no ending")
                db.execute("DELETE FROM open_calls WHERE rowid = ?", (row,))
        return calls

    def _alive(self) -> Iterable[str]:
        for path in self._path.parent.glob("*.lock"):
            try:
                _lock(path).close()
            except sqlite3.OperationalError:
                yield path.stem
            else:
                path.unlink(missing_ok=True)

    def close(self) -> None:
        self._lock.close()
        with contextlib.suppress(OSError):
            self._path.unlink()


def is_running(folder: Path, instance: str) -> bool:
    """For another process than the sidecar's: closing the file would drop that one's lock. It takes no lock itself."""
    try:
        with _lock_file(folder, instance).open("rb") as file:
            os.lockf(file.fileno(), os.F_TEST, 0)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def _lock_file(folder: Path, instance: str) -> Path:
    return folder / "running" / f"{instance.encode().hex()}.lock"


def _lock(path: Path) -> sqlite3.Connection:
    lock = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock
