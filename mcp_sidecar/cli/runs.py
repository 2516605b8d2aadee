"""`mcp-sidecar runs`."""

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.reading import local_time
from mcp_sidecar.cli.reports import Request, first_names, report_options
from mcp_sidecar.export.terminal import duration
from mcp_sidecar.query.run_report import Run, report_runs
from mcp_sidecar.store.source import Order

_SORTS = {"calls": "calls", "last_seen": "last_seen", "time": "server_ms", "result": "total_result_bytes"}
_ORDERS: dict[str | None, Order] = {
    None: "repeats",
    "calls": "count",
    "last_seen": "last",
    "server_ms": "server_us",
    "total_result_bytes": "result_bytes",
}


@click.command(short_help="List agents' runs, loops first.")
@report_options(_SORTS, limit=100)
def runs(request: Request) -> None:
    """List agents' runs: loops first, then the latest.

    Calls without a run id are grouped by session, or by caller and pauses, and such a run is marked as inferred.
    """
    request.warn_of_totals()
    found = report_runs(request.trail, request.where, request.limit + 1, _ORDERS[request.sort])
    request.show(found, _print, "No call has been made.")


def _print(found: list[Run]) -> None:
    reading.print_table(
        ("RUN", "STARTED", "LAST CALL", "CALLS", "ERRORS", "REJECTED", "WHO", "SERVERS", "TOOLS", "LOOP"),
        [
            (
                run.run_id or f"{run.session_ref or '-'} (inferred from its {run.grouped_by})",
                local_time(run.first_seen),
                f"+{duration((run.last_seen - run.first_seen).total_seconds() * 1000)}" if run.calls > 1 else "-",
                *(f"{count:,}{'+' * run.partial}" for count in (run.calls, run.failed, run.rejected)),
                first_names(run.subjects or run.clients, 1),
                first_names(run.servers),
                first_names(run.tools),
                f"{run.loop_tool}: {run.repeats:,} repeats" if run.loop else "",
            )
            for run in found
        ],
        right=range(2, 6),
    )
    if any(run.partial for run in found):
        reading.note("A + marks a part of a longer run. For all of it, pass its --subject, or a shorter period.")
