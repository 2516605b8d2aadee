"""The rows' tables in SQLite."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from mcp_sidecar.store.rows.schema import ROWS, Table, placeholders, quoted

_TYPES = {str: "TEXT", int: "INTEGER", bytes: "BLOB"}


class SqliteDatabase:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def columns(self, names: Sequence[str], sql: str, parameters: Sequence[Any]) -> list[list[Any]]:
        arrays = ", ".join(f'json_group_array("{name}")' for name in names)
        return list(map(msgspec.json.decode, self.execute(f"SELECT {arrays} FROM ({sql})", parameters)[0]))

    def insert(self, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(f"INSERT INTO {table.name} VALUES ({placeholders([*table.columns])})", rows)

    def create(self, table: Table) -> None:
        columns = ", ".join(f'"{name}" {_TYPES[kind]}' for name, kind in table.columns.items())
        definition = f"({columns}, PRIMARY KEY ({quoted(table.key)})) WITHOUT ROWID" if table.key else f"({columns})"
        self.connection.execute(f"CREATE TABLE IF NOT EXISTS {table.name} {definition}")

    def delete_rows_before(self, time: int) -> None:
        self.connection.execute(f'DELETE FROM {ROWS.name} WHERE "time" < ?', (time,))
