"""A period's figures over time, for charts."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from mcp_sidecar.console.health import EVERY_METHOD
from mcp_sidecar.counting.figures import (
    Figures,
    InputFigures,
    Latency,
    counts_by,
    figures_of,
    grouped_by,
    input_figures_of,
    latency_of,
)
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.model.clock import DAY, HOUR, MINUTE, SECOND
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

# From a minute on, each is a multiple of a roll-up's width.
_STEPS = (SECOND, 10 * SECOND, MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 12 * HOUR, DAY)
_MAX_POINTS = 92


class Point(Struct):
    start: int
    calls: Figures
    latency: Latency | None
    inputs: InputFigures
    other_requests: dict[str, int]  # by outcome


class Series(Struct):
    step: int
    total: Point
    points: list[Point]
    other_requests_failed: int


def series_of(trail: Trail, where: Filter) -> Series:
    since, until = where.since, where.until
    assert since is not None and until is not None
    needed = (until - since) / _MAX_POINTS
    step = next((step for step in _STEPS if step >= needed), (int(needed) // DAY + 1) * DAY)
    totals = trail.totals_of_each(
        [
            Query(where, EVERY_METHOD, by=("kind", "outcome", "reason"), step=step),
            Query(where, by=("time_bucket",), step=step),
            Query(where, ("step",), by=("event",), step=step),
        ]
    )
    by_start = [grouped_by(each, attrgetter("start")) for each in totals]
    starts = range(since - since % step, until + 1, step)
    points = [_point(start, *(each.get(start, []) for each in by_start)) for start in starts]
    return Series(step, _point(since, *totals), points, figures_of(_of_kind("request", totals[0])).failed)


def _point(start: int, endings: Sequence[Total], times: Sequence[Total], steps: Sequence[Total]) -> Point:
    calls = figures_of(_of_kind("call", endings))
    others = counts_by(_of_kind("request", endings), attrgetter("outcome"))
    return Point(start, calls, latency_of(times), input_figures_of(steps, calls.calls), others)


def _of_kind(kind: str, totals: Sequence[Total]) -> list[Total]:
    return [total for total in totals if total.kind == kind]
