"""The console as an aiohttp application: the static page, the query API, and the guards in front of both."""

import asyncio
import hmac
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from msgspec.json import encode

from mcp_sidecar.console.options import Options
from mcp_sidecar.console.queries import Queries
from mcp_sidecar.net.host_guard import HostGuard, host_name, ip_literal
from mcp_sidecar.store.source import Source

log = logging.getLogger(__name__)

_DEADLINE_SECONDS = 15.0
_MAX_WAITING = 32
_MAX_HEADER_FIELDS = 64
_SHUTDOWN_SECONDS = 1.0
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "mcp-sidecar",
}


def console_app(
    sources: Sequence[Source], options: Options, on_overrun: Callable[[], None] = lambda: None
) -> web.Application:
    """The console on `sources`, which one worker thread reads. Routes that are added under `/api/` need the token too.

    A thread cannot be stopped, so `on_overrun` is called when a query has passed its deadline and is still running.
    """
    api = _Api(sources, options, on_overrun)
    files = {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.is_file()}
    files[""] = files["index.html"]

    async def static_file(request: web.Request) -> web.Response:
        path = files.get(request.match_info["path"])
        if path is None:
            return _error(404, "There is no such page.")
        return web.Response(body=path.read_bytes(), content_type=_TYPES.get(path.suffix, "text/plain"), charset="utf-8")

    app = web.Application(middlewares=[_guard(options)])
    app.router.add_get("/api/{name:.*}", api.handle)
    app.router.add_get("/{path:.*}", static_file)
    app.on_response_prepare.append(_add_security_headers)
    app.on_cleanup.append(api.close)
    return app


def console_runner(app: web.Application, options: Options) -> web.AppRunner:
    """A runner with the console's limits on connections and headers."""
    return web.AppRunner(
        app,
        access_log=None,  # a URL can hold a raw task id
        handler_cancellation=True,  # a query that nobody waits for any more gives up its place in the queue
        keepalive_timeout=options.header_timeout,  # aiohttp also applies it to a request's unfinished headers
        max_line_size=options.max_headers,
        max_field_size=options.max_headers // 4,
        max_headers=_MAX_HEADER_FIELDS,
        auto_decompress=False,
        shutdown_timeout=_SHUTDOWN_SECONDS,
    )


class _Api:
    def __init__(self, sources: Sequence[Source], options: Options, on_overrun: Callable[[], None]) -> None:
        self._queries = Queries(sources, options) if sources else None
        self._on_overrun = on_overrun
        self._worker = ThreadPoolExecutor(1, "console-query")
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def handle(self, request: web.Request) -> web.Response:
        if self._queries is None:
            return _error(503, "This sidecar keeps no events to show: it runs with --store off.")
        if self._waiting >= _MAX_WAITING:
            return _error(503, f"{_MAX_WAITING} queries are waiting already. Try again shortly.")
        self._waiting += 1
        try:
            await self._turn.acquire()
            # A query that has begun keeps its turn and its deadline, even if its visitor leaves.
            return await asyncio.shield(self._run(self._queries, request))
        finally:
            self._waiting -= 1

    async def close(self, _: web.Application) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    async def _run(self, queries: Queries, request: web.Request) -> web.Response:
        try:
            running = self._worker.submit(queries.answer, request.match_info["name"], list(request.query.items()))
            answer = await asyncio.wait_for(asyncio.wrap_future(running), _DEADLINE_SECONDS)
        except TimeoutError:
            self._on_overrun()
            return _error(504, f"The query took more than {_DEADLINE_SECONDS:g} s. Narrow it.")
        except Exception:
            log.exception("a query failed")
            return _error(500, "The query failed. The sidecar's log says where.")
        finally:
            self._turn.release()
        headers = {"Sidecar-Sources-Down": urlencode(answer.sources_down)} if answer.sources_down else None
        return web.Response(status=answer.status, body=answer.body, content_type="application/json", headers=headers)


def _has_token(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(_as_sent(given.strip()), _as_sent(token))


def _as_sent(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _guard(options: Options) -> Middleware:
    hosts = HostGuard(options.allowed_hosts)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        origin = request.headers.get("Origin")
        # An IP address cannot be rebound, and a pod's is not known in advance.
        is_own_origin = origin in (None, f"http://{host}", f"https://{host}")
        is_by_address = options.token and ip_literal(host_name(host)) and is_own_origin
        if not is_by_address and (refusal := hosts.refusal(host, origin)):
            return _error(403, refusal)
        if request.method not in ("GET", "HEAD"):
            return _error(405, "The console is read-only.", {"Allow": "GET, HEAD"})
        if options.token and request.path.startswith("/api/") and not _has_token(request, options.token):
            return _error(401, "This console needs its token.", {"WWW-Authenticate": "Bearer"})
        return await handler(request)

    return guard


async def _add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        status=status, body=encode({"error": message}), content_type="application/json", headers=headers
    )
