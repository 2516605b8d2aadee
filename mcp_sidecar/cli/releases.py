"""`mcp-sidecar releases`."""

from collections.abc import Callable, Iterator

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.reading import counted, local_time, percent
from mcp_sidecar.cli.reports import Request, print_details, report_options, size
from mcp_sidecar.export.terminal import duration, printable
from mcp_sidecar.query.comparison import ALL_REQUESTS, MIN_CALLS, Comparison, Side, ToolComparison, compare_releases
from mcp_sidecar.query.release_report import Release, report_releases

_SORTS = {name: name for name in ("calls", "rejected_ratio", "failed_ratio")} | {"p95": "latency.p95_ms"}
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "failed_ratio": ("errors", percent),
    "rejected_ratio": ("rejections", percent),
    "unknown_tool_ratio": ("calls to unknown tools", percent),
    "gave_up_ratio": ("callers who gave up", percent),
    "p50_ms": ("median time", duration),
    "p95_ms": ("p95 time", duration),
    "p95_bytes": ("p95 result", size),
}
_COLUMNS: dict[str, Callable[[Side], str]] = {
    "CALLS": lambda side: f"{side.calls:,}",
    "REJECTED": lambda side: percent(side.rejected_ratio),
    "BAD INPUT": lambda side: percent(side.invalid_input_ratio),
    "ERRORS": lambda side: percent(side.failed_ratio),
    "TASK INPUT": lambda side: percent(side.task_input_ratio),
    "P95": lambda side: duration(side.latency.p95_ms) if side.latency else "-",
    "P95 RESULT": lambda side: size(side.result_size.p95_bytes if side.result_size else None),
}
_MAX_NEW_ERRORS = 5


@click.command(short_help="List a server's releases, or compare two.")
@click.option("--compare", nargs=2, metavar="A B", help="Compare each tool under two releases. Exits 1 if B is worse.")
@report_options(_SORTS)
def releases(request: Request, compare: tuple[str, str] | None) -> None:
    """List a server's releases, the latest first, or compare two.

    B counts as worse than A only by a difference that is both large and unlikely to be chance.
    """
    if not compare:
        request.show(report_releases(request.trail, request.where), _print_list, "No release has had traffic.")
        return
    comparison = compare_releases(request.trail, request.where, *compare)
    conclusion = _conclusion(comparison)
    request.sort = request.sort and f"after.{request.sort}"
    comparison.tools = request.chosen(comparison.tools)
    if request.as_json:
        reading.print_json(comparison)
    else:
        _print_comparison(comparison)
        click.secho(f"\n{printable(conclusion)}", bold=True)
    if comparison.verdict == "worse":
        raise SystemExit(1)


def _print_list(found: list[Release]) -> None:
    reading.print_table(
        ("SERVER", "RELEASE", "FIRST SEEN", "LAST SEEN", "CALLS", "REJECTED", "ERRORS", "P95"),
        [
            (
                each.server,
                each.release or "(none)",
                local_time(each.first_seen),
                local_time(each.last_seen),
                f"{each.calls:,}",
                percent(each.rejected_ratio),
                percent(each.failed_ratio),
                duration(each.latency.p95_ms) if each.latency else "-",
            )
            for each in found
        ],
        right=range(4, 8),
    )


def _print_comparison(comparison: Comparison) -> None:
    several = len({tool.server for tool in comparison.tools}) > 1
    has_tasks = any(
        side.task_input_ratio is not None for tool in comparison.tools for side in (tool.before, tool.after)
    )
    columns = {title: cell for title, cell in _COLUMNS.items() if title != "TASK INPUT" or has_tasks}
    reading.print_table(
        ("TOOL", *columns, ""),
        [
            (
                _name(tool, several),
                *(_change(cell(tool.before), cell(tool.after)) for cell in columns.values()),
                "WORSE" if tool.worse else "too few calls" if tool.too_few else "",
            )
            for tool in comparison.tools
        ],
    )
    for tool in comparison.tools:
        print_details(_name(tool, several), _details(tool))


def _change(before: str, after: str) -> str:
    return "-" if before == after == "-" else f"{before} -> {after}"


def _name(tool: ToolComparison, with_server: bool) -> str:
    return f"{tool.server}/" * with_server + ("(all requests)" if tool.tool == ALL_REQUESTS else tool.tool)


def _details(tool: ToolComparison) -> Iterator[tuple[str, str]]:
    for worsening in tool.worse:
        name, shown = _MEASURES[worsening.measure]
        yield "worse", f"{name}: {shown(worsening.before)} -> {shown(worsening.after)}"
    for error in tool.new_errors[:_MAX_NEW_ERRORS]:
        yield "new error", f"{error.error_ref}  {counted(error.calls, 'call')}  {error.reason}  {error.error_summary}"
    if len(tool.new_errors) > _MAX_NEW_ERRORS:
        yield "new error", f"and {len(tool.new_errors) - _MAX_NEW_ERRORS} more"
    for change in tool.changes:
        yield "changed", f"{change.path}: {change.kind}{' (breaking)' * change.breaking}"
    if tool.definition_changed and not tool.changes:
        yield "changed", "its definition differs"


def _conclusion(comparison: Comparison) -> str:
    before, after = comparison.before, comparison.after
    tools = [tool for tool in comparison.tools if tool.tool != ALL_REQUESTS]
    if comparison.verdict == "worse":
        worse = [tool.tool for tool in tools if tool.worse]
        return f"{after} is worse than {before}" + (f", in {', '.join(worse)}." if worse else ".")
    if comparison.verdict == "too_few":
        return f"There are too few calls to tell: a tool needs {MIN_CALLS} under each release."
    unsure = sum(tool.too_few for tool in tools)
    return f"{after} is no worse than {before}." + (
        f" Too few calls to tell for {counted(unsure, 'tool')}." * bool(unsure)
    )
