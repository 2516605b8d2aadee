"""How each tool's definition has changed, and how often it was rejected before and after."""

from bisect import bisect_right
from datetime import datetime
from itertools import islice, pairwise

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting.figures import figures_of, grouped_by
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.model.clock import FOREVER, milliseconds
from mcp_sidecar.model.event import Change, Event
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

ToolKey = tuple[str, str]  # server and tool

_MAX_CHANGES = 500


class Period(Struct):
    calls: int
    rejected: int
    rejected_ratio: float | None


class DefinitionChange(Struct):
    time: datetime
    definition_hash: str | None
    breaking: bool
    changes: tuple[Change, ...]
    before: Period
    after: Period


def tool_key(total: Total) -> ToolKey:
    return total.server, total.tool


def change_events(trail: Trail, where: Filter) -> dict[ToolKey, list[Event]]:
    """The oldest first. Every replica reports the same change, and the first one dates it."""
    records = trail.records(replace(where, event=("tool.changed",)), backward=True)
    changes: dict[ToolKey, list[Event]] = {}
    for event in sorted((event for event, _ in islice(records, _MAX_CHANGES)), key=lambda event: event.time):
        earlier = changes.setdefault((event.server, event.tool or ""), [])
        if not earlier or earlier[-1].definition_hash != event.definition_hash:
            earlier.append(event)
    return changes


def changes_of_tools(trail: Trail, where: Filter) -> dict[ToolKey, list[DefinitionChange]]:
    """The latest first."""
    changes = change_events(trail, where)
    if not changes:
        return {}
    times = {key: [milliseconds(event.time) for event in events] for key, events in changes.items()}
    # The calls under each definition of a tool: before its first change, and after each.
    calls: dict[ToolKey, list[list[Total]]] = {key: [[] for _ in range(len(at) + 1)] for key, at in times.items()}
    end = FOREVER if where.until is None else where.until + 1
    for since, until in pairwise([0, *sorted({time for each in times.values() for time in each}), end]):
        period = replace(where, since=since, until=until - 1)
        totals = trail.totals(Query(period, latest=until != end, by=("server", "tool", "outcome")))
        for key, of_tool in grouped_by(totals, tool_key).items():
            if key in calls:
                calls[key][bisect_right(times[key], since)] += of_tool
    return {
        key: [
            DefinitionChange(event.time, event.definition_hash, bool(event.breaking), event.changes or (), *periods)
            for event, periods in zip(events, pairwise(map(_period, calls[key])), strict=True)
        ][::-1]
        for key, events in changes.items()
    }


def _period(totals: list[Total]) -> Period:
    figures = figures_of(totals)
    return Period(figures.calls, figures.rejected, figures.rejected_ratio)
