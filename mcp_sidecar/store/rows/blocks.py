"""Blocks: a copy of the rows by column, from which any filter and grouping is added up much faster than in SQL.

Each block has all the rows of a stretch of time. The stretches follow each other without a gap, and the rows after the
last have no block yet. When a block's rows change it loses its columns, and SQL answers until it is built again.
"""

import contextlib
import zlib
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate, count, islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from mcp_sidecar.counting.rows import DIMENSIONS
from mcp_sidecar.model.clock import FOREVER, SECOND
from mcp_sidecar.store.rows.schema import (
    BLOCK_COLUMNS,
    BLOCKS,
    MEASURES_OF_A_ROW,
    ROWS,
    Database,
    placeholders,
    quoted,
)

ROWS_IN_A_BLOCK = 16_384
# The SQL for each column. The measures `first` and `last` are both the time.
COLUMNS = {name: f'"{name}"' for name in ("time", *DIMENSIONS)} | {
    name: sql for name, sql in MEASURES_OF_A_ROW.items() if name not in ("first", "last")
}

# Most calls have ended by then. A later ending means that its block is built again.
_SETTLED_AFTER = 10 * SECOND
# Rows that all have the same time, or that are full of long names, are left to SQL. This bounds the memory.
_MAX_ROWS = 100_000
_MAX_TEXT = 4_000_000
_ROWS_AT_ONCE = 1024


class Block(NamedTuple):
    first: int
    last: int
    rows: int  # 0 if it has no columns
    first_row_time: int
    last_ended: int

    def estimated_rows(self, first: int, last: int) -> float:
        """In that part of its stretch."""
        return self.rows * (last - max(first, self.first_row_time) + 1) / (self.last - self.first_row_time + 1)


class Numbers(Struct, array_like=True):
    """Signed, and in the machine's byte order."""

    packed: bytes
    width: int


class Column(Struct, array_like=True):
    """A number for each row, or just one if all are the same. Compression would double a query's time."""

    numbers: Numbers
    # In a column of text, its distinct values in order, and where each ends. A row's number is a position in these.
    text: str = ""
    ends: Numbers | None = None


class DamagedBlock(Exception):
    """SQLite does not notice damage inside a large value."""


_decode = msgspec.msgpack.Decoder(Column).decode


def between(db: Database, first: int, last: int, limit: int) -> list[Block]:
    """Those that have columns, in order."""
    sql = f'SELECT {quoted(Block._fields)} FROM {BLOCKS.name} WHERE "last" >= ? AND "first" <= ? AND "rows" > 0'
    return [Block(*values) for values in db.execute(f'{sql} ORDER BY "last" LIMIT ?', (first, last, limit))]


def read(db: Database, block: Block, names: Collection[str]) -> dict[str, Column]:
    """Raises DamagedBlock."""
    sql = f"SELECT name, checksum, packed FROM {BLOCK_COLUMNS.name} WHERE block = ? AND name IN"
    found = db.execute(f"{sql} ({placeholders([*names])})", (block.last, *names))
    if any(zlib.crc32(packed) != checksum for _, checksum, packed in found):
        raise DamagedBlock
    return {name: _decode(packed) for name, _, packed in found}


def mark_changed(db: Database, times: Sequence[int]) -> None:
    """Rows with these times, which are in order, have been added or removed."""
    sql = f'SELECT "first", "last" FROM {BLOCKS.name} WHERE "last" >= ? AND "first" <= ? AND stale = 0'
    for first, last in db.execute(sql, (times[0], times[-1])):
        if times[bisect_left(times, first)] <= last:
            mark_period_changed(db, first, last)


def mark_period_changed(db: Database, first: int, last: int) -> None:
    """The blocks that it touches become one, so that few remain where rows were removed."""
    touched = f'FROM {BLOCKS.name} WHERE "last" >= ? AND "first" <= ?'
    ((first, last),) = db.execute(f'SELECT min("first"), max("last") {touched}', (first, last))
    if first is not None:
        db.execute(f"DELETE FROM {BLOCK_COLUMNS.name} WHERE block BETWEEN ? AND ?", (first, last))
        db.execute(f'DELETE FROM {BLOCKS.name} WHERE "last" BETWEEN ? AND ?', (first, last))
        _add(db, Block(first, last, 0, first, 0), is_stale=True)


def next_to_build(db: Database, now: int) -> tuple[int, int] | None:
    """The first and last time of a block that is due."""
    if stale := db.execute(f'SELECT "first", "last" FROM {BLOCKS.name} WHERE stale = 1 ORDER BY "last" LIMIT 1'):
        first, last = stale[0]
        has_grown = _time_of_row(db, first, last, ROWS_IN_A_BLOCK * 3 // 2) is not None
        end = _time_of_row(db, first, last, ROWS_IN_A_BLOCK) if has_grown else last
    else:
        ((newest,),) = db.execute(f'SELECT max("last") FROM {BLOCKS.name}')
        first = -FOREVER if newest is None else newest + 1
        end = _time_of_row(db, first, now - _SETTLED_AFTER, ROWS_IN_A_BLOCK)
    return None if end is None else (first, end)


def build_next(db: Database, now: int) -> bool:
    """Call it inside a write transaction. Returns whether a block was due."""
    stretch = next_to_build(db, now)
    if stretch is None:
        return False
    first, last = stretch
    db.execute(f'DELETE FROM {BLOCKS.name} WHERE "last" = ?', (last,))
    db.execute(f'UPDATE {BLOCKS.name} SET "first" = ? WHERE stale = 1 AND "first" = ?', (last + 1, first))
    columns = _Columns()
    if columns.fill(db, first, last):
        packed = {name: columns.packed(name) for name in COLUMNS}
        db.insert(BLOCK_COLUMNS, [(last, name, zlib.crc32(data), data) for name, data in packed.items()])
        times = columns.numbers["time"]
        _add(db, Block(first, last, len(times), min(times), columns.last_ended), is_stale=False)
    else:
        _add(db, Block(first, last, 0, first, 0), is_stale=False)
    return True


def _add(db: Database, block: Block, is_stale: bool) -> None:
    db.execute(f"INSERT INTO {BLOCKS.name} VALUES (?, ?, ?, ?, ?, ?)", (*block, int(is_stale)))


def _time_of_row(db: Database, first: int, last: int, number: int) -> int | None:
    sql = f'SELECT "time" FROM {ROWS.name} WHERE "time" BETWEEN ? AND ? ORDER BY "time" LIMIT 1 OFFSET ?'
    found = db.execute(sql, (first, last, number - 1))
    return found[0][0] if found else None


class _Columns:
    """Gathers a block. It does without NumPy, which the process that derives the rows then seldom has to import."""

    def __init__(self) -> None:
        self.numbers: dict[str, list[int]] = {name: [] for name in COLUMNS}
        self.last_ended = 0
        self._text_size = 0
        self._positions: dict[str, dict[str, int]] = {
            name: defaultdict(count().__next__)
            for name in COLUMNS
            if name == "largest" or ROWS.columns.get(name) is str
        }

    def fill(self, db: Database, first: int, last: int) -> bool:
        """False if the stretch has no rows, or too much for a block."""
        selected = ", ".join(f'{sql} AS "{name}"' for name, sql in COLUMNS.items())
        sql = (
            f"SELECT {selected}, ended, serial FROM {ROWS.name}"
            f' WHERE ("time", serial) > (?, ?) AND "time" BETWEEN ? AND ? ORDER BY "time", serial LIMIT {_ROWS_AT_ONCE}'
        )
        time = first
        serial = -1
        while len(self.numbers["time"]) <= _MAX_ROWS and self._text_size <= _MAX_TEXT:
            *columns, endings, serials = db.columns([*COLUMNS, "ended", "serial"], sql, (time, serial, time, last))
            if not serials:
                return bool(self.numbers["time"])
            for name, values in zip(COLUMNS, columns, strict=True):
                self._extend(name, values)
            self.last_ended = max(self.last_ended, *endings)
            time, serial = max(zip(columns[0], serials, strict=True))
        return False

    def packed(self, name: str) -> bytes:
        numbers = self.numbers[name]
        if numbers.count(numbers[0]) == len(numbers):
            numbers = numbers[:1]
        positions = self._positions.get(name)
        if positions is None:
            return msgspec.msgpack.encode(Column(_narrowest(numbers)))
        texts = sorted(positions)
        in_order = [0] * len(texts)
        for position, text in enumerate(texts):
            in_order[positions[text]] = position
        ends = _narrowest([*accumulate(map(len, texts))])
        return msgspec.msgpack.encode(Column(_narrowest([*map(in_order.__getitem__, numbers)]), "".join(texts), ends))

    def _extend(self, name: str, values: list[Any]) -> None:
        positions = self._positions.get(name)
        if positions is None:
            self.numbers[name] += values
            return
        known = len(positions)
        if values[0] == values[-1] and values.count(values[0]) == len(values):  # as in half of the columns
            self.numbers[name] += [positions[values[0]]] * len(values)
        else:
            self.numbers[name] += map(positions.__getitem__, values)
        self._text_size += sum(map(len, islice(reversed(positions), len(positions) - known)))


def _narrowest(numbers: list[int]) -> Numbers:
    for type_code in "bhi":
        with contextlib.suppress(OverflowError):
            packed = array(type_code, numbers)
            return Numbers(packed.tobytes(), packed.itemsize)
    return Numbers(array("q", numbers).tobytes(), 8)
