"""The figures of the console's first page."""

from collections import Counter, defaultdict

from msgspec import Struct

from mcp_sidecar.query.figures import Latency, is_rejection, latency_of, outcome_of, ratio
from mcp_sidecar.query.tool_report import ToolReport, report_tools
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.counts import Count, Measure, Scope, step_for
from mcp_sidecar.store.database import milliseconds
from mcp_sidecar.store.source import OpenCall

# The defaults of the shipped alerts.
THRESHOLDS = {"rejected_ratio": 0.2, "task_input_ratio": 0.5}

_ERROR_SHARE = 0.05
_FAILURES = ("tool_error", "unavailable", "unknown")
_LISTED = 6


class Figures(Struct):
    start: int
    started: int
    rejected: int
    tasks: int
    task_inputs: int
    rejected_ratio: float | None
    invalid_input_ratio: float | None
    task_input_ratio: float | None
    input_ratio: float | None
    outcomes: dict[str, int]
    latency: Latency | None


class Overview(Struct):
    step: int
    thresholds: dict[str, float]
    total: Figures
    series: list[Figures]
    changes: list[tuple[int, str]]  # when, and which tool
    open_counts: dict[str, int]
    waiting: list[OpenCall]
    attention: list[ToolReport]


def overview(trail: Trail, scope: Scope, now: int) -> Overview:
    step = step_for(now - scope.since)
    since, until, server = scope.since - scope.since % step, scope.until, scope.server
    scope = Scope(since, until, server)
    measures: tuple[Measure, ...] = ("event", "outcome", "latency")
    rows = [trail.counts(scope.query(measure, "label", step=step)) for measure in measures]
    by_start: defaultdict[int, list[list[Count]]] = defaultdict(lambda: [[] for _ in measures])
    for at, counts in enumerate(rows):
        for count in counts:
            by_start[count.start][at].append(count)
    tools, status = report_tools(trail, scope), trail.status()
    open_calls = [call for call in status.open_calls if server in (None, call.started.server)]
    return Overview(
        step=step,
        thresholds=THRESHOLDS,
        total=_figures(since, *rows),
        series=[_figures(start, *by_start[start]) for start in range(since, until + 1, step)],
        changes=[(milliseconds(change.time), tool.tool) for tool in tools for change in tool.history],
        open_counts=dict(Counter(call.state for call in open_calls)) if server else status.open_counts,
        waiting=[call for call in open_calls if call.state != "running"][:_LISTED],
        attention=[tool for tool in tools if _needs_attention(tool, since)][:_LISTED],
    )


def _figures(start: int, events: list[Count], ends: list[Count], latencies: list[Count]) -> Figures:
    steps: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    for row in events:
        steps[row.label] += row.n
    for row in ends:
        outcomes[outcome_of(row)] += row.n
    rejected, invalid = sum(row.n for row in ends if is_rejection(row)), outcomes["invalid_input"]
    started = max(steps["tool.started"], rejected)  # a call may start just before the span in which it is rejected
    return Figures(
        start=start,
        started=steps["tool.started"],
        rejected=rejected,
        tasks=steps["task.created"],
        task_inputs=steps["task.input"],
        rejected_ratio=ratio(rejected, started),
        invalid_input_ratio=ratio(invalid, started - (rejected - invalid)),
        task_input_ratio=ratio(steps["task.input"], steps["task.created"]),
        input_ratio=ratio(steps["tool.input_required"], started),
        outcomes=dict(outcomes),
        latency=latency_of(latencies),
    )


def _needs_attention(tool: ToolReport, since: int) -> bool:
    return (
        (tool.rejected_ratio or 0) > THRESHOLDS["rejected_ratio"]
        or sum(tool.outcomes.get(outcome, 0) for outcome in _FAILURES) > _ERROR_SHARE * tool.calls
        or any(change.breaking and milliseconds(change.time) >= since for change in tool.history)
    )
