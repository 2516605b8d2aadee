"""Answers queries from the rows, and from roll-ups wherever they give the same figures."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from mcp_sidecar.counting.derive import ENDING_FIELDS
from mcp_sidecar.counting.rows import DIMENSIONS, SUMS, Row, Total
from mcp_sidecar.counting.runs import BY_ID, BY_SESSION
from mcp_sidecar.model.clock import DAY, FOREVER
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.rows.schema import MEASURES, ROLLUPS, ROWS, SLOTS, WIDTHS, Database, Rollup, placeholders, quoted
from mcp_sidecar.store.source import MATCHED_FIELDS, Query

_ID_COLUMNS = ("id", "trace_id", "request_id", "session_ref", "task_ref")
_MAX_SPANS = 200  # SQLite takes 500 terms in a UNION, and a span may need two
# A size with this added has a fixed number of digits, so the greatest "size, then id" text names the largest call.
_SIZE_OFFSET = 10**12

# What one row gives each measure, where that is not its column of the same name.
_OF_A_ROW = {
    "max_server_us": "CASE WHEN timed > 0 THEN server_us / timed ELSE 0 END",
    "max_result_bytes": "CASE WHEN sized > 1 THEN result_bytes / sized ELSE result_bytes END",
    "first": '"time"',
    "last": '"time"',
    "largest": "''",
}
_LARGEST = f"CAST({_SIZE_OFFSET} + {_OF_A_ROW['max_result_bytes']} AS TEXT) || id"
_AGGREGATES = ", ".join(
    f'CAST(sum("{name}") AS BIGINT) AS "{name}"'
    if name in SUMS
    else f'{"min" if name == "first" else "max"}("{name}") AS "{name}"'
    for name in MEASURES
)
# The calls that ended after a moment, as they stood then.
_STILL_OPEN = "(SELECT {} FROM {} WHERE ended > {{:d}}) AS still_open".format(
    ", ".join(
        f'{kind()!r} AS "{name}"' if name in ENDING_FIELDS else f'"{name}"' for name, kind in ROWS.columns.items()
    ),
    ROWS.name,
)


class Sql(NamedTuple):
    text: str
    parameters: Sequence[Any]


class _Span(NamedTuple):
    """A stretch of time that is read from the rows."""

    first: int
    last: int
    has_later_endings: bool


def totals(db: Database, query: Query) -> list[Total]:
    sql = totals_sql(db, query)
    if sql is None:
        return []
    order = ", ".join([f'"{query.order}" DESC', '"last" DESC', *(f'"{name}"' for name in query.by)])
    names = [*(["start"] if query.step else []), *query.by, *MEASURES][:-1]
    digits = len(str(_SIZE_OFFSET))
    return [
        Total(**dict(zip(names, found, strict=False)), largest_call=found[-1][digits:])
        for found in db.execute(f"{sql.text} ORDER BY {order} LIMIT {query.limit:d}", sql.parameters)
        if found[-1] is not None  # without groups, there is an answer even if no row matches
    ]


def totals_sql(db: Database, query: Query, rollup: Rollup | None = None) -> Sql | None:
    """Selects the step's start, the dimensions and the measures. None if no row is in the period."""
    _check(query.by, DIMENSIONS)
    condition, columns = _condition(query)
    rollup = rollup or next((each for each in ROLLUPS if columns.union(query.by) <= {*each.dimensions}), None)
    slots, spans = _plan(db, query, rollup)
    if query.within:
        spans = list(_overlaps(spans, query.within))
    read = sorted(columns.union(query.by))
    parts = [
        f"SELECT {_projection(read, 'start', {})} FROM {rollup.table.name}"
        f" WHERE width = {width:d} AND start IN ({', '.join(map(str, starts))})"
        for width, starts in slots.items()
        if rollup
    ]
    of_a_row = _projection(read, "time", _OF_A_ROW | ({"largest": _LARGEST} if "size_bucket" in query.by else {}))
    parts += (f"SELECT {of_a_row} FROM {source}" for span in spans for source in _sources(span, query))
    if not parts:
        return None
    groups = [f'"time" / {query.step:d} * {query.step:d}'] if query.step else []
    groups += (f'"{name}"' for name in query.by)
    text = f"SELECT {', '.join([*groups, _AGGREGATES])} FROM ({' UNION ALL '.join(parts)}) AS parts"
    text += f" WHERE {condition.text}"
    return Sql(f"{text} GROUP BY {', '.join(groups)}" if groups else text, condition.parameters)


def rows(db: Database, query: Query) -> list[Row]:
    """Rows that stand for many are left out."""
    condition, _ = _condition(query, by_any_name=True)
    text = f"{condition.text} AND id <> ''"
    parameters = [*condition.parameters]
    since, newest = _period(query)
    until = _moment(query)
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
    for first, last in _with_later_endings(db, since, newest, until):
        add(f'{_STILL_OPEN.format(until)} WHERE "time" BETWEEN {first:d} AND {last:d}')
    found.sort(key=lambda row: (row.time, row.id), reverse=True)
    return found[: query.limit]


def _period(query: Query) -> tuple[int, int]:
    where = query.where
    return -FOREVER if where.since is None else where.since, FOREVER if where.until is None else where.until


def _moment(query: Query) -> int:
    """Calls are given as they stood then."""
    return FOREVER if query.latest else _period(query)[1]


def _check(names: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"there is no field {unknown[0]!r}; use {', '.join(known)}")


def _condition(query: Query, by_any_name: bool = False) -> tuple[Sql, set[str]]:
    """Everything but time, and the columns that it reads. `by_any_name` also finds tools that have no label."""
    _check(query.match, (*DIMENSIONS, "id"))
    matches: list[tuple[str, Sequence[str]]] = [*query.match.items()]
    if query.kinds:
        matches.append(("kind", query.kinds))
    matches += ((name, values) for name in MATCHED_FIELDS if (values := getattr(query.where, name)))
    alternatives = [
        [(name, values), ("requested_tool", values)] if name == "tool" and by_any_name else [(name, values)]
        for name, values in matches
    ]
    if ids := query.where.id:
        alternatives.append([*((name, ids) for name in _ID_COLUMNS), ("run", [BY_ID + each for each in ids])])
    terms = [
        "(" + " OR ".join(f'"{name}" IN ({placeholders(values) or "NULL"})' for name, values in any_of) + ")"
        for any_of in alternatives
    ]
    columns = {name for any_of in alternatives for name, _ in any_of}
    if query.findable:
        terms.append("findable = 1")
        columns.add("findable")
    if query.named_runs:
        terms.append(f"substr(run, 1, 1) IN ('{BY_ID}', '{BY_SESSION}')")
        columns.add("run")
    if query.sample > 1:
        terms.append(f'"time" - "time" / {query.sample:d} * {query.sample:d} = 0')
        columns.add("time")
    parameters = [value for any_of in alternatives for _, values in any_of for value in values]
    return Sql(" AND ".join(terms) or "1 = 1", parameters), columns


def _projection(read: list[str], time: str, measures: dict[str, str]) -> str:
    columns = [f'"{time}" AS "time"', *(f'"{name}"' for name in read if name != "time")]
    columns += (f'{measures[name]} AS "{name}"' if name in measures else f'"{name}"' for name in MEASURES)
    return ", ".join(columns)


def _sources(span: _Span, query: Query) -> Iterator[str]:
    in_span = f'WHERE "time" BETWEEN {span.first:d} AND {span.last:d}'
    if not span.has_later_endings:
        yield f"{ROWS.name} {in_span}"
        return
    until = _moment(query)
    yield f"{ROWS.name} {in_span} AND ended <= {until:d}"
    yield f"{_STILL_OPEN.format(until)} {in_span}"


def _plan(db: Database, query: Query, rollup: Rollup | None) -> tuple[dict[int, list[int]], list[_Span]]:
    """The slots to take from the roll-up, by width, and the spans that remain. The widest slots are tried first."""
    since, until = _period(query)
    moment = _moment(query)
    slots: dict[int, list[int]] = {}
    spans: list[_Span] = []
    follows_span = False

    def visit(level: int, first: int, last: int) -> None:
        nonlocal follows_span
        width = WIDTHS[level]
        for start, count, last_ended, is_summarised in _slots(db, width, first, last):
            end = start + width - 1
            is_whole = since <= start and end <= until and last_ended <= moment and query.step % width == 0
            if rollup and is_whole and is_summarised and rollup.covers(width, count):
                slots.setdefault(width, []).append(start)
                follows_span = False
            elif rollup and any(rollup.covers(narrower, count) for narrower in WIDTHS[:level]):
                visit(level - 1, max(first, start), min(last, end))
            else:
                span = _Span(max(since, start), min(until, end), last_ended > moment)
                if follows_span and spans[-1].has_later_endings == span.has_later_endings:
                    span = span._replace(first=spans.pop().first)
                spans.append(span)
                follows_span = True

    visit(WIDTHS.index(DAY), since, until)
    if len(spans) > _MAX_SPANS:
        return {}, [_Span(since, until, has_later_endings=True)]
    return slots, spans


def _overlaps(spans: list[_Span], stretches: Sequence[tuple[int, int]]) -> Iterator[_Span]:
    joined: list[list[int]] = []
    for first, last in sorted(stretches):
        if joined and (first <= joined[-1][1] + 1 or len(joined) + len(spans) >= _MAX_SPANS):
            joined[-1][1] = max(last, joined[-1][1])
        else:
            joined.append([first, last])
    for span in spans:
        for first, last in joined:
            if first <= span.last and last >= span.first:
                yield span._replace(first=max(first, span.first), last=min(last, span.last))


def _slots(db: Database, width: int, first: int, last: int, condition: str = "") -> list[tuple[Any, ...]]:
    return db.execute(
        f'SELECT start, "rows", last_ended, summarised FROM {SLOTS.name}'
        f" WHERE width = ? AND start > ? AND start <= ? {condition} ORDER BY start",
        (width, first - width, last),
    )


def _with_later_endings(db: Database, first: int, last: int, until: int) -> Iterator[tuple[int, int]]:
    """The stretches of time in which calls started that ended after `until`."""
    later = f"AND last_ended > {until:d}"
    for day, *_ in _slots(db, DAY, first, last, later):
        if minutes := _slots(db, WIDTHS[0], max(first, day), min(last, day + DAY - 1), later):
            yield max(first, minutes[0][0]), min(last, minutes[-1][0] + WIDTHS[0] - 1)
