"""Reads the store of a running sidecar, through its console's query API."""

import asyncio
import os
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import aiohttp
import msgspec
import yarl
from msgspec import Raw, Struct

from mcp_sidecar.counting.rows import Row, Total
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.net.host_guard import is_loopback
from mcp_sidecar.store.source import Filter, Page, Query, Record, Status

Answer = TypeVar("Answer")

_TIMEOUT_SECONDS = 60
_IMPATIENT_SECONDS = 4
_NOT_A_CONSOLE = "is not a sidecar's console: use its --console address, by default port 9465"
_decode = msgspec.json.Decoder(Event).decode


def cause_of(error: Exception) -> str:
    """The system's words where it has any, since aiohttp's repeat the address twice."""
    if isinstance(error, OSError) and error.errno and error.errno > 1:
        return os.strerror(error.errno)
    return str(error)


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
    def __init__(self, url: str, token: str | None, is_impatient: bool = False) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise UsageError(f"{url} is not a URL: expected one such as http://127.0.0.1:9465") from None
        if parts.username:
            raise UsageError("leave credentials out of the URL: pass --console-token")
        self.name = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._token = token
        self._status_seconds = _IMPATIENT_SECONDS if is_impatient else _TIMEOUT_SECONDS
        self._may_use_proxy = not is_loopback(parts.hostname or "")

    def page(self, wanted: Filter, cursor: int | None = None, backward: bool = False) -> Page:
        position = {"backward": int(backward)} | ({} if cursor is None else {"cursor": cursor})
        page = self._get("events", msgspec.to_builtins(wanted) | position, WirePage)
        try:
            records = [Record(_decode(raw), bytes(raw)) for raw in page.events]
        except ValueError:
            raise UsageError(f"{self.name} {_NOT_A_CONSOLE}") from None
        return Page(records, page.cursor, page.more, page.newest, page.damaged)

    def totals(self, query: Query) -> list[Total]:
        return self._get("totals", {"query": msgspec.json.encode(query)}, list[Total])

    def rows(self, query: Query) -> list[Row]:
        return self._get("rows", {"query": msgspec.json.encode(query)}, list[Row])

    def status(self) -> Status:
        return self._get("status", {}, Status, self._status_seconds)

    def _get(
        self, name: str, parameters: dict[str, Any], answer: type[Answer], seconds: float = _TIMEOUT_SECONDS
    ) -> Answer:
        try:
            status, body = asyncio.run(
                self._fetch(f"{self.name}/api/{name}", urlencode(parameters, doseq=True), seconds)
            )
        except TimeoutError:
            raise UsageError(f"{self.name} did not answer within {seconds} s") from None
        except (aiohttp.ClientError, ValueError) as error:
            cause = cause_of(error)
            raise UsageError(f"cannot reach {self.name} ({cause}): is that a running sidecar's --console?") from None
        if status != 200:
            raise UsageError(f"{self.name} {self._refusal(status, body)}")
        try:
            return msgspec.json.decode(body, type=answer)
        except msgspec.DecodeError:
            raise UsageError(f"{self.name} {_NOT_A_CONSOLE}") from None

    async def _fetch(self, url: str, query: str, seconds: float) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        timeout = aiohttp.ClientTimeout(total=seconds)
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=self._may_use_proxy) as session,
            session.get(yarl.URL(f"{yarl.URL(url)}?{query}", encoded=True), headers=headers) as response,
        ):
            return response.status, await response.read()

    def _refusal(self, status: int, body: bytes) -> str:
        try:
            message = msgspec.json.decode(body, type=_Refusal).error
        except ValueError:
            return _NOT_A_CONSOLE
        if status == 401:
            return "refused the token: check --console-token" if self._token else "needs a token: pass --console-token"
        if status == 404:
            return "runs an older mcp-sidecar, which lacks this query: upgrade it, or read its log or data folder"
        return f"answered: {message}"
