"""The admin listener: metrics and probes. It shows no event data and changes nothing, so it is safe to expose."""

import asyncio
import gzip
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from mcp_sidecar.export.metrics import MetricsSink
from mcp_sidecar.net.pages import Page, PageRequest
from mcp_sidecar.proxy.observer import Observer

_MAX_SCRAPES = 16


class Admin:
    def __init__(self, metrics: MetricsSink, observer: Observer, is_ready: Callable[[], Awaitable[bool]]) -> None:
        self._metrics = metrics
        self._observer = observer
        self._is_ready = is_ready
        # One thread, so that scrapes queue up behind each other and not in front of traffic.
        self._renderer = ThreadPoolExecutor(1, "metrics")
        self._turns = asyncio.Semaphore(_MAX_SCRAPES)

    async def page_for(self, request: PageRequest) -> Page:
        if request.method not in ("GET", "HEAD"):
            return Page(b"the admin port is read-only\n", status=405, headers={"allow": "GET, HEAD"})
        if request.path == "/metrics":
            return await self._scrape(request)
        if request.path == "/healthz":
            return Page(b"ok\n")
        if request.path != "/readyz":
            return Page(b"there are /metrics, /healthz and /readyz\n", status=404)
        if await self._is_ready():
            return Page(b"ready\n")
        return Page(b"the server is not reachable, or the sidecar is draining\n", status=503)

    async def _scrape(self, request: PageRequest) -> Page:
        if self._turns.locked():
            return Page(b"%d scrapes are waiting already\n" % _MAX_SCRAPES, status=503)
        async with self._turns:
            await self._observer.caught_up()
            return await asyncio.get_running_loop().run_in_executor(self._renderer, self._render, request)

    def _render(self, request: PageRequest) -> Page:
        body, content_type = self._metrics.render(request.headers.get("accept", ""))
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Page(gzip.compress(body, 1), content_type, headers={"content-encoding": "gzip"})
        return Page(body, content_type)
