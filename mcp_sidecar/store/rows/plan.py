"""Divides a query's period between the roll-ups, the blocks and the rows themselves."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcp_sidecar.model.clock import DAY, FOREVER
from mcp_sidecar.store.rows import blocks
from mcp_sidecar.store.rows.schema import SLOTS, WIDTHS, Database, Rollup
from mcp_sidecar.store.source import Query

_MAX_SPANS = 200  # SQLite takes 500 terms in a UNION, and a span may need two
# SQL adds up this many rows in less time than it takes to import NumPy.
MIN_ROWS_IN_BLOCKS = 12_000
# And this many in less time than it takes to read a block.
MIN_ROWS_IN_A_BLOCK = 1000
# Some 65 million rows, or ten seconds. A longer job is left to the database, which has a time limit.
MAX_BLOCKS = 4000
# They take some 150 MB. More are left to the database too.
MAX_GROUPS = 500_000


class Span(NamedTuple):
    """A stretch of time that no roll-up answers for."""

    first: int
    last: int
    has_later_endings: bool


class BlockPart(NamedTuple):
    block: blocks.Block
    first: int
    last: int


def period_of(query: Query) -> tuple[int, int]:
    where = query.where
    return -FOREVER if where.since is None else where.since, FOREVER if where.until is None else where.until


def as_of(query: Query) -> int:
    """Calls are given as they stood then."""
    return FOREVER if query.latest else period_of(query)[1]


def use_rollup(db: Database, query: Query, rollup: Rollup | None) -> tuple[dict[int, list[int]], list[Span]]:
    """The slots to take from the roll-up, by width, and the spans that remain. The widest slots are tried first."""
    since, until = period_of(query)
    moment = as_of(query)
    slots: dict[int, list[int]] = {}
    spans: list[Span] = []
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
                span = Span(max(since, start), min(until, end), last_ended > moment)
                if follows_span and spans[-1].has_later_endings == span.has_later_endings:
                    span = span._replace(first=spans.pop().first)
                spans.append(span)
                follows_span = True

    visit(WIDTHS.index(DAY), since, until)
    if len(spans) > _MAX_SPANS:
        slots = {}
        spans = [Span(since, until, has_later_endings=True)]
    return slots, list(_overlaps(spans, query.within)) if query.within else spans


def use_blocks(db: Database, query: Query, spans: list[Span]) -> tuple[list[BlockPart], list[Span]]:
    """The parts of the spans that are best read from blocks, and the spans that remain."""
    if not spans:
        return [], spans
    found = blocks.between(db, spans[0].first, spans[-1].last, MAX_BLOCKS + 1)
    usable = [block for block in found if block.last_ended <= as_of(query)]
    parts = []
    rest = []
    for span in spans:
        first = span.first
        for block in usable:
            part = BlockPart(block, max(span.first, block.first), min(span.last, block.last))
            if block.estimated_rows(part.first, part.last) >= MIN_ROWS_IN_A_BLOCK:
                parts.append(part)
                rest.append(span._replace(first=first, last=part.first - 1))
                first = part.last + 1
        rest.append(span._replace(first=first))
    rest = [span for span in rest if span.first <= span.last]
    rows = sum(block.estimated_rows(first, last) for block, first, last in parts)
    if rows < MIN_ROWS_IN_BLOCKS or len(rest) > _MAX_SPANS:
        return [], spans
    return parts, rest


def with_later_endings(db: Database, first: int, last: int, until: int) -> Iterator[tuple[int, int]]:
    """The stretches of time in which calls started that ended after `until`."""
    later = f"AND last_ended > {until:d}"
    for day, *_ in _slots(db, DAY, first, last, later):
        if minutes := _slots(db, WIDTHS[0], max(first, day), min(last, day + DAY - 1), later):
            yield max(first, minutes[0][0]), min(last, minutes[-1][0] + WIDTHS[0] - 1)


def _overlaps(spans: list[Span], stretches: Sequence[tuple[int, int]]) -> Iterator[Span]:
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
