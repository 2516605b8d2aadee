"""The `Database` of the rows, on one PostgreSQL connection. Large tables have a partition for each week."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from operator import itemgetter
from typing import Any

import msgspec
import psycopg

from mcp_sidecar.model.clock import DAY, now_ms
from mcp_sidecar.store.rows.schema import ROWS, Table, quoted

WEEK = 7 * DAY
# A sender chooses its records' times. Those outside this window share one partition, so it cannot make thousands.
_WEEKS_BACK = 160
_WEEKS_AHEAD = 1

_TYPES = {int: "int8", str: "text", bytes: "bytea", list: "int4[]"}

# PostgreSQL's text cannot hold NUL, and a name from traffic can. This escape is reversible, and keeps the sort order.
_ESCAPES = {0: "\1\1", 1: "\1\2"}
_ESCAPED = re.compile("\1(.)")


class PostgresDatabase:
    def __init__(self, connection: psycopg.Connection[tuple[Any, ...]], time_columns: dict[str, str]) -> None:
        """`time_columns` names the tables to partition besides ROWS, and the column to do it by."""
        self.connection = connection
        self._time_columns = time_columns | {ROWS.name: "time"}

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        numbers = count(1)
        with psycopg.RawCursor(self.connection) as cursor:
            cursor.execute(
                re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode(), _escaped(parameters), binary=True
            )
            return [_unescaped(row) for row in cursor.fetchall()] if cursor.description else []

    def columns(self, names: Sequence[str], sql: str, parameters: Sequence[Any]) -> list[list[Any]]:
        # This takes half the time of json_agg.
        arrays = ", ".join(f"""coalesce(array_to_json(array_agg("{name}"))::text, '[]')""" for name in names)
        return [
            list(_unescaped(msgspec.json.decode(array))) if "\\u0001" in array else msgspec.json.decode(array)
            for array in self.execute(f"SELECT {arrays} FROM ({sql}) AS found", parameters)[0]
        ]

    def insert(self, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        if not rows:
            return
        if column := self._time_columns.get(table.name):
            at = list(table.columns).index(column)
            self._add_partitions(table.name, {row[at] // WEEK for row in rows})
        texts_of = itemgetter(*(at for at, kind in enumerate(table.columns.values()) if kind is str))
        statement = f"COPY {table.name} FROM STDIN (FORMAT BINARY)"
        with self.connection.cursor() as cursor, cursor.copy(statement.encode()) as copy:
            copy.set_types([_TYPES[kind] for kind in table.columns.values()])
            for row in rows:
                text = "".join(texts_of(row))
                copy.write_row(_escaped(row) if "\0" in text or "\1" in text else row)

    def create(self, table: Table) -> None:
        parts = [
            f'"{name}" {_TYPES[kind]}' + (' COLLATE "C"' if kind is str else "") for name, kind in table.columns.items()
        ]
        column = self._time_columns.get(table.name)
        if table.key:
            # A partitioned table's key must hold the column that it is partitioned by.
            parts.append(f"PRIMARY KEY ({quoted(dict.fromkeys([*table.key, *([column] if column else [])]))})")
        definition = f"CREATE TABLE IF NOT EXISTS {table.name} ({', '.join(parts)})"
        if column:
            self.execute(f'{definition} PARTITION BY RANGE ("{column}")')
            self.execute(f"CREATE TABLE IF NOT EXISTS {table.name}_other PARTITION OF {table.name} DEFAULT")
        else:
            self.execute(definition)

    def delete_rows_before(self, time: int) -> None:
        self.drop_partitions_before(ROWS.name, time)
        self.execute(f'DELETE FROM {ROWS.name} WHERE "time" < ?', (time,))

    def drop_partitions_before(self, table: str, time: int) -> None:
        for week in self._weeks(table):
            if (week + 1) * WEEK <= time:
                self.execute(f"DROP TABLE {table}_week_{week:d}")

    def _weeks(self, table: str) -> set[int]:
        query = "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = ?::regclass"
        suffixes = (name.rpartition("_")[2] for (name,) in self.execute(query, (table,)))
        return {int(suffix) for suffix in suffixes if suffix.isdecimal()}

    def _add_partitions(self, table: str, weeks: set[int]) -> None:
        this_week = now_ms() // WEEK
        for week in weeks - self._weeks(table):
            if not this_week - _WEEKS_BACK <= week <= this_week + _WEEKS_AHEAD:
                continue
            partition = f"{table}_week_{week:d}"
            start = week * WEEK
            in_week = f'"{self._time_columns[table]}" BETWEEN {start:d} AND {start + WEEK - 1:d}'
            self.execute(f"CREATE TABLE {partition} (LIKE {table})")
            # Records from a clock that ran ahead may be waiting for this week to come.
            self.execute(
                f"WITH early AS (DELETE FROM {table}_other WHERE {in_week} RETURNING *)"
                f" INSERT INTO {partition} SELECT * FROM early"
            )
            self.execute(
                f"ALTER TABLE {table} ATTACH PARTITION {partition} FOR VALUES FROM ({start:d}) TO ({start + WEEK:d})"
            )


def _escaped(values: Sequence[Any]) -> list[Any]:
    return [value.translate(_ESCAPES) if type(value) is str else value for value in values]


def _unescaped(row: tuple[Any, ...]) -> tuple[Any, ...]:
    if not any(type(value) is str and "\1" in value for value in row):
        return row
    return tuple(
        _ESCAPED.sub(lambda match: chr(ord(match[1]) - 1), value) if type(value) is str else value for value in row
    )
