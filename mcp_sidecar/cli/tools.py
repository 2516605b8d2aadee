"""`mcp-sidecar tools`."""

from collections.abc import Callable, Iterator

import click
from msgspec.structs import replace

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.reading import counted, local_time, percent
from mcp_sidecar.cli.reports import Request, factor_lines, print_details, report_options, size
from mcp_sidecar.counting.figures import estimated_tokens
from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.export.terminal import duration, printable
from mcp_sidecar.query.changes import DefinitionChange, Period
from mcp_sidecar.query.factors import factors_of_tool
from mcp_sidecar.query.tool_report import ToolReport, report_tools
from mcp_sidecar.store.source import Filter, Query

_TOP = 3
_LARGE_RESULT = 40_000  # some 10,000 tokens
_SORTS = {
    **{name: name for name in ("calls", "rejected", "rejected_ratio", "failed", "failed_ratio", "gave_up", "tool")},
    "p95": "latency.p95_ms",
    "result": "result_size.p95_bytes",
    "max_result": "result_size.max_bytes",
    "definition": "definition_bytes",
}


@click.command(short_help="Show how each tool's calls end, what they cost, and what changed.")
@click.argument("name", metavar="[TOOL]", required=False)
@report_options(_SORTS)
def tools(request: Request, name: str | None) -> None:
    """Show how each tool's calls end, what they cost, and what changed.

    Name a TOOL for all its violations and changes, and for what its failing calls have in common.
    """
    where = replace(request.where, tool=(name,)) if name else request.where
    reports = report_tools(request.trail, where)
    for report in reports if name else ():
        report.common_factors = factors_of_tool(request.trail, replace(where, server=(report.server,)))
    nothing = "No such tool has been listed or called." if name else "No tool has been listed or called."
    if name and not reports and request.trail.rows(Query(where, limit=1)):
        nothing = f"The server never confirmed that tool, so it counts as `{OTHER}`: see `mcp-sidecar tools {OTHER}`."

    def print_text(shown: list[ToolReport]) -> None:
        _print(shown, reports, top=None if name else _TOP)
        if where == Filter(server=where.server, since=where.since, until=where.until):  # else some tools are missing
            _print_list_size(reports)

    request.show(reports, print_text, nothing)
    if strays := sum(max(0, sum(report.outcomes.values()) - report.calls) for report in reports):
        reading.note(f"These sources lack the start of {counted(strays, 'ended call')}, which CALLS leaves out.")
    if name and not reports:
        raise SystemExit(1)


def _names(reports: list[ToolReport]) -> Callable[[ToolReport], str]:
    several = len({report.server for report in reports}) > 1
    return lambda report: f"{report.server}/{report.tool}" if several else report.tool


def _print(shown: list[ToolReport], reports: list[ToolReport], top: int | None) -> None:
    name_of = _names(reports)
    header = ("TOOL", "CALLS", "REJECTED", "BAD INPUT", "ERRORS", "GAVE UP", "P95", "DEFINITION", "P95 RESULT")
    reading.print_table(
        (*header, "MAX RESULT", "LAST CHANGE"), [(name_of(each), *_row(each)) for each in shown], right=range(1, 10)
    )
    for report in shown:
        print_details(name_of(report), _explanation(report, top))


def _print_list_size(reports: list[ToolReport]) -> None:
    if listed := sum(report.definition_bytes or 0 for report in reports):
        click.echo(f"\nThe tool list takes {size(listed)}, an estimated {estimated_tokens(listed):,} tokens.")
    if unused := [report for report in reports if report.never_called and report.definition_bytes]:
        tokens = sum(report.estimated_definition_tokens or 0 for report in unused)
        names = printable(", ".join(map(_names(reports), unused)))
        click.echo(f"Listed but never called, for an estimated {tokens:,} of them: {names}.")


def _row(report: ToolReport) -> tuple[str, ...]:
    results = report.result_size
    return (
        f"{report.calls:,}",
        percent(report.rejected_ratio),
        percent(report.invalid_input_ratio),
        f"{report.failed:,}",
        f"{report.gave_up:,}",
        duration(report.latency.p95_ms) if report.latency else "-",
        size(report.definition_bytes),
        size(results.p95_bytes if results else None),
        size(results.max_bytes if results else None),
        _when(report.history[0]) if report.history else "-",
    )


def _when(change: DefinitionChange) -> str:
    return f"{local_time(change.time)}, {'breaking' if change.breaking else 'compatible'}"


def _explanation(report: ToolReport, top: int | None) -> Iterator[tuple[str, str]]:
    if report.reasons.keys() - {"ok"}:
        yield "reasons", ", ".join(f"{reason} {n:,}" for reason, n in report.reasons.items() if reason != "ok")
    for violation in report.violations[:top]:
        clients = ", ".join(client or "unnamed" for client in list(violation.clients)[:top])
        yield (
            "violation",
            f"{violation.path}: {violation.keyword}, in {counted(violation.calls, 'call')} from {clients}",
        )
    for client in report.affected_clients[:top]:
        yield "client", f"{client.client or 'unnamed'}: {client.rejected:,} of {counted(client.calls, 'call')} rejected"
    if retries := report.retries:
        tries = counted(retries.tried_again, "rejected call")
        yield "retries", f"the run's next try put right {percent(retries.put_right_ratio)} of {tries}"
    if (results := report.result_size) and (not top or results.max_bytes >= _LARGE_RESULT):
        tokens = (
            f"an estimated {results.estimated_p95_tokens:,} tokens at p95, {results.estimated_max_tokens:,} at most"
        )
        yield "results", tokens + (f", in call {results.max_call_id}" if results.max_call_id else "")
    for kind, factors in (report.common_factors or {}).items():
        yield from ((kind, line) for line in factor_lines(factors))
    for change in report.history[: 1 if top else None]:
        yield "changed", f"{_when(change)}; rejected {_period(change.before)} before, {_period(change.after)} after"
        for each in change.changes:
            values = f": {each.before or 'none'} -> {each.after or 'none'}" if each.before or each.after else ""
            yield "", f"{each.path}: {each.kind}{' (breaking)' * each.breaking}{values}"


def _period(period: Period) -> str:
    return f"{percent(period.rejected_ratio)} of {period.calls:,}" if period.calls else "no calls"
