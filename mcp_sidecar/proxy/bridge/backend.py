"""The HTTP rules of Streamable HTTP, in both eras, in front of stdio children."""

import asyncio
import contextlib
import functools
from typing import Final

from msgspec import Raw

from mcp_sidecar.model.revisions import DEFAULT_HTTP_REVISION, HANDSHAKE_REVISIONS
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.child import Launcher
from mcp_sidecar.net.host_guard import HostGuard
from mcp_sidecar.net.relay import Relay
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.bodies import Body, batch_members, edited, read_body, request_in
from mcp_sidecar.protocol.messages import Request, error_message, id_key, text
from mcp_sidecar.protocol.mirrored import mismatch
from mcp_sidecar.proxy.bridge.channel import Channel, ChildOptions, Outgoing
from mcp_sidecar.proxy.bridge.response import Response, accepts
from mcp_sidecar.proxy.bridge.sessions import SessionChildren
from mcp_sidecar.proxy.bridge.shared_child import SharedChild
from mcp_sidecar.proxy.observer import Observer, captures_values
from mcp_sidecar.proxy.relay import ObservedRelay
from mcp_sidecar.settings import Settings

_SERVER_ERROR: Final = -32000
# A request waits for a child that is starting, but not through a long back-off.
_STARTING_SECONDS: Final = 15.0
_SHORT_BACK_OFF: Final = 2.0
_FITS_A_PIPE: Final = 16384


class _Refusal(Exception):
    def __init__(self, status: int, message: str, code: int = _SERVER_ERROR, raw_id: Raw | None = None) -> None:
        self.status = status
        self.body = error_message(raw_id, code, message)


class Bridge:
    def __init__(self, settings: Settings, launcher: Launcher, observer: Observer, budget: Budget) -> None:
        self._settings = settings
        self._observer = observer
        self._budget = budget
        self._guard = HostGuard(settings.allowed_host)
        self._refusal_of = functools.lru_cache(maxsize=64)(self._check_host)
        max_line = max(settings.max_inspect, budget.limit // 4)
        children = ChildOptions(launcher, budget, max_line, captures_values(settings))
        self._shared = SharedChild(children)
        self._sessions = SessionChildren(settings, children, observer)
        self._waiting: set[asyncio.Task[None]] = set()

    async def is_ready(self) -> bool:
        return self._shared.is_probed.is_set()

    async def close(self) -> None:
        await asyncio.gather(self._shared.close(), self._sessions.close())

    def send(self, relay: Relay) -> None:
        assert isinstance(relay, ObservedRelay)
        try:
            self._dispatch(relay)
        except _Refusal as refusal:
            relay.reply(
                refusal.status, refusal.body, {b"allow": b"GET, POST, DELETE"} if refusal.status == 405 else None
            )

    def _dispatch(self, relay: ObservedRelay) -> None:
        request = relay.request
        headers = relay.request.headers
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
            self._session(relay, None).listen(self._response(relay, 0))
        else:
            raise _Refusal(406, "Not Acceptable: accept text/event-stream")

    def _check_host(self, host: bytes, origin: bytes | None) -> str | None:
        return self._guard.refusal(host.decode("latin-1"), None if origin is None else origin.decode("latin-1"))

    def _post(self, relay: ObservedRelay) -> None:
        headers = relay.request.headers
        if (
            not headers.get(b"content-type", b"").lower().startswith(b"application/json")
            or b"content-encoding" in headers
        ):
            raise _Refusal(415, "Unsupported Media Type: send application/json, uncompressed")
        if not (accepts(relay, b"application/json") or accepts(relay, b"text/event-stream")):
            raise _Refusal(406, "Not Acceptable: accept application/json and text/event-stream")
        outgoing = _outgoing(relay)
        is_batch = outgoing.body.is_batch
        request = outgoing.request
        version = headers.get(b"mcp-protocol-version", b"").decode("latin-1") or DEFAULT_HTTP_REVISION
        if request and (
            request.meta.version is not None
            or (version not in HANDSHAKE_REVISIONS and b"mcp-session-id" not in headers)
        ):
            self._stateless(relay, outgoing, request)
        elif request and request.method == "initialize" and request.id and b"mcp-session-id" not in headers:
            self._initialize(relay, outgoing, request)
        elif version not in HANDSHAKE_REVISIONS:
            raise _Refusal(400, "Bad Request: Unsupported protocol version", raw_id=request.id if request else None)
        else:
            # Servers on stdio take no batches, so the members go one by one.
            members = list(map(_unedited, batch_members(outgoing.body))) if is_batch else [outgoing]
            self._in_session(relay, self._session(relay, request), members, is_batch)

    # Clients that shake hands

    def _initialize(self, relay: ObservedRelay, outgoing: Outgoing, request: Request) -> None:
        if self._sessions.is_full:
            self._overloaded(relay, "max_children", "there are --max-children sessions already")
        elif self._sessions.back_off.remaining:
            relay.fail(503, "connect_failed", "the server process keeps failing to start")
        elif self._has_room(relay, 0):
            response = self._response(relay, 1)
            self._sessions.open(response).ask(outgoing, request, response)

    def _session(self, relay: ObservedRelay, request: Request | None) -> Channel:
        session_id = relay.request.headers.get(b"mcp-session-id")
        raw_id = request.id if request else None
        if session_id is None:
            raise _Refusal(400, "Bad Request: Mcp-Session-Id is required; send initialize first", raw_id=raw_id)
        channel = self._sessions.find(session_id.decode("latin-1"))
        if channel is None:
            raise _Refusal(404, "Session not found", raw_id=raw_id)
        return channel

    def _in_session(self, relay: ObservedRelay, channel: Channel, members: list[Outgoing], is_batch: bool) -> None:
        if not self._has_room(relay, channel.unwritten):
            return
        answers_due = len([member for member in members if member.request and member.request.id])
        response = self._response(relay, answers_due, is_batch)
        for member in members:
            request = member.request
            if request and request.id:
                channel.ask(member, request, response)
                continue
            channel.write(member.data)
            if request and request.method == "notifications/cancelled":
                channel.cancelled(id_key(request.params.request_id))
        if not answers_due:
            relay.reply(202, b"")

    # Stateless clients

    def _stateless(self, relay: ObservedRelay, outgoing: Outgoing, request: Request, *, may_wait: bool = True) -> None:
        channel = self._shared.channel
        if self._shared.needs_handshake:
            # A 400 whose error is not one of 2026-07-28's is what tells a client to fall back.
            raise _Refusal(400, "Bad Request: Unsupported protocol version; send initialize first", raw_id=request.id)
        if channel is None or not channel.is_usable:
            if may_wait and self._shared.back_off.remaining < _SHORT_BACK_OFF:
                task = asyncio.create_task(self._once_started(relay, outgoing, request))
                self._waiting.add(task)
                task.add_done_callback(self._waiting.discard)
            else:
                relay.fail(503, "connect_failed", "the server process is not running")
        elif not self._has_room(relay, channel.unwritten):
            return
        elif not request.id:
            if request.method != "notifications/cancelled":  # its id could name anyone's request
                channel.write(relay.body)
            relay.reply(202, b"")
        else:
            self._check_envelope(relay, request)
            channel.ask(outgoing, request, self._response(relay, 1))

    async def _once_started(self, relay: ObservedRelay, outgoing: Outgoing, request: Request) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STARTING_SECONDS):
                if dying := self._shared.channel:
                    await asyncio.shield(dying.ended)
                    await asyncio.sleep(0)  # for the supervisor to notice
                await self._shared.is_probed.wait()
        try:
            if not relay.is_over:
                self._stateless(relay, outgoing, request, may_wait=False)
        except _Refusal as refusal:
            relay.reply(refusal.status, refusal.body)

    def _check_envelope(self, relay: ObservedRelay, request: Request) -> None:
        # Without the envelope a child that speaks both eras would take this for a handshake client's, for everyone.
        if type(request.meta.version) is not str:
            message = "Invalid params: _meta must hold io.modelcontextprotocol/protocolVersion"
            raise _Refusal(400, message, codes.INVALID_PARAMS, request.id)
        input_schema = self._observer.tracker.input_schema_of(text(request.params.name))
        if header := mismatch(request, relay.request.headers, input_schema):
            message = f"Header mismatch: {header} is missing, or does not match the body"
            raise _Refusal(400, message, codes.HEADER_MISMATCH, request.id)
        if request.method == "initialize":
            raise _Refusal(404, "Method not found", codes.METHOD_NOT_FOUND, request.id)

    def _response(self, relay: ObservedRelay, answers_due: int, is_batch: bool = False) -> Response:
        return Response(relay, answers_due, self._settings.max_body, is_batch=is_batch)

    def _has_room(self, relay: ObservedRelay, unwritten: int) -> bool:
        """Whether a child with this much input unread may be sent the request. If not, the request is refused."""
        size = len(relay.body)
        if unwritten > self._settings.max_body:
            self._overloaded(relay, "max_body", "the server process has over --max-body of input unread")
        elif (unwritten or size > _FITS_A_PIPE) and self._budget.is_spent:
            self._overloaded(relay, "max_buffered", "the server processes' unread input fills --max-buffered")
        return not relay.is_over

    def _overloaded(self, relay: ObservedRelay, limit: str, message: str) -> None:
        self._observer.health.refused[limit] += 1
        relay.fail(503, "overloaded", message)


def _outgoing(relay: ObservedRelay) -> Outgoing:
    """The request's body as the tap has read it. It is read here only if the tap could not, or is a batch."""
    tap = relay.tap
    if tap and (body := tap.sent.body) and not body.is_batch:
        requests = tap.sent.requests
        return Outgoing(relay.body, body, tap.edits, requests[0] if requests else None)
    body = read_body(relay.body)
    if body.is_too_complex:
        raise _Refusal(413, "Content Too Large: the body has too many values outside its arguments, or is not JSON")
    if not body.messages:
        raise _Refusal(400, "Parse error: the body is not a JSON-RPC message", codes.PARSE_ERROR)
    return Outgoing(relay.body, body, [], None) if body.is_batch else _unedited(body)


def _unedited(body: Body) -> Outgoing:
    return Outgoing(edited(body, []), body, [], request_in(body, body.messages[0]))
