"""The tools that need attention, the most harmful first."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.console import problems
from mcp_sidecar.console.problems import Problem
from mcp_sidecar.counting import rules
from mcp_sidecar.counting.figures import Figures, figures_of, grouped_by, latency_of
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.model.clock import SECOND, milliseconds
from mcp_sidecar.model.event import Event
from mcp_sidecar.query.changes import ToolKey, tool_key
from mcp_sidecar.query.open_calls import OpenCall
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings.thresholds import Thresholds
from mcp_sidecar.store.source import Filter, Query

_CHANGES_LOOKED_INTO = 5


class Argument(Struct):
    path: str
    keyword: str
    calls: int


class Attention(Struct):
    server: str
    tool: str
    calls: int
    problems: list[Problem]  # the worst first
    p95_ms: float | None
    breaking_change: int | None  # the time of the latest in the period, whatever changes came after it
    argument: Argument | None  # the one that explains most of its bad input, if one does
    since_change: Figures | None = None  # its calls since the breaking change


def needs_attention(
    trail: Trail,
    where: Filter,
    open_calls: Sequence[OpenCall],
    changes: Mapping[ToolKey, Sequence[Event]],
    thresholds: Thresholds,
) -> list[Attention]:
    """`changes` are those in the period."""
    assert where.until is not None

    endings, times, with_tasks, violations = (
        grouped_by(totals, tool_key)
        for totals in trail.totals_of_each(
            [
                Query(where, by=("server", "tool", "outcome", "reason", "error_ref", "error_summary")),
                Query(where, by=("server", "tool", "time_bucket")),
                Query(replace(where, event=("task.created",)), ("step",), by=("server", "tool")),
                Query(replace(where, outcome=("invalid_input",)), ("violation",), by=("server", "tool", "detail")),
            ]
        )
    )
    open_by_tool: dict[ToolKey, list[OpenCall]] = {}
    for waiting in open_calls:
        open_by_tool.setdefault((waiting.call.server, waiting.call.tool), []).append(waiting)

    found = []
    for key in {*endings, *changes, *open_by_tool}:
        server, tool = key
        totals = endings.get(key, [])
        calls = figures_of(totals).calls
        # Calls to unknown tools are all rejected, so their share only means something among all the server's calls.
        if tool == rules.OTHER:
            totals = _among_all(totals, [each for name, of in endings.items() if name[0] == server for each in of])
        latency = latency_of(times.get(key, ()))
        p95_ms = latency.p95_ms if latency else None
        of_tool = [
            *problems.problems_of_calls(totals, thresholds),
            *problems.problems_of_open_calls(open_by_tool.get(key, ()), calls, where.until, thresholds),
        ]
        if p95_ms and p95_ms > thresholds.latency_seconds * SECOND and key not in with_tasks:
            of_tool.append(Problem("slow", calls, 1.0))
        breaking = [milliseconds(change.time) for change in changes.get(key, ()) if change.breaking]
        if of_tool or breaking:
            latest = max(breaking, default=None)
            argument = _main_argument(violations.get(key, ()), of_tool)
            found.append(Attention(server, tool, calls, problems.worst_first(of_tool), p95_ms, latest, argument))

    found.sort(key=lambda each: (-sum(p.harm for p in each.problems), -each.calls, each.server, each.tool))
    # A recent change may reject most calls and still barely move the ratios of the whole period.
    for each in [each for each in found if not each.problems][:_CHANGES_LOOKED_INTO]:
        since = replace(where, server=(each.server,), tool=(each.tool,), since=each.breaking_change)
        each.since_change = figures_of(trail.totals(Query(since, by=("outcome", "reason"))))
    return found


def _among_all(own: list[Total], of_server: list[Total]) -> list[Total]:
    """The same calls, with every other call of the server counted as a success."""
    others = sum(total.started for total in of_server) - sum(total.started for total in own)
    return [*own, Total(outcome="success", reason="ok", count=others, started=others)]


def _main_argument(violations: Sequence[Total], of_tool: Sequence[Problem]) -> Argument | None:
    rejected = sum(problem.count for problem in of_tool if problem.kind == "invalid_input")
    commonest = max(violations, key=attrgetter("count", "detail"), default=None)
    if commonest is None or not 0 < rejected < 2 * commonest.count:
        return None
    keyword, _, path = commonest.detail.partition(" ")
    return Argument(path, keyword, commonest.count)
