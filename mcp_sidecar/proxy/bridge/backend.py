"""The HTTP rules of Streamable HTTP, in both eras, in front of stdio children."""

import asyncio
import contextlib
import functools

from msgspec import Raw

from mcp_sidecar.model.revisions import DEFAULT_HTTP_REVISION, HANDSHAKE_REVISIONS
from mcp_sidecar.net.budget import effective_limit
from mcp_sidecar.net.child import Launcher
from mcp_sidecar.net.host_guard import HostGuard
from mcp_sidecar.net.relay import Relay
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.messages import Request, as_request, error_message, id_key, read_items, read_messages, text
from mcp_sidecar.protocol.mirrored import mismatch
from mcp_sidecar.protocol.splice import offset_of
from mcp_sidecar.proxy.bridge.channel import Channel
from mcp_sidecar.proxy.bridge.outlet import Outlet, accepts
from mcp_sidecar.proxy.bridge.sessions import SessionChildren
from mcp_sidecar.proxy.bridge.shared_child import SharedChild
from mcp_sidecar.proxy.observer import Observer
from mcp_sidecar.settings import Settings

_SERVER_ERROR = -32000
# A request waits for a child that is starting, but not through a long back-off.
_STARTING_SECONDS, _SHORT_BACK_OFF = 15.0, 2.0
_FITS_A_PIPE = 16384

# A message's bytes, the bytes that its views are of, and the message unless it is an answer.
_Member = tuple[bytes, bytes, Request | None]


class _Refusal(Exception):
    def __init__(self, status: int, message: str, code: int = _SERVER_ERROR, raw_id: Raw | None = None) -> None:
        self.status, self.body = status, error_message(raw_id, code, message)


class Bridge:
    def __init__(self, settings: Settings, launcher: Launcher, observer: Observer) -> None:
        self._settings, self._observer, self._guard = settings, observer, HostGuard(settings.allowed_host)
        self._refusal_of = functools.lru_cache(maxsize=64)(self._check_host)
        self._most_unwritten = effective_limit(settings.max_buffered) // 2
        max_line = max(settings.max_inspect, self._most_unwritten)
        self._shared = SharedChild(launcher, max_line)
        self._sessions = SessionChildren(settings, launcher, observer, max_line)
        self._waiting: set[asyncio.Task[None]] = set()

    async def is_ready(self) -> bool:
        return self._shared.is_settled.is_set()

    async def close(self) -> None:
        await asyncio.gather(self._shared.close(), self._sessions.close())

    def send(self, relay: Relay) -> None:
        try:
            self._dispatch(relay)
        except _Refusal as refusal:
            relay.reply(
                refusal.status, refusal.body, {b"allow": b"GET, POST, DELETE"} if refusal.status == 405 else None
            )

    def _dispatch(self, relay: Relay) -> None:
        request, headers = relay.request, relay.request.headers
        if refusal := self._refusal_of(headers.get(b"host", b""), headers.get(b"origin")):
            raise _Refusal(403, refusal)
        if request.target.partition(b"?")[0] not in (b"/mcp", b"/mcp/"):
            raise _Refusal(404, "Not Found: the MCP endpoint is /mcp")
        if not request.is_complete:
            self._overloaded(relay, "max_buffered", "there is no room for this body within --max-buffered")
        elif request.method == b"POST":
            self._post(relay)
        elif request.method not in (b"GET", b"DELETE") or b"mcp-session-id" not in headers:
            raise _Refusal(405, "Method Not Allowed: POST, or name a session")
        elif request.method == b"DELETE":
            self._session(relay, None)
            self._sessions.end(headers[b"mcp-session-id"].decode("latin-1"), "deleted")
            relay.reply(200, b"")
        elif accepts(relay, b"text/event-stream"):
            self._session(relay, None).listen(self._outlet(relay, 0))
        else:
            raise _Refusal(406, "Not Acceptable: accept text/event-stream")

    def _check_host(self, host: bytes, origin: bytes | None) -> str | None:
        return self._guard.refusal(host.decode("latin-1"), None if origin is None else origin.decode("latin-1"))

    def _post(self, relay: Relay) -> None:
        headers, body = relay.request.headers, relay.body
        if (
            not headers.get(b"content-type", b"").lower().startswith(b"application/json")
            or b"content-encoding" in headers
        ):
            raise _Refusal(415, "Unsupported Media Type: send application/json, uncompressed")
        if not (accepts(relay, b"application/json") or accepts(relay, b"text/event-stream")):
            raise _Refusal(406, "Not Acceptable: accept application/json and text/event-stream")
        source, messages = read_messages(body)
        if not messages:
            raise _Refusal(400, "Parse error: the body is not a JSON-RPC message", codes.PARSE_ERROR)
        is_batch = source.lstrip().startswith(b"[")
        request = None if is_batch else as_request(messages[0])
        version = headers.get(b"mcp-protocol-version", b"").decode("latin-1") or DEFAULT_HTTP_REVISION
        if request and (
            request.meta.version is not None
            or (version not in HANDSHAKE_REVISIONS and b"mcp-session-id" not in headers)
        ):
            self._stateless(relay, source, request)
        elif request and request.method == "initialize" and request.id and b"mcp-session-id" not in headers:
            self._initialize(relay, source, request)
        elif version not in HANDSHAKE_REVISIONS:
            raise _Refusal(400, "Bad Request: Unsupported protocol version", raw_id=request.id if request else None)
        else:
            # Servers on stdio take no batches, so the members go one by one.
            members = _members_of(body, source) if is_batch else [(body, source, request)]
            self._in_session(relay, self._session(relay, request), members, is_batch)

    # Clients that shake hands

    def _initialize(self, relay: Relay, source: bytes, request: Request) -> None:
        if self._sessions.is_full:
            self._overloaded(relay, "max_children", "there are --max-children sessions already")
        elif self._sessions.back_off.remaining:
            relay.fail(503, "connect_failed", "the server process keeps failing to start")
        else:
            outlet = self._outlet(relay, 1)
            self._sessions.open(outlet).ask(relay.body, source, request, outlet)

    def _session(self, relay: Relay, request: Request | None) -> Channel:
        session_id, raw_id = relay.request.headers.get(b"mcp-session-id"), request.id if request else None
        if session_id is None:
            raise _Refusal(400, "Bad Request: Mcp-Session-Id is required; send initialize first", raw_id=raw_id)
        channel = self._sessions.find(session_id.decode("latin-1"))
        if channel is None:
            raise _Refusal(404, "Session not found", raw_id=raw_id)
        return channel

    def _in_session(self, relay: Relay, channel: Channel, members: list[_Member], is_batch: bool) -> None:
        if self._is_backed_up(relay, channel):
            return
        answers_due = len([request for _, _, request in members if request and request.id])
        outlet = self._outlet(relay, answers_due, is_batch)
        for body, source, request in members:
            if request and request.id:
                channel.ask(body, source, request, outlet)
                continue
            channel.write(body)
            if request and request.method == "notifications/cancelled":
                channel.cancelled(id_key(request.params.request_id))
        if not answers_due:
            relay.reply(202, b"")

    # Stateless clients

    def _stateless(self, relay: Relay, source: bytes, request: Request, *, may_wait: bool = True) -> None:
        channel = self._shared.channel
        if self._shared.needs_handshake:
            # A 400 whose error is not one of 2026-07-28's is what tells a client to fall back.
            raise _Refusal(400, "Bad Request: Unsupported protocol version; send initialize first", raw_id=request.id)
        if channel is None or not channel.is_usable:
            if may_wait and self._shared.back_off.remaining < _SHORT_BACK_OFF:
                task = asyncio.create_task(self._once_started(relay, source, request))
                self._waiting.add(task)
                task.add_done_callback(self._waiting.discard)
            else:
                relay.fail(503, "connect_failed", "the server process is not running")
        elif not request.id:
            if request.method != "notifications/cancelled":  # its id could name anyone's request
                channel.write(relay.body)
            relay.reply(202, b"")
        elif not self._is_backed_up(relay, channel):
            self._check_envelope(relay, request)
            channel.ask(relay.body, source, request, self._outlet(relay, 1))

    async def _once_started(self, relay: Relay, source: bytes, request: Request) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STARTING_SECONDS):
                if dying := self._shared.channel:
                    await asyncio.shield(dying.ended)
                    await asyncio.sleep(0)  # for the supervisor to notice
                await self._shared.is_settled.wait()
        try:
            if not relay.is_over:
                self._stateless(relay, source, request, may_wait=False)
        except _Refusal as refusal:
            relay.reply(refusal.status, refusal.body)

    def _check_envelope(self, relay: Relay, request: Request) -> None:
        # Without the envelope a child that speaks both eras would take this for a handshake client's, for everyone.
        if type(request.meta.version) is not str:
            message = "Invalid params: _meta must hold io.modelcontextprotocol/protocolVersion"
            raise _Refusal(400, message, codes.INVALID_PARAMS, request.id)
        tool = self._observer.tracker.catalog.tools.get(text(request.params.name) or "")
        if header := mismatch(request, relay.request.headers, tool.input_schema if tool else None):
            message = f"Header mismatch: {header} is missing, or does not match the body"
            raise _Refusal(400, message, codes.HEADER_MISMATCH, request.id)
        if request.method == "initialize":
            raise _Refusal(404, "Method not found", codes.METHOD_NOT_FOUND, request.id)

    def _outlet(self, relay: Relay, answers_due: int, is_batch: bool = False) -> Outlet:
        return Outlet(relay, answers_due, self._settings.max_body, is_batch=is_batch)

    def _is_backed_up(self, relay: Relay, channel: Channel) -> bool:
        unwritten = channel.unwritten
        if unwritten > self._settings.max_body:
            self._overloaded(relay, "max_body", "the server process has over --max-body of input unread")
        elif (unwritten or len(relay.body) > _FITS_A_PIPE) and self._sessions.unwritten > self._most_unwritten:
            self._overloaded(relay, "max_buffered", "the server processes' unread input fills --max-buffered")
        return relay.is_over

    def _overloaded(self, relay: Relay, limit: str, message: str) -> None:
        self._observer.health.refused[limit] += 1
        relay.fail(503, "overloaded", message)


def _members_of(batch: bytes, source: bytes) -> list[_Member]:
    """As the client spelled them, though `source` may be a twin."""
    places = ((offset_of(item, source) or 0, len(item)) for item in read_items(Raw(source)))
    bodies = (batch[start : start + length] for start, length in places)
    return [(body, twin, as_request(found[0])) for body in bodies for twin, found in [read_messages(body)] if found]
