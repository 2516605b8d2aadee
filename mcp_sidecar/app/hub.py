"""`mcp-sidecar hub`: serve until a signal says to stop."""

import asyncio
import contextlib
import logging
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from mcp_sidecar.app.core import binding
from mcp_sidecar.app.diagnostics import send_logs_to
from mcp_sidecar.console.app import console_app, console_runner
from mcp_sidecar.console.launcher import checked_address
from mcp_sidecar.console.options import Options
from mcp_sidecar.export.log import Output
from mcp_sidecar.hub.api import HubApi
from mcp_sidecar.hub.ingest import Ingest
from mcp_sidecar.hub.metrics import Metrics
from mcp_sidecar.hub.port import Port
from mcp_sidecar.hub.server_limit import ServerLimit
from mcp_sidecar.hub.storage.source import HubSource
from mcp_sidecar.hub.tokens import Tokens
from mcp_sidecar.hub.upkeep import keep_tidy, last_checkpoint, open_store
from mcp_sidecar.hub.writer import Writer
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.connections import allow_many_connections
from mcp_sidecar.net.tls import listener_tls
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 2.0
_READERS = 128  # the most connections to the console, and to the admin port


async def run_hub(settings: Settings) -> int:
    allow_many_connections()
    health = Health()
    stderr = Output("stderr", sys.stderr.fileno(), health)
    stdout = Output("stdout", sys.stdout.fileno(), health)
    send_logs_to(stderr, str)

    def publish(statement: bytes) -> None:
        """A copy in the log store is out of the reach of whoever can change the database."""
        if not stdout.is_terminal:
            stdout.write(statement + b"\n")

    async def serve() -> None:
        async with _running_hub(settings, publish) as urls:
            log.info("serving", extra=urls)
            await asyncio.Event().wait()

    serving = asyncio.create_task(serve())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        stdout.close(_FLUSH_SECONDS)
        stderr.close(_FLUSH_SECONDS)
    return 0


@contextlib.asynccontextmanager
async def _running_hub(settings: Settings, publish: Callable[[bytes], None]) -> AsyncIterator[dict[str, str]]:
    """Gives the URL of each port. `publish` gets each statement that this hub signs, on any thread."""
    tokens = Tokens(settings)
    console_address = settings.console and checked_address(settings)
    tls = listener_tls(settings)
    store = await open_store(settings, publish)
    writer = Writer(store)
    metrics = Metrics()
    options = Options.of(settings)
    async with contextlib.AsyncExitStack() as exits:
        exits.callback(writer.close)

        async def serve(flag: str, address: Address, runner: web.AppRunner, tls: ssl.SSLContext | None) -> str:
            most = settings.max_connections if flag == "--listen" else min(settings.max_connections, _READERS)
            port = Port(runner, most, tls)
            with binding(flag, address):
                return await exits.enter_async_context(port.listening(address))

        limit = ServerLimit(store.backend, settings.server_limit)
        await limit.measure()
        exits.callback(asyncio.create_task(limit.keep_measuring()).cancel)
        ingest = Ingest(settings, tokens, writer, store.hub_id, metrics, limit)
        urls = {"listen": await serve("--listen", settings.listen, ingest.runner(), tls)}
        if console_address:
            source = HubSource(store.backend, store.hub_id, store.silent_after)
            console = console_app([source], options)
            api = HubApi(store, source)
            api.add_to(console)
            exits.callback(api.close)
            urls["console"] = await serve("--console", console_address, console_runner(console, options), tls)
        metrics.is_ready = True
        if settings.admin:
            urls["admin"] = await serve("--admin", settings.admin, console_runner(metrics.app(), options), None)
        exits.callback(asyncio.create_task(keep_tidy(writer, store, metrics, settings.checkpoint_interval)).cancel)
        exits.push_async_callback(last_checkpoint, writer, store)
        yield urls
