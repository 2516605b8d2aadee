"""For each tool: why it is rejected, for whom, and what changed."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct

from mcp_sidecar.model.event import Change, Event
from mcp_sidecar.query.figures import Latency, is_rejection, latency_of, outcome_of, ratio
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.counts import Count, Scope, step_for
from mcp_sidecar.store.database import milliseconds
from mcp_sidecar.store.source import Filter
from mcp_sidecar.store.tally import OTHER

_MAX_CHANGES, _MAX_VIOLATIONS = 500, 20


class ArgumentViolation(Struct):
    path: str
    keyword: str
    calls: int
    clients: dict[str, int]


class AffectedClient(Struct):
    client: str
    calls: int
    rejected: int
    invalid_input: int


class Period(Struct):
    calls: int = 0
    rejected: int = 0
    rejected_ratio: float | None = None


class DefinitionChange(Struct):
    time: datetime
    definition_hash: str | None
    breaking: bool
    changes: tuple[Change, ...]
    before: Period
    after: Period


class ToolReport(Struct):
    """Calls are counted as they end."""

    server: str
    tool: str
    calls: int = 0
    rejected: int = 0
    rejected_ratio: float | None = None
    invalid_input_ratio: float | None = None
    outcomes: dict[str, int] = {}
    reasons: dict[str, int] = {}
    latency: Latency | None = None
    violations: list[ArgumentViolation] = []
    affected_clients: list[AffectedClient] = []
    definition_hash: str | None = None
    definition_bytes: int | None = None
    mean_result_bytes: int | None = None
    total_result_bytes: int = 0
    history: list[DefinitionChange] = []  # the latest first


def report_tools(trail: Trail, scope: Scope) -> list[ToolReport]:
    """The tools with the most rejections come first. Definitions and their history reach back before the scope."""
    reports: dict[tuple[str, str], ToolReport] = {}
    ever = Scope(0, scope.until, scope.server, scope.tool)
    for add, query in (
        (_add_definition, ever.query("definition", "server", "tool", "label")),
        (_add_outcomes, scope.query("outcome", "server", "tool", "label", "client")),
        (_add_violations, scope.query("violation", "server", "tool", "label", "client")),
        (_add_latency, scope.query("latency", "server", "tool", "label")),
    ):
        rows: defaultdict[tuple[str, str], list[Count]] = defaultdict(list)
        for row in trail.counts(query):
            rows[row.server, row.tool].append(row)
        for key, of_tool in rows.items():
            add(reports.setdefault(key, ToolReport(*key)), of_tool)
    for key, history in _histories(trail, ever).items():
        report = reports.setdefault(key, ToolReport(*key))
        report.history = history
        # What the last change broke comes first, or weeks of ordinary mistakes would bury it.
        broken = {change.path for change in history[0].changes if change.breaking}
        report.violations = [v for v in report.violations if v.path in broken] + [
            v for v in report.violations if v.path not in broken
        ]
    for report in reports.values():
        del report.violations[_MAX_VIOLATIONS:]
    listed = (report for report in reports.values() if report.calls or report.tool != OTHER)
    return sorted(listed, key=lambda report: (-report.rejected, -report.calls, report.server, report.tool))


def _add_definition(report: ToolReport, rows: Sequence[Count]) -> None:
    digest, _, size = max(rows, key=lambda row: (row.last, not row.label.endswith(" 0"))).label.partition(" ")
    report.definition_hash, report.definition_bytes = digest or None, int(size) or None


def _add_latency(report: ToolReport, rows: Sequence[Count]) -> None:
    report.latency = latency_of(rows)


def _add_outcomes(report: ToolReport, rows: Sequence[Count]) -> None:
    outcomes: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    clients: dict[str, AffectedClient] = {}
    for row in rows:
        outcome, rejected = outcome_of(row), row.n * is_rejection(row)
        outcomes[outcome] += row.n
        reasons[row.label.partition(" ")[2]] += row.n
        client = clients.setdefault(row.client, AffectedClient(row.client, 0, 0, 0))
        client.calls += row.n
        client.rejected += rejected
        client.invalid_input += row.n * (outcome == "invalid_input")
        report.rejected += rejected
        report.total_result_bytes += row.total * (outcome == "success")
    report.calls, invalid = outcomes.total(), outcomes["invalid_input"]
    report.outcomes, report.reasons = dict(outcomes.most_common()), dict(reasons.most_common())
    report.rejected_ratio = ratio(report.rejected, report.calls)
    report.invalid_input_ratio = ratio(invalid, report.calls - (report.rejected - invalid))
    report.affected_clients = sorted((c for c in clients.values() if c.rejected), key=lambda c: -c.rejected)
    if outcomes["success"]:
        report.mean_result_bytes = report.total_result_bytes // outcomes["success"]


def _add_violations(report: ToolReport, rows: Sequence[Count]) -> None:
    clients: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        clients[row.label][row.client] += row.n
    for label, counted in sorted(clients.items(), key=lambda item: -item[1].total()):
        keyword, _, path = label.partition(" ")
        report.violations.append(ArgumentViolation(path, keyword, counted.total(), dict(counted.most_common())))


def _histories(trail: Trail, scope: Scope) -> dict[tuple[str, str], list[DefinitionChange]]:
    server, tool = ((name,) if name else () for name in (scope.server, scope.tool))
    changed = Filter(event=("tool.changed",), server=server, tool=tool)
    changes: defaultdict[tuple[str, str], list[Event]] = defaultdict(list)
    for event, _ in islice(trail.records(changed, backward=True), _MAX_CHANGES):
        if milliseconds(event.time) <= scope.until:
            changes[event.server, event.tool or ""].append(event)
    histories = {}
    for key, events in changes.items():
        events.sort(key=lambda event: event.time)
        # Every replica reports the same change; the first one dates it.
        distinct = [e for at, e in enumerate(events) if not at or e.definition_hash != events[at - 1].definition_hash]
        periods = _periods(trail, Scope(0, scope.until, *key), [milliseconds(event.time) for event in distinct])
        histories[key] = [
            DefinitionChange(e.time, e.definition_hash, bool(e.breaking), e.changes or (), periods[at], periods[at + 1])
            for at, e in enumerate(distinct)
        ][::-1]
    return histories


def _periods(trail: Trail, scope: Scope, changed_at: list[int]) -> list[Period]:
    """The calls under each definition: before the first change, and after each."""
    periods = [Period() for _ in range(len(changed_at) + 1)]
    for row in trail.counts(scope.query("outcome", "label", "cut", step=step_for(0))):
        at = bisect_right(changed_at, max(row.start, row.cut))
        # A replica that did not see the change has a row that spans it, which belongs to neither side.
        if at == len(changed_at) or row.last <= changed_at[at]:
            periods[at].calls += row.n
            periods[at].rejected += row.n * is_rejection(row)
    for period in periods:
        period.rejected_ratio = ratio(period.rejected, period.calls)
    return periods
