"""A call that crossed replicas has a row in each of their stores. Here those rows become one."""

import sqlite3
import weakref
from collections.abc import Callable
from functools import cached_property, reduce

from msgspec.structs import replace

from mcp_sidecar.counting.derive import CallKey, merge
from mcp_sidecar.counting.rows import SUMS, Row, Total
from mcp_sidecar.model.clock import DAY, FOREVER
from mcp_sidecar.store.rows import select, update
from mcp_sidecar.store.rows.schema import create_tables
from mcp_sidecar.store.rows.sqlite import SqliteDatabase
from mcp_sidecar.store.source import MAX_ANSWER_ROWS, Filter, Query

IDS_PER_QUERY = 500  # they must fit in a URL

_MAX_UNSETTLED = MAX_ANSWER_ROWS  # of each source, the latest
# An ending that has no duration is dated by itself, and not by its call's start.
_LOOK_BACK = DAY
_CLOCK_DIFFERENCE = 60_000


class SplitCalls:
    def __init__(self, rows_of_all: Callable[[Query], list[Row]], since: int) -> None:
        """Those that matter from `since` on. `rows_of_all` asks every source."""
        self.since = since
        period = Filter(since=max(-FOREVER, since - _LOOK_BACK))
        unsettled = rows_of_all(Query(period, findable=True, limit=_MAX_UNSETTLED))
        self.is_cut_short = len(unsettled) >= _MAX_UNSETTLED  # perhaps, since no one source may have had so many
        parts: dict[CallKey, list[Row]] = {}
        for row in unsettled:
            parts.setdefault((row.server, row.id), []).append(row)
        # An ending without a start may be the second of a call that another source holds whole.
        endings = sorted((rows[0] for rows in parts.values() if not any(row.has_start for row in rows)), key=_time)
        for at in range(0, len(endings), IDS_PER_QUERY):
            some = endings[at : at + IDS_PER_QUERY]
            period = Filter(since=some[0].time - _CLOCK_DIFFERENCE, until=some[-1].time + _CLOCK_DIFFERENCE)
            for row in rows_of_all(Query(period, latest=True, match={"id": tuple(row.id for row in some)})):
                if not row.findable and (row.server, row.id) in parts:
                    parts[row.server, row.id].append(row)
        self._parts = {key: rows for key, rows in parts.items() if len(rows) > 1}

    def __len__(self) -> int:
        return len(self._parts)

    def __contains__(self, row: Row) -> bool:
        return row.kind == "call" and (row.server, row.id) in self._parts

    def rows(self, query: Query) -> list[Row]:
        return select.rows(self._whole, query)

    def corrections(self, query: Query) -> list[Total]:
        """Added to the sources' totals, these count each such call once."""
        unlimited = replace(query, limit=MAX_ANSWER_ROWS)
        return select.totals(self._whole, unlimited) + [
            replace(total, **{name: -getattr(total, name) for name in SUMS})
            for total in select.totals(self._apart, unlimited)
        ]

    @cached_property
    def _whole(self) -> SqliteDatabase:
        return _holding([reduce(merge, rows) for rows in self._parts.values()])

    @cached_property
    def _apart(self) -> SqliteDatabase:
        return _holding([row for rows in self._parts.values() for row in rows])


def _time(row: Row) -> int:
    return row.time


def _holding(rows: list[Row]) -> SqliteDatabase:
    db = SqliteDatabase(sqlite3.connect(":memory:", check_same_thread=False))
    weakref.finalize(db, db.connection.close)
    create_tables(db)
    update.add_rows(db, rows)
    return db
