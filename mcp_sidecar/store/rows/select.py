"""Answers queries from the rows, and from roll-ups and blocks wherever they give the same figures."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mcp_sidecar.counting.derive import ENDING_FIELDS
from mcp_sidecar.counting.rows import DIMENSIONS, Row, Total
from mcp_sidecar.store.rows import blocks, plan
from mcp_sidecar.store.rows.conditions import Conditions, Sql, check_fields, conditions_of
from mcp_sidecar.store.rows.plan import Span
from mcp_sidecar.store.rows.schema import (
    AGGREGATES,
    MEASURES,
    MEASURES_OF_A_ROW,
    ROLLUPS,
    ROWS,
    SIZE_OFFSET,
    Database,
    Rollup,
    quoted,
)
from mcp_sidecar.store.source import Query

if TYPE_CHECKING:
    from mcp_sidecar.store.rows.grouping import Groups

_SELECT_MEASURES = ", ".join(
    f'CAST(sum("{name}") AS BIGINT) AS "{name}"' if function == "sum" else f'{function}("{name}") AS "{name}"'
    for name, function in AGGREGATES.items()
)
# The calls that ended after a moment, as they stood then.
_STILL_OPEN = "(SELECT {} FROM {} WHERE ended > {{:d}}) AS still_open".format(
    ", ".join(
        f'{kind()!r} AS "{name}"' if name in ENDING_FIELDS else f'"{name}"' for name, kind in ROWS.columns.items()
    ),
    ROWS.name,
)


def totals(db: Database, query: Query) -> list[Total]:
    query = replace(query, by=tuple(dict.fromkeys(query.by)))
    lines = _first_lines(db, query, may_use_blocks=True)
    names = [*(["start"] if query.step else []), *query.by, *MEASURES][:-1]
    digits = len(str(SIZE_OFFSET))
    return [Total(**dict(zip(names, line, strict=False)), largest_call=line[-1][digits:]) for line in lines]


def _first_lines(db: Database, query: Query, may_use_blocks: bool) -> list[tuple[Any, ...]]:
    groups, sql = add_up(db, query, may_use_blocks=may_use_blocks)
    if groups is None:
        order = ", ".join([f'"{query.order}" DESC', '"last" DESC', *(f'"{name}"' for name in query.by)])
        return _lines(db, sql, f"ORDER BY {order} LIMIT {query.limit:d}")
    groups.add_lines(_lines(db, sql, f"LIMIT {plan.MAX_GROUPS + 1:d}"))
    return _first_lines(db, query, may_use_blocks=False) if groups.is_too_large else groups.first_lines()


def _lines(db: Database, sql: Sql | None, ending: str) -> list[tuple[Any, ...]]:
    """Without a grouping, SQL gives a line even if no row matches. That is left out."""
    return [line for line in db.execute(f"{sql.text} {ending}", sql.parameters) if line[-1] is not None] if sql else []


def add_up(
    db: Database, query: Query, rollup: Rollup | None = None, may_use_blocks: bool = True
) -> tuple["Groups | None", Sql | None]:
    """The totals in two parts, of which either may be empty: those of the blocks, and the SQL for the rest.

    Each gives lines of the step's start, the dimensions and the measures.
    """
    check_fields(query.by, DIMENSIONS)
    conditions = conditions_of(query)
    columns = conditions.columns.union(query.by)
    fitting = (
        each for each in ROLLUPS if columns <= {*each.dimensions} and not (may_use_blocks and each.is_last_resort)
    )
    chosen = rollup or next(fitting, None)
    slots, spans = plan.use_rollup(db, query, chosen)
    groups = None
    if may_use_blocks and columns <= blocks.COLUMNS.keys():
        parts, spans = plan.use_blocks(db, query, spans)
        if parts and not (groups := _add_up_blocks(db, query, conditions, parts)):
            return add_up(db, query, rollup, may_use_blocks=False)
    return groups, _totals_sql(query, conditions, chosen, slots, spans)


def _add_up_blocks(db: Database, query: Query, conditions: Conditions, parts: list[plan.BlockPart]) -> "Groups | None":
    """None if they take too much time or memory, or one is damaged. That job is left to the database."""
    from mcp_sidecar.store.rows.grouping import Groups  # NumPy is slow to import

    if len(parts) > plan.MAX_BLOCKS:
        return None
    groups = Groups(query, conditions)
    for part in parts:
        try:
            groups.add_block(db, part)
        except blocks.DamagedBlock:
            return None
        if groups.is_too_large:
            return None
    return groups


def _totals_sql(
    query: Query, conditions: Conditions, rollup: Rollup | None, slots: dict[int, list[int]], spans: list[Span]
) -> Sql | None:
    read = sorted(conditions.columns.union(query.by))
    parts = [
        f"SELECT {_projection(read, 'start', {})} FROM {rollup.table.name}"
        f" WHERE width = {width:d} AND start IN ({', '.join(map(str, starts))})"
        for width, starts in slots.items()
        if rollup
    ]
    of_a_row = _projection(read, "time", MEASURES_OF_A_ROW | ({} if "size_bucket" in query.by else {"largest": "''"}))
    parts += (f"SELECT {of_a_row} FROM {source}" for span in spans for source in _sources(span, query))
    if not parts:
        return None
    condition = conditions.sql
    groups = [f'"time" / {query.step:d} * {query.step:d}'] if query.step else []
    groups += (f'"{name}"' for name in query.by)
    text = f"SELECT {', '.join([*groups, _SELECT_MEASURES])} FROM ({' UNION ALL '.join(parts)}) AS parts"
    text += f" WHERE {condition.text}"
    return Sql(f"{text} GROUP BY {', '.join(groups)}" if groups else text, condition.parameters)


def rows(db: Database, query: Query) -> list[Row]:
    """Rows that stand for many are left out."""
    condition = conditions_of(query, by_any_name=True).sql
    text = f"{condition.text} AND id <> ''"
    parameters = [*condition.parameters]
    since, newest = plan.period_of(query)
    until = plan.as_of(query)
    if query.after:
        newest = min(newest, query.after[0])
        text += ' AND ("time" < ? OR id < ?)'
        parameters += query.after
    found: list[Row] = []

    def add(source: str, time: str = '"time"') -> None:
        sql = f"SELECT {quoted(Row.__struct_fields__)} FROM {source} AND {text} ORDER BY {time} DESC, id DESC LIMIT ?"
        found.extend(Row(*values) for values in db.execute(sql, [*parameters, query.limit]))

    # Calls that are still open are findable, and the few slots with later endings are known, so no scan is needed.
    only_open = query.match.get("outcome") == ("",)
    if query.findable or only_open:
        time = '"time" + 0'  # the sum keeps SQLite from preferring its index on time
        add(f"{ROWS.name} WHERE findable = 1 AND ended <= {until:d} AND {time} BETWEEN {since:d} AND {newest:d}", time)
    else:
        add(f'{ROWS.name} WHERE ended <= {until:d} AND "time" BETWEEN {since:d} AND {newest:d}')
    for first, last in plan.with_later_endings(db, since, newest, until):
        add(f'{_STILL_OPEN.format(until)} WHERE "time" BETWEEN {first:d} AND {last:d}')
    found.sort(key=lambda row: (row.time, row.id), reverse=True)
    return found[: query.limit]


def _projection(read: list[str], time: str, measures: Mapping[str, str]) -> str:
    columns = [f'"{time}" AS "time"', *(f'"{name}"' for name in read if name != "time")]
    columns += (f'{measures[name]} AS "{name}"' if name in measures else f'"{name}"' for name in MEASURES)
    return ", ".join(columns)


def _sources(span: Span, query: Query) -> Iterator[str]:
    in_span = f'WHERE "time" BETWEEN {span.first:d} AND {span.last:d}'
    if not span.has_later_endings:
        yield f"{ROWS.name} {in_span}"
        return
    until = plan.as_of(query)
    yield f"{ROWS.name} {in_span} AND ended <= {until:d}"
    yield f"{_STILL_OPEN.format(until)} {in_span}"
