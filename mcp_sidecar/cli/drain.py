import json

import click

from mcp_sidecar.app.drain import request_drain
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings


@click.command(short_help="Wait for open calls, for a preStop hook.")
@json_option
@with_settings("admin", "drain_timeout")
def drain(settings: Settings, as_json: bool) -> int:
    """Wait until the sidecar at --admin has no open calls. Exits 1 if some are left at --drain-timeout.

    From the start of the wait, the sidecar closes each connection after its reply, and ends idle streams.
    It keeps serving.
    """
    if settings.admin is None:
        raise UsageError("drain finds the sidecar by its admin port; turn --admin on")
    busy = request_drain(settings.admin.port, settings.drain_timeout)
    said = f"{busy} connections are still busy after --drain-timeout" if busy else "drained"
    click.echo(json.dumps({"drained": not busy, "busy_connections": busy}) if as_json else said)
    return 1 if busy else 0
