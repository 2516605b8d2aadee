"""The figures of the console's first page."""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting.figures import Figures, InputFigures, Latency, grouped_by, input_figures_of, latency_of
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.model.clock import DAY, HOUR, MINUTE, SECOND, milliseconds
from mcp_sidecar.query.open_calls import OpenCall, find_open_calls
from mcp_sidecar.query.tool_report import ToolReport, report_tools
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

# The defaults of the shipped alerts.
THRESHOLDS = {"rejected_ratio": 0.2, "task_input_ratio": 0.5}

_ERROR_SHARE = 0.05
_STEPS = (10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY)
_MAX_POINTS = 180
_LISTED = 6


class Point(Figures):
    start: int
    latency: Latency | None
    inputs: InputFigures | None = None


class Overview(Struct):
    step: int
    thresholds: dict[str, float]
    total: Point
    series: list[Point]
    changes: list[tuple[int, str]]  # when, and which tool
    open_counts: dict[str, int]
    waiting: list[OpenCall]
    attention: list[ToolReport]


def overview(trail: Trail, where: Filter) -> Overview:
    since, until = where.since or 0, where.until or 0
    step = next((step for step in _STEPS if until - since <= step * _MAX_POINTS), DAY)
    totals = [
        trail.totals(Query(where, by=("outcome", "reason"), step=step)),
        trail.totals(Query(where, by=("time_bucket",), step=step)),
        trail.totals(Query(where, ("step",), by=("event",), step=step)),
    ]
    by_start = [grouped_by(each, attrgetter("start")) for each in totals]
    tools = report_tools(trail, where)
    open_calls = find_open_calls(trail, replace(where, since=None))
    starts = range(since - since % step, until + 1, step)
    return Overview(
        step=step,
        thresholds=THRESHOLDS,
        total=_point(since, *totals),
        series=[_point(start, *(each.get(start, []) for each in by_start)) for start in starts],
        changes=[(milliseconds(change.time), tool.tool) for tool in tools for change in tool.history],
        open_counts=open_calls.counts,
        waiting=[call for call in open_calls.calls if call.state != "running"][:_LISTED],
        attention=[tool for tool in tools if _needs_attention(tool, since)][:_LISTED],
    )


def _point(start: int, endings: list[Total], times: list[Total], steps: list[Total]) -> Point:
    point = Point(start, latency_of(times))
    point.count(endings)
    point.inputs = input_figures_of(steps, point.calls)
    return point


def _needs_attention(tool: ToolReport, since: int) -> bool:
    return (
        (tool.rejected_ratio or 0) > THRESHOLDS["rejected_ratio"]
        or tool.failed > _ERROR_SHARE * tool.calls
        or any(change.breaking and milliseconds(change.time) >= since for change in tool.history)
    )
