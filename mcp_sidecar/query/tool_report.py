"""For each tool: how its calls end, why it is rejected and for whom, what it costs the model, and what changed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from mcp_sidecar.counting import figures, rules
from mcp_sidecar.counting.derive import DEFINITION_EVENTS
from mcp_sidecar.counting.figures import Figures, InputFigures, Latency, ResultSize, grouped_by
from mcp_sidecar.counting.rows import RETRY, Total
from mcp_sidecar.query.changes import DefinitionChange, ToolKey, changes_of_tools, tool_key
from mcp_sidecar.query.factors import CommonFactors
from mcp_sidecar.query.many_clients import MAX_TOTALS_BY_CLIENT, with_other_clients
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_MAX_VIOLATIONS = 20
_MAX_CLIENTS = 200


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


class Retries(Struct):
    """What a run did next after a call was rejected for its input. It shows how good the error messages are."""

    tried_again: int
    put_right: int  # the next try's input was accepted
    put_right_ratio: float | None


class ToolReport(Figures):
    server: str
    tool: str
    latency: Latency | None = None
    result_size: ResultSize | None = None
    inputs: InputFigures | None = None
    retries: Retries | None = None
    violations: list[ArgumentViolation] = field(default_factory=list)
    affected_clients: list[AffectedClient] = field(default_factory=list)
    definition_hash: str | None = None
    definition_bytes: int | None = None
    estimated_definition_tokens: int | None = None
    never_called: bool = False  # it is listed, and has no call in the period
    common_factors: dict[str, CommonFactors] | None = None  # see `factors_of_tool`
    history: list[DefinitionChange] = field(default_factory=list)  # the latest first


def report_tools(trail: Trail, where: Filter) -> list[ToolReport]:
    """The tools with the most failures and rejections come first. Definitions and changes reach back before `since`."""
    reports: dict[ToolKey, ToolReport] = {}
    of_tools = Filter(server=where.server, tool=where.tool, until=where.until)

    def of_each_tool(totals: Iterable[Total]) -> Iterator[tuple[ToolReport, list[Total]]]:
        for key, of_tool in grouped_by(totals, tool_key).items():
            yield reports.setdefault(key, ToolReport(*key)), of_tool

    counts, times, sizes, definitions = _ask(trail, where, of_tools)
    for report, totals in of_each_tool(counts):
        _add_counts(report, totals)
    for report, totals in of_each_tool(times):
        report.latency = figures.latency_of(totals)
    for report, totals in of_each_tool(sizes):
        report.result_size = figures.result_size_of(totals)
    called = set(reports)
    for report, totals in of_each_tool(definitions):
        _add_definition(report, totals)
    for key, history in changes_of_tools(trail, of_tools).items():
        _add_history(reports.setdefault(key, ToolReport(*key)), history)

    is_about_all_callers = replace(where, since=None) == of_tools
    listed = []
    for key, report in reports.items():
        del report.violations[_MAX_VIOLATIONS:]
        report.never_called = key not in called and report.definition_hash is not None
        if key in called or (is_about_all_callers and report.tool != rules.OTHER):
            listed.append(report)
    return sorted(listed, key=lambda each: (-each.failed - each.rejected, -each.calls, each.server, each.tool))


def _ask(trail: Trail, where: Filter, of_tools: Filter) -> tuple[list[Total], list[Total], list[Total], list[Total]]:
    """By tool: the counts, the times, the sizes and the definitions."""
    by = ("server", "tool")
    of_counts = Query(
        where,
        ("call", "step", "violation"),
        by=(*by, "kind", "event", "client", "outcome", "reason", "detail"),
        limit=MAX_TOTALS_BY_CLIENT,
    )
    of_definitions = Query(replace(of_tools, event=DEFINITION_EVENTS), ("note",), by=(*by, "detail"))
    of_buckets = [Query(where, by=(*by, field)) for field in ("time_bucket", "size_bucket")]
    counts, definitions, times, sizes = trail.totals_of_each([of_counts, of_definitions, *of_buckets])
    return with_other_clients(trail, of_counts, counts), times, sizes, definitions


def _add_counts(report: ToolReport, totals: Sequence[Total]) -> None:
    of_kind = grouped_by(totals, attrgetter("kind"))
    _add_endings(report, of_kind.get("call", ()))
    _add_violations(report, of_kind.get("violation", ()))
    if steps := of_kind.get("step"):
        report.inputs = figures.input_figures_of(steps, report.calls)


def _add_endings(report: ToolReport, totals: Sequence[Total]) -> None:
    report.count(totals)
    _add_clients(report, totals)
    retries = [total for total in totals if total.detail == RETRY]
    if tried_again := sum(total.count for total in retries):
        put_right = sum(total.count for total in retries if total.outcome != "invalid_input")
        report.retries = Retries(tried_again, put_right, figures.rounded(put_right / tried_again))


def _add_clients(report: ToolReport, totals: Sequence[Total]) -> None:
    for client, of_client in grouped_by(totals, attrgetter("client")).items():
        counted = figures.figures_of(of_client)
        if counted.rejected:
            invalid = counted.outcomes.get("invalid_input", 0)
            report.affected_clients.append(AffectedClient(client, counted.calls, counted.rejected, invalid))
    report.affected_clients.sort(key=lambda client: (-client.rejected, client.client))
    del report.affected_clients[_MAX_CLIENTS:]


def _add_violations(report: ToolReport, totals: Sequence[Total]) -> None:
    for detail, of_argument in grouped_by(totals, attrgetter("detail")).items():
        keyword, _, path = detail.partition(" ")
        clients = figures.counts_by(of_argument, attrgetter("client"))
        listed = dict(Counter(clients).most_common(_MAX_CLIENTS))
        report.violations.append(ArgumentViolation(path, keyword, sum(clients.values()), listed))
    report.violations.sort(key=lambda violation: (-violation.calls, violation.path, violation.keyword))


def _add_definition(report: ToolReport, totals: Sequence[Total]) -> None:
    latest = max(totals, key=attrgetter("last", "max_result_bytes"))
    report.definition_hash = latest.detail or None
    if latest.max_result_bytes:
        report.definition_bytes = latest.max_result_bytes
        report.estimated_definition_tokens = figures.estimated_tokens(latest.max_result_bytes)


def _add_history(report: ToolReport, history: list[DefinitionChange]) -> None:
    report.history = history
    if any(change.kind == "tool_removed" for change in history[0].changes):  # it no longer takes room in the list
        report.definition_hash = report.definition_bytes = report.estimated_definition_tokens = None
    # What the last breaking change broke comes first, or weeks of ordinary mistakes would bury it.
    breaking = next((change.changes for change in history if change.breaking), ())
    broken = {change.path for change in breaking if change.breaking}
    report.violations.sort(key=lambda violation: violation.path not in broken)
