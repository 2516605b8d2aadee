"""Lines in bulk, as verifying and exporting read them."""

import contextlib
import math
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.database import open_for_reading
from mcp_sidecar.store.packing import unpack

_BATCHES_A_QUERY = 200
_TYPICAL_COMPRESSION = 8


@dataclass
class Batch:
    """Lines that each hold one event. A subclass may keep them in another form, and is unpacked where it is checked."""

    source: str
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def lines(self) -> list[bytes]:
        """Raises ValueError if the batch is damaged."""
        return self.data.split(b"\n")

    def events_in(self, line: bytes) -> tuple[Sequence[bytes], tuple[str, str] | None]:
        """The JSON of each event on a line, and the kind and message of a problem with the rest of the line."""
        return [line], None

    def where(self, index: int) -> str:
        return self.source


@dataclass
class StoredBatch(Batch):
    """A row of the store. Its times are not sealed, and decide whether `--since` and `--until` look inside."""

    id: int
    first_time: int
    last_time: int

    @property
    def size(self) -> int:
        return len(self.data) * _TYPICAL_COMPRESSION

    def lines(self) -> list[bytes]:
        return unpack(self.data)

    def where(self, index: int) -> str:
        return f"{self.source}, batch {self.id}"


def stored_batches(folder: Path) -> Iterator[StoredBatch]:
    """The batches that are there now, oldest first. Each query is short, so it never holds up the writers' log."""
    query = """
        SELECT CAST(lines AS BLOB), id, CAST(first_time AS INTEGER), CAST(last_time AS INTEGER)
        FROM batches WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"""
    with _reading(folder) as db:
        if db is None:
            return
        (newest,) = db.execute("SELECT coalesce(max(id), 0) FROM batches").fetchone()
        last_read = -math.inf  # we number from 1, but readers would also show a row that someone put before that
        while rows := db.execute(query, (last_read, newest, _BATCHES_A_QUERY)).fetchall():
            yield from (StoredBatch(str(folder), *row) for row in rows)
            last_read = rows[-1][1]


def has_expired_records(folder: Path) -> bool:
    """Whether retention has removed anything. Batches are numbered from 1, and go from the old end."""
    query = "SELECT 1 FROM sqlite_sequence WHERE name = 'batches' AND NOT EXISTS (SELECT 1 FROM batches WHERE id = 1)"
    with _reading(folder) as db:
        return db is not None and db.execute(query).fetchone() is not None


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[sqlite3.Connection | None]:
    try:
        db = open_for_reading(folder)
        with contextlib.closing(db) if db else contextlib.nullcontext():
            yield db
    except (sqlite3.Error, OSError) as error:
        raise UsageError(f"cannot read the audit store in {folder}: {error}") from None
