"""One port of the hub: an aiohttp application behind a cap on its connections, which aiohttp itself lacks."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator
from typing import cast
from weakref import WeakValueDictionary

from aiohttp import web
from aiohttp.typedefs import Handler

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.connections import CappedConnections
from mcp_sidecar.net.tls_transport import TlsTransport
from mcp_sidecar.settings.values import Address

_BACKLOG = 1024
_HANDSHAKE_SECONDS = 10


class _Connection(asyncio.Protocol):
    """Passes everything on to aiohttp's handler, and holds what the cap needs to know."""

    def __init__(self, handler: web.RequestHandler, connections: CappedConnections["_Connection"]) -> None:
        self._handler = handler
        self._connections = connections
        self.awaits_client = True
        self.has_been_served = False
        self.quiet_since = connections.now = asyncio.get_running_loop().time()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._handler.connection_made(transport)
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.remove(self)
        self._handler.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._handler.data_received(data)

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()

    def abort(self) -> None:
        self._transport.abort()


class Port:
    def __init__(self, runner: web.AppRunner, connections: int, tls: ssl.SSLContext | None) -> None:
        self._runner = runner
        self._tls = tls
        self._connections = CappedConnections[_Connection](connections, Health())
        self._by_handler = WeakValueDictionary[int, _Connection]()
        runner.app.middlewares.insert(0, self._track)

    @contextlib.asynccontextmanager
    async def listening(self, address: Address) -> AsyncIterator[str]:
        """Gives the URL."""
        await self._runner.setup()
        try:
            loop = asyncio.get_running_loop()
            server = await loop.create_server(self._accept, address.bind_host, address.port, backlog=_BACKLOG)
            with contextlib.closing(server):
                bound = Address(address.host, server.sockets[0].getsockname()[1])
                yield f"{'https' if self._tls else 'http'}://{bound}"
        finally:
            await self._runner.cleanup()

    def _accept(self) -> asyncio.Protocol:
        handler = cast(web.Server, self._runner.server)()
        connection = self._by_handler[id(handler)] = _Connection(handler, self._connections)
        # With the event loop's own TLS, a connection would not count until its handshake is done.
        return TlsTransport(connection, self._tls, _HANDSHAKE_SECONDS) if self._tls else connection

    @web.middleware
    async def _track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = self._by_handler.get(id(request.protocol))
        if connection is None:  # its client has left already
            return await handler(request)
        connection.awaits_client = False
        try:
            response = await handler(request)
        except web.HTTPException as refusal:
            refusal.force_close()
            raise
        finally:
            connection.awaits_client = True
            connection.quiet_since = asyncio.get_running_loop().time()
        if response.status < 400:
            connection.has_been_served = True
        else:  # so a stranger can neither keep a connection, nor have us queue more requests on it
            response.force_close()
        return response
