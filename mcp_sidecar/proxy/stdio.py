"""Relays one client's stdio to one child, and tells the tracker what passes."""

import secrets
from collections.abc import Callable, Hashable, Sequence

from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.entry import Identity
from mcp_sidecar.protocol.bodies import LARGE, edited, read_body
from mcp_sidecar.protocol.messages import id_key, is_stray_line
from mcp_sidecar.protocol.views import ABSENT, Message
from mcp_sidecar.proxy.injection import Injection, Injector
from mcp_sidecar.proxy.observer import Observer, captures_values
from mcp_sidecar.proxy.requests import Sent, messages_in, unread
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Origin, Stream

_MOST_INJECTIONS = 256


class StdioRelay:
    def __init__(
        self,
        settings: Settings,
        observer: Observer,
        child_secrets: Sequence[str],
        to_client: Callable[[bytes], None],
        stray: Callable[[bytes], None],
    ) -> None:
        self._observer = observer
        self._tracker = observer.tracker
        self._to_client = to_client
        self._stray = stray
        self._keeps_results = captures_values(settings)
        self._injector = Injector(settings)
        self._injections: dict[Hashable, Injection] = {}  # by id, until the server has taken an edit of that method
        # The process is the session, and its environment holds the credentials.
        self._origin = Origin("stdio", secrets.token_hex(16), identity=Identity(credentials=tuple(child_secrets)))
        self._from_child = Stream(self._origin, steady_clock.now(), [], [], [])
        self._has_skipped = False
        self._is_in_long_line = False  # of the client's
        observer.later(self._tracker.listening, self._origin, 1, steady_clock.now())

    def from_client(self, line: bytes, is_whole: bool) -> bytes:
        """Returns the line to forward."""
        try:
            sent = self._read(line, is_whole)
            return self._observe(sent, line) if sent else line
        except Exception:
            self._observer.failed()
            return line

    def _read(self, line: bytes, is_whole: bool) -> Sent | None:
        if not is_whole:
            is_start = not self._is_in_long_line
            self._is_in_long_line = not line.endswith(b"\n")
            return unread("too_large", line, {}) if is_start else None
        body = read_body(line)
        if body.messages:
            # Python's text streams also end a line at a carriage return, and would find other messages in this one.
            return messages_in(body, "ambiguous" if line.find(b"\r", 0, -2) >= 0 else None)
        return None if line.isspace() else unread("too_complex" if body.is_too_complex else "malformed", line, {})

    def _observe(self, sent: Sent, line: bytes) -> bytes:
        observer = self._observer
        stream = Stream(self._origin, steady_clock.now(), [], sent.answers, [])
        continued = None
        if observer.may_continue(sent, stream.opened):
            observer.catch_up()
            continued = observer.continued_calls(sent, stream)
        if sent.unread:
            self._has_skipped = True
            for request in sent.requests:
                if request.method != "tools/call":
                    request.id = ABSENT  # so that its event does not wait for an answer that may never come
        observer.place(sent, stream, len(line), continued)
        observer.later(observer.received, stream)
        is_unknown = sent.unread and not sent.requests[0].id
        observer.later(observer.closed, stream, "not_inspected" if is_unknown else None, stream.opened)
        if len(line) > LARGE:  # no budget limits what waits in the queue here
            observer.catch_up()
        if sent.body is None:
            return line
        edits = self._injector.edits(sent.body, stream)
        if len(sent.requests) == 1 and (request := sent.requests[0]).method not in self._injector.accepted:
            injection = self._injector.injection(sent.body, request, bool(edits))
            if injection and len(self._injections) < _MOST_INJECTIONS:
                self._injections[id_key(request.id)] = injection
        return edited(sent.body, edits) if edits else line

    def from_child(self, line: bytes, is_whole: bool) -> None:
        if not is_whole:
            self._skip("too_large", line)
            return
        body = read_body(line, keeps_results=self._keeps_results)
        if body.messages:
            self._to_client(line)
            now = steady_clock.now()
            if self._injections and self._is_refusal_of_edit(body.messages[0]):
                self._observer.later(self._tracker.edit_refused, self._from_child, body.messages[0], len(line), now)
            else:
                self._observer.later(self._observer.replied, self._from_child, body.messages, len(line), now)
        elif is_stray_line(line, []):
            self._stray(line)
        elif not line.isspace():
            self._skip("too_complex" if body.is_too_complex else "malformed", line)

    def _is_refusal_of_edit(self, message: Message) -> bool:
        try:
            injection = self._injections.pop(id_key(message.id), None) if message.method is None else None
            return injection is not None and self._injector.is_refusal_of_edit(injection, message)
        except Exception:
            self._observer.failed()
            return False

    def _skip(self, why: str, piece: bytes) -> None:
        self._has_skipped = True
        self._observer.health.uninspected[why] += piece.endswith(b"\n")
        self._to_client(piece)

    @property
    def awaits_answers(self) -> bool:
        self._observer.catch_up()
        return self._tracker.awaits_answers(self._origin)

    def end(self, *, client_left: bool, failed: bool) -> None:
        unanswered = "not_inspected" if self._has_skipped else "stream_closed" if client_left else "upstream_reset"
        why = "crashed" if failed and not client_left else "closed"
        self._observer.later(self._tracker.end_session, self._origin, why, steady_clock.now(), unanswered)
