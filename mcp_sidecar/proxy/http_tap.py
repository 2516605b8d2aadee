"""Watches one HTTP exchange for the tracker. It holds copies and never touches a connection."""

import re
from typing import Final
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

from msgspec import Raw

from mcp_sidecar.identity.identifier import Identifier
from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.buffer import Buffer
from mcp_sidecar.net.http_message import Headers, HttpRequest
from mcp_sidecar.protocol.bodies import LARGE, edited, read_body
from mcp_sidecar.protocol.codings import Decoder, Undecodable
from mcp_sidecar.protocol.messages import read_members, read_value, text
from mcp_sidecar.protocol.splice import Edit
from mcp_sidecar.protocol.sse import SseEvent, SseParser
from mcp_sidecar.protocol.views import ABSENT, Message
from mcp_sidecar.proxy.http_requests import MAX_RATIO, RequestReader
from mcp_sidecar.proxy.injection import Injection, Injector
from mcp_sidecar.proxy.observer import Observer, captures_values
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import NOBODY, Stream

# With any of these, a changed body would no longer verify.
_SIGNS_BODY: Final = frozenset(
    {b"content-digest", b"repr-digest", b"digest", b"content-md5", b"signature", b"signature-input"}
    | {b"x-signature", b"x-hub-signature", b"x-hub-signature-256", b"x-amz-content-sha256", b"x-amz-date"}
)
_SESSION_IN_QUERY: Final = re.compile(rb"[?&]session[_-]?id=([^&#]+)", re.IGNORECASE)
_RESOURCE_METADATA: Final = b"/.well-known/oauth-protected-resource"
_ERROR_TEXT_BYTES: Final = 65536
_SMALL_MESSAGE: Final = 2048
_MOST_LARGE_REPLIES_WAITING: Final = 16
_MOST_PARTS: Final = 64
_MOST_EVENTS_QUEUED: Final = 256
_LINE_COST: Final = 128  # in bytes: a line of an event stream costs far more to read than its length


class Taps:
    """What the taps of all exchanges share."""

    def __init__(self, settings: Settings, observer: Observer, identifier: Identifier, budget: Budget) -> None:
        self.observer = observer
        self.identifier = identifier
        self.budget = budget
        self.reader = RequestReader(settings, budget)
        self.injector = Injector(settings)
        self.max_inspect = settings.max_inspect
        self.keeps_results = captures_values(settings)
        self.large_replies_waiting = 0
        self.sse_sessions: set[str] = set()  # the sessions of the HTTP+SSE transport whose stream is open


class HttpTap:
    def __init__(self, taps: Taps, request: HttpRequest, body: bytes, decoded: bytes | None, peer: str | None) -> None:
        """`body` is as much of it as has arrived, and `decoded` is the same without its Content-Encoding."""
        self._taps = taps
        self._observer = taps.observer
        self._tracker = taps.observer.tracker
        self._budget = taps.budget
        self._request = request
        self._request_body = body
        self._reply = Buffer()
        self._decoder: Decoder | None = None
        self._sse: SseParser | None = None
        self._held = 0  # the bytes of the budget that the copy of the reply takes
        self._may_decode = 0
        self._is_reading = False
        self._is_listening = False
        self._has_skipped = False
        self.is_told_of_messages = False  # set by the bridge, which hands over messages that it has parsed
        self.has_backlog = False  # the last chunk had so many events that the next should wait for the observer
        self.edits: list[Edit] = []  # what is spliced into the request's body
        self.sent = taps.reader.read(request, body, decoded)
        now = steady_clock.now()
        origin = self._tracker.origin_of(request.headers, peer)
        self.stream = Stream(origin, now, [], self.sent.answers, [])
        self.may_continue = self._observer.may_continue(self.sent, now)
        if self.may_continue:
            origin.identity = taps.identifier.identify(request.headers, request.target)

    # The request path

    async def continued_anywhere(self) -> list[Call | None] | None:
        """Looks for the continued call at the other replicas too. None if only this one's calls need be looked at."""
        find_elsewhere = self._observer.find_elsewhere
        if find_elsewhere is None or len(self.sent.requests) != 1:
            return None
        return [await find_elsewhere(self.sent.requests[0], self.stream.origin)]

    def place(self, continued: list[Call | None] | None) -> bytes:
        """Gives each request its place in a trace, and queues it for the tracker. Returns the body to forward."""
        sent = self.sent
        if self.may_continue and continued is None:
            continued = self._observer.continued_calls(sent, self.stream)
        self._observer.place(sent, self.stream, self._request.size, continued)
        self._observer.later(self._received)
        if sent.body is None or not _SIGNS_BODY.isdisjoint(self._request.headers):
            return self._request_body
        self.edits = self._taps.injector.edits(sent.body, self.stream)
        return edited(sent.body, self.edits) if self.edits else self._request_body

    @property
    def trace_context(self) -> TraceContext | None:
        """The trace context of the first request. None until `place` has been called."""
        return self.stream.arrivals[0].context if self.stream.arrivals else None

    @property
    def request_id(self) -> Raw:
        return self.sent.requests[0].id if len(self.sent.requests) == 1 else ABSENT

    @property
    def is_idle_stream(self) -> bool:
        """An open stream that no call is waiting on."""
        if self._sse is None or any(request.method != "subscriptions/listen" for request in self.sent.requests):
            return False
        return bool(self.sent.requests) or not self._tracker.awaits_answers(self.stream.origin)

    # The reply, as it passes

    def head(self, status: int, headers: Headers, is_sse: bool) -> None:
        stream = self.stream
        request = self._request
        stream.status = status
        if b"mcp-session-id" in headers:
            stream.new_session_id = headers[b"mcp-session-id"].decode("latin-1")
        if status == 403:
            stream.challenge = headers.get(b"www-authenticate", b"").decode("latin-1")
        self._is_reading = bool(self.sent.requests)
        if request.method == b"GET" and status == 200:
            self._is_reading = is_sse or _RESOURCE_METADATA in request.target
            if is_sse:
                self._observer.later(self._listen, 1, steady_clock.now())
        if is_sse and self._is_reading:
            self._sse = SseParser(self._taps.max_inspect)
        if self._is_reading and b"content-encoding" in headers:
            try:
                self._decoder = Decoder(headers[b"content-encoding"])
                self._may_decode = self._taps.max_inspect
            except Undecodable:
                self._skip("undecodable")

    def body(self, chunk: bytes) -> None:
        if not self._is_reading or self.is_told_of_messages:
            return
        if self._decoder:
            try:
                chunk = self._decoded_reply(chunk, self._decoder)
            except Undecodable:
                self._skip("undecodable")
                return
        if self._sse:
            self._split_events(self._sse, chunk)
        elif self._held + len(chunk) > self._taps.max_inspect:
            self._skip("too_large")
        elif self._budget.take(len(chunk), self._held):
            self._held += len(chunk)
            self._reply.write(chunk)
        else:
            self._skip("not_buffered")

    def _decoded_reply(self, chunk: bytes, decoder: Decoder) -> bytes:
        most = self._taps.max_inspect
        self._may_decode = min(most, self._may_decode + MAX_RATIO * len(chunk))
        chunk = decoder.decode(chunk, min(most - self._held, self._may_decode, self._budget.room()))
        self._may_decode -= len(chunk) + (_LINE_COST * (chunk.count(b"\n") + chunk.count(b"\r")) if self._sse else 0)
        if self._may_decode < 0:
            raise Undecodable
        return chunk

    def _split_events(self, sse: SseParser, chunk: bytes) -> None:
        now = steady_clock.now()
        skipped = sse.skipped
        events = sse.feed(chunk)
        if sse.buffered or self._held:
            self._budget.give_back(self._held)
            if not self._budget.take(sse.buffered, 0):
                sse.skip_event()
            self._held = sse.buffered
        if events:
            self.has_backlog = len(events) > _MOST_EVENTS_QUEUED
            self._observer.later(self._read_events, events, now)
            self._hold_until_observed(sum([len(event.data) for event in events]))
        if sse.skipped > skipped:
            self._has_skipped = True
            self._observer.health.uninspected["too_large"] += sse.skipped - skipped

    def message(self, message: Message, size: int) -> None:
        """A message of the reply, from a backend that has read it."""
        self._observer.later(self._replied, [message], size, steady_clock.now())
        self._hold_until_observed(size)

    def _hold_until_observed(self, size: int) -> None:
        """A large message that waits in the queue counts against the budget. Without room it is observed at once."""
        if size <= _SMALL_MESSAGE:
            return
        if self._budget.take(size, 0):
            self._observer.later(self._budget.give_back, size)
        else:
            self._observer.catch_up()

    def _skip(self, why: str) -> None:
        self._observer.health.uninspected[why] += 1
        self._budget.give_back(self._held)
        self._held = 0
        self._reply = Buffer()
        self._decoder = None
        self._is_reading = False
        self._has_skipped = True
        if self._sse:
            self._sse.skip_event()

    def end(self, failure: str | None) -> None:
        self._observer.later(self._ended, failure, steady_clock.now())
        if self._held > LARGE:
            self._taps.large_replies_waiting += 1
            if self._taps.large_replies_waiting > _MOST_LARGE_REPLIES_WAITING:  # or they would fill the whole budget
                self._observer.hurry()
        if self.stream.status in (307, 308):  # the client is about to send this again, and must be recognised
            self._observer.hurry()
        elif self.sent.requests and self._taps.injector.checks_at_once(self.sent.requests[0].method):
            self._observer.hurry()  # so that the next request is not edited if this one's edit was refused

    # Steps that the observer runs later, in order

    def _received(self) -> None:
        origin = self.stream.origin
        request = self._request
        taps = self._taps
        if origin.identity is NOBODY:
            origin.identity = taps.identifier.identify(request.headers, request.target)
        if taps.sse_sessions and not origin.session_id and (named := _sse_session(request.target)) in taps.sse_sessions:
            origin.session_id = named
            origin.transport = "sse"
        self._observer.received(self.stream)

    def _listen(self, change: int, now: float) -> None:
        self._is_listening = change > 0
        self._tracker.listening(self.stream.origin, change, now, resumes=b"last-event-id" in self._request.headers)

    def _endpoint_named(self, url: bytes, now: float) -> None:
        origin = self.stream.origin
        if self._is_listening and not origin.session_id:
            try:
                endpoint = urlsplit(urljoin(self._request.target.decode("latin-1"), url.decode("latin-1").strip()))
            except ValueError:  # no client can post there
                return
            target = f"{endpoint.path}?{endpoint.query}".removesuffix("?").encode("latin-1")
            self._listen(-1, now)
            origin.session_id = _sse_session(target)
            origin.transport = "sse"
            self._taps.sse_sessions.add(origin.session_id)
            self._listen(1, now)

    def _read_events(self, events: list[SseEvent], now: float) -> None:
        if len(events) > 1:
            size = len(events) // _MOST_PARTS + 1
            parts = (events[start : start + size] for start in range(0, len(events), size))
            self._observer.divide([(self._read_events, (part, now)) for part in parts])
        elif events[0].name == b"endpoint":
            self._endpoint_named(events[0].data, now)
        elif events[0].name == b"message" and events[0].data:
            self._read_reply(events[0].data, now)

    def _read_reply(self, data: bytes, now: float) -> bool:
        """Returns whether it was JSON-RPC, or may have been."""
        requests = self.sent.requests
        is_listing = len(requests) == 1 and requests[0].method == "tools/list"  # which has nothing to shorten
        body = read_body(data, keeps_results=self._taps.keeps_results or is_listing)
        if body.is_too_complex:
            self._has_skipped = True
            self._observer.health.uninspected["too_complex"] += 1
        elif body.messages:
            self._replied(body.messages, len(data), now)
        return bool(body.messages)

    def _replied(self, messages: list[Message], size: int, now: float) -> None:
        first = messages[0]
        injection = self._injection_to_check(is_refusal=bool(first.error)) if first.method is None else None
        if injection and self._taps.injector.is_refusal_of_edit(injection, first):
            self._tracker.edit_refused(self.stream, first, size, now)
        else:
            self._observer.replied(self.stream, messages, size, now)

    def _injection_to_check(self, *, is_refusal: bool) -> Injection | None:
        sent = self.sent
        injector = self._taps.injector
        if sent.body is None or len(sent.requests) != 1:
            return None
        if not is_refusal and sent.requests[0].method in injector.accepted:
            return None
        return injector.injection(sent.body, sent.requests[0], bool(self.edits))

    def _ended(self, failure: str | None, now: float) -> None:
        self._budget.give_back(self._held + self._request.held)
        if self._held > LARGE:
            self._taps.large_replies_waiting -= 1
        reply = self._reply.take()
        if len(self.stream.exchanges) > 1 or reply[:1] not in b"{":
            # A batch is read in steps, and those must come before the end.
            self._observer.divide([(self._read_whole_reply, (reply, now)), (self._close, (failure, now))])
        else:
            self._read_whole_reply(reply, now)
            self._close(failure, now)

    def _read_whole_reply(self, reply: bytes, now: float) -> None:
        status = self.stream.status or 0
        try:
            if reply and not self.sent.requests:
                self._read_resource_metadata(reply, now)
            elif reply and not self._read_reply(reply, now) and status >= 400:
                self.stream.body_text = reply[:_ERROR_TEXT_BYTES].decode(errors="replace")
                injection = self._injection_to_check(is_refusal=True) if status in (400, 422) else None
                if injection and self._taps.injector.blames_edit(injection, reply[:_ERROR_TEXT_BYTES], True):
                    self._tracker.edit_refused(self.stream, None, len(reply), now)
        except Exception:  # the call must still end
            self._observer.failed()
            self._has_skipped = True

    def _close(self, failure: str | None, now: float) -> None:
        self.stream.is_resumable = self._sse is not None and self._sse.has_ids
        is_unknown = self._has_skipped or self.sent.is_unknown
        self._observer.closed(self.stream, failure or ("not_inspected" if is_unknown else None), now)
        if self._request.method != b"POST":
            self._update_session(failure, now)

    def _update_session(self, failure: str | None, now: float) -> None:
        origin = self.stream.origin
        status = self.stream.status or 0
        tracker = self._tracker
        if was_listening := self._is_listening:
            self._listen(-1, now)
        if was_listening and origin.session_id and origin.transport == "sse":
            self._taps.sse_sessions.discard(origin.session_id)
            unanswered = "stream_closed" if failure == "client_disconnected" else "upstream_reset"
            tracker.end_session(origin, "closed", now, "not_inspected" if self._has_skipped else unanswered)
        elif origin.session_id and self._request.method == b"DELETE" and 200 <= status < 300:
            tracker.end_session(origin, "deleted", now)

    def _read_resource_metadata(self, body: bytes, now: float) -> None:
        headers = self._request.headers
        tracker = self._tracker
        if resource := text(read_value(read_members(Raw(body[:LARGE])).get("resource", ABSENT))):
            hosts = (headers.get(b"x-forwarded-host") or headers.get(b"host", b"")).decode("latin-1")
            used = [host.strip() for host in hosts.split(",")]
            tracker.resource_metadata_seen(resource, used, now)


def _sse_session(target: bytes) -> str:
    named = _SESSION_IN_QUERY.search(target)
    return (unquote_to_bytes(named[1]) if named else target).decode("latin-1")
