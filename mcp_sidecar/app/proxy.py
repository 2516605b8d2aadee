"""`mcp-sidecar run`: serve HTTP in front of an upstream or a child, until a signal says to stop."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Sequence

from mcp_sidecar.app.core import binding, running_core, tune_garbage_collector
from mcp_sidecar.app.drain import serve_drain
from mcp_sidecar.app.heap import release_after_bursts
from mcp_sidecar.app.names import name_of_command, name_of_upstream
from mcp_sidecar.identity.identifier import Identifier
from mcp_sidecar.model.allocator import reuse_freed_buffers
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.connections import allow_many_connections
from mcp_sidecar.net.host_guard import ip_literal, is_loopback
from mcp_sidecar.net.listener import Listener
from mcp_sidecar.net.pool import Pool
from mcp_sidecar.net.relay import Backend
from mcp_sidecar.net.tls import listener_tls, upstream_tls
from mcp_sidecar.proxy.http_tap import Taps
from mcp_sidecar.proxy.relay import Relays
from mcp_sidecar.redaction.stream import secrets_in_environment
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address, Upstream

log = logging.getLogger(__name__)


async def run_proxy(settings: Settings, command: Sequence[str]) -> int:
    upstream = None if command else settings.upstream
    if upstream and _is_own_address(upstream, settings.listen):
        raise UsageError(f"--upstream and --listen both use port {settings.listen.port}; choose another with --listen")
    allow_many_connections()
    reuse_freed_buffers()
    name = name_of_upstream(upstream) if upstream else name_of_command(command)
    child_secrets = secrets_in_environment(os.environ, command, settings.redact_key) if command else ()
    async with running_core(settings, name, child_secrets) as core:
        identifier = Identifier(settings, core.key, core.health)
        await identifier.start()
        core.exits.push_async_callback(identifier.close)
        budget = Budget(settings.max_buffered, core.health)
        if upstream:
            backend: Backend = Pool(upstream, upstream_tls(settings), settings, core.health)
        else:
            from mcp_sidecar.proxy.bridge.backend import Bridge

            backend = Bridge(settings, core.launcher(command, child_secrets), core.observer, budget)
        core.exits.push_async_callback(backend.close)
        taps = Taps(settings, core.observer, identifier, budget)
        new_relay = Relays(taps, backend.send).new
        listener = Listener(settings, new_relay, budget, core.health, listener_tls(settings))
        listener.before_drain_check = core.observer.catch_up

        async def is_ready() -> bool:
            is_reachable = await backend.is_ready()
            core.health.upstream_errors["not_ready"] += not is_reachable
            return is_reachable and not listener.is_draining

        signals = _catch_stop_signals()
        with binding("--listen", settings.listen):
            urls = {"listen": await listener.listen(settings.listen)}
        core.exits.push_async_callback(listener.close)
        urls |= await core.open_admin_and_console(is_ready)  # last, so that a probe which passes means that we serve
        if "admin" in urls and (control := await serve_drain(int(urls["admin"].rpartition(":")[2]), listener.drain)):
            core.exits.callback(control.close)
        core.announce_start()
        gc.collect()  # the imports have left cycles, which would be frozen too
        tune_garbage_collector()
        core.exits.callback(asyncio.create_task(release_after_bursts()).cancel)
        log.info("serving", extra=urls | {"server": core.server, "upstream": upstream and str(upstream)})
        await signals.get()
        await _drain(listener, settings.drain_timeout, signals)
    return 0


def _is_own_address(upstream: Upstream, listen: Address) -> bool:
    if upstream.socket or upstream.address.port != listen.port or not is_loopback(upstream.address.host):
        return False
    # Two different addresses can share a port, as 127.0.0.1:3000 and the pod's own address do.
    bound, target = ip_literal(listen.host), ip_literal(upstream.address.host)
    if bound is None or bound.is_unspecified:
        return True
    return bound == target if target else bound.is_loopback


async def _drain(listener: Listener, timeout: float, signals: asyncio.Queue[None]) -> None:
    """A second signal cuts the wait short."""
    await listener.stop_accepting()
    drained = asyncio.create_task(listener.drain(timeout))
    impatient = asyncio.create_task(signals.get())
    await asyncio.wait((drained, impatient), return_when=asyncio.FIRST_COMPLETED)
    if drained.done() and drained.result():
        log.warning("--drain-timeout has passed, and %d connections are cut", drained.result())
    drained.cancel()
    impatient.cancel()


def _catch_stop_signals() -> asyncio.Queue[None]:
    signals = asyncio.Queue[None]()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    return signals
