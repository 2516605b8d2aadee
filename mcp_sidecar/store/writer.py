"""Writes the store: batches of lines, their index and the open calls, each time in one transaction."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from mcp_sidecar.model.clock import HOUR, MINUTE, milliseconds, now_ms
from mcp_sidecar.model.event import Event
from mcp_sidecar.settings import Settings
from mcp_sidecar.store import index
from mcp_sidecar.store.database import STORE_FILE, bytes_used, has_table, open_for_writing, pages_of, transaction
from mcp_sidecar.store.open_calls import OpenCalls, Presence
from mcp_sidecar.store.packing import Packer
from mcp_sidecar.store.rows.job import RowsJob

# Large enough to compress well; small enough to search quickly, and to hold the GIL only briefly.
BATCH_EVENTS = 256

_TIDY_EVERY = MINUTE
# The rest of `--retention-size` is for the write-ahead log.
_SHARE_OF_SIZE = 0.98
_time = attrgetter("time")


class Writer:
    """Not thread-safe. After a failure the file is opened again, so the store recovers when the disk does."""

    def __init__(self, settings: Settings, server: str, instance: str) -> None:
        self.open_calls = OpenCalls(server, instance)
        self.definitions: dict[str, bytes] = {}
        self._folder: Path = settings.state_dir
        self._server, self._instance = server, instance
        self._max_age, self._max_size = int(settings.retention * 1000), int(settings.retention_size * _SHARE_OF_SIZE)
        self._packer = Packer()
        self._rows_job = RowsJob(self._folder, self._max_size)
        self._db: sqlite3.Connection | None = None
        self._presence: Presence | None = None
        self._inode = self._tidied_at = 0

    def write(self, events: Sequence[Event], lines: Sequence[bytes]) -> None:
        """Store events, with the pending changes of `open_calls` and `definitions`."""
        batches = [
            self._batch(events[at : at + BATCH_EVENTS], lines[at : at + BATCH_EVENTS])
            for at in range(0, len(events), BATCH_EVENTS)
        ]
        now = now_ms()
        with self._transaction() as (db, _):
            self._insert(db, batches, now)
            self.open_calls.write(db)
            db.executemany(
                "INSERT OR REPLACE INTO definitions VALUES (?, ?, ?, ?)",
                [(self._server, tool, definition, now) for tool, definition in self.definitions.items()],
            )
            self._keep_to_size(db)
            if abs(now - self._tidied_at) > _TIDY_EVERY:
                self._tidy(db, now)
        self.open_calls.written()
        self.definitions.clear()
        self._rows_job.written(db, sum(len(batch[2]) for batch in batches))

    def take_over(self) -> list[tuple[bytes, bytes | None]]:
        with self._transaction() as (db, presence):
            return presence.take_over(db, self._server)

    def stored_definitions(self) -> dict[str, bytes]:
        with self._transaction() as (db, _):
            return dict(db.execute("SELECT tool, definition FROM definitions WHERE server = ?", (self._server,)))

    def close(self) -> None:
        self._rows_job.stop()
        for opened in (self._db, self._presence):
            if opened:
                opened.close()
        self._db = self._presence = None

    def _batch(self, events: Sequence[Event], lines: Sequence[bytes]) -> tuple[int, int, bytes, str]:
        times = sorted(map(_time, events))
        first, last = milliseconds(times[0]), milliseconds(times[-1])
        return first, last, self._packer.pack(lines), index.terms_of(events)

    def _insert(self, db: sqlite3.Connection, batches: list[tuple[int, int, bytes, str]], now: int) -> None:
        insert = "INSERT INTO batches (first_time, last_time, lines) VALUES (?, ?, ?)"
        terms = [(db.execute(insert, batch[:3]).lastrowid or 0, batch[3]) for batch in batches]
        if terms:
            size = sum(len(batch[2]) + len(batch[3]) for batch in batches)
            index.add(db, terms, size, now, (self._max_size // index.GENERATIONS, self._max_age // index.GENERATIONS))

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[tuple[sqlite3.Connection, Presence]]:
        try:
            db = self._connection()
            with transaction(db):
                self._presence = self._presence or Presence(self._folder, self._instance)
                yield db, self._presence
        except Exception:
            if self._db:
                self._db.close()
            self._db = None
            raise

    def _connection(self) -> sqlite3.Connection:
        if self._inode and self._inode != self._inode_on_disk():  # someone has removed or replaced the store
            self.close()
        if self._db is None:
            self._db = open_for_writing(self._folder)
            self._inode = self._inode_on_disk()
        return self._db

    def _inode_on_disk(self) -> int:
        try:
            return (self._folder / STORE_FILE).stat().st_ino
        except FileNotFoundError:
            return 0

    def _keep_to_size(self, db: sqlite3.Connection) -> None:
        """Free pages are used again, so a full store stays the same size on disk."""
        excess = bytes_used(db) - self._max_size
        if excess <= 0:
            return
        # Dropping a little more than is needed saves doing this at every write.
        excess += self._max_size // 200
        with contextlib.closing(db.execute("SELECT id, length(lines) FROM batches ORDER BY id")) as oldest_first:
            newest_dropped = 0
            for batch, size in oldest_first:
                newest_dropped, excess = batch, excess - size
                if excess <= 0:
                    break
        db.execute("DELETE FROM batches WHERE id <= ? AND id < (SELECT max(id) FROM batches)", (newest_dropped,))
        index.drop_expired(db)

    def _tidy(self, db: sqlite3.Connection, now: int) -> None:
        expired = now - self._max_age
        # Only from the old end: a hole would read as tampering.
        first_kept = db.execute(
            "SELECT id FROM batches WHERE +last_time >= ? ORDER BY id LIMIT 1", (expired,)
        ).fetchone()
        db.execute("DELETE FROM batches WHERE id < ?", first_kept or (2**62,))
        db.execute("DELETE FROM open_calls WHERE since < ?", (expired,))
        # A server's definitions are kept for as long as its sidecar runs, however long ago they changed.
        db.execute(
            "UPDATE definitions SET written = ? WHERE server = ? AND written < ?", (now, self._server, now - HOUR)
        )
        db.execute("DELETE FROM definitions WHERE written < ? AND server != ?", (expired, self._server))
        db.execute("UPDATE retention SET expired_before = ?, max_bytes = ?", (expired, self._max_size))
        if has_table(db, "counts"):
            db.execute("DELETE FROM counts WHERE last < ?", (expired,))
        index.drop_expired(db)
        page_size, pages, free = pages_of(db)
        for _ in range(min(free, pages - self._max_size // page_size)):  # the limit has been lowered
            db.execute("PRAGMA incremental_vacuum(1)")
        self._tidied_at = now
