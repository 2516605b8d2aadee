"""`mcp-sidecar clients`."""

from collections import Counter

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.reading import counted, local_time
from mcp_sidecar.cli.reports import Request, report_options
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.query.client_report import ClientReport, report_clients


@click.command(short_help="Show who uses which revision, and who needs the handshake.")
@report_options({"requests": "requests", "last_seen": "last_seen", "client": "client"})
def clients(request: Request) -> None:
    """Show who uses which revision and features, and who would break without the handshake.

    Revisions before 2026-07-28 begin with a handshake, `initialize`. Later ones have none.
    """
    reports = report_clients(request.trail, request.where)
    request.show(reports, lambda shown: _print(shown, reports), "No client has been seen.")


def _print(shown: list[ClientReport], reports: list[ClientReport]) -> None:
    several = len({report.server for report in reports}) > 1

    def name_of(report: ClientReport) -> str:
        return f"{report.server}/" * several + f"{report.client or 'unnamed'} {report.version}".strip()

    named = [(name_of(report), report) for report in shown]
    reading.print_table(
        ("CLIENT", "REQUESTS", "REVISIONS", "WITHOUT HANDSHAKE", "LAST SEEN"),
        [
            (name, f"{r.requests:,}", ", ".join(sorted(r.revisions)), r.without_handshake, local_time(r.last_seen))
            for name, r in named
        ],
        right=(1,),
    )
    for name, report in named:
        click.secho(f"\n{printable(name)}", bold=True)
        findings = [f"{kind} ({n:,})" for kind, n in report.findings.items()]
        for label, items in (("declares", report.capabilities), ("uses", report.uses), ("findings", findings)):
            if items:
                click.echo(f"  {label:<9} {printable(', '.join(sorted(items)))}")
    click.echo()
    for fate, verb in (("breaks", "would break"), ("mixed", "may break, having used both ways")):
        if names := [name_of(report) for report in reports if report.without_handshake == fate]:
            click.echo(printable(f"Without the handshake, {counted(len(names), 'client')} {verb}: {', '.join(names)}."))
    fates = Counter(report.without_handshake for report in reports)
    if fates.keys() == {"ready"}:
        click.echo("None of these clients needs the handshake.")
    elif fates["unknown"]:
        click.echo(f"Nothing can be said of {counted(fates['unknown'], 'client')}: none of their requests was served.")
