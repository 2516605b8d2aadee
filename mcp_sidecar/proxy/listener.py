"""Accepts clients, watches their deadlines, and drains them."""

import asyncio
import contextlib
import os
import socket
import ssl
from typing import Any

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.proxy.client_connection import ClientConnection
from mcp_sidecar.proxy.http_tap import Taps
from mcp_sidecar.proxy.relay import Send
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address

_SWEEP_SECONDS = 0.25
_DRAIN_POLL_SECONDS = 0.02
_BACKLOG = 4096


class Listener:
    def __init__(
        self,
        settings: Settings,
        send: Send,
        budget: Budget,
        health: Health,
        taps: Taps | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Without `taps`, nothing is observed."""
        self.settings, self.send, self.budget, self.health = settings, send, budget, health
        self.taps = taps
        self._tls_options: dict[str, Any] = (
            {"ssl": tls, "ssl_handshake_timeout": settings.header_timeout} if tls else {}
        )
        self.scheme = b"https" if tls else b"http"
        self.is_draining = False
        self._connections: set[ClientConnection] = set()
        self._loop = asyncio.get_running_loop()
        # One coarse clock and one sweep, in place of a timer for each request. It runs ahead, so nothing ends early.
        self.now = self._loop.time() + _SWEEP_SECONDS

    async def listen(self, address: Address) -> str:
        """Returns the URL."""
        self._server = await self._loop.create_server(
            lambda: ClientConnection(self),
            address.bind_host,
            address.port,
            backlog=_BACKLOG,
            **self._tls_options,
        )
        self._sweep()
        return f"{self.scheme.decode()}://{Address(address.host, self._server.sockets[0].getsockname()[1])}"

    def joined(self, connection: ClientConnection) -> None:
        self._connections.add(connection)
        self.health.connections = len(self._connections)

    def left(self, connection: ClientConnection) -> None:
        self._connections.discard(connection)
        self.health.connections = len(self._connections)

    def _sweep(self) -> None:
        now = self._loop.time()
        self.now = now + _SWEEP_SECONDS
        self._sweeper = self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        for connection in [connection for connection in self._connections if connection.deadline < now]:
            connection.time_out()
        if self.is_draining:
            self._count_busy()

    def _count_busy(self) -> int:
        if self.taps:
            self.taps.observer.catch_up()
        return sum(connection.is_busy for connection in list(self._connections))

    async def drain(self, timeout: float) -> int:
        """Keep serving, but close each connection after its reply. Returns how many are still busy at the timeout."""
        self.is_draining, give_up_at = True, self._loop.time() + timeout
        for connection in self._connections:
            connection.is_closing = True
        while (busy := self._count_busy()) and self._loop.time() < give_up_at:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        return busy

    async def stop_accepting(self) -> None:
        """Closing would reset those who wait in the backlog, perhaps with their request sent, so they are let in."""
        waiting: list[socket.socket] = []
        for listening in self._server.sockets:
            with socket.socket(fileno=os.dup(listening.fileno())) as backlog, contextlib.suppress(OSError):
                backlog.setblocking(False)
                while len(waiting) < _BACKLOG:
                    waiting.append(backlog.accept()[0])
        self._server.close()
        joining = (
            self._loop.connect_accepted_socket(lambda: ClientConnection(self), each, **self._tls_options)
            for each in waiting
        )
        await asyncio.gather(*joining, return_exceptions=True)  # a client may have left

    async def close(self) -> None:
        self._server.close()
        self._sweeper.cancel()
        for connection in list(self._connections):
            if connection.relay:
                connection.relay.interrupt(503, "sidecar_restarted", "shutting down; the request may have run")
            connection.close()
        await asyncio.sleep(0)
