"""Reads the store of a running sidecar, through its console's query API."""

import http.client
import urllib.error
import urllib.request
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec import Raw, Struct

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.net.host_guard import is_loopback
from mcp_sidecar.store.counts import Count, CountQuery
from mcp_sidecar.store.source import Filter, Page, Record, Status

Answer = TypeVar("Answer")

_TIMEOUT_SECONDS = 30
_NOT_A_CONSOLE = "is not a sidecar's console: use its --console address, by default port 9465"
_decode = msgspec.json.Decoder(Event).decode


class WirePage(Struct):
    """A page as JSON. The events are the sealed bytes themselves."""

    events: list[Raw]
    cursor: int
    more: bool
    newest: int
    damaged: int


class _Refusal(Struct):
    error: str


class RemoteStore:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise UsageError(f"{url} is not a URL: expected one such as http://127.0.0.1:9465") from None
        if parts.username:
            raise UsageError("leave credentials out of the URL: pass --console-token")
        self.name = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._token = token
        direct = is_loopback(parts.hostname or "")
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if direct else None))

    def page(self, wanted: Filter, cursor: int | None = None, backward: bool = False) -> Page:
        position = {"backward": int(backward)} | ({} if cursor is None else {"cursor": cursor})
        page = self._get("events", msgspec.to_builtins(wanted) | position, WirePage)
        try:
            records = [Record(_decode(raw), bytes(raw)) for raw in page.events]
        except ValueError:
            raise UsageError(f"{self.name} {_NOT_A_CONSOLE}") from None
        return Page(records, page.cursor, page.more, page.newest, page.damaged)

    def counts(self, query: CountQuery) -> list[Count]:
        return self._get("counts", msgspec.to_builtins(query), list[Count])

    def status(self) -> Status:
        return self._get("status", {}, Status)

    def _get(self, name: str, parameters: dict[str, Any], answer: type[Answer]) -> Answer:
        try:
            request = urllib.request.Request(f"{self.name}/api/{name}?{urlencode(parameters, doseq=True)}")
            if self._token:
                request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                return msgspec.json.decode(response.read(), type=answer)
        except urllib.error.HTTPError as error:
            with error:
                raise UsageError(f"{self.name} {self._refusal(error.code, error.read())}") from None
        except msgspec.DecodeError:
            raise UsageError(f"{self.name} {_NOT_A_CONSOLE}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise UsageError(f"cannot reach {self.name} ({cause}): is that a running sidecar's --console?") from None

    def _refusal(self, status: int, body: bytes) -> str:
        try:
            message = msgspec.json.decode(body, type=_Refusal).error
        except ValueError:
            return _NOT_A_CONSOLE
        if status == 401:
            return "refused the token: check --console-token" if self._token else "needs a token: pass --console-token"
        return f"answered: {message}"
