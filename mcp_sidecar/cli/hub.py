"""`mcp-sidecar hub`, and the commands that go with it."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.audit_output import Progress
from mcp_sidecar.cli.audit_signed import instance_note
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import counted, local_time, note, print_json, print_table
from mcp_sidecar.export.shipping.client import HubClient
from mcp_sidecar.hub.evidence.statements import InstanceStatus
from mcp_sidecar.hub.importing import import_records
from mcp_sidecar.hub.remote import RemoteHub
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings import HUB_ONLY, Settings, values
from mcp_sidecar.store.source import Filter

_DEFAULTS = {
    "listen": "127.0.0.1:9466",
    "console": "127.0.0.1:9467",
    "admin": "127.0.0.1:9468",
    "retention": "365d",
    "retention_size": "10GiB",
    "max_connections": "2000",
}
_SETTINGS = (
    *("listen", "hub_token", "console", "console_token", "admin", "data_dir", *HUB_ONLY),
    *(
        "retention",
        "retention_size",
        "max_connections",
        "tls_cert",
        "tls_key",
        "allowed_host",
        "trace_url",
        "threshold",
    ),
)
# These mean something else here than in a sidecar.
_HELP = {
    "listen": "Where sidecars send their events.",
    "hub_token": "A token that may send events; `SERVER=TOKEN` limits it to one server. Needed beyond loopback.",
    "data_dir": "The folder of SQLite's hub.db. Defaults to the user's state folder.",
    "retention_size": "The largest size of SQLite's file. Past it, the server with the most records loses its oldest.",
    "max_connections": "The most connections to `--listen`, after which the idlest close.",
    "tls_cert": "Serve `--listen` and `--console` over TLS with this PEM certificate chain.",
    "allowed_host": "A name by which the console is reached.",
}


@click.group(invoke_without_command=True, short_help="Keep one history for a fleet of sidecars.")
@with_settings(*_SETTINGS, helps=_HELP, without_flags=(), **_DEFAULTS)
def hub(settings: Settings) -> int | None:
    """Receive the events of every sidecar that has --hub, and serve the console and query API for them all."""
    context = click.get_current_context()
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in context.params):
            raise UsageError(f"put the options after `hub {context.invoked_subcommand}`")
        return None
    from mcp_sidecar.app.core import run_loop
    from mcp_sidecar.app.hub import run_hub

    return run_loop(run_hub(settings))


def _with_remote(command: Callable[..., Any]) -> Callable[..., Any]:
    from_option = click.option(
        "--from",
        "url",
        metavar="URL",
        type=values.http_url,
        default=_DEFAULTS["console"],
        show_default=True,
        help="The hub's --console address.",
    )
    return from_option(with_settings("console_token")(command))


@hub.command("import", short_help="Send logs, exports or a store to a hub.")
@click.argument("files", metavar="[SOURCE]...", nargs=-1)
@reading.from_option
@json_option
@with_settings("hub", "hub_token", "hub_ca", *reading.SOURCE_SETTINGS, hub=_DEFAULTS["listen"])
def import_(settings: Settings, files: tuple[str, ...], origins: tuple[str, ...], as_json: bool) -> None:
    """Send logs, exports, data folders or a sidecar's store to a hub. What it has already is not stored again."""
    sources, logs = reading.find_sources(settings, files + origins)
    trails = [Trail([source]) for source in sources]
    records = itertools.chain(*logs, *(trail.records(Filter()) for trail in trails))
    result = asyncio.run(import_records(HubClient(settings), records, Progress("Imported")))
    if as_json:
        print_json(result)
    else:
        click.echo(f"Stored {counted(result.stored, 'record')}; the hub had {result.repeated:,} already.")
    if result.refused:
        note(f"warning: the hub refused {counted(result.refused, 'record')}: {'; '.join(result.reasons)}")
    broken = [f"{log.name}, line {log.damaged[0]}" for log in logs if log.damaged]
    broken += [source.name for source, trail in zip(sources, trails, strict=True) if trail.damaged]
    for where in broken:
        note(f"warning: broken events were left out; the first is in {where}")
    if result.refused or broken:
        raise SystemExit(1)


@hub.command(short_help="List the sidecar processes that the hub has heard from.")
@click.option("--server", multiple=True, help="A sidecar's --name.")
@click.option("--since", type=reading.Moment(), help="Only those heard from since then: an age, a date or a time.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, show_default=True, help="Only the latest N.")
@json_option
@_with_remote
def instances(
    settings: Settings, url: str, server: tuple[str, ...], since: int | None, limit: int, as_json: bool
) -> None:
    """List each sidecar process: whether it is running, stopped or silent, its last record, and what is missing."""
    query = {"server": server, "since": since or 0, "limit": limit}
    found = RemoteHub(url, settings.console_token).ask("instances", query, list[InstanceStatus])
    if as_json:
        print_json(found)
        return
    if not found:
        raise UsageError("the hub knows no such instance: start a sidecar with --hub, or widen the filters")
    rows = (
        [
            each.server,
            each.instance,
            each.state,
            f"{each.records:,}",
            f"{each.missing:,}",
            local_time(moment_of(each.last_time)),
        ]
        for each in found
    )
    print_table(("SERVER", "INSTANCE", "STATE", "RECORDS", "MISSING", "LAST RECORD"), rows, right=(3, 4))
    for line in filter(None, map(instance_note, found)):
        click.echo(line)


@hub.command("public-key", short_help="Print the key that checks the hub's signatures.")
@_with_remote
def public_key(settings: Settings, url: str) -> None:
    """Print the key that `audit verify --public-key` takes, and any that the hub had before."""
    click.echo("".join(RemoteHub(url, settings.console_token).public_keys()), nl=False)


@hub.command(short_help="Print what the hub has signed.")
@_with_remote
def checkpoints(settings: Settings, url: str) -> None:
    """Print the signed checkpoints and retention notes as JSON Lines, to be kept out of the hub's reach."""
    RemoteHub(url, settings.console_token).stream("statements", {}, lambda _, statement: click.echo(statement))
