"""Speaks one protocol revision to a server, and can be told to speak it wrongly."""

import asyncio
import base64
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from mcp_sidecar import __version__
from mcp_sidecar.check.http_channel import HEADER_NAME, Endpoint, HttpChannel
from mcp_sidecar.check.replies import Json, Reply, mapping
from mcp_sidecar.check.results import Skipped
from mcp_sidecar.check.stdio_channel import StdioChannel
from mcp_sidecar.model.revisions import HANDSHAKE_REVISIONS, is_stateless
from mcp_sidecar.protocol.error_codes import METHOD_NOT_FOUND

MCP = "io.modelcontextprotocol/"
TASKS = MCP + "tasks"
VERSION_HEADER = "MCP-Protocol-Version"

_OURSELVES = {"name": "mcp-sidecar-check", "version": __version__}
_MAX_REMEMBERED = 1000
_START_TIMEOUTS = 2  # added for a new process: one that is slow to start must not pass for an old server

Target = Endpoint | tuple[str, ...]


class Client:
    """Connects when first used, and again after `close` or the end of the server's process."""

    def __init__(self, target: Target, revision: str, timeout: float, secrets: set[str]) -> None:
        self.target = target
        self.revision = revision
        self.timeout = timeout
        self.is_modern = is_stateless(revision)
        self.tools: dict[str, Json] = {}
        self.answer: Json | None = None
        self.stray_lines: list[str] = []
        self.error_codes: dict[int, str] = {}  # each with the first method that drew it
        self.secrets = secrets  # session and task ids are added as they are learnt
        self._capabilities: Json = {}
        self._channel: HttpChannel | StdioChannel | None = None
        self._session: str | None = None
        self._from_server: list[Json] = []
        self._ids = itertools.count(1)

    @property
    def is_http(self) -> bool:
        return isinstance(self.target, Endpoint)

    async def declare(self, capabilities: Json) -> None:
        if capabilities != self._capabilities and not self.is_modern:
            await self.close()  # they are fixed for a session
        self._capabilities = capabilities

    async def greet(self, revision: str | None = None) -> Reply:
        """Start afresh with `server/discover` or `initialize`."""
        await self.close()
        if isinstance(self.target, Endpoint):
            self._channel = HttpChannel(self.target, self._hear)
        else:
            self._channel = await StdioChannel.start(self.target, self._hear, self.stray_lines)
        starting = 0 if self.is_http else self.timeout * _START_TIMEOUTS
        if self.is_modern:
            return await (await self.begin("server/discover", extra_seconds=starting))[1]
        params = {"protocolVersion": revision or self.revision, "capabilities": self._capabilities}
        reply = await self._exchange(self._message("initialize", params | {"clientInfo": _OURSELVES}), {}, starting)
        self._session = reply.headers.get("mcp-session-id")
        self.secrets.add(self._session or "")
        if revision is None and reply.result.get("protocolVersion") in HANDSHAKE_REVISIONS:
            self.revision = reply.result["protocolVersion"]
            await self._notify({"method": "notifications/initialized"})
        return reply

    async def request(
        self,
        method: str,
        params: Json | None = None,
        *,
        meta: Json | None = None,
        headers: Mapping[str, str | None] | None = None,
    ) -> Reply:
        """`meta` and `headers` replace what would be sent; a header of None is left out."""
        _, answer = await self.begin(method, params, meta=meta, headers=headers)
        reply = await answer
        if reply.status == 429:
            raise Skipped(f"the server is limiting our rate: {reply}")
        return reply

    async def begin(
        self,
        method: str,
        params: Json | None = None,
        *,
        meta: Json | None = None,
        headers: Mapping[str, str | None] | None = None,
        extra_seconds: float = 0,
    ) -> tuple[int, asyncio.Task[Reply]]:
        """A request's id, and the wait for its answer. Over HTTP, cancelling the wait drops the connection."""
        if self._channel is None or (isinstance(self._channel, StdioChannel) and self._channel.has_ended):
            await self.greet()
        params = params or {}
        meta = meta or {}
        if self.is_modern:
            about_us = {"protocolVersion": self.revision, "clientCapabilities": self._capabilities}
            meta = {MCP + key: value for key, value in (about_us | {"clientInfo": _OURSELVES}).items()} | meta
        message = self._message(method, params | ({"_meta": meta} if meta else {}))
        chosen = {**self._headers(), **self._mirrored(method, params), **(headers or {})}
        sent = {name: value for name, value in chosen.items() if value is not None}
        return message["id"], asyncio.create_task(self._exchange(message, sent, extra_seconds))

    async def cancel(self, id: int, answer: asyncio.Task[Reply]) -> None:
        if self.is_modern and self.is_http:
            answer.cancel()
        else:
            await self._notify({"method": "notifications/cancelled", "params": {"requestId": id}})

    def response_to(self, request: Json) -> Json | None:
        """What we say to a request for input. We have no model, so sampling gets nothing."""
        method = request.get("method")
        if method == "elicitation/create" and "elicitation" in self._capabilities:
            return {"action": "decline"} if self.answer is None else {"action": "accept", "content": self.answer}
        if method == "roots/list" and "roots" in self._capabilities:
            return {"roots": []}
        return {} if method == "ping" else None

    async def close(self) -> None:
        channel = self._channel
        self._channel = None
        if isinstance(channel, HttpChannel) and self._session:
            await channel.end_session(self._headers())
        self._session = None
        if channel:
            await channel.close()

    def _message(self, method: str, params: Json) -> Json:
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method} | ({"params": params} if params else {})

    def _headers(self) -> dict[str, str]:
        return {VERSION_HEADER: self.revision} | ({"Mcp-Session-Id": self._session} if self._session else {})

    def _mirrored(self, method: str, params: Json) -> dict[str, str]:
        if not self.is_modern:
            return {}
        name = params.get("name", params.get("taskId"))
        fields = {"Mcp-Method": method} | ({} if name is None else {"Mcp-Name": name})
        if method == "tools/call":
            fields.update(
                _parameter_headers(self.tools.get(params["name"], {}).get("inputSchema"), params["arguments"])
            )
        return {header: _header_value(value) for header, value in fields.items()}

    async def _exchange(self, message: Json, headers: dict[str, str], extra_seconds: float = 0) -> Reply:
        assert self._channel
        meanwhile = self._from_server = list[Json]()
        try:
            reply = await asyncio.wait_for(self._channel.send(message, headers), self.timeout + extra_seconds)
        except TimeoutError:
            reply = Reply(lost=f"no answer within {self.timeout + extra_seconds:g} s")
        reply.meanwhile = meanwhile
        self.secrets.add(str(reply.task.get("taskId", "")))
        if reply.code is not None:
            self.error_codes.setdefault(reply.code, message["method"])
        return reply

    async def _notify(self, message: Json) -> None:
        if self._channel:
            sending = asyncio.create_task(self._channel.send({"jsonrpc": "2.0"} | message, self._headers()))
            await asyncio.wait([sending], timeout=self.timeout)
            sending.cancel()

    async def _hear(self, message: Json) -> None:
        if len(self._from_server) < _MAX_REMEMBERED:
            self._from_server.append(message)
        if "id" in message:
            result = self.response_to(message)
            refusal = {"error": {"code": METHOD_NOT_FOUND, "message": "This client does not offer that."}}
            await self._notify({"id": message["id"]} | (refusal if result is None else {"result": result}))


def _parameter_headers(schema: Any, value: Any) -> Iterator[tuple[str, Any]]:
    name = mapping(schema).get("x-mcp-header")
    if isinstance(name, str) and re.fullmatch(HEADER_NAME, name) and isinstance(value, str | int):
        yield f"Mcp-Param-{name}", value
    for key, member in mapping(value).items():
        yield from _parameter_headers(mapping(mapping(schema).get("properties")).get(key), member)


def _header_value(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
