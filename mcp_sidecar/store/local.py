"""Reads a store on this disk."""

import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.store import counts, index
from mcp_sidecar.store.counts import Count, CountQuery
from mcp_sidecar.store.database import open_for_reading, transaction
from mcp_sidecar.store.packing import unpack
from mcp_sidecar.store.source import Filter, OpenCall, Page, Record, Status

# A page ends at whichever comes first.
_PAGE_BATCHES, _PAGE_RECORDS, _PAGE_BYTES = 200, 500, 1_000_000
_OPEN_CALLS_LISTED = 100
_SIEVED_VALUES = 6
_Sieve = Callable[[bytes], object]
_decode = msgspec.json.Decoder(Event).decode


class LocalStore:
    """Each answer is a short transaction of its own, so a long export never holds up the writers' log."""

    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self._folder = folder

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
            matches, sieves, size = wanted.matcher(), _sieves(wanted), 0
            for batch in batches:
                for record in _read(db, batch, wanted, sieves, page)[:: -1 if backward else 1]:
                    if matches(record.event):
                        page.records.append(record)
                        size += len(record.line)
                page.cursor = batch
                if len(page.records) >= _PAGE_RECORDS or size >= _PAGE_BYTES:
                    return page
            if len(batches) < _PAGE_BATCHES or not _any_beyond(db, wanted, page.cursor, backward):
                page.cursor, page.more = 0 if backward else newest, False
            return page

    def counts(self, query: CountQuery) -> list[Count]:
        with self._reading() as db:
            return counts.select(db, query) if db else []

    def status(self) -> Status:
        with self._reading() as db:
            if db is None:
                return Status(self.name)
            store_id, first, last = db.execute(
                "SELECT id, (SELECT min(first_time) FROM batches), (SELECT max(last_time) FROM batches) FROM store"
            ).fetchone()
            by_age = "SELECT * FROM (SELECT started, state, since FROM open_calls ORDER BY since {} LIMIT ?1)"
            listed = db.execute(f"{by_age.format('ASC')} UNION {by_age.format('DESC')}", (_OPEN_CALLS_LISTED,))
            open_calls = [OpenCall(_decode(started), state, since) for started, state, since in listed]
            by_state = dict(db.execute("SELECT state, count(*) FROM open_calls GROUP BY state"))
            return Status(store_id, first, last, by_state, open_calls)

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


def _read(db: sqlite3.Connection, batch: int, wanted: Filter, sieves: list[_Sieve], page: Page) -> list[Record]:
    query = "SELECT lines FROM batches WHERE id = ? AND last_time >= ? AND first_time <= ?"
    row = db.execute(query, (batch, *_span(wanted))).fetchone()
    try:
        lines = unpack(row[0]) if row else []
    except ValueError:
        page.damaged += 1
        return []
    for sieve in sieves:
        lines = list(filter(sieve, lines))
    records = []
    for line in lines:
        try:
            records.append(Record(_decode(line), line))
        except ValueError:
            page.damaged += 1
    return records


def _sieves(wanted: Filter) -> list[_Sieve]:
    """Searching a line for a few values is several times quicker than decoding it."""
    few = sorted((values for values in wanted.wanted() if len(values) <= _SIEVED_VALUES), key=len)
    return [
        re.compile(b"|".join(re.escape(msgspec.json.encode(value)[1:]) for value in values)).search for values in few
    ]


def _span(wanted: Filter) -> tuple[int, int]:
    return -(2**62) if wanted.since is None else wanted.since, 2**62 if wanted.until is None else wanted.until
