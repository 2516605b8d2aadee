"""Adds up blocks by group, as SQL's GROUP BY does for rows."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from mcp_sidecar.store.rows import blocks
from mcp_sidecar.store.rows.blocks import Column
from mcp_sidecar.store.rows.conditions import NAMED_RUN_PREFIXES, Conditions
from mcp_sidecar.store.rows.plan import MAX_GROUPS, BlockPart
from mcp_sidecar.store.rows.schema import AGGREGATES, MEASURES, Database
from mcp_sidecar.store.source import Query

# NumPy would start a thread for each core of the machine, for linear algebra that we never use.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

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
        self._positions: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
        self._text_size = 0

    @property
    def is_too_large(self) -> bool:
        return len(self._positions) > MAX_GROUPS or self._text_size > _MAX_TEXT

    def add_block(self, db: Database, part: BlockPart) -> None:
        columns = blocks.read(db, part.block, {"time", *self._conditions.columns})
        times = _numbers(columns["time"]).astype(np.int64)
        rows = np.flatnonzero((times >= part.first) & (times <= part.last) & self._meet_conditions(columns, times))
        if not len(rows):
            return
        columns |= blocks.read(db, part.block, {*self._query.by, *self._measures} - columns.keys())
        times = times[rows]
        dimensions = [(_numbers(columns[name])[rows], columns[name].texts) for name in self._query.by]
        if step := self._query.step:
            dimensions.insert(0, (times - np.fmod(times, step), None))  # it rounds as SQL's division does
        examples, group_of_row = _distinct([numbers for numbers, _ in dimensions], len(rows))
        keys = [_values(numbers[examples], texts) for numbers, texts in dimensions]
        self._text_size += sum(sum(map(len, texts)) for _, texts in dimensions if texts)
        positions = self._positions_of(zip(*keys, strict=True) if keys else [()])[group_of_row]
        measures = {name: _numbers(columns[name])[rows].astype(np.int64) for name in self._measures if name in columns}
        largest = measures.pop("largest", None)
        self._add(positions, measures | {"first": times, "last": times})
        if largest is not None:  # text is slow to compare, and only a group's largest results so far can count
            can_count = measures["max_result_bytes"] == self._totals["max_result_bytes"][positions]
            texts = _values(largest[can_count], columns["largest"].texts)
            self._add(positions[can_count], {"largest": np.array(texts, object)})

    def add_lines(self, lines: Sequence[tuple[Any, ...]]) -> None:
        if not lines:
            return
        values = dict(zip(MEASURES, [*zip(*lines, strict=True)][-len(MEASURES) :], strict=True))
        measures = {name: np.array(values[name], self._totals[name].dtype) for name in self._measures}
        self._add(self._positions_of(line[: -len(MEASURES)] for line in lines), measures)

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
            meets &= np.any([_where(columns[name], set(values).__contains__) for name, values in any_of], axis=0)
        if conditions.named_runs:
            meets &= _where(columns["run"], lambda run: run.startswith(NAMED_RUN_PREFIXES))
        return meets

    def _positions_of(self, keys: Iterable[tuple[Any, ...]]) -> Array:
        return np.fromiter(map(self._positions.__getitem__, keys), np.int64)

    def _add(self, positions: Array, measures: Mapping[str, Array]) -> None:
        for name, totals in self._totals.items():
            if len(totals) < len(self._positions):
                self._totals[name] = np.concatenate([totals, _unset(name, len(self._positions) * 3 // 2 - len(totals))])
        for name, values in measures.items():
            _FUNCTIONS[AGGREGATES[name]].at(self._totals[name], positions, values)

    def _lines(self, positions: Array) -> list[tuple[Any, ...]]:
        keys = list(self._positions)
        measures = zip(*(totals[positions].tolist() for totals in self._totals.values()), strict=True)
        return [keys[position] + values for position, values in zip(positions.tolist(), measures, strict=True)]


def _unset(measure: str, size: int) -> Array:
    if MEASURES[measure] is str:
        return np.full(size, "", object)
    return np.full(size, _BEFORE_ANY_ROW[AGGREGATES[measure]], np.int64)


def _numbers(column: Column) -> Array:
    return np.frombuffer(column.numbers, f"i{column.width}")


def _values(numbers: Array, texts: list[str] | None) -> list[Any]:
    return [*numbers.tolist()] if texts is None else [*map(texts.__getitem__, numbers.tolist())]


def _where(column: Column, is_wanted: Callable[[str], bool]) -> Array:
    """For each row of a column of text."""
    return np.fromiter(map(is_wanted, column.texts or ()), bool)[_numbers(column)]


def _distinct(columns: Sequence[Array], rows: int) -> tuple[Array, Array]:
    """One row for each combination of values, and for every row the number of its combination."""
    combined = np.zeros(rows, np.int64)
    size = 1
    for column in columns:
        lowest = int(column.min())
        values = int(column.max()) - lowest + 1
        if values == 1:
            continue
        numbers = column.astype(np.int64) - lowest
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
