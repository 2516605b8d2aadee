"""Watches one HTTP exchange for the tracker. It holds copies and never touches a connection."""

import re
import time
from io import BytesIO
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

from msgspec import Raw

from mcp_sidecar.identity.identifier import Identifier
from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.http_message import Headers, HttpRequest
from mcp_sidecar.protocol import lenient_json
from mcp_sidecar.protocol.codings import Decoder, Undecodable
from mcp_sidecar.protocol.messages import ABSENT, Message, read_members, read_messages, read_value, text
from mcp_sidecar.protocol.mirrored import message_from_headers
from mcp_sidecar.protocol.sse import SseParser
from mcp_sidecar.proxy.observer import Observer, with_trace_context
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import NOBODY, Origin

# With any of these, a changed body would no longer verify.
_SIGNS_BODY = frozenset(
    {b"content-digest", b"repr-digest", b"digest", b"content-md5", b"signature", b"signature-input"}
    | {b"x-signature", b"x-hub-signature", b"x-hub-signature-256", b"x-amz-content-sha256", b"x-amz-date"}
)
_SESSION_IN_QUERY = re.compile(rb"[?&]session[_-]?id=([^&#]+)", re.IGNORECASE)
_RESOURCE_METADATA = b"/.well-known/oauth-protected-resource"
_ERROR_TEXT_BYTES = 65536
# Work must be paid for in bytes on the wire: past a first allowance, decoded output is at most this many times its
# input. A line of an event stream costs far more to read than its length.
_MAX_RATIO, _REQUEST_ALLOWANCE, _LINE_COST = 100, 1 << 20, 128


class Taps:
    """What the taps of all exchanges share."""

    def __init__(self, settings: Settings, observer: Observer, identifier: Identifier, budget: Budget) -> None:
        self.observer, self.tracker = observer, observer.tracker
        self.identify, self.budget = identifier.identify, budget
        self.max_inspect, self.splices = settings.max_inspect, settings.inject == "both"
        self.sse_sessions: set[str] = set()  # those of the 2024-11-05 transport whose stream is open


class HttpTap:
    def __init__(self, taps: Taps, request: HttpRequest, body: bytes, peer: str | None) -> None:
        """`body` is as much of it as has arrived."""
        self._taps, self._request = taps, request
        self._request_body = body
        self._body = BytesIO()
        self._decoder: Decoder | None = None
        self._sse: SseParser | None = None
        self._held = self._may_decode = 0
        self._is_reading = self._is_listening = self._skipped = self._is_partial = False
        self._source: bytes | None = None  # set if the body may be spliced
        messages = self._read_request(body) if request.method == b"POST" else []
        origin = _origin_of(request.headers, peer)
        self.stream, self._requests, self.may_continue = taps.observer.open_stream(messages, origin, time.time())
        self.stream.is_partial = self._is_partial
        if self.may_continue:
            origin.identity = taps.identify(request.headers, request.target)

    def _read_request(self, body: bytes) -> list[Message]:
        headers, taps = self._request.headers, self._taps
        why_not = "unreadable" if self._request.is_complete else "not_buffered"
        coding = headers.get(b"content-encoding")
        try:
            if coding:
                body = self._decoded_request(body, coding)
        except Undecodable:
            body, why_not = b"", "undecodable"
        if len(body) > taps.max_inspect:
            why_not = "too_large"
        elif why_not == "unreadable":
            source, messages = read_messages(body)
            if messages:
                if taps.splices and not coding and _SIGNS_BODY.isdisjoint(headers):
                    self._source = source
                return messages
        messages, self._is_partial = _known_start(body, headers), True
        if messages or why_not == "undecodable" or b'"jsonrpc"' in body[:4096]:
            taps.observer.health.uninspected[why_not] += 1
        return messages

    def _decoded_request(self, body: bytes, coding: bytes) -> bytes:
        """It counts against the budget, since the messages are views of it."""
        request, budget = self._request, self._taps.budget
        limit = min(self._taps.max_inspect, budget.room(), _REQUEST_ALLOWANCE + _MAX_RATIO * len(body))
        body = Decoder(coding).decode(body, limit)
        if not budget.take(len(body), 0):
            raise Undecodable
        request.held += len(body)
        return body

    # The request path

    def continued_here(self) -> list[Call | None] | None:
        return self._taps.observer.continued_calls(self._requests, self.stream) if self.may_continue else None

    async def continued_anywhere(self) -> list[Call | None] | None:
        find_elsewhere = self._taps.observer.find_elsewhere
        if find_elsewhere is None or len(self._requests) != 1:
            return self.continued_here()
        self._taps.observer.catch_up()
        return [await find_elsewhere(self._requests[0], self.stream.origin)]

    def place(self, continued: list[Call | None] | None) -> bytes:
        """Start observing. Returns the body to forward."""
        stream, observer, body = self.stream, self._taps.observer, self._request_body
        observer.place(stream, self._requests, self._request.size, continued)
        observer.later(self._received)
        return body if self._source is None else with_trace_context(body, self._source, stream)

    @property
    def trace_context(self) -> TraceContext | None:
        """That of the first request, once it is placed."""
        return self.stream.arrivals[0].context if self.stream.arrivals else None

    @property
    def request_id(self) -> Raw:
        return self._requests[0].id if len(self._requests) == 1 else ABSENT

    @property
    def is_idle_stream(self) -> bool:
        """An open stream that no call is waiting on."""
        if self._sse is None or any(request.method != "subscriptions/listen" for request in self._requests):
            return False
        return bool(self._requests) or not self._taps.tracker.awaits_answers(self.stream.origin)

    # The reply, as it passes

    def head(self, status: int, headers: Headers, is_sse: bool) -> None:
        stream, request = self.stream, self._request
        stream.status = status
        if b"mcp-session-id" in headers:
            stream.new_session_id = headers[b"mcp-session-id"].decode("latin-1")
        if status == 403:
            stream.challenge = headers.get(b"www-authenticate", b"").decode("latin-1")
        self._is_reading = bool(self._requests)
        if request.method == b"GET" and status == 200:
            self._is_reading = is_sse or _RESOURCE_METADATA in request.target
            if is_sse:
                self._taps.observer.later(self._listen, 1, time.time())
        if is_sse and self._is_reading:
            self._sse = SseParser(self._taps.max_inspect)
        if self._is_reading and b"content-encoding" in headers:
            try:
                self._decoder, self._may_decode = Decoder(headers[b"content-encoding"]), self._taps.max_inspect
            except Undecodable:
                self._skip("undecodable")

    def body(self, chunk: bytes) -> None:
        if not self._is_reading:
            return
        budget = self._taps.budget
        if self._decoder:
            try:
                chunk = self._decoded_reply(chunk, self._decoder)
            except Undecodable:
                self._skip("undecodable")
                return
        if self._sse:
            self._read_events(self._sse, chunk)
        elif self._held + len(chunk) > self._taps.max_inspect:
            self._skip("too_large")
        elif budget.take(len(chunk), self._held):
            self._held += len(chunk)
            self._body.write(chunk)
        else:
            self._skip("not_buffered")

    def _decoded_reply(self, chunk: bytes, decoder: Decoder) -> bytes:
        most = self._taps.max_inspect
        self._may_decode = min(most, self._may_decode + _MAX_RATIO * len(chunk))
        chunk = decoder.decode(chunk, min(most - self._held, self._may_decode, self._taps.budget.room()))
        self._may_decode -= len(chunk) + (_LINE_COST * (chunk.count(b"\n") + chunk.count(b"\r")) if self._sse else 0)
        if self._may_decode < 0:
            raise Undecodable
        return chunk

    def _read_events(self, sse: SseParser, chunk: bytes) -> None:
        taps, now, skipped = self._taps, time.time(), sse.skipped
        for event in sse.feed(chunk):
            if event.name == b"endpoint":
                taps.observer.later(self._endpoint_named, event.data, now)
            elif event.name == b"message" and event.data:
                taps.observer.later(self._read_reply, event.data, now)
                if len(event.data) > _ERROR_TEXT_BYTES:  # outside the budget now, so it must not queue up
                    taps.observer.catch_up()
        if sse.buffered or self._held:
            taps.budget.give_back(self._held)
            if not taps.budget.take(sse.buffered, 0):
                sse.skip_event()
            self._held = sse.buffered
        if sse.skipped > skipped:
            self._skipped = True
            taps.observer.health.uninspected["too_large"] += sse.skipped - skipped

    def _skip(self, why: str) -> None:
        self._taps.observer.health.uninspected[why] += 1
        self._taps.budget.give_back(self._held)
        self._body, self._held, self._is_reading, self._skipped, self._decoder = BytesIO(), 0, False, True, None
        if self._sse:
            self._sse.skip_event()

    def end(self, failure: str | None) -> None:
        self._taps.observer.later(self._ended, failure, time.time())
        if self.stream.status in (307, 308):  # the client is about to send this again, and must be recognised
            self._taps.observer.catch_up()

    # Later, in order

    def _received(self) -> None:
        origin, request, taps = self.stream.origin, self._request, self._taps
        if origin.identity is NOBODY:
            origin.identity = taps.identify(request.headers, request.target)
        if taps.sse_sessions and not origin.session_id and (named := _sse_session(request.target)) in taps.sse_sessions:
            origin.session_id, origin.transport = named, "sse"
        taps.tracker.received(self.stream)

    def _listen(self, change: int, now: float) -> None:
        self._is_listening = change > 0
        self._taps.tracker.listening(self.stream.origin, change, now, resumes=b"last-event-id" in self._request.headers)

    def _endpoint_named(self, url: bytes, now: float) -> None:
        origin = self.stream.origin
        if self._is_listening and not origin.session_id:
            try:
                endpoint = urlsplit(urljoin(self._request.target.decode("latin-1"), url.decode("latin-1").strip()))
            except ValueError:  # no client can post there
                return
            target = f"{endpoint.path}?{endpoint.query}".removesuffix("?").encode("latin-1")
            self._listen(-1, now)
            origin.session_id, origin.transport = _sse_session(target), "sse"
            self._taps.sse_sessions.add(origin.session_id)
            self._listen(1, now)

    def _read_reply(self, data: bytes, now: float) -> bool:
        messages = read_messages(data)[1]
        for message in messages:
            self._taps.tracker.replied(self.stream, message, len(data) // len(messages), now)
        return bool(messages)

    def _ended(self, failure: str | None, now: float) -> None:
        stream, request, taps = self.stream, self._request, self._taps
        taps.budget.give_back(self._held + request.held)
        body = self._body.getvalue()
        try:
            if body and request.method == b"GET":
                self._read_resource_metadata(body, now)
            elif body and not self._read_reply(body, now) and (stream.status or 0) >= 400:
                stream.body_text = body[:_ERROR_TEXT_BYTES].decode(errors="replace")
        except Exception:  # the call must still end
            taps.observer.failed()
            self._skipped = True
        stream.is_resumable = self._sse is not None and self._sse.has_ids
        taps.tracker.closed(stream, failure or ("not_inspected" if self._skipped else None), now)
        if request.method != b"POST":
            self._update_session(failure, now)

    def _update_session(self, failure: str | None, now: float) -> None:
        origin, status, tracker = self.stream.origin, self.stream.status or 0, self._taps.tracker
        if was_listening := self._is_listening:
            self._listen(-1, now)
        if was_listening and origin.session_id and origin.transport == "sse":
            self._taps.sse_sessions.discard(origin.session_id)
            unanswered = "stream_closed" if failure == "client_disconnected" else "upstream_reset"
            tracker.end_session(origin, "closed", now, "not_inspected" if self._skipped else unanswered)
        elif origin.session_id and self._request.method == b"DELETE" and 200 <= status < 300:
            tracker.end_session(origin, "deleted", now)

    def _read_resource_metadata(self, body: bytes, now: float) -> None:
        headers, tracker = self._request.headers, self._taps.tracker
        if resource := text(read_value(read_members(Raw(body)).get("resource", ABSENT))):
            hosts = (headers.get(b"x-forwarded-host") or headers.get(b"host", b"")).decode("latin-1")
            used = [host.strip() for host in hosts.split(",")]
            tracker.findings.in_resource_metadata(tracker.facts.blank(now), resource, used, now)


def _known_start(body: bytes, headers: Headers) -> list[Message]:
    """What can be told of a request that is not read whole. Its arguments stay unknown."""
    messages = read_messages(lenient_json.completed(body))[1][:1]
    named = messages[0] if messages and messages[0].method else None
    if named and named.id and "name" in read_members(named.params):
        return [named]
    message = message_from_headers(headers, named.id if named else ABSENT) or named
    if message and not message.id and not message.method.startswith("notifications/"):
        message.id = Raw(b"null")  # it comes later in the body
    return [message] if message else []


def _sse_session(target: bytes) -> str:
    named = _SESSION_IN_QUERY.search(target)
    return (unquote_to_bytes(named[1]) if named else target).decode("latin-1")


def _origin_of(headers: Headers, peer: str | None) -> Origin:
    origin = Origin("http", peer=peer)
    for name in _ORIGIN_HEADERS.keys() & headers.keys():
        setattr(origin, _ORIGIN_HEADERS[name], headers[name].decode(errors="replace").strip())
    return origin


_ORIGIN_HEADERS = {
    b"mcp-session-id": "session_id",
    b"mcp-protocol-version": "version",
    b"x-request-id": "request_id",
    b"x-run-id": "run_id",
    b"traceparent": "traceparent",
    b"tracestate": "tracestate",
    b"baggage": "baggage",
}
