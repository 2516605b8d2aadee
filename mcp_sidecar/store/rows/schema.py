"""The tables behind the reports, and the little that they need of a database."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from mcp_sidecar.counting.rows import SUMS, Row
from mcp_sidecar.model.clock import DAY, HOUR, MINUTE


class Table(NamedTuple):
    name: str
    columns: Mapping[str, type]  # `str`, `int` or `bytes`, never null
    key: tuple[str, ...] = ()


class Database(Protocol):
    """One connection. The caller opens the transactions, and lets only one at a time write these tables."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """`?` stands for a parameter. Returns the statement's rows, if it has any."""

    def columns(self, names: Sequence[str], sql: str, parameters: Sequence[Any]) -> list[list[Any]]:
        """These columns of a query's rows, each as a list. It takes half the time of fetching the rows."""

    def insert(self, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        """Many rows at once, each with every column in order. An `int` column may be given a `bool`."""

    def create(self, table: Table) -> None:
        """If it does not exist. Text must sort by code point."""

    def delete_rows_before(self, time: int) -> None:
        """From ROWS, which a database may keep in partitions by time."""


class Rollup(NamedTuple):
    """The totals of slots of time, by some dimensions."""

    name: str
    dimensions: tuple[str, ...]
    min_rows: int  # of a slot that has it
    widths: tuple[int, ...]
    is_small: bool = True  # then every day has it, however quiet
    is_last_resort: bool = False  # it is read only if the groups are too many to add up from blocks

    @property
    def table(self) -> Table:
        columns = {"width": int, "start": int} | {name: ROWS.columns[name] for name in self.dimensions}
        return Table(f"totals_by_{self.name}", columns | MEASURES)

    def covers(self, width: int, rows: int) -> bool:
        return (width == DAY and self.is_small) or (width in self.widths and rows >= self.min_rows)


# Each is a multiple of the one before.
WIDTHS = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY)
MEASURES: dict[str, type] = {
    **dict.fromkeys((*SUMS, "max_server_us", "max_result_bytes", "repeats", "first", "last"), int),
    "largest": str,
}
AGGREGATES = {name: "sum" if name in SUMS else "min" if name == "first" else "max" for name in MEASURES}
# A size with this added has a fixed number of digits, so the greatest "size, then id" text names the largest call.
SIZE_OFFSET = 10**12
_MEAN_RESULT_BYTES = "CASE WHEN sized > 1 THEN result_bytes / sized ELSE result_bytes END"
# The SQL for what one row gives each measure.
MEASURES_OF_A_ROW = {name: f'"{name}"' for name in MEASURES} | {
    "max_server_us": "CASE WHEN timed > 0 THEN server_us / timed ELSE 0 END",
    "max_result_bytes": _MEAN_RESULT_BYTES,
    "first": '"time"',
    "last": '"time"',
    "largest": f"CAST({SIZE_OFFSET} + {_MEAN_RESULT_BYTES} AS TEXT) || id",
}

ROWS = Table(
    "activity",
    {name: type(getattr(Row(), name)) for name in Row.__struct_fields__} | {"serial": int},
    key=("time", "serial"),
)
LONE_ENDING = "findable = 1 AND kind = 'call' AND has_start = 0"
# The slots that have rows. `last_ended` is the latest ending among them, and `summarised` says that the slot's
# roll-ups agree with its rows.
SLOTS = Table("slots", dict.fromkeys(("width", "start", "rows", "last_ended", "summarised"), int), ("width", "start"))
COUNTERS = Table("counters", {"name": str, "value": int}, ("name",))
# See blocks.py. A column's `block` is its block's `last`.
BLOCKS = Table(
    "blocks", dict.fromkeys(("first", "last", "rows", "first_row_time", "last_ended", "stale"), int), ("last",)
)
BLOCK_COLUMNS = Table("block_columns", {"block": int, "name": str, "checksum": int, "packed": bytes})

_SERVER = ("kind", "server", "release")
_TOOL = (*_SERVER, "tool")
_VERDICT = ("event", "method", "outcome", "reason", "error_ref", "error_summary", "detail")
_CLIENT = ("client", "client_version", "protocol_version", "transport", "capabilities")
_CALLER = ("kind", "server", "client", "tenant", "subject", "outcome", "reason")
# A query takes the first that has every dimension it needs, so the smaller ones come first.
ROLLUPS = (
    Rollup("server_outcome", (*_SERVER, "event", "outcome", "reason"), 1000, WIDTHS),
    Rollup("server_latency", (*_SERVER, "time_bucket"), 1000, WIDTHS),
    Rollup("outcome", (*_TOOL, *_VERDICT), 1000, WIDTHS),
    Rollup("latency", (*_TOOL, "time_bucket"), 1000, WIDTHS),
    Rollup("size", (*_TOOL, "size_bucket"), 8000, WIDTHS),
    Rollup("client", (*_TOOL, *_VERDICT, *_CLIENT), 8000, WIDTHS),
    # These have thousands of lines a slot. Blocks answer sooner, unless the slot is very busy.
    Rollup("caller", _CALLER, 500_000, (10 * MINUTE, HOUR, DAY), is_small=False),
    Rollup("tool_user", ("kind", "server", "tool", "subject"), 500_000, WIDTHS[1:], is_small=False),
    Rollup("run", ("kind", "server", "run"), 100_000, (10 * MINUTE, DAY), is_small=False, is_last_resort=True),
)

# A counter. Whenever the roll-ups above change, so does its value, and every slot is summarised again.
LAYOUT = "layout"
_THIS_LAYOUT = zlib.crc32(repr(ROLLUPS).encode())


def has_this_layout(db: Database) -> bool:
    return counter(db, LAYOUT) == _THIS_LAYOUT


def create_tables(db: Database) -> None:
    """Those that do not exist yet."""
    for table in (ROWS, SLOTS, COUNTERS, BLOCKS, BLOCK_COLUMNS):
        db.create(table)
    db.execute(f"CREATE INDEX IF NOT EXISTS findable_rows ON {ROWS.name} (id) WHERE findable = 1")
    db.execute(f"CREATE INDEX IF NOT EXISTS lone_endings ON {ROWS.name} (id) WHERE {LONE_ENDING}")
    db.execute(f"CREATE INDEX IF NOT EXISTS stale_slots ON {SLOTS.name} (width, start) WHERE summarised = 0")
    db.execute(f'CREATE INDEX IF NOT EXISTS stale_blocks ON {BLOCKS.name} ("last") WHERE stale = 1')
    db.execute(f"CREATE INDEX IF NOT EXISTS columns_of_block ON {BLOCK_COLUMNS.name} (block, name)")
    for rollup in ROLLUPS:
        db.create(rollup.table)
        db.execute(f"CREATE INDEX IF NOT EXISTS {rollup.table.name}_slot ON {rollup.table.name} (width, start)")
    if not has_this_layout(db):
        db.execute(f"UPDATE {SLOTS.name} SET summarised = 0")
        set_counter(db, LAYOUT, _THIS_LAYOUT)


def counter(db: Database, name: str) -> int:
    found = db.execute(f"SELECT value FROM {COUNTERS.name} WHERE name = ?", (name,))
    return int(found[0][0]) if found else 0


def set_counter(db: Database, name: str, value: int) -> None:
    db.execute(
        f"INSERT INTO {COUNTERS.name} VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        (name, value),
    )


def quoted(columns: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
