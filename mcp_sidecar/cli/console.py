"""`mcp-sidecar console`."""

import asyncio
import os
import signal

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.options import with_settings
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings import Settings


@click.command(short_help="Serve the web console without proxying.")
@reading.from_option
@click.option("--open", "open_browser", is_flag=True, help="Also open it in a browser.")
@with_settings("console", *reading.SOURCE_SETTINGS, "allowed_host", "trace_url", "threshold")
def console(settings: Settings, origins: tuple[str, ...], open_browser: bool) -> None:
    """Serve the web console on a store, on logs or on other sidecars, without proxying."""
    with reading.open_trail(settings, origins, may_be_empty=not origins, for_totals=True) as trail:
        # If no source can be read, that is an error. One that is down among others may come back.
        probe = Trail(trail.sources, tolerant=True)
        probe.status()
        for cause in probe.unavailable.values():
            reading.note(f"warning: {cause}")
        asyncio.run(_serve(settings, [source.name for source in trail.sources], open_browser))


async def _serve(settings: Settings, locations: list[str], open_browser: bool) -> None:
    from mcp_sidecar.console.launcher import start_console

    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    try:
        served = await start_console(settings, locations)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UsageError(f"cannot listen on {settings.console} ({cause}): pass another --console address") from None
    try:
        click.echo(f"The console is at {served.url}")
        if open_browser:
            click.launch(served.url)
        await stopped.wait()
    finally:
        await served.close()
