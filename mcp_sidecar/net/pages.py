"""Serves a few pages from the proxy's own process, behind the same limits and deadlines as traffic."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.listener import Listener
from mcp_sidecar.net.relay import Relay
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address

log = logging.getLogger(__name__)

_MAX_BODY = 16384  # no page reads one
_MAX_CONNECTIONS = 64
_MAX_BUFFERED = 32 << 20


@dataclass(frozen=True)
class PageRequest:
    method: str
    path: str
    query: list[tuple[str, str]]
    headers: Mapping[str, str]  # by lower-case name


@dataclass(frozen=True)
class Page:
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class PageServer:
    url: str

    def __init__(self, settings: Settings, page_for: Callable[[PageRequest], Awaitable[Page]]) -> None:
        self._page_for = page_for
        self._tasks: set[asyncio.Task[None]] = set()
        health = Health()  # its connections are not traffic, and must not show as such
        limits = dataclasses.replace(settings, max_body=_MAX_BODY, max_connections=_MAX_CONNECTIONS)
        budget = Budget(_MAX_BUFFERED, health)
        self._listener = Listener(
            limits, lambda client, request: Relay(client, request, budget, self.send), budget, health
        )

    async def listen(self, address: Address) -> None:
        self.url = await self._listener.listen(address)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._listener.close()

    def send(self, relay: Relay) -> None:
        task = asyncio.create_task(self._answer(relay))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, relay: Relay) -> None:
        request = relay.request
        path, _, query = request.target.decode(errors="replace").partition("?")
        headers = {name.decode(): value.decode("latin-1").strip() for name, value in request.headers.items()}
        try:
            page = await self._page_for(PageRequest(request.method.decode(), path, parse_qsl(query, True), headers))
        except Exception:
            log.exception("a page failed")
            page = Page(b"This page failed. The sidecar's log says where.\n", status=500)
        if not relay.is_over:
            fields = {"content-type": page.content_type, **page.headers}
            relay.reply(page.status, page.body, {name.encode(): value.encode() for name, value in fields.items()})
