"""One statement of each server's health at the end of a period, from requests of every method.

When a server is down, clients fail at their handshake and never get to `tools/call`. So calls alone would look fine.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.console import problems
from mcp_sidecar.console.problems import Problem
from mcp_sidecar.counting import rules
from mcp_sidecar.counting.figures import Figures, figures_of, grouped_by
from mcp_sidecar.counting.rows import Kind, Total
from mcp_sidecar.model.clock import MINUTE
from mcp_sidecar.query.open_calls import OpenCall
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings.thresholds import Thresholds
from mcp_sidecar.store.source import Filter, Query

Level = Literal["down", "failing", "degraded", "healthy", "idle"]
EVERY_METHOD: tuple[Kind, ...] = ("call", "request")

_WORST_FIRST = ("down", "failing", "degraded", "healthy", "idle")
_LOSES_CALLS = ("failed", "hanging", "gave_up")
_RECENT = 5 * MINUTE
# So many requests in a row that did not reach the server mean that it is down, and not that one connection broke.
_UNREACHED_IN_A_ROW = 3
_server = attrgetter("server")


class Health(Struct):
    server: str
    level: Level
    last_traffic: int
    since: int  # the start of what the statement rests on: the outage, the last few minutes, or the whole period
    requests: int = 0  # since then
    problem: Problem | None = None  # the worst
    next_problem: Problem | None = None
    earlier_failures: int = 0  # in the period, before `since`
    calls: Figures | None = None  # of the whole period


def health_of_servers(
    trail: Trail, where: Filter, open_calls: Sequence[OpenCall], thresholds: Thresholds
) -> list[Health]:
    """The worst first. A server without traffic in the period is `idle`."""
    assert where.since is not None and where.until is not None
    recent = replace(where, since=max(where.since, where.until - _RECENT + 1))
    in_period = _endings(trail, where)
    in_recent = in_period if recent == where else _endings(trail, recent)
    open_by_server = {name: [each for each in open_calls if each.call.server == name] for name in in_period}
    found = []
    for server, totals in in_period.items():
        latest = in_recent.get(server, [])
        health = _outage(trail, replace(where, server=(server,)), totals, thresholds)
        if health is None:
            # A few minutes of a quiet server hold too little for a ratio.
            has_enough = _count(latest) >= thresholds.min_calls
            judged, period = (latest, recent) if has_enough and latest else (totals, where)
            health = _judge(server, judged, open_by_server[server], period, thresholds)
            health.earlier_failures = figures_of(totals).failed - figures_of(judged).failed
        health.last_traffic = max(total.last for total in totals)
        health.calls = figures_of(_calls(totals))
        found.append(health)
    if not found or not where.server:
        before = replace(where, since=None, until=where.since - 1)
        # With traffic in the period, only an unfiltered list needs the idle servers, and roll-ups answer that.
        if not found or before == Filter(until=before.until):
            earlier = trail.totals(Query(before, EVERY_METHOD, by=("server",)))
            found += (Health(t.server, "idle", t.last, where.since) for t in earlier if t.server not in in_period)
    return sorted(found, key=_rank)


def _endings(trail: Trail, where: Filter) -> dict[str, list[Total]]:
    return grouped_by(trail.totals(Query(where, EVERY_METHOD, by=("server", "kind", "outcome", "reason"))), _server)


def _outage(trail: Trail, where: Filter, totals: Sequence[Total], thresholds: Thresholds) -> Health | None:
    """If every request has failed since the last one that the server answered, however short a time that is."""
    failures = [total for total in totals if total.reason in rules.FAILED_REASONS]
    answers = [total for total in totals if total.outcome in ("success", "declined", "invalid_input")]
    answered_at = max((total.last for total in answers), default=-1)
    if all(total.last <= answered_at for total in failures):
        return None
    (server,) = where.server
    since_then = _endings(trail, replace(where, since=max(answered_at + 1, where.since or 0))).get(server, [])
    figures = figures_of(since_then)
    is_unreachable = figures.outcomes.get("unavailable", 0) >= _UNREACHED_IN_A_ROW
    share = rules.ratio(figures.failed, sum(figures.outcomes.values()))
    if not share or share < thresholds.outage_ratio or not (is_unreachable or figures.failed >= thresholds.min_calls):
        return None
    began = min(total.first for total in since_then if total.reason in rules.FAILED_REASONS)
    problem = problems.problem_of("failed", since_then, share, is_of_requests=True)
    return Health(server, "down", 0, began, _count(since_then), problem)


def _judge(
    server: str, totals: Sequence[Total], open_calls: Sequence[OpenCall], period: Filter, thresholds: Thresholds
) -> Health:
    assert period.since is not None and period.until is not None
    calls = _calls(totals)
    stuck = problems.problems_of_open_calls(open_calls, _count(calls), period.until, thresholds)
    found = problems.worst_first(
        [
            *problems.problems_of_calls(calls, thresholds),
            *(each for each in stuck if each.kind == "hanging" and each.share > thresholds.cancelled_ratio),
            *problems.problems_of_requests(totals, thresholds),
        ]
    )
    health = Health(server, "healthy", 0, period.since, _count(totals))
    if not found:
        return health
    severe = [each for each in found if each.kind in _LOSES_CALLS or each.share > thresholds.outage_ratio]
    worst = (severe or found)[0]
    health.level = "failing" if severe and health.requests >= thresholds.min_calls else "degraded"
    health.problem = worst
    health.next_problem = next((each for each in found if each.kind != worst.kind), None)
    return health


def _calls(totals: Sequence[Total]) -> list[Total]:
    return [total for total in totals if total.kind == "call"]


def _count(totals: Sequence[Total]) -> int:
    return sum(total.count for total in totals)


def _rank(health: Health) -> tuple[int, float, str]:
    return _WORST_FIRST.index(health.level), -health.problem.harm if health.problem else 0, health.server
