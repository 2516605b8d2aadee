"""The console's first pages: every server, and the overview of one or all of them."""

from collections import Counter
from operator import attrgetter

from msgspec import Struct

from mcp_sidecar.console.attention import Attention, needs_attention
from mcp_sidecar.console.calls import ListedCall, longest_open, unended_calls
from mcp_sidecar.console.health import EVERY_METHOD, Health, health_of_servers
from mcp_sidecar.console.series import Series, series_of
from mcp_sidecar.counting.figures import Latency, grouped_by, latency_of
from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.query.changes import change_events
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings.thresholds import Thresholds
from mcp_sidecar.store.source import Filter, Query

_TOOLS_LISTED = 50
_WAITING_LISTED = 5


class Mark(Struct):
    """A moment at which something changed: a tool's definition, or the release."""

    time: int
    tool: str | None = None
    release: str | None = None


class Overview(Struct):
    health: list[Health]  # of each server, the worst first
    series: Series
    marks: list[Mark]  # the oldest first
    attention: list[Attention]
    attention_count: int
    open_counts: dict[str, int]  # by state
    stranded: int
    waiting: list[ListedCall]  # for input or on a task, the longest first


class ServerRow(Struct):
    health: Health
    latency: Latency | None


def overview(trail: Trail, where: Filter, thresholds: Thresholds) -> Overview:
    open_calls = unended_calls(trail, where)
    changes = change_events(trail, Filter(server=where.server, tool=where.tool, since=where.since, until=where.until))
    attention = needs_attention(trail, where, open_calls, changes, thresholds)
    marks = [Mark(milliseconds(event.time), tool=tool) for (_, tool), events in changes.items() for event in events]
    waiting = [each for each in open_calls if each.state != "running" and not each.stranded]
    return Overview(
        health=health_of_servers(trail, where, open_calls, thresholds),
        series=series_of(trail, where),
        marks=sorted(marks + _new_releases(trail, where), key=attrgetter("time")),
        attention=attention[:_TOOLS_LISTED],
        attention_count=len(attention),
        open_counts=Counter(each.state for each in open_calls if not each.stranded),
        stranded=sum(each.stranded for each in open_calls),
        waiting=longest_open(waiting, _WAITING_LISTED),
    )


def servers(trail: Trail, where: Filter, thresholds: Thresholds) -> list[ServerRow]:
    """The worst first."""
    open_calls = unended_calls(trail, where)
    times = grouped_by(trail.totals(Query(where, by=("server", "time_bucket"))), attrgetter("server"))
    return [
        ServerRow(health, latency_of(times.get(health.server, ())))
        for health in health_of_servers(trail, where, open_calls, thresholds)
    ]


def _new_releases(trail: Trail, where: Filter) -> list[Mark]:
    """Those that followed another within the period."""
    named = (total for total in trail.totals(Query(where, EVERY_METHOD, by=("server", "release"))) if total.release)
    return [
        Mark(total.first, release=total.release)
        for releases in grouped_by(named, attrgetter("server")).values()
        for total in sorted(releases, key=attrgetter("first"))[1:]
    ]
