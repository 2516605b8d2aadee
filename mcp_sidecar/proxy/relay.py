"""One HTTP exchange on its way through: the request to the backend, and the reply back as it arrives."""

import asyncio
import logging
from collections.abc import Callable
from http import HTTPStatus
from typing import Protocol

from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.http_message import LAST_CHUNK, Headers, HttpRequest, chunked
from mcp_sidecar.protocol.messages import error_message
from mcp_sidecar.proxy.http_tap import HttpTap, Taps
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.verdicts.statuses import is_about_host

log = logging.getLogger(__name__)

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class Leg(Protocol):
    """The backend's side of one exchange."""

    def upload(self, chunk: bytes | None) -> None:
        """More of a request body that is not held; None at its end."""

    def pause_reply(self, is_paused: bool) -> None: ...

    def abort(self) -> None:
        """Nobody is listening any more."""


# Sets `relay.leg` if it can be interrupted, and sooner or later calls `reply_head` and `reply_end`, or `fail`.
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

    def write(self, parts: list[bytes]) -> None: ...

    def pause_upload(self, is_paused: bool) -> None: ...

    def reply_ended(self, *, keep_alive: bool) -> None: ...


class Relay:
    def __init__(self, client: Client, request: HttpRequest, budget: Budget, taps: Taps | None) -> None:
        self.client, self.request, self._budget = client, request, budget
        self.body = request.body.getvalue()
        request.body.close()
        self.leg: Leg | None = None
        self.traceparent: bytes | None = None  # ours, if the request is MCP
        self.is_over = self._is_chunked = self._keeps_alive = False
        self._status = 0
        self._out: list[bytes] = []
        self._tap: HttpTap | None = None
        self._lookup: asyncio.Task[None] | None = None
        if taps:
            self._observer = taps.observer
            try:
                self._tap = HttpTap(taps, request, self.body, client.peer)
            except Exception:
                self._observer.failed()

    # The request

    def start(self, send: Send) -> None:
        tap = self._tap
        if tap and tap.may_continue and self._observer.find_elsewhere and self.request.is_complete:
            self._tap = None  # so that a disconnect meanwhile is not told before the request
            self._lookup = asyncio.create_task(self._look_up_then_send(tap, send))
        else:
            self._place(None)
            send(self)

    def refuse(self, status: int, reason: str, message: str) -> None:
        """Turn the request away, in place of `start`."""
        self._place(None)
        self.fail(status, reason, message)

    async def _look_up_then_send(self, tap: HttpTap, send: Send) -> None:
        try:
            continued = await tap.continued_anywhere()
        except Exception:
            self._observer.failed()
            continued = [None]
        self._tap = tap
        self._place(continued)
        if not self.is_over:
            send(self)
        else:
            tap.end("client_disconnected")

    def _place(self, continued: list[Call | None] | None) -> None:
        if tap := self._tap:
            try:
                self.body = tap.place(self.body, continued or tap.continued_here())
                if tap.stream.arrivals:
                    self.traceparent = tap.stream.arrivals[0].context.traceparent.encode()
            except Exception:
                self._observer.failed()

    @property
    def tracestate(self) -> str | None:
        return self._tap.stream.arrivals[0].context.tracestate if self._tap and self.traceparent else None

    # The reply

    def reply_head(self, status: int, phrase: bytes, headers: Headers, fields: bytes) -> None:
        """`fields` holds no framing but Content-Length."""
        request, out = self.request, self._out
        self._status = status
        is_sse = headers.get(b"content-type", b"")[:17].lower() == b"text/event-stream"
        out += (b"HTTP/1.1 %d %b\r\n" % (status, phrase), fields)
        if self.traceparent:
            out += (b'Server-Timing: traceparent;desc="', self.traceparent, b'"\r\n')
        if is_sse and b"x-accel-buffering" not in headers:
            out.append(b"X-Accel-Buffering: no\r\n")
        self._keeps_alive = request.keep_alive and request.is_complete and not self.client.is_closing
        if b"content-length" not in headers and status not in (204, 304) and request.method != b"HEAD":
            self._is_chunked = not request.is_http10
            self._keeps_alive &= self._is_chunked
            if self._is_chunked:
                out.append(b"Transfer-Encoding: chunked\r\n")
        if not self._keeps_alive:
            out.append(b"Connection: close\r\n")
        elif request.is_http10:
            out.append(b"Connection: keep-alive\r\n")
        out.append(b"\r\n")
        if status == 421:
            self._hint_at_host()
        if self._tap:
            try:
                self._tap.head(status, headers, is_sse)
            except Exception:
                self._observer.failed()

    def reply_body(self, chunk: bytes) -> None:
        if self._is_chunked:
            self._out += chunked(chunk)
        else:
            self._out.append(chunk)
        if self._tap:
            if self._status == 403 and is_about_host(403, chunk[:500].decode(errors="replace")):
                self._hint_at_host()
            try:
                self._tap.body(chunk)
            except Exception:
                self._observer.failed()

    def flush(self) -> None:
        if self._out:
            out, self._out = self._out, []
            self.client.write(out)

    def reply_end(self, failure: str | None = None) -> None:
        if self._is_chunked:
            self._out.append(LAST_CHUNK)
        self.flush()
        self._finish(failure)
        self.client.reply_ended(keep_alive=self._keeps_alive)

    def reply(self, status: int, body: bytes, extra: Headers | None = None, failure: str | None = None) -> None:
        """A whole reply of our own."""
        headers = {b"content-type": b"application/json"} if body else {}
        headers |= {b"content-length": b"%d" % len(body)} | (extra or {})
        self.own_head(status, headers)
        if body and self.request.method != b"HEAD":
            if failure:
                self._out.append(body)  # not the server's word, so not for the tap
            else:
                self.reply_body(body)
        self.reply_end(failure)

    def own_head(self, status: int, headers: Headers) -> None:
        fields = b"".join([b"%b: %b\r\n" % field for field in headers.items()])
        self.reply_head(status, _PHRASES[status], headers, fields)

    def fail(self, status: int, reason: str, message: str) -> None:
        """Our own error; its code is the HTTP status, which no JSON-RPC code is."""
        if self.is_over:
            return
        if self._status:  # too late for an error: all that the client can be shown is a broken reply
            self.flush()
            self._finish(reason)
            self.client.reply_ended(keep_alive=False)
        else:
            body = error_message(self._tap.request_id if self._tap else None, status, f"mcp-sidecar: {message}")
            self.reply(status, body, {b"retry-after": b"1"} if status == 503 else None, reason)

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
        """For a drain: ends a stream that no call is waiting on, as a server would, so that its client reconnects."""
        if self.is_over or not (self._tap and self._tap.is_idle_stream):
            return self.is_over
        if self.leg:
            self.leg.abort()
        self._keeps_alive = False
        self.reply_end("server_cancelled")
        return True

    def _finish(self, failure: str | None) -> None:
        self.is_over, self.leg = True, None
        if self._tap:
            self._tap.end(failure)
            self._tap, self.body = None, b""  # a child that never answers keeps this relay alive
        elif self._lookup is None:
            self._budget.give_back(self.request.held)

    def _hint_at_host(self) -> None:
        log.warning(
            "the server refused Host %r or Origin %r with %d: allow them there, or if it accepts only its own name, "
            "name the Host with --rewrite-host (for a stdio server, with --allowed-host)",
            self.request.headers.get(b"host", b"").decode("latin-1"),
            self.request.headers.get(b"origin", b"").decode("latin-1"),
            self._status,
        )
