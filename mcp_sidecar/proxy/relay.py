"""A relay that shows its exchange to a tap. A fault in the tap never fails the exchange."""

import asyncio
import logging

from mcp_sidecar.net.http_message import Headers, HttpRequest
from mcp_sidecar.net.relay import Client, Relay, Send
from mcp_sidecar.protocol.bodies import LARGE
from mcp_sidecar.protocol.messages import error_message
from mcp_sidecar.proxy.http_tap import HttpTap, Taps
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.verdicts.statuses import is_about_host

log = logging.getLogger(__name__)


class ObservedRelay(Relay):
    def __init__(self, taps: Taps, send: Send, client: Client, request: HttpRequest) -> None:
        Relay.__init__(self, client, request, taps.budget, send)
        self._taps = taps
        self._observer = taps.observer
        self._failure: str | None = None
        self._waiting: asyncio.Task[None] | None = None  # set while the request waits for the observer
        self.tap: HttpTap | None = None

    # The request

    def start(self) -> None:
        request = self.request
        body = self.body
        is_small = len(body) <= LARGE and body[:1] in b"{" and b"content-encoding" not in request.headers
        if request.is_complete and not is_small:
            self._waiting = asyncio.create_task(self._read_then_send(body))
            return
        tap = self._open_tap(body, None)
        if tap and tap.may_continue and (self._observer.find_elsewhere or not self._observer.try_catch_up()):
            self._waiting = asyncio.create_task(self._look_up_then_send(tap))
            return
        self._place(tap, None)
        self._send(self)

    def refuse(self, status: int, reason: str, message: str) -> None:
        self._place(self._open_tap(self.body, None), None)
        self.fail(status, reason, message)

    def _open_tap(self, body: bytes, decoded: bytes | None) -> HttpTap | None:
        try:
            return HttpTap(self._taps, self.request, body, decoded, self.client.peer)
        except Exception:
            self._observer.failed()
            return None

    async def _read_then_send(self, body: bytes) -> None:
        """For a large, compressed or batched request, whose reading can take long."""
        decoded = None
        async with self._observer.large_work:
            if b"content-encoding" in self.request.headers:
                decoded = await self._taps.reader.decode(self.request, body)
            await self._observer.turn_for_long_work()
            with self._observer.long_work():
                tap = self._open_tap(body, decoded)
                if not (tap and tap.may_continue):
                    self._send_after_wait(tap, None)
                    return
        await self._look_up_then_send(tap)

    async def _look_up_then_send(self, tap: HttpTap) -> None:
        try:
            await self._observer.caught_up()
            continued = await tap.continued_anywhere()
        except Exception:
            self._observer.failed()
            continued = None
        self._send_after_wait(tap, continued)

    def _send_after_wait(self, tap: HttpTap | None, continued: list[Call | None] | None) -> None:
        self._waiting = None
        self._place(tap, continued)
        if self.is_over:
            self.body = b""
            self._release(self._failure)
        else:
            self._send(self)

    def _place(self, tap: HttpTap | None, continued: list[Call | None] | None) -> None:
        self.tap = tap
        if tap:
            try:
                self.body = tap.place(continued)
                if context := tap.trace_context:
                    self.traceparent = context.traceparent.encode()
                    self.tracestate = context.tracestate
                    self.expects_body_read = tap.sent.unread is None and self.request.method == b"POST"
            except Exception:
                self._observer.failed()

    # The reply

    def reply_head(self, status: int, phrase: bytes, headers: Headers, fields: bytes) -> None:
        is_sse = headers.get(b"content-type", b"")[:17].lower() == b"text/event-stream"
        if self.traceparent:
            fields = b'%bServer-Timing: traceparent;desc="%b"\r\n' % (fields, self.traceparent)
        if is_sse and b"x-accel-buffering" not in headers:
            fields += b"X-Accel-Buffering: no\r\n"
        Relay.reply_head(self, status, phrase, headers, fields)
        if status == 421:
            self._warn_about_host()
        if self.tap:
            try:
                self.tap.head(status, headers, is_sse)
            except Exception:
                self._observer.failed()

    def reply_body(self, chunk: bytes) -> None:
        Relay.reply_body(self, chunk)
        if self.tap:
            if self._status == 403 and is_about_host(403, chunk[:500].decode(errors="replace")):
                self._warn_about_host()
            try:
                self.tap.body(chunk)
            except Exception:
                self._observer.failed()
            if self.tap.has_backlog and self.leg:
                self.tap.has_backlog = False
                self.leg.pause_reply(True)
                self._observer.later(self._resume_reply)

    def _resume_reply(self) -> None:
        if self.leg and self.client.is_writable:
            self.leg.pause_reply(False)

    def _error_body(self, status: int, message: str) -> tuple[bytes, bytes]:
        """The JSON-RPC code is the HTTP status, which no server's code is."""
        return b"application/json", error_message(self.tap.request_id if self.tap else None, status, message)

    def end_if_idle(self) -> bool:
        """Ends a stream that no call is waiting on, as a server would, so that its client reconnects."""
        if self.is_over or not (self.tap and self.tap.is_idle_stream):
            return self.is_over
        if self.leg:
            self.leg.abort()
        self._keeps_alive = False
        self.reply_end("server_cancelled")
        return True

    def _release(self, failure: str | None) -> None:
        """The tap has views of the request's body, so it is the tap that gives those bytes back to the budget."""
        if self._waiting:
            self._failure = failure  # the tracker must hear of the request first
        elif self.tap:
            self.tap.end(failure)
            self.tap = None
        else:
            Relay._release(self, failure)

    def _warn_about_host(self) -> None:
        log.warning(
            "the server refused Host %r or Origin %r with %d: allow them there, or if it accepts only its own name, "
            "name the Host with --rewrite-host (for a stdio server, with --allowed-host)",
            self.request.headers.get(b"host", b"").decode("latin-1"),
            self.request.headers.get(b"origin", b"").decode("latin-1"),
            self._status,
        )


class Relays:
    """Makes relays. In the compiled build, that is much quicker than a `functools.partial` of the class."""

    def __init__(self, taps: Taps, send: Send) -> None:
        self._taps = taps
        self._send = send

    def new(self, client: Client, request: HttpRequest) -> Relay:
        return ObservedRelay(self._taps, self._send, client, request)
