"""Changes the rows, and keeps the roll-ups and blocks in step. Call each function inside a write transaction."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple, replace

from mcp_sidecar.counting.derive import CallKey, derive, merge
from mcp_sidecar.counting.rows import CONDENSED, DIMENSIONS, Row, Total
from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.model.clock import DAY, FOREVER, MINUTE
from mcp_sidecar.model.event import Event
from mcp_sidecar.store.rows import blocks, select
from mcp_sidecar.store.rows.schema import (
    LONE_ENDING,
    ROLLUPS,
    ROWS,
    SLOTS,
    WIDTHS,
    Database,
    Rollup,
    counter,
    placeholders,
    quoted,
    set_counter,
)
from mcp_sidecar.store.source import Filter, Query

_IDS_AT_ONCE = 500
# A call's ending tells its start to within rounding, unless the clock was set meanwhile.
_START_TOLERANCE = 50
_SELECT_CALLS = f"SELECT {quoted(ROWS.columns)} FROM {ROWS.name} WHERE kind = 'call'"
_time_of = attrgetter("time")


def add_events(db: Database, events: Iterable[Event]) -> None:
    """Each event must come only once. They may come in any order."""
    calls, others = derive(events)
    replaced = []
    for key, stored, serial in _earlier_parts(db, calls):
        calls[key] = merge(stored, calls[key])
        replaced.append(stored)
        db.execute(f'DELETE FROM {ROWS.name} WHERE "time" = ? AND serial = ?', (stored.time, serial))
    if replaced:
        _note_change(db, sorted(replaced, key=_time_of), -1)
    add_rows(db, [*calls.values(), *others])


def add_rows(db: Database, rows: list[Row]) -> None:
    if not rows:
        return
    rows.sort(key=_time_of)
    serial = counter(db, "serial")
    db.insert(ROWS, [(*astuple(row), number) for number, row in enumerate(rows, serial)])
    set_counter(db, "serial", serial + len(rows))
    _note_change(db, rows, 1)


def summarise(db: Database, now: int, most: int) -> int:
    """Build the roll-ups of at most so many slots that are over. Returns how many slots it did."""
    stale = stale_slots(db, now, most)
    for width, start, count in stale:
        for rollup in ROLLUPS:
            db.execute(f"DELETE FROM {rollup.table.name} WHERE width = ? AND start = ?", (width, start))
            if rollup.covers(width, count):
                _roll_up(db, rollup, width, start)
        db.execute(f"UPDATE {SLOTS.name} SET summarised = 1 WHERE width = ? AND start = ?", (width, start))
    return len(stale)


def _roll_up(db: Database, rollup: Rollup, width: int, start: int) -> None:
    """A group may get two lines, which does no harm, since a query adds lines up."""
    query = Query(Filter(since=start, until=start + width - 1), kinds=(), by=rollup.dimensions, latest=True)
    groups, sql = select.add_up(db, query, rollup)
    if groups:
        db.insert(rollup.table, ((width, start, *line) for line in groups.lines()))
    if sql:
        lines = f"SELECT {width:d}, {start:d}, sums.* FROM ({sql.text}) AS sums"
        db.execute(f"INSERT INTO {rollup.table.name} {lines}", sql.parameters)


def stale_slots(db: Database, now: int, most: int) -> list[tuple[int, ...]]:
    """Width, start and rows. The narrow ones come first, since the wider ones are built from them."""
    return db.execute(
        f'SELECT width, start, "rows" FROM {SLOTS.name} WHERE summarised = 0 AND start + width <= ?'
        " ORDER BY width, start LIMIT ?",
        (now, most),
    )


def expire(db: Database, before: int, server: str | None = None) -> None:
    """Remove the rows from before that time: all of them, or one server's."""
    if server is None:
        blocks.mark_period_changed(db, -FOREVER, before - 1)
        db.delete_rows_before(before)
        db.execute(f"DELETE FROM {SLOTS.name} WHERE start + width <= ?", (before,))
    else:
        expired = f'FROM {ROWS.name} WHERE "time" < ? AND server = ?'
        for (first,) in db.execute(f'SELECT "time" {expired} ORDER BY "time" LIMIT 1', (before, server)):
            blocks.mark_period_changed(db, first, before - 1)
        db.execute(f"DELETE {expired}", (before, server))
    of_server, parameters = ("", [before]) if server is None else (" AND server = ?", [before, server])
    for rollup in ROLLUPS:
        db.execute(f"DELETE FROM {rollup.table.name} WHERE start + width <= ?{of_server}", parameters)
    db.execute(f"UPDATE {SLOTS.name} SET summarised = 0 WHERE start < ? AND start + width > ?", (before, before))


def condense(db: Database, first: int, last: int) -> None:
    """Replace the rows of a period by a few that have their totals, without callers, runs or exact times."""
    period = Filter(since=first, until=last)
    rollups = {rollup.name: rollup for rollup in ROLLUPS}

    def totals(name: str) -> list[Total]:
        return select.totals(db, Query(period, kinds=(), by=rollups[name].dimensions, step=DAY, latest=True))

    rows = []
    for total in totals("client"):
        is_open_call = total.kind == "call" and not total.outcome  # its ending will bring a row of its own
        definition_bytes = total.max_result_bytes if total.kind == "note" else 0
        count = 0 if is_open_call else total.count
        if count or total.started:
            rows.append(_standing_for(total, count, started=total.started, result_bytes=definition_bytes))
    rows += (
        _standing_for(each, timed=each.timed, server_us=each.server_us) for each in totals("latency") if each.timed
    )
    rows += (
        _standing_for(each, sized=each.sized, result_bytes=each.result_bytes) for each in totals("size") if each.sized
    )
    if rows:
        rows = [row for row in rows if row.event != CONDENSED] + [Row("note", CONDENSED, time=max(map(_time_of, rows)))]
    db.execute(f'DELETE FROM {ROWS.name} WHERE "time" BETWEEN ? AND ?', (first, last))
    blocks.mark_period_changed(db, first, last)
    db.execute(f"DELETE FROM {SLOTS.name} WHERE start >= ? AND start + width <= ?", (first, last + 1))
    db.execute(f"UPDATE {SLOTS.name} SET summarised = 0 WHERE start <= ? AND start + width > ?", (last, first))
    for rollup in ROLLUPS:
        db.execute(f"DELETE FROM {rollup.table.name} WHERE start <= ? AND start + width > ?", (last, first))
    add_rows(db, rows)


def _standing_for(total: Total, count: int = 0, **measures: int) -> Row:
    dimensions: dict[str, Any] = {name: getattr(total, name) for name in DIMENSIONS} | {
        "tenant": OTHER,
        "subject": OTHER,
    }
    return replace(Row(**dimensions), count=count, time=total.last, **measures)


def _earlier_parts(db: Database, calls: dict[CallKey, Row]) -> Iterator[tuple[CallKey, Row, int]]:
    """The stored rows of these calls, with their serial numbers."""
    found: list[tuple[Any, ...]] = []
    # A whole call can meet an earlier part only if that is an ending from elsewhere. Usually there are few of those.
    endings = db.execute(f"SELECT id FROM {ROWS.name} WHERE {LONE_ENDING} LIMIT ?", (len(calls),))
    partial = {call_id for _, call_id in calls}
    if len(endings) < len(calls):
        partial &= {call_id for (call_id,) in endings} | {call.id for call in calls.values() if call.findable}
    for ids in _chunks(sorted(partial)):
        found += db.execute(f"{_SELECT_CALLS} AND findable = 1 AND id IN ({placeholders(ids)})", ids)
    parts = {(row.server, row.id): (row, serial) for row, serial in map(_stored, found)}
    # A second ending for a call that is settled: only its time can find that row.
    unmatched = [call for key, call in calls.items() if not call.has_start and key not in parts]
    for first, last, ids in _likely_starts(unmatched):
        sql = f'{_SELECT_CALLS} AND "time" BETWEEN ? AND ? AND id IN ({placeholders(ids)})'
        parts |= {
            (row.server, row.id): (row, serial) for row, serial in map(_stored, db.execute(sql, [first, last, *ids]))
        }
    return ((key, row, serial) for key, (row, serial) in parts.items() if key in calls)


def _likely_starts(endings: list[Row]) -> Iterator[tuple[int, int, Sequence[str]]]:
    undated = [call for call in endings if call.reason == "sidecar_restarted"]  # these have no duration
    for ids in _chunks([call.id for call in undated]):
        yield min(call.time for call in undated) - DAY, max(call.time for call in undated), ids
    for call in endings:
        if call.reason != "sidecar_restarted":
            yield call.time - _START_TOLERANCE, call.time + _START_TOLERANCE, [call.id]


def _stored(values: tuple[Any, ...]) -> tuple[Row, int]:
    return Row(*values[:-1]), values[-1]


def _chunks(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[at : at + _IDS_AT_ONCE] for at in range(0, len(ids), _IDS_AT_ONCE))


def _note_change(db: Database, rows: list[Row], sign: int) -> None:
    """Tells the blocks and the slots of rows that were added or removed. They are in order of time."""
    blocks.mark_changed(db, list(map(_time_of, rows)))
    minutes: dict[int, list[int]] = {}
    for row in rows:
        minutes.setdefault(row.time - row.time % MINUTE, []).append(row.ended)
    slots: dict[tuple[int, int], tuple[int, int]] = {}
    for minute, endings in minutes.items():
        for width in WIDTHS:
            key = width, minute - minute % width
            count, last_ended = slots.get(key, (0, 0))
            slots[key] = count + sign * len(endings), max(last_ended, *endings)
    for key, sums in slots.items():
        db.execute(
            f"INSERT INTO {SLOTS.name} VALUES (?, ?, ?, ?, 0) ON CONFLICT (width, start) DO UPDATE"
            f' SET summarised = 0, "rows" = {SLOTS.name}."rows" + excluded."rows", last_ended = CASE'
            f" WHEN excluded.last_ended > {SLOTS.name}.last_ended THEN excluded.last_ended"
            f" ELSE {SLOTS.name}.last_ended END",
            (*key, *sums),
        )
