"""`mcp-sidecar top`."""

from typing import cast, get_args

import click
import msgspec

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.reports import Request, report_options, size
from mcp_sidecar.export.terminal import duration
from mcp_sidecar.query.usage_report import Usage, UsageField, UsageSort, report_usage

_SORTS = {"calls": "calls", "failed": "failed", "rejected": "rejected", "time": "server_ms", "result": "result_bytes"}


@click.command(short_help="Show who makes the calls and takes the server's time.")
@click.option(
    "--by", "field", type=click.Choice(get_args(UsageField), case_sensitive=False), default="tool", show_default=True
)
@report_options(_SORTS, limit=100)
def top(request: Request, field: UsageField) -> None:
    """Show who makes the calls and takes the server's time, the largest first."""
    if field in ("tenant", "subject", "run"):
        request.warn_of_totals()
    sort = cast(UsageSort, request.sort or "calls")
    usages = request.chosen(report_usage(request.trail, request.where, field, request.limit + 1, sort))
    if request.as_json:
        reading.print_json([_with_field(usage, field) for usage in usages])
    else:
        no_run = "No call has a run id or a session: `mcp-sidecar runs` infers runs from callers and pauses."
        request.show(usages, lambda shown: _print(shown, field), no_run if field == "run" else "No call has been made.")


def _with_field(usage: Usage, field: str) -> dict[str, object]:
    figures = msgspec.structs.asdict(usage)
    return {field: figures.pop("name"), **figures}


def _print(usages: list[Usage], field: str) -> None:
    reading.print_table(
        (field.upper(), "CALLS", "ERRORS", "REJECTED", "SERVER TIME", "SUBJECTS", "RESULTS", "TOKENS (ESTIMATE)"),
        [
            (
                usage.name or "(none)",
                *(f"{count:,}" for count in (usage.calls, usage.failed, usage.rejected)),
                duration(usage.server_ms),
                f"{usage.subjects:,}",
                size(usage.result_bytes),
                f"{usage.estimated_result_tokens:,}",
            )
            for usage in usages
        ],
        right=range(1, 8),
    )
