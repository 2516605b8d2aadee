"""Accepts clients, watches their deadlines, and drains them."""

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import Callable

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.client_connection import ClientConnection
from mcp_sidecar.net.connections import Connections
from mcp_sidecar.net.relay import NewRelay
from mcp_sidecar.net.tls_transport import TlsTransport
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address

_SWEEP_SECONDS = 0.25
_DRAIN_POLL_SECONDS = 0.02
_BACKLOG = 4096


class Listener:
    def __init__(
        self, settings: Settings, new_relay: NewRelay, budget: Budget, health: Health, tls: ssl.SSLContext | None = None
    ) -> None:
        self._connections = Connections(settings, new_relay, budget, health, b"https" if tls else b"http")
        self._tls = tls
        self._handshake_timeout = settings.header_timeout
        self._loop = asyncio.get_running_loop()
        # Called before a drain asks which replies are still awaited, so that the relays' answers are up to date.
        self.before_drain_check: Callable[[], None] = lambda: None

    @property
    def is_draining(self) -> bool:
        return self._connections.is_draining

    def new_connection(self) -> asyncio.Protocol:
        connection = ClientConnection(self._connections)
        return TlsTransport(connection, self._tls, self._handshake_timeout) if self._tls else connection

    async def listen(self, address: Address) -> str:
        """Returns the URL."""
        self._connections.now = self._loop.time() + _SWEEP_SECONDS
        self._server = await self._loop.create_server(
            self.new_connection, address.bind_host, address.port, backlog=_BACKLOG
        )
        self._sweep()
        port = self._server.sockets[0].getsockname()[1]
        return f"{self._connections.scheme.decode()}://{Address(address.host, port)}"

    def _sweep(self) -> None:
        """One coarse clock and one sweep replace a timer for each request. It runs ahead, so nothing ends early."""
        now = self._loop.time()
        self._connections.now = now + _SWEEP_SECONDS
        self._sweeper = self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        for connection in [connection for connection in self._connections.open if connection.deadline < now]:
            connection.time_out()
        if self.is_draining:
            self._count_busy()

    def _count_busy(self) -> int:
        self.before_drain_check()
        return sum(connection.is_busy for connection in list(self._connections.open))

    async def drain(self, timeout: float) -> int:
        """Keep serving, but close each connection after its reply. Returns how many are still busy at the timeout."""
        self._connections.is_draining = True
        give_up_at = self._loop.time() + timeout
        for connection in self._connections.open:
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
        joining = (self._loop.connect_accepted_socket(self.new_connection, each) for each in waiting)
        await asyncio.gather(*joining, return_exceptions=True)  # a client may have left

    async def close(self) -> None:
        self._server.close()
        self._sweeper.cancel()
        for connection in list(self._connections.open):
            connection.shut_down()
        await asyncio.sleep(0)
