"""The admin listener: metrics and probes. It shows no event data and changes nothing, so it is safe to expose."""

import asyncio
import gzip
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from aiohttp import web

from mcp_sidecar.sinks.metrics import MetricsSink
from mcp_sidecar.values import Address

if TYPE_CHECKING:
    from mcp_sidecar.app.core import Core


async def start_admin(core: "Core", address: Address, is_ready: Callable[[], Awaitable[bool]]) -> str:
    """Returns the URL."""
    metrics = MetricsSink(core.settings, core.server, core.health, lambda: core.observer.tracker.snapshot(time.time()))
    core.pipeline.sinks.insert(0, metrics)
    # One thread, so that scrapes queue up behind each other and not in front of traffic.
    renderer = ThreadPoolExecutor(1, "metrics")

    def render(accept: str, compress: bool) -> web.Response:
        body, content_type = metrics.render(accept)
        headers = {"Content-Type": content_type} | ({"Content-Encoding": "gzip"} if compress else {})
        return web.Response(body=gzip.compress(body, 1) if compress else body, headers=headers)

    async def scrape(request: web.Request) -> web.Response:
        core.observer.catch_up()
        accept, compress = request.headers.get("Accept", ""), "gzip" in request.headers.get("Accept-Encoding", "")
        return await asyncio.get_running_loop().run_in_executor(renderer, render, accept, compress)

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if await is_ready():
            return web.Response(text="ready\n")
        return web.Response(status=503, text="the server is not reachable, or the sidecar is draining\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    core.exits.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, address.bind_host, address.port).start()
    return f"http://{Address(address.host, runner.addresses[0][1])}"
