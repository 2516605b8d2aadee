"""One HTTP exchange on its way through: the request to the backend, and the reply back as it arrives."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Final, Protocol

from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.http_message import LAST_CHUNK, Headers, HttpRequest, chunked

_PHRASES: Final = {status.value: status.phrase.encode() for status in HTTPStatus}


class Leg(Protocol):
    """The backend's side of one exchange."""

    def upload(self, chunk: bytes | None) -> None:
        """More of a request body that is streamed; None at its end."""

    def pause_reply(self, is_paused: bool) -> None: ...

    def abort(self) -> None:
        """The client has left, or has been answered with an error."""


# Hands a request to the backend. That sets `relay.leg` if it can be interrupted, and sooner or later calls
# `reply_head` and `reply_end`, or `fail`.
Send = Callable[["Relay"], None]


class Backend(Protocol):
    def send(self, relay: "Relay") -> None: ...

    async def is_ready(self) -> bool: ...

    async def close(self) -> None: ...


class Client(Protocol):
    """The client's connection."""

    peer: str | None
    scheme: bytes
    is_closing: bool
    is_writable: bool

    def write(self, parts: list[bytes]) -> None: ...

    def pause_upload(self, is_paused: bool) -> None: ...

    def reply_ended(self, *, keep_alive: bool) -> None: ...


class Relay:
    """Frames the reply for its client. A subclass can watch what passes."""

    def __init__(self, client: Client, request: HttpRequest, budget: Budget, send: Send) -> None:
        self.client = client
        self.request = request
        self.body = request.body.take()
        self.leg: Leg | None = None
        # The trace context to send on, in place of the client's.
        self.traceparent: bytes | None = None
        self.tracestate: str | None = None
        self.expects_body_read = False  # the backend cannot have accepted this request without reading its body
        self.is_over = False
        self._budget = budget
        self._send = send
        self._status = 0
        self._is_chunked = False
        self._keeps_alive = False
        self._unsent: list[bytes] = []

    # The request

    def start(self) -> None:
        self._send(self)

    def refuse(self, status: int, reason: str, message: str) -> None:
        """Turn the request away, in place of `start`."""
        self.fail(status, reason, message)

    # The reply

    def reply_head(self, status: int, phrase: bytes, headers: Headers, fields: bytes) -> None:
        """`fields` holds no framing but Content-Length."""
        request = self.request
        framing = b""
        self._status = status
        self._keeps_alive = request.keep_alive and request.is_complete and not self.client.is_closing
        if b"content-length" not in headers and status not in (204, 304) and request.method != b"HEAD":
            self._is_chunked = not request.is_http10
            self._keeps_alive &= self._is_chunked
            if self._is_chunked:
                framing = b"Transfer-Encoding: chunked\r\n"
        if not self._keeps_alive:
            framing += b"Connection: close\r\n"
        elif request.is_http10:
            framing += b"Connection: keep-alive\r\n"
        self._unsent.append(b"HTTP/1.1 %d %b\r\n%b%b\r\n" % (status, phrase, fields, framing))

    def reply_body(self, chunk: bytes) -> None:
        if self._is_chunked:
            self._unsent += chunked(chunk)
        else:
            self._unsent.append(chunk)

    def flush(self) -> None:
        if unsent := self._unsent:
            self._unsent = []
            self.client.write(unsent)

    def reply_end(self, failure: str | None = None) -> None:
        if self._is_chunked:
            self._unsent.append(LAST_CHUNK)
        self.flush()
        self._finish(failure)
        self.client.reply_ended(keep_alive=self._keeps_alive)

    def reply(self, status: int, body: bytes, extra: Headers | None = None, failure: str | None = None) -> None:
        """A whole reply of our own, as JSON unless `extra` has another content type."""
        headers = {b"content-type": b"application/json"} if body else {}
        headers[b"content-length"] = b"%d" % len(body)
        if extra:
            headers |= extra
        self.own_head(status, headers)
        if body and self.request.method != b"HEAD":
            if failure:
                self._unsent.append(body)  # a subclass must not take this for the server's reply
            else:
                self.reply_body(body)
        self.reply_end(failure)

    def own_head(self, status: int, headers: Headers) -> None:
        fields = b"".join([b"%b: %b\r\n" % field for field in headers.items()])
        self.reply_head(status, _PHRASES[status], headers, fields)

    # Early endings

    def fail(self, status: int, reason: str, message: str) -> None:
        """Answer with an error of our own. Once a reply has begun, the connection is cut instead."""
        if self.is_over:
            return
        if self._status:
            self.flush()
            self._finish(reason)
            self.client.reply_ended(keep_alive=False)
            return
        content_type, body = self._error_body(status, f"mcp-sidecar: {message}")
        headers = {b"content-type": content_type}
        if status == 503:
            headers[b"retry-after"] = b"1"
        self.reply(status, body, headers, reason)

    def _error_body(self, status: int, message: str) -> tuple[bytes, bytes]:
        """Its content type, and the body."""
        return b"text/plain; charset=utf-8", f"{message}\n".encode()

    def interrupt(self, status: int, reason: str, message: str) -> None:
        """Fail an exchange that the backend is still working on."""
        if self.leg and not self.is_over:
            self.leg.abort()
        self.fail(status, reason, message)

    def client_left(self) -> None:
        if not self.is_over:
            if self.leg:
                self.leg.abort()
            self._finish("client_disconnected")

    def end_if_idle(self) -> bool:
        """For a drain: ends the reply if nobody is waiting on it. Returns whether it is over."""
        return self.is_over

    def _finish(self, failure: str | None) -> None:
        self.is_over = True
        self.leg = None
        self.body = b""  # a backend that never answers keeps this relay alive
        self._release(failure)

    def _release(self, failure: str | None) -> None:
        self._budget.give_back(self.request.held)


NewRelay = Callable[[Client, HttpRequest], Relay]
