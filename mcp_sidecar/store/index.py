"""Which batches hold a value.

A B-tree over random ids would rewrite a page for each id. FTS5 writes sorted runs and merges them later, which is many
times cheaper. It cannot forget cheaply, though, so the index is a series of tables, each dropped whole once its batches
have expired. Terms are checksums: the index holds no text from traffic, and a reader checks each hit.
"""

import sqlite3
import struct
import zlib
from array import array
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any, Final

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.getter import getter_of

ID_FIELDS: Final = ("trace_id", "exchange_trace_id", "call_id", "request_id", "run_id", "session_ref", "task_ref")
FACET_FIELDS: Final = (
    "event",
    "server",
    "release",
    "tool",
    "subject",
    "tenant",
    "client",
    "outcome",
    "reason",
    "error_ref",
)

# Roughly how many tables a full store has.
GENERATIONS: Final = 16

_checksum: Final = zlib.crc32
_indexed_values: Final = getter_of(ID_FIELDS + FACET_FIELDS)


def checksums_of(events: Iterable[Event]) -> "array[int]":
    values = set[str]()
    previous: tuple[Any, ...] = (None,) * (len(ID_FIELDS) + len(FACET_FIELDS))
    for event in events:
        current = _indexed_values(event)
        for index, value in enumerate(current):
            if value is not previous[index] and value is not None:  # most are the very objects of the event before
                values.add(value)
        previous = current
    return array("I", [_checksum(value.encode()) for value in values])


def terms_of_checksums(checksums: Collection[int]) -> str:
    return struct.pack(f">{len(checksums)}I", *checksums).hex(" ", 4)


def terms_of_values(values: Collection[str]) -> str:
    return terms_of_checksums([_checksum(value.encode()) for value in values])


def terms_of(events: Iterable[Event]) -> str:
    return terms_of_checksums(checksums_of(events))


def add(db: sqlite3.Connection, terms: Sequence[tuple[int, str]], size: int, now: int, full: tuple[int, int]) -> None:
    """Index batches of `size` bytes in all. `full` is the bytes and the age in ms at which a table takes no more."""
    newest = db.execute("SELECT first_batch, bytes, created FROM generations ORDER BY 1 DESC LIMIT 1").fetchone()
    if newest and newest[1] < full[0] and abs(now - newest[2]) < full[1]:
        table = newest[0]
        db.execute("UPDATE generations SET bytes = bytes + ? WHERE first_batch = ?", (size, table))
    else:
        table = terms[0][0]
        db.execute("INSERT INTO generations VALUES (?, ?, ?)", (table, now, size))
        db.execute(
            f"CREATE VIRTUAL TABLE terms_{table:d} USING fts5(t, content='', detail=none, columnsize=0, tokenize=ascii)"
        )
        # Merge less often than by default: a term is rewritten at each merge, and most are never looked up.
        db.execute(f"INSERT INTO terms_{table:d} (terms_{table:d}, rank) VALUES ('automerge', 12)")
    db.executemany(f"INSERT INTO terms_{table:d} (rowid, t) VALUES (?, ?)", terms)


def drop_expired(db: sqlite3.Connection) -> None:
    oldest = db.execute("SELECT min(id) FROM batches").fetchone()[0]
    for table, end in _tables(db):
        if oldest is None or end <= oldest:
            db.execute(f"DROP TABLE terms_{table:d}")
            db.execute("DELETE FROM generations WHERE first_batch = ?", (table,))


def find(
    db: sqlite3.Connection, wanted: Iterable[Collection[str]], low: int, high: int, *, backward: bool, limit: int
) -> list[int]:
    """The batches from `low` to `high` that may hold one value of each collection in `wanted`."""
    match = " AND ".join(f"({terms_of_values(values).replace(' ', ' OR ')})" for values in wanted)
    found: list[int] = []
    for table, end in sorted(_tables(db), reverse=backward):
        if table <= high and end > low and len(found) < limit:
            rows = db.execute(
                f"SELECT rowid FROM terms_{table:d}(?) WHERE rowid BETWEEN ? AND ?"
                f" ORDER BY rowid {'DESC' if backward else 'ASC'} LIMIT ?",
                (match, low, high, limit - len(found)),
            )
            found += (batch for (batch,) in rows)
    return found


def _tables(db: sqlite3.Connection) -> list[tuple[int, int]]:
    """Each table's first batch, which names it, and the next one's."""
    firsts = [first for (first,) in db.execute("SELECT first_batch FROM generations ORDER BY 1")]
    return list(pairwise([*firsts, 2**63]))
