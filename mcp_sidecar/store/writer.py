"""Writes the store: batches of lines, their index and the open calls, each time in one transaction."""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mcp_sidecar.model.clock import milliseconds, now_ms
from mcp_sidecar.model.event import Event
from mcp_sidecar.settings import Settings
from mcp_sidecar.store import index
from mcp_sidecar.store.batch_seal import BatchSeal
from mcp_sidecar.store.chunk import Chunk, batches_of, chunks_of
from mcp_sidecar.store.database import (
    BUSY_SECONDS,
    STORE_FILE,
    is_damage,
    open_for_reading,
    open_for_writing,
    set_aside,
    transaction,
)
from mcp_sidecar.store.open_calls import OpenCalls, Presence
from mcp_sidecar.store.packing import Packer, unpack
from mcp_sidecar.store.retention import Retention
from mcp_sidecar.store.rows.job import RowsJob
from mcp_sidecar.store.stamp import read_stamp

log = logging.getLogger(__name__)

_FEWEST_EVENTS_SEALED = 8  # in a smaller batch, the seal would be a large share of its size
_CACHE_KIB = 256  # it appends, and seldom reads a page again
_SET_ASIDE_EVERY_SECONDS = 600  # at most, or a failing disk would fill up with damaged stores


class _Packed(NamedTuple):
    first_time: int
    last_time: int
    lines: bytes
    terms: str


class Writer:
    """Not thread-safe. After a failure the file is opened again, so the store recovers when the disk does."""

    def __init__(self, settings: Settings, server: str, instance: str, key: bytes | None = None) -> None:
        """Give `key` only if every event of `instance` comes straight from this process's chain, which has that key."""
        self.open_calls = OpenCalls(server, instance)
        self.definitions: dict[str, bytes] = {}
        self._folder: Path = settings.state_dir
        self._server = server
        self._instance = instance
        self._retention = Retention(settings.retention, settings.retention_size, server)
        self._packer = Packer()
        self._batch_seal = BatchSeal([key]) if key else None
        self._rows_job = RowsJob(self._folder, self._retention.max_size)
        self._db: sqlite3.Connection | None = None
        self._presence: Presence | None = None
        self._inode = 0
        self._set_aside_at = float("-inf")
        self._has_compared_keys = False

    def write(self, events: Sequence[Event], lines: Sequence[bytes]) -> None:
        self.write_chunks(chunks_of(events, lines))

    def write_chunks(self, chunks: list[Chunk], busy_seconds: float = BUSY_SECONDS) -> None:
        """Store events, with the pending changes of `open_calls` and `definitions`."""
        batches = [self._pack(batch) for batch in batches_of(chunks)]
        key_id = chunks[0].key_id if chunks else None
        try:
            self._write(batches, key_id, busy_seconds)
        except sqlite3.DatabaseError as error:
            if not is_damage(error) or time.monotonic() - self._set_aside_at < _SET_ASIDE_EVERY_SECONDS:
                raise
            self._start_anew(error)
            self._write(batches, key_id, busy_seconds)

    def take_over(self, busy_seconds: float) -> list[tuple[Event, bytes | None]]:
        """Most starts find no open call, and then do not wait for another writer."""
        if not self._read("SELECT 1 FROM open_calls WHERE server = ? LIMIT 1", busy_seconds):
            return []
        with self._transaction(busy_seconds) as (db, presence):
            return presence.take_over(db, self._server)

    def stored_definitions(self, busy_seconds: float) -> dict[str, bytes]:
        query = "SELECT CAST(tool AS BLOB), CAST(definition AS BLOB) FROM definitions WHERE server = ? AND tool NOTNULL"
        return {tool.decode(errors="replace"): definition for tool, definition in self._read(query, busy_seconds)}

    def close(self) -> None:
        self._rows_job.stop()
        for opened in (self._db, self._presence):
            if opened:
                opened.close()
        self._db = self._presence = None

    def _pack(self, chunks: list[Chunk]) -> _Packed:
        count = sum(chunk.count for chunk in chunks)
        earliest = min(chunk.earliest for chunk in chunks)
        latest = max(chunk.latest for chunk in chunks)
        packed = self._packer.pack([chunk.lines for chunk in chunks], count)
        has_no_gap = chunks[-1].last_seq - chunks[0].first_seq == count - 1  # a full queue drops events
        # Events from a dead instance's journal were read from the disk, where anyone could have changed them.
        are_own = all(chunk.instance == self._instance for chunk in chunks)
        if self._batch_seal and has_no_gap and are_own and count >= _FEWEST_EVENTS_SEALED:
            packed = self._batch_seal.add(packed, earliest, latest)
        terms = index.terms_of_checksums(set(chain.from_iterable(chunk.checksums for chunk in chunks)))
        return _Packed(milliseconds(earliest), milliseconds(latest), packed, terms)

    def _write(self, batches: list[_Packed], key_id: str | None, busy_seconds: float) -> None:
        now = now_ms()
        with self._transaction(busy_seconds) as (db, _):
            if key_id and not self._has_compared_keys:
                self._compare_keys(db, key_id)
            self._retention.expire_by_age(db, now)
            self._insert(db, batches, now)
            self.open_calls.write(db)
            db.executemany(
                "INSERT OR REPLACE INTO definitions VALUES (?, ?, ?, ?)",
                [(self._server, tool, definition, now) for tool, definition in self.definitions.items()],
            )
            self._retention.keep_to_size(db)
        self.open_calls.written()
        self.definitions.clear()
        self._rows_job.written(db, sum(len(batch.lines) for batch in batches))

    def _insert(self, db: sqlite3.Connection, batches: list[_Packed], now: int) -> None:
        insert = "INSERT INTO batches (first_time, last_time, lines) VALUES (?, ?, ?)"
        terms = [(db.execute(insert, batch[:3]).lastrowid or 0, batch.terms) for batch in batches]
        if terms:
            size = sum(len(batch.lines) + len(batch.terms) for batch in batches)
            full = (self._retention.max_size // index.GENERATIONS, self._retention.max_age // index.GENERATIONS)
            index.add(db, terms, size, now, full)

    def _compare_keys(self, db: sqlite3.Connection, key_id: str) -> None:
        """A key file that has lost a digit, or was replaced, still looks like a key."""
        self._has_compared_keys = True
        for (lines,) in db.execute("SELECT lines FROM batches ORDER BY id DESC LIMIT 1").fetchall():
            with contextlib.suppress(ValueError):
                if (earlier := read_stamp(unpack(lines)[-1]).key_id) not in (None, key_id):
                    log.warning(
                        "the audit key has changed from %s to %s. If that was not intended, the key file is damaged or "
                        "was replaced; verifying the earlier records takes the earlier key",
                        earlier,
                        key_id,
                    )

    def _read(self, query_for_server: str, busy_seconds: float) -> list[tuple[bytes, bytes]]:
        """A reader does not wait for a writer."""
        db = open_for_reading(self._folder, busy_seconds)
        if db is None:
            return []
        with contextlib.closing(db):
            return db.execute(query_for_server, (self._server,)).fetchall()

    def _start_anew(self, error: sqlite3.DatabaseError) -> None:
        self._set_aside_at = time.monotonic()
        if self._inode == self._inode_on_disk():  # else another sidecar on this folder has done it
            folder = set_aside(self._folder)
            log.warning("the audit store is damaged (%s). It was moved to %s, and a new one begun", error, folder)

    @contextlib.contextmanager
    def _transaction(self, busy_seconds: float) -> Iterator[tuple[sqlite3.Connection, Presence]]:
        try:
            db = self._connection(busy_seconds)
            with transaction(db):
                self._presence = self._presence or Presence(self._folder, self._instance)
                yield db, self._presence
        except Exception:
            if self._db:
                self._db.close()
            self._db = None
            raise

    def _connection(self, busy_seconds: float) -> sqlite3.Connection:
        inode = self._inode_on_disk()
        if self._inode and self._inode != inode:  # someone has removed or replaced the store
            self.close()
        self._inode = inode
        if self._db is None:
            self._db = open_for_writing(self._folder, busy_seconds)
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self._inode = self._inode_on_disk()
        self._db.execute(f"PRAGMA busy_timeout = {int(busy_seconds * 1000)}")
        return self._db

    def _inode_on_disk(self) -> int:
        try:
            return (self._folder / STORE_FILE).stat().st_ino
        except FileNotFoundError:
            return 0
