"""`mcp-sidecar clients`."""

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import counted, local_time
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.query.client_report import ClientReport, report_clients
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.counts import Scope


@click.command(short_help="Show who uses which revision, and who needs the handshake.")
@reading.since_option
@click.option("--server", help="Only this server's clients.")
@reading.from_option
@json_option
@with_settings(*reading.SOURCE_SETTINGS)
def clients(settings: Settings, since: int | None, server: str | None, origins: tuple[str, ...], as_json: bool) -> None:
    """Show who uses which revision and features, and who would break without the handshake."""
    with reading.open_trail(settings, origins, for_totals=True) as trail:
        reports = report_clients(trail, Scope(since or 0, server=server))
    if as_json:
        reading.print_json(reports)
    elif reports:
        _print(reports)
    else:
        reading.note("No client has been seen yet.")


def _print(reports: list[ClientReport]) -> None:
    several = len({report.server for report in reports}) > 1
    named = [(f"{r.server}/" * several + f"{r.client or 'unnamed'} {r.version}".strip(), r) for r in reports]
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
        if names := [name for name, report in named if report.without_handshake == fate]:
            click.echo(printable(f"Without the handshake, {counted(len(names), 'client')} {verb}: {', '.join(names)}."))
    if all(report.without_handshake == "ready" for report in reports):
        click.echo("None of these clients needs the handshake.")
