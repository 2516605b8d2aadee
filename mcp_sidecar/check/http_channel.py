"""Streamable HTTP. Redirects are never followed, so credentials reach only the URL that was given."""

import contextlib
import json
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from mcp_sidecar.check.replies import MAX_MESSAGE_BYTES, Json, Listener, Reply, parse_object
from mcp_sidecar.protocol.sse import SseParser

UNREACHABLE = "cannot connect"
UNTRUSTED = "its certificate is not trusted"
HEADER_NAME = r"[A-Za-z0-9_!#$%&'*+.^`|~-]+"
_BODY_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: dict[str, str] = field(default_factory=dict)  # credentials, as far as we know
    socket: str | None = None
    ca: Path | None = None

    def session(self) -> aiohttp.ClientSession:
        # A connection for each request: an idle one that the server has closed would look like a fault of the server.
        connector: aiohttp.BaseConnector
        if self.socket:
            connector = aiohttp.UnixConnector(self.socket, force_close=True)
        else:
            trusted = ssl.create_default_context(cafile=self.ca) if self.ca else True
            connector = aiohttp.TCPConnector(ssl=trusted, force_close=True)
        # Told `Connection: close`, the Kotlin SDK's HTTP server often closes before it has answered.
        headers = {"Connection": "keep-alive"} | self.headers
        return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), headers=headers)


def with_token(headers: dict[str, str], token: str | None) -> dict[str, str]:
    if not token:
        return headers
    others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return others | {"Authorization": f"Bearer {token}"}


class HttpChannel:
    def __init__(self, endpoint: Endpoint, listener: Listener) -> None:
        self._url = endpoint.url
        self._session = endpoint.session()
        self._listener = listener

    async def send(self, message: Json, headers: dict[str, str]) -> Reply:
        """Cancelling this closes the connection."""
        try:
            async with self._session.post(
                self._url, data=json.dumps(message), headers=_BODY_HEADERS | headers, allow_redirects=False
            ) as response:
                if response.content_type != "text/event-stream" or response.status != 200:
                    return await read_reply(response)
                return await self._read_stream(response)
        except aiohttp.ClientError as error:
            return lost_to(error)
        except ValueError as error:  # the server chooses the session id and the names of some headers
            return Reply(lost=f"the request cannot be sent: {error}")

    async def _read_stream(self, response: aiohttp.ClientResponse) -> Reply:
        parser = SseParser(MAX_MESSAGE_BYTES)
        async for chunk in response.content.iter_any():
            for event in parser.feed(chunk):
                message = parse_object(event.data)
                if "method" in message:
                    await self._listener(message)
                elif "result" in message or "error" in message:
                    return Reply(message, response.status, _headers_of(response))
            if parser.skipped:
                return _too_large()
        return Reply(lost="the stream ended without an answer")

    async def end_session(self, headers: dict[str, str]) -> None:
        with contextlib.suppress(aiohttp.ClientError, TimeoutError, ValueError):
            patience = aiohttp.ClientTimeout(2)
            (await self._session.delete(self._url, headers=headers, allow_redirects=False, timeout=patience)).close()

    async def close(self) -> None:
        await self._session.close()


async def read_reply(response: aiohttp.ClientResponse) -> Reply:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            return _too_large()
    message = parse_object(bytes(body))
    is_answer = "result" in message or isinstance(message.get("error"), dict)
    return Reply(message, response.status, _headers_of(response), "" if is_answer else body.decode(errors="replace"))


def lost_to(error: aiohttp.ClientError) -> Reply:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Reply(lost=f"{UNTRUSTED}: {error.certificate_error}")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Reply(lost=f"{UNREACHABLE}: {error.os_error}")
    return Reply(lost=f"the connection broke: {getattr(error, 'message', None) or error}")


def _too_large() -> Reply:
    return Reply(lost=f"the answer is larger than {MAX_MESSAGE_BYTES // 2**20} MiB")


def _headers_of(response: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
