"""A client's HTTP/1.1 connection: reads its requests within the limits, and relays them one at a time."""

import asyncio
import math
from collections import deque
from typing import Final

import httptools

from mcp_sidecar.net.batching import SMALL, BatchedConnection
from mcp_sidecar.net.connections import Connections
from mcp_sidecar.net.http_message import FULL_READ, HOP_BY_HOP, HttpRequest
from mcp_sidecar.net.relay import Relay

_WITHHELD: Final = HOP_BY_HOP | {
    b"host",
    b"content-length",
    b"expect",
    b"traceparent",
    b"tracestate",
    b"x-forwarded-for",
}
_REREAD: Final = _WITHHELD - {b"connection", b"upgrade"}
_COMMA: Final = ord(",")
# A head of up to this size is always read. A larger one, and any that waits behind another request, needs the budget.
_SMALL_HEAD: Final = 8192
# Besides its length, a head takes about this much memory for each field and for the request itself.
_FIELD_BYTES: Final = 160
_REQUEST_BYTES: Final = 1024
_NO_PARSER: Final = httptools.HttpRequestParser(None)
# A body that is too large is refused at its first bytes, which name the request, or after this long without them.
_FIRST_BYTES_SECONDS: Final = 0.5
# In a drain, a client that has just been answered has this long to send its next call, and be told to leave.
_BETWEEN_CALLS_SECONDS: Final = 1.0


class _Refusal(Exception):
    """Raised through the parser, to stop it. `limit` names the setting that was exceeded."""

    def __init__(self, status: int, reason: str, message: str, limit: str = "malformed") -> None:
        self.status = status
        self.reason = reason
        self.message = message
        self.limit = limit


class ClientConnection(BatchedConnection, asyncio.Protocol):
    def __init__(self, shared: Connections) -> None:
        super().__init__(_WITHHELD)
        self._shared = shared
        self._settings = shared.settings
        self._max_headers = shared.settings.max_headers
        self._max_body = shared.settings.max_body
        self._client_idle = shared.settings.client_idle
        self._budget = shared.budget
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._unparsed = 0  # bytes of a head, or of a chunk's framing, that the parser is holding
        self._receiving: HttpRequest | None = None  # the request whose body is arriving
        self._queue = deque[tuple[HttpRequest, _Refusal | None]]()
        self._in_head = False
        self._is_discarding = False  # whether we ignore whatever else the client sends
        self._is_reading = True
        self.is_writable = True
        self._timeout_reply: _Refusal | None = None  # without one, the connection just closes at its deadline
        self.relay: Relay | None = None
        self.deadline = self._shared.now + self._settings.client_idle
        self.is_closing = shared.is_draining
        self.scheme = shared.scheme
        self.peer: str | None = None
        self.has_been_served = False
        self.quiet_since = shared.now
        self._head_held = 0  # the bytes of the budget that an unfinished head takes

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        BatchedConnection.connection_made(self, transport)
        self.peer = (transport.get_extra_info("peername") or (None,))[0]
        self.transport.set_write_buffer_limits(SMALL)  # what is unsent beyond this counts against the budget
        self._shared.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.read_now()
        self._shared.remove(self)
        self._budget.caught_up(self)
        self._discard_input()
        if self.relay:
            self.relay.client_left()
        for request, _ in self._queue:
            self._budget.give_back(request.held)
        self._queue.clear()
        self.relay = None
        self._parser = _NO_PARSER  # the parser refers back to this connection, which would be a cycle

    # Reading

    def _read(self, data: bytes) -> None:
        if self._is_discarding:
            return
        self._unparsed += len(data)
        try:
            rest = data
            while rest:
                rest = self._feed(rest)
            if self._unparsed > self._max_headers:
                raise self._head_too_large()
            if self._field_count or self._head_held or self._unparsed > _SMALL_HEAD:
                self._hold_unfinished_head()
        except _Refusal as refusal:
            self._refuse(refusal)
        if self._queue:
            self._next()
        if self._unparsed or self._receiving or self._target:
            self._await_the_rest()
        if len(data) >= FULL_READ and self._is_reading and not self.transport.is_closing():
            # uvloop would read up to 32 times in a row, and megabytes of tiny chunks take seconds to parse.
            self.transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._read_on)

    def _hold_unfinished_head(self) -> None:
        self._budget.give_back(self._head_held)
        self._head_held = 0
        size = self._unparsed + len(self._target) + _FIELD_BYTES * self._field_count
        if size > _SMALL_HEAD:
            self._take_for_head(size)
            self._head_held = size

    def _take_for_head(self, size: int) -> None:
        if self._budget.is_spent:
            raise _Refusal(503, "overloaded", "there is no room for these headers in --max-buffered", "max_buffered")
        self._budget.add(size)

    def _read_on(self) -> None:
        if self._is_reading and not self.transport.is_closing():
            self.transport.resume_reading()

    def _feed(self, data: bytes) -> bytes:
        """Returns what has yet to be fed."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            raise (error.__context__ or error) from None
        except httptools.HttpParserUpgrade as upgrade:
            return self._decline_upgrade() + data[upgrade.args[0] :]
        except httptools.HttpParserError as error:
            raise _Refusal(400, "invalid_request", f"this is not valid HTTP/1.1: {error}") from None
        return b""

    def _decline_upgrade(self) -> bytes:
        """An offer such as h2c may be ignored, but the parser has skipped the body, so it reads the request anew."""
        request = self._receiving
        self._receiving = None
        if request is None:
            raise _Refusal(501, "invalid_request", "this upgrade is not supported")
        self._budget.give_back(request.held)
        kept = (b"%b: %b\r\n" % (name, request.headers[name]) for name in request.headers.keys() & _REREAD)
        start = b"%b %b HTTP/1.%d\r\n" % (request.method, request.target, not request.is_http10)
        closing = b"" if request.keep_alive else b"Connection: close\r\n"
        self._parser = httptools.HttpRequestParser(self)
        return b"".join((start, request.fields, *kept, closing, b"\r\n"))

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_headers_complete(self) -> None:
        parser = self._parser
        headers, fields, size = self.take_head()
        target = self._target
        self._target = b""
        self._unparsed = 0
        self._in_head = False
        keep_alive = parser.should_keep_alive()
        # Asking for the version is slow, and only HTTP/1.1 keeps a connection open unasked.
        is_surely_http11 = keep_alive and b"connection" not in headers and b"proxy-connection" not in headers
        is_http10 = not is_surely_http11 and parser.get_http_version() != "1.1"
        request = HttpRequest(parser.get_method(), target, headers, fields, keep_alive, is_http10)
        self._receiving = request
        size += len(target) + len(fields)
        if size > self._max_headers:
            self._check_head_size(request)
        size += _FIELD_BYTES * len(headers)
        if size > 2 * _SMALL_HEAD or self._queue:
            self._take_for_head(size + _REQUEST_BYTES)
            request.held = size + _REQUEST_BYTES
        if _COMMA in headers.get(b"host", b"") or request.method in (b"CONNECT", b"PRI"):
            raise _Refusal(400, "invalid_request", "expected an HTTP/1.1 request with one Host")
        if b"transfer-encoding" in headers or b"upgrade" in headers or b"expect" in headers:
            self._check_unusual(request)

    def _check_head_size(self, request: HttpRequest) -> None:
        withheld = sum(len(name) + len(request.headers[name]) for name in request.headers.keys() & _WITHHELD)
        if len(request.target) + len(request.fields) + withheld > self._settings.max_headers:
            raise self._head_too_large()

    def _check_unusual(self, request: HttpRequest) -> None:
        headers = request.headers
        if headers.get(b"transfer-encoding", b"chunked").strip().lower() != b"chunked":
            raise _Refusal(501, "invalid_request", "the only transfer coding supported is chunked")
        if b"websocket" in headers.get(b"upgrade", b"").lower():
            raise _Refusal(
                501, "invalid_request", "WebSocket is not an MCP transport; use Streamable HTTP", "websocket"
            )
        if headers.get(b"expect", b"").lower() == b"100-continue" and not self._parser.should_upgrade():
            if self._is_declared_too_large(request):
                raise self._body_too_large()
            if self.relay is None and not request.is_http10:
                self.write([b"HTTP/1.1 100 Continue\r\n\r\n"])

    def on_body(self, chunk: bytes) -> None:
        request = self._receiving
        self._unparsed = 0
        if request is None:
            return
        is_streamed = self.relay is not None and self.relay.request is request
        request.size += len(chunk)
        if not is_streamed:
            request.body.write(chunk)
        if request.size > self._max_body:
            raise self._body_too_large()
        if is_streamed:
            if self.relay and self.relay.leg:
                self.relay.leg.upload(chunk)
        elif self._budget.take(len(chunk), request.held):
            request.held += len(chunk)
        elif self.relay is None and not self._queue and not self._is_declared_too_large(request):
            self._start(request, None)

    def on_message_complete(self) -> None:
        request = self._receiving
        self._unparsed = 0
        if request is None or (b"upgrade" in request.headers and self._parser.should_upgrade()):
            return
        if self._field_count:  # trailers
            self._drop_fields()
        request.is_complete = True
        self._receiving = None
        self._timeout_reply = None
        if self.relay is None or self.relay.request is not request:
            self._queue.append((request, None))
        elif self.relay.leg:
            self.deadline = math.inf
            self.relay.leg.upload(None)

    def _await_the_rest(self) -> None:
        request = self._receiving
        if self._is_discarding:
            return
        self.quiet_since = self._shared.now
        if self.relay and self.relay.request is not request:
            if request or self._target:
                self._set_reading(False)  # its turn has not come, and no deadline runs meanwhile
        elif request and self._is_declared_too_large(request):
            self.deadline, self._timeout_reply = self._shared.now + _FIRST_BYTES_SECONDS, self._body_too_large()
            if request.size:
                self.time_out()
        elif request:
            self.deadline = self._shared.now + self._settings.body_timeout
            self._timeout_reply = _Refusal(
                408, "invalid_request", "the body stalled for --body-timeout", "body_timeout"
            )
        elif not self._in_head:
            self._in_head = True
            self.deadline = self._shared.now + self._settings.header_timeout
            self._timeout_reply = _Refusal(
                408, "invalid_request", "the headers took over --header-timeout", "header_timeout"
            )

    def _is_declared_too_large(self, request: HttpRequest) -> bool:
        # int() refuses a length that is padded with thousands of zeros.
        return float(request.headers.get(b"content-length", 0)) > self._settings.max_body

    def _body_too_large(self) -> _Refusal:
        limit = self._settings.max_body
        return _Refusal(413, "too_large", f"the body is over --max-body, {limit} bytes", "max_body")

    def _head_too_large(self) -> _Refusal:
        limit = self._settings.max_headers
        return _Refusal(431, "too_large", f"the headers are over --max-headers, {limit} bytes", "max_headers")

    def time_out(self) -> None:
        if self._receiving and not self._is_reading:  # it is we who are not reading
            self.deadline = self._shared.now + self._settings.body_timeout
        elif self._timeout_reply and (self._receiving or self._target):
            self._refuse(self._timeout_reply)
            self._next()
        else:
            self.transport.abort()

    def _refuse(self, refusal: _Refusal) -> None:
        self._shared.health.refused[refusal.limit] += 1
        request = self._receiving or HttpRequest(b"GET", b"", {}, b"", False, False)
        self._receiving = None
        self._is_discarding = True
        self._timeout_reply = None
        if self.relay and self.relay.request is request:
            self.relay.interrupt(refusal.status, refusal.reason, refusal.message)
        else:
            self._queue.append((request, refusal))

    def _discard_input(self) -> None:
        request = self._receiving
        self._receiving = None
        self._is_discarding = True
        self._budget.give_back(self._head_held)
        self._head_held = 0
        self._drop_fields()
        if request and not (self.relay and self.relay.request is request):
            self._budget.give_back(request.held)

    # Relaying

    def _next(self) -> None:
        if self._queue and self.relay is None and self.is_writable and not self.transport.is_closing():
            request, refusal = self._queue.popleft()
            self._start(request, refusal)
        if bool(self._queue) == self._is_reading:
            self._set_reading(not self._queue)

    def _start(self, request: HttpRequest, refusal: _Refusal | None) -> None:
        relay = self.relay = self._shared.new_relay(self, request)
        self.deadline = math.inf
        if refusal:
            relay.refuse(refusal.status, refusal.reason, refusal.message)
        else:
            relay.start()

    def _written(self) -> None:
        if not self.is_writable:
            self._budget.fell_behind(self, self.transport.get_write_buffer_size())
            if self.relay and self.relay.leg:  # also one that began after the connection had filled up
                self.relay.leg.pause_reply(True)

    def reply_ended(self, *, keep_alive: bool) -> None:
        if not keep_alive:
            self._close_after_reply()
            return
        self.relay = None
        self._timeout_reply = None
        self._in_head = False
        self.has_been_served = True
        self.quiet_since = self._shared.now
        self.deadline = self.quiet_since + self._client_idle
        if self._queue or not self._is_reading:
            asyncio.get_running_loop().call_soon(self._take_next_turn)

    def _take_next_turn(self) -> None:
        if not self.transport.is_closing():
            self._next()
            if self._receiving or self._target:
                self._await_the_rest()

    def _close_after_reply(self) -> None:
        """Closing on unread bytes resets the connection, and the client may lose our reply (RFC 9112, 9.6)."""
        self.write_now()
        is_still_sending = self._is_discarding or self._receiving is not None
        self._discard_input()
        self._timeout_reply = None
        self.deadline = self._shared.now + self._settings.client_idle
        if self.transport.is_closing():
            return
        if is_still_sending:
            self.deadline = self._shared.now + self._settings.header_timeout
            self._set_reading(True)
            if self.transport.can_write_eof():
                self.transport.write_eof()
        else:
            self.transport.close()

    def shut_down(self) -> None:
        if self.relay:
            self.relay.interrupt(503, "sidecar_restarted", "shutting down; the request may have run")
        self.transport.close()

    def abort(self) -> None:
        self.transport.abort()

    @property
    def is_busy(self) -> bool:
        """Whether a drain must wait for this connection. Asking also ends a stream that no call waits on."""
        if self.transport.get_write_buffer_size() or self._receiving or (self._target and not self._is_discarding):
            return True
        if self.relay:
            return not self.relay.end_if_idle()
        return self._shared.now - self.quiet_since < _BETWEEN_CALLS_SECONDS

    @property
    def awaits_client(self) -> bool:
        is_answered = self.relay is None or self.relay.is_over
        return is_answered and not self._queue and not self.transport.get_write_buffer_size()

    # Back-pressure

    def pause_upload(self, is_paused: bool) -> None:
        self._set_reading(not is_paused)

    def _set_reading(self, is_reading: bool) -> None:
        if is_reading != self._is_reading and not self.transport.is_closing():
            self._is_reading = is_reading
            (self.transport.resume_reading if is_reading else self.transport.pause_reading)()

    def pause_writing(self) -> None:
        self.is_writable = False

    def resume_writing(self) -> None:
        self.is_writable = True
        self._budget.caught_up(self)
        if self.relay and self.relay.leg:
            self.relay.leg.pause_reply(False)
        elif self._queue:
            asyncio.get_running_loop().call_soon(self._take_next_turn)
