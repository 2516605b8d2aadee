"""Reads a store on this disk."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store import index
from mcp_sidecar.store.batch_reader import BatchReader
from mcp_sidecar.store.database import open_for_reading, transaction
from mcp_sidecar.store.open_calls import is_running
from mcp_sidecar.store.rows.schema import Database
from mcp_sidecar.store.rows.source import RowSource
from mcp_sidecar.store.source import Filter, Page, Status

if TYPE_CHECKING:
    from mcp_sidecar.store.rows.local import LocalRows

# A page ends at whichever comes first.
_PAGE_BATCHES, _PAGE_RECORDS, _PAGE_BYTES = 200, 500, 1_000_000
_MAX_OPEN_CALLS = 10_000


class LocalStore(RowSource):
    """Each answer is a short transaction of its own, so a long export never holds up the writers' log."""

    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self._folder = folder
        self._rows: LocalRows | None = None
        self._rows_lock = threading.Lock()

    def exists(self) -> bool:
        with self._reading() as db:
            return db is not None

    def page(self, wanted: Filter, cursor: int | None = None, backward: bool = False) -> Page:
        with self._reading() as db:
            if db is None:
                return Page([], 0, more=False)
            newest = db.execute("SELECT coalesce(max(id), 0) FROM batches").fetchone()[0]
            if cursor is None or (cursor > newest and not backward):  # the latter: the store has been replaced
                cursor = _start(db, wanted, newest, backward)
            low, high = (1, cursor - 1) if backward else (cursor + 1, newest)
            batches = _candidates(db, wanted, low, high, backward)
            page = Page([], cursor, more=True, newest=newest)
            read = BatchReader(wanted).read
            size = 0
            for batch in batches:
                query = "SELECT lines FROM batches WHERE id = ? AND last_time >= ? AND first_time <= ?"
                for (packed,) in db.execute(query, (batch, *_span(wanted))).fetchall():
                    records = read(packed, page)
                    page.records += records[:: -1 if backward else 1]
                    size += sum(len(record.line) for record in records)
                page.cursor = batch
                if len(page.records) >= _PAGE_RECORDS or size >= _PAGE_BYTES:
                    return page
            if len(batches) < _PAGE_BATCHES or not _any_beyond(db, wanted, page.cursor, backward):
                page.cursor, page.more = 0 if backward else newest, False
            return page

    @contextlib.contextmanager
    def reading_rows(self) -> Iterator[Database | None]:
        from mcp_sidecar.store.rows.local import LocalRows  # `trace` and `events` start sooner without it

        with self._rows_lock:
            self._rows = self._rows or LocalRows(self._folder)
        try:
            with self._rows.reading() as db:
                yield db
        except (sqlite3.Error, OSError) as error:
            raise UsageError(f"cannot read the audit store in {self._folder}: {error}") from None

    def status(self) -> Status:
        with self._reading() as db:
            if db is None:
                return Status(self.name)
            store_id, first, last = db.execute(
                "SELECT id, (SELECT min(first_time) FROM batches), (SELECT max(last_time) FROM batches) FROM store"
            ).fetchone()
            owners = [owner for (owner,) in db.execute("SELECT DISTINCT owner FROM open_calls")]
            running = {owner for owner in owners if is_running(self._folder, owner)}
            calls = db.execute("SELECT call_id, owner FROM open_calls LIMIT ?", (_MAX_OPEN_CALLS,)).fetchall()
            stranded = [call_id for call_id, owner in calls if owner not in running]
            watched = [call_id for call_id, owner in calls if owner in running]
            return Status(store_id, first, last, stranded, watched if len(calls) < _MAX_OPEN_CALLS else None)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection | None]:
        try:
            db = open_for_reading(self._folder)
            if db is None:
                yield None
                return
            with contextlib.closing(db), transaction(db, "DEFERRED"):
                yield db
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise UsageError(f"cannot read the audit store in {self._folder}: {error}") from None


def _start(db: sqlite3.Connection, wanted: Filter, newest: int, backward: bool) -> int:
    """The cursor just outside the wanted time. Batches are only roughly in order, so `+id` scans the index on time."""
    start: int | None = None
    if backward and wanted.until is not None:
        start = db.execute(
            "SELECT coalesce(max(+id), 0) + 1 FROM batches WHERE first_time <= ?", (wanted.until,)
        ).fetchone()[0]
    elif not backward and wanted.since is not None:
        query = "SELECT coalesce(min(+id) - 1, ?) FROM batches WHERE last_time >= ?"
        start = db.execute(query, (newest, wanted.since)).fetchone()[0]
    return start if start is not None else newest + 1 if backward else 0


def _any_beyond(db: sqlite3.Connection, wanted: Filter, cursor: int, backward: bool) -> bool:
    """Whether a batch past the cursor may still be in the wanted time."""
    if backward and wanted.since is not None:
        query, time = "SELECT 1 FROM batches WHERE last_time >= ? AND +id < ? ORDER BY last_time LIMIT 1", wanted.since
    elif not backward and wanted.until is not None:
        query, time = (
            "SELECT 1 FROM batches WHERE first_time <= ? AND +id > ? ORDER BY first_time DESC LIMIT 1",
            wanted.until,
        )
    else:
        return True
    return db.execute(query, (time, cursor)).fetchone() is not None


def _candidates(db: sqlite3.Connection, wanted: Filter, low: int, high: int, backward: bool) -> list[int]:
    if values := wanted.wanted():
        return index.find(db, values, low, high, backward=backward, limit=_PAGE_BATCHES)
    order = "DESC" if backward else "ASC"
    rows = db.execute(
        f"SELECT id FROM batches WHERE id BETWEEN ? AND ? ORDER BY id {order} LIMIT ?", (low, high, _PAGE_BATCHES)
    )
    return [batch for (batch,) in rows]


def _span(wanted: Filter) -> tuple[int, int]:
    return -(2**62) if wanted.since is None else wanted.since, 2**62 if wanted.until is None else wanted.until
