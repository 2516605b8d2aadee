"""A relay that shows its exchange to a tap. A fault in the tap never fails the exchange."""

import asyncio
import logging

from mcp_sidecar.net.http_message import Headers, HttpRequest
from mcp_sidecar.net.relay import Client, Relay, Send
from mcp_sidecar.protocol.messages import error_message
from mcp_sidecar.proxy.http_tap import HttpTap, Taps
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.verdicts.statuses import is_about_host

log = logging.getLogger(__name__)


class ObservedRelay(Relay):
    def __init__(self, taps: Taps, send: Send, client: Client, request: HttpRequest) -> None:
        Relay.__init__(self, client, request, taps.budget, send)
        self._observer = taps.observer
        self._tap: HttpTap | None = None
        self._lookup: asyncio.Task[None] | None = None
        try:
            self._tap = HttpTap(taps, request, self.body, client.peer)
        except Exception:
            self._observer.failed()

    # The request

    def start(self) -> None:
        tap = self._tap
        if tap and tap.may_continue and self._observer.find_elsewhere and self.request.is_complete:
            self._tap = None  # if the client leaves meanwhile, the tracker must hear of the request first
            self._lookup = asyncio.create_task(self._look_up_then_send(tap))
        else:
            self._place(None)
            self._send(self)

    def refuse(self, status: int, reason: str, message: str) -> None:
        self._place(None)
        self.fail(status, reason, message)

    async def _look_up_then_send(self, tap: HttpTap) -> None:
        try:
            continued = await tap.continued_anywhere()
        except Exception:
            self._observer.failed()
            continued = [None]
        self._tap = tap
        self._place(continued)
        if not self.is_over:
            self._send(self)
        else:
            tap.end("client_disconnected")

    def _place(self, continued: list[Call | None] | None) -> None:
        if tap := self._tap:
            try:
                self.body = tap.place(continued or tap.continued_here())
                if context := tap.trace_context:
                    self.traceparent = context.traceparent.encode()
                    self.tracestate = context.tracestate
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
        if self._tap:
            try:
                self._tap.head(status, headers, is_sse)
            except Exception:
                self._observer.failed()

    def reply_body(self, chunk: bytes) -> None:
        Relay.reply_body(self, chunk)
        if self._tap:
            if self._status == 403 and is_about_host(403, chunk[:500].decode(errors="replace")):
                self._warn_about_host()
            try:
                self._tap.body(chunk)
            except Exception:
                self._observer.failed()

    def _error_body(self, status: int, message: str) -> tuple[bytes, bytes]:
        """The JSON-RPC code is the HTTP status, which no server's code is."""
        return b"application/json", error_message(self._tap.request_id if self._tap else None, status, message)

    def end_if_idle(self) -> bool:
        """Ends a stream that no call is waiting on, as a server would, so that its client reconnects."""
        if self.is_over or not (self._tap and self._tap.is_idle_stream):
            return self.is_over
        if self.leg:
            self.leg.abort()
        self._keeps_alive = False
        self.reply_end("server_cancelled")
        return True

    def _release(self, failure: str | None) -> None:
        """The tap has views of the request's body, so it is the tap that gives those bytes back to the budget."""
        if self._tap:
            self._tap.end(failure)
            self._tap = None
        elif self._lookup is None:
            Relay._release(self, failure)

    def _warn_about_host(self) -> None:
        log.warning(
            "the server refused Host %r or Origin %r with %d: allow them there, or if it accepts only its own name, "
            "name the Host with --rewrite-host (for a stdio server, with --allowed-host)",
            self.request.headers.get(b"host", b"").decode("latin-1"),
            self.request.headers.get(b"origin", b"").decode("latin-1"),
            self._status,
        )
