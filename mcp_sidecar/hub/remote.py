"""Asks a hub's console for what only a hub has."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import aiohttp
import msgspec

from mcp_sidecar.export.shipping.wire import Failure
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.remote import cause_of

Answer = TypeVar("Answer")

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=60)


class NotAHub(UsageError):
    pass


class RemoteHub:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def public_keys(self) -> list[str]:
        return self.ask("keys", {}, list[str])

    def exists(self) -> bool:
        try:
            self.public_keys()
        except NotAHub:
            return False
        return True

    def ask(self, name: str, query: object, answer: type[Answer]) -> Answer:
        body = asyncio.run(self._get(name, query, aiohttp.ClientResponse.read))
        try:
            return msgspec.json.decode(body, type=answer)
        except ValueError:
            raise self._not_a_hub() from None

    def stream(self, name: str, query: object, take_frame: Callable[[str, bytes], object]) -> None:
        """Returns only if the whole stream has come."""

        async def read(response: aiohttp.ClientResponse) -> None:
            while frame := await self._read_frame(response.content):
                take_frame(*frame)

        asyncio.run(self._get(name, query, read))

    async def _get(
        self, name: str, query: object, read: Callable[[aiohttp.ClientResponse], Awaitable[Answer]]
    ) -> Answer:
        parameters = {"query": msgspec.json.encode(query).decode()}
        try:
            async with (
                aiohttp.ClientSession(headers=self._headers, timeout=_TIMEOUT) as session,
                session.get(f"{self.url}/api/hub/{name}", params=parameters, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    raise self._refusal(response.status, await response.read())
                return await read(response)
        except aiohttp.ClientConnectorError as error:
            cause = cause_of(error)
            raise UsageError(f"cannot reach {self.url} ({cause}): is that a running hub's --console?") from None
        except (aiohttp.ClientError, TimeoutError, asyncio.IncompleteReadError) as error:
            raise UsageError(f"cannot read from {self.url}: {str(error) or 'it does not answer'}") from None

    async def _read_frame(self, content: aiohttp.StreamReader) -> tuple[str, bytes] | None:
        kind, _, size = (await content.readline()).decode(errors="replace").strip().partition(" ")
        if not size.isdecimal():
            raise UsageError(f"the answer of {self.url} is cut short")
        data = await content.readexactly(int(size))
        if kind == "error":
            raise UsageError(f"{self.url} answered: {data.decode(errors='replace')}")
        return None if kind == "end" else (kind, data)

    def _refusal(self, status: int, body: bytes) -> UsageError:
        if status == 401:
            return UsageError(f"{self.url} needs its token: check --console-token")
        try:
            message = msgspec.json.decode(body, type=Failure).error
        except ValueError:
            return self._not_a_hub()
        return self._not_a_hub() if status == 404 else UsageError(f"{self.url} answered: {message}")

    def _not_a_hub(self) -> NotAHub:
        return NotAHub(f"{self.url} is not a hub's console: use its --console address, by default port 9467")
