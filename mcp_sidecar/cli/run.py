import re

import click

from mcp_sidecar.cli.options import with_settings
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings


@click.command(short_help="Proxy an HTTP server, or serve a stdio server over HTTP.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@with_settings()
def run(settings: Settings, command: tuple[str, ...]) -> int:
    """Proxy the MCP server at --upstream, or start a stdio server, COMMAND, and bridge it to Streamable HTTP at /mcp.

    Each option is also an MCP_SIDECAR_* variable and a key in the --config file.
    """
    if bool(command) == bool(settings.upstream):
        raise UsageError("give either --upstream URL, for an HTTP server, or -- COMMAND, for a stdio server")
    if command and re.fullmatch(r"(?:https?://|unix:).*|(?:[\w.-]*:)?\d+(?:/.*)?", command[0]):
        raise UsageError("that is an address, not a command: put --upstream before it")
    from mcp_sidecar.app.core import run_loop
    from mcp_sidecar.app.proxy import run_proxy

    return run_loop(run_proxy(settings, command))
