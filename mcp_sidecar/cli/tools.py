"""`mcp-sidecar tools`."""

from collections.abc import Iterator

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import counted, local_time, percent
from mcp_sidecar.export.terminal import duration, printable
from mcp_sidecar.query.tool_report import DefinitionChange, Period, ToolReport, report_tools
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.counts import Scope

_TOP = 3


@click.command()
@click.argument("tool", required=False)
@reading.since_option
@click.option("--server", help="Only this server's tools.")
@reading.from_option
@json_option
@with_settings(*reading.SOURCE_SETTINGS)
def tools(
    settings: Settings, tool: str | None, since: int | None, server: str | None, origins: tuple[str, ...], as_json: bool
) -> None:
    """Show why tools are rejected, for whom, and what changed. Name a TOOL for all its violations and changes."""
    with reading.open_trail(settings, origins, for_totals=True) as trail:
        reports = report_tools(trail, Scope(since or 0, server=server, tool=tool))
    if as_json:
        reading.print_json(reports)
    elif reports:
        _print(reports, top=None if tool else _TOP)
    else:
        reading.note("No such tool has been listed or called." if tool else "No tool has been listed or called yet.")
    if tool and not reports:
        raise SystemExit(1)


def _print(reports: list[ToolReport], top: int | None) -> None:
    several = len({report.server for report in reports}) > 1
    names = [f"{report.server}/{report.tool}" if several else report.tool for report in reports]
    reading.print_table(
        ("TOOL", "CALLS", "REJECTED", "BAD INPUT", "ERRORS", "P95", "DEFINITION", "MEAN RESULT", "LAST CHANGE"),
        [(name, *_row(report)) for name, report in zip(names, reports, strict=True)],
        right=range(1, 8),
    )
    for name, report in zip(names, reports, strict=True):
        if lines := list(_explanation(report, top)):
            click.secho(f"\n{printable(name)}", bold=True)
            for label, text in lines:
                click.echo(f"  {label:<10} {printable(text)}")


def _row(report: ToolReport) -> tuple[str, ...]:
    return (
        f"{report.calls:,}",
        percent(report.rejected_ratio),
        percent(report.invalid_input_ratio),
        f"{report.outcomes.get('tool_error', 0):,}",
        duration(report.latency.p95_ms) if report.latency else "-",
        *("-" if size is None else f"{size:,} B" for size in (report.definition_bytes, report.mean_result_bytes)),
        _when(report.history[0]) if report.history else "-",
    )


def _when(change: DefinitionChange) -> str:
    return f"{local_time(change.time)}, {'breaking' if change.breaking else 'compatible'}"


def _explanation(report: ToolReport, top: int | None) -> Iterator[tuple[str, str]]:
    if report.rejected:
        yield "reasons", ", ".join(f"{reason} {n:,}" for reason, n in report.reasons.items() if reason != "ok")
    for violation in report.violations[:top]:
        clients = ", ".join(client or "unnamed" for client in list(violation.clients)[:top])
        yield (
            "violation",
            f"{violation.path}: {violation.keyword}, in {counted(violation.calls, 'call')} from {clients}",
        )
    for client in report.affected_clients[:top]:
        yield "client", f"{client.client or 'unnamed'}: {client.rejected:,} of {counted(client.calls, 'call')} rejected"
    for change in report.history[: 1 if top else None]:
        yield "changed", f"{_when(change)}; rejected {_period(change.before)} before, {_period(change.after)} after"
        for each in change.changes:
            values = f": {each.before or 'none'} -> {each.after or 'none'}" if each.before or each.after else ""
            yield "", f"{each.path}: {each.kind}{' (breaking)' * each.breaking}{values}"


def _period(period: Period) -> str:
    return f"{percent(period.rejected_ratio)} of {period.calls:,}" if period.calls else "no calls"
