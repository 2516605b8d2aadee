"""Adds up blocks by group, as SQL's GROUP BY does for rows."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import count
from operator import or_
from types import EllipsisType
from typing import Any

from mcp_sidecar.model.allocator import reuse_freed_buffers
from mcp_sidecar.store.rows import blocks
from mcp_sidecar.store.rows.blocks import Column, Numbers
from mcp_sidecar.store.rows.conditions import NAMED_RUN_PREFIXES, Conditions
from mcp_sidecar.store.rows.plan import MAX_GROUPS, BlockPart
from mcp_sidecar.store.rows.schema import AGGREGATES, MEASURES, Database
from mcp_sidecar.store.source import Query

# NumPy would start a thread for each core of the machine, for linear algebra that we never use.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

reuse_freed_buffers()  # or a third of a query's time goes on getting each block's memory from the kernel

Array = np.ndarray[Any, np.dtype[Any]]
Key = tuple[Any, ...]

_MAX_TEXT = 100_000_000
# Up to this size, a table of all the numbers finds the distinct ones sooner than sorting does.
_MAX_TABLE = 200_000

_FUNCTIONS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_INT64 = np.iinfo(np.int64)
_BEFORE_ANY_ROW = {"sum": 0, "min": _INT64.max, "max": _INT64.min}


class Groups:
    """The measures of each group. A line is the step's start if there is one, the dimensions, and then the measures."""

    def __init__(self, query: Query, conditions: Conditions) -> None:
        self._query = query
        self._conditions = conditions
        self._measures = [name for name in MEASURES if name != "largest" or "size_bucket" in query.by]
        self._totals = {name: _unset(name, 0) for name in MEASURES}
        self._positions: dict[Key, int] = defaultdict(count().__next__)
        self._known_texts: dict[str, str] = {}
        self._text_size = 0

    @property
    def is_too_large(self) -> bool:
        return len(self._positions) > MAX_GROUPS or self._text_size > _MAX_TEXT

    def add_block(self, db: Database, part: BlockPart) -> None:
        columns = blocks.read(db, part.block, {"time", *self._conditions.columns})
        times = _numbers(columns["time"], np.arange(part.block.rows))
        rows = np.flatnonzero((times >= part.first) & (times <= part.last) & self._meet_conditions(columns, times))
        if not len(rows):
            return
        columns |= blocks.read(db, part.block, {*self._query.by, *self._measures} - columns.keys())
        times = times.take(rows)
        keys, group_of_row = self._group(columns, rows, times)
        positions = self._positions_of(keys)
        position_of_row = positions.take(group_of_row)
        for name in self._measures:
            values = _numbers(columns[name], rows) if name in columns else times
            if name == "largest":  # its texts are in order, so a group's highest number is that of its greatest text
                highest = np.zeros(len(positions), np.int64)
                np.maximum.at(highest, group_of_row, values)
                self._add(name, positions, np.array(_texts(columns[name], highest), object))
            else:
                self._add(name, position_of_row, values)

    def add_lines(self, lines: Sequence[tuple[Any, ...]]) -> None:
        if not lines:
            return
        values = dict(zip(MEASURES, [*zip(*lines, strict=True)][-len(MEASURES) :], strict=True))
        positions = self._positions_of(line[: -len(MEASURES)] for line in lines)
        for name in self._measures:
            self._add(name, positions, np.array(values[name], self._totals[name].dtype))

    def lines(self) -> list[tuple[Any, ...]]:
        return self._lines(np.arange(len(self._positions)))

    def first_lines(self) -> list[tuple[Any, ...]]:
        """In the query's order, up to its limit."""
        query = self._query
        order, last = (self._totals[name][: len(self._positions)] for name in (query.order, "last"))
        chosen = np.lexsort((last, order))[::-1][: query.limit]
        if len(chosen):  # the names decide among those that tie with the last one
            chosen = np.union1d(chosen, np.flatnonzero((order == order[chosen[-1]]) & (last == last[chosen[-1]])))
        names = slice(bool(query.step), -len(MEASURES))
        order_at, last_at = ([*MEASURES].index(name) - len(MEASURES) for name in (query.order, "last"))
        lines = sorted(self._lines(chosen), key=lambda line: (-line[order_at], -line[last_at], line[names]))
        return lines[: query.limit]

    def _meet_conditions(self, columns: Mapping[str, Column], times: Array) -> Array:
        conditions = self._conditions
        meets: Array = np.fmod(times, conditions.sample) == 0 if conditions.sample > 1 else np.full(len(times), True)
        for any_of in conditions.matches:
            meets &= reduce(or_, (_where(columns[name], set(values).__contains__) for name, values in any_of))
        if conditions.named_runs:
            meets &= _where(columns["run"], lambda run: run.startswith(NAMED_RUN_PREFIXES))
        return meets

    def _group(self, columns: Mapping[str, Column], rows: Array, times: Array) -> tuple[Iterable[Key], Array]:
        """The groups of these rows of a block, and for each row the number of its group among those."""
        numbers = {name: _numbers(columns[name], rows) for name in self._query.by}
        if step := self._query.step:
            numbers = {"time": times - np.fmod(times, step)} | numbers  # it rounds as SQL's division does
        examples, group_of_row = _distinct([*numbers.values()], len(rows))
        values = []
        for name, of_rows in numbers.items():
            of_groups = of_rows.take(examples).tolist()
            if columns[name].ends:
                # With one object for each text, keys are equal at a glance.
                texts = _texts(columns[name])
                texts = [*map(self._known_texts.setdefault, texts, texts)] if len(numbers) > 1 else texts
                of_groups = map(texts.__getitem__, of_groups)
                self._text_size += len(columns[name].text)
            values.append(of_groups)
        return zip(*values, strict=True) if values else [()], group_of_row

    def _positions_of(self, keys: Iterable[Key]) -> Array:
        """It makes room for the groups that are new."""
        positions = np.fromiter(map(self._positions.__getitem__, keys), np.int64)
        for name, totals in self._totals.items():
            if len(totals) < len(self._positions):
                self._totals[name] = np.concatenate([totals, _unset(name, len(self._positions) * 2 - len(totals))])
        return positions

    def _add(self, measure: str, positions: Array, values: Array) -> None:
        _FUNCTIONS[AGGREGATES[measure]].at(self._totals[measure], positions, values)

    def _lines(self, positions: Array) -> list[tuple[Any, ...]]:
        keys = list(self._positions)
        measures = zip(*(totals[positions].tolist() for totals in self._totals.values()), strict=True)
        return [keys[position] + values for position, values in zip(positions.tolist(), measures, strict=True)]


def _unset(measure: str, size: int) -> Array:
    if MEASURES[measure] is str:
        return np.full(size, "", object)
    return np.full(size, _BEFORE_ANY_ROW[AGGREGATES[measure]], np.int64)


def _unpacked(numbers: Numbers) -> Array:
    return np.frombuffer(numbers.packed, f"i{numbers.width}")


def _numbers(column: Column, rows: Array) -> Array:
    """A column of one number gives it to every row, since the others are clipped to it."""
    return _unpacked(column.numbers).take(rows, mode="clip").astype(np.int64, copy=False)


def _texts(column: Column, numbers: Array | EllipsisType = ...) -> list[str]:
    assert column.ends
    ends = _unpacked(column.ends)
    starts = np.concatenate([[0], ends[:-1]])
    text = column.text
    return [text[start:end] for start, end in zip(starts[numbers].tolist(), ends[numbers].tolist(), strict=True)]


def _where(column: Column, is_wanted: Callable[[str], bool]) -> Array:
    """For each row of a column of text, or once for all of them."""
    return np.fromiter(map(is_wanted, _texts(column)), bool).take(_unpacked(column.numbers))


def _distinct(columns: Sequence[Array], rows: int) -> tuple[Array, Array]:
    """One row for each combination of values, and for every row the number of its combination."""
    combined = np.zeros(rows, np.int64)
    size = 1
    for column in columns:
        lowest = int(column.min())
        values = int(column.max()) - lowest + 1
        if values == 1:
            continue
        numbers = column - lowest
        if values > _MAX_TABLE:
            numbers, values = _renumbered(numbers, values)
        if size * values > _MAX_TABLE:
            combined, size = _renumbered(combined, size)
        combined = combined * values + numbers
        size *= values
    combined, size = _renumbered(combined, size)
    examples = np.empty(size, np.int64)
    examples[combined] = np.arange(rows)
    return examples, combined


def _renumbered(numbers: Array, size: int) -> tuple[Array, int]:
    """Numbers below `size`, renumbered so that none is unused, and how many that leaves."""
    if size > _MAX_TABLE:
        used, renumbered = np.unique(numbers, return_inverse=True)
        return renumbered, len(used)
    is_used = np.zeros(size, bool)
    is_used[numbers] = True
    used = np.flatnonzero(is_used)
    table = np.empty(size, np.int64)
    table[used] = np.arange(len(used))
    return table[numbers], len(used)
