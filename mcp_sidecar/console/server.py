"""The console's HTTP server: static pages, and queries that another process answers."""

import hmac
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.json import encode

from mcp_sidecar.console.query_process import QueryProcess
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.net.host_guard import HostGuard, host_name, ip_literal, is_loopback
from mcp_sidecar.proxy.site import Page, Site, Visit
from mcp_sidecar.settings import Settings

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
}


class Console(Site):
    def __init__(self, settings: Settings, locations: Sequence[str]) -> None:
        super().__init__(settings, self._handle)
        self._token = settings.console_token
        self._has_store = bool(locations) or settings.store
        locations = locations or [str(settings.state_dir.absolute())]
        self._guard = HostGuard(settings.allowed_host)
        self._queries = QueryProcess(locations, settings.console_token, settings.trace_url)
        self._files = {f"/{path.relative_to(_STATIC).as_posix()}": path for path in _STATIC.rglob("*.*")}
        self._files["/"] = _STATIC / "index.html"

    async def close(self) -> None:
        await self._queries.close()
        await super().close()

    async def _handle(self, visit: Visit) -> Page:
        if refusal := self._refusal(visit.headers.get("host", ""), visit.headers.get("origin")):
            return _error(403, refusal)
        if visit.method not in ("GET", "HEAD"):
            return _error(405, "The console is read-only.", Allow="GET, HEAD")
        if visit.path.startswith("/api/"):
            if not self._has_token(visit):
                return _error(401, "This console needs its token.", **{"WWW-Authenticate": "Bearer"})
            if not self._has_store:
                return _error(503, "This sidecar keeps no events to show: it runs with --store off.")
            status, body = await self._queries.ask(visit.path.removeprefix("/api/"), visit.query)
            return Page(body, "application/json", status, _HEADERS)
        path = self._files.get(visit.path)
        if path is None:
            return _error(404, "There is no such page.")
        return Page(path.read_bytes(), f"{_TYPES.get(path.suffix, 'text/plain')}; charset=utf-8", 200, _HEADERS)

    def _refusal(self, host: str, origin: str | None) -> str | None:
        # An address cannot be rebound, and a pod's is not known in advance.
        if self._token and ip_literal(host_name(host)) and origin in (None, f"http://{host}"):
            return None
        return self._guard.refusal(host, origin)

    def _has_token(self, visit: Visit) -> bool:
        scheme, _, given = visit.headers.get("authorization", "").partition(" ")
        return not self._token or (
            scheme.lower() == "bearer"
            and hmac.compare_digest(given.strip().encode("latin-1"), os.fsencode(self._token))
        )


def _error(status: int, message: str, **headers: str) -> Page:
    return Page(encode({"error": message}), "application/json", status, _HEADERS | headers)


async def start_console(settings: Settings, locations: Sequence[str] = ()) -> Console:
    """Serve the stores and sidecars at `locations`, by default the state folder. A taken port raises OSError."""
    address = settings.console
    if address is None:
        raise UsageError("--console is off: give it an address, such as 127.0.0.1:9465")
    if not is_loopback(address.host) and not settings.console_token:
        raise UsageError(f"the console on {address} would be open to the network: set --console-token, or use loopback")
    console = Console(settings, locations)
    await console.listen(address)
    return console
