"""Relays one client's stdio to one child, and tells the tracker what passes."""

import secrets
import time
from collections.abc import Callable, Sequence

from mcp_sidecar.model.report import Identity
from mcp_sidecar.protocol.messages import Message, is_stray_line, read_messages
from mcp_sidecar.proxy.observer import Observer, with_trace_context
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Origin, Stream


class StdioRelay:
    def __init__(
        self,
        settings: Settings,
        observer: Observer,
        child_secrets: Sequence[str],
        to_client: Callable[[bytes], None],
        stray: Callable[[bytes], None],
    ) -> None:
        self._observer, self._tracker, self._splices = observer, observer.tracker, settings.inject == "both"
        self._to_client, self._stray = to_client, stray
        # The process is the session, and its environment holds the credentials.
        self._origin = Origin("stdio", secrets.token_hex(16), identity=Identity(credentials=tuple(child_secrets)))
        self._from_child = Stream(self._origin, time.time(), [], [], [])
        self._has_skipped = False
        observer.later(self._tracker.listening, self._origin, 1, time.time())

    def from_client(self, line: bytes, is_whole: bool) -> bytes:
        """Returns the line to forward."""
        if not is_whole:
            self._skip(line)
            return line
        observer, now = self._observer, time.time()
        try:
            source, messages = read_messages(line)
            stream, requests, may_continue = observer.open_stream(messages, self._origin, now)
            observer.place(
                stream, requests, len(line), observer.continued_calls(requests, stream) if may_continue else None
            )
            observer.later(self._sent, stream)
            return with_trace_context(line, source, stream) if self._splices else line
        except Exception:
            observer.failed()
            return line

    def _sent(self, stream: Stream) -> None:
        self._tracker.received(stream)
        self._tracker.closed(stream, None, stream.opened)

    def from_child(self, line: bytes, is_whole: bool) -> None:
        messages = read_messages(line)[1] if is_whole else []
        if not is_whole:
            self._skip(line)
        elif is_stray_line(line, messages):
            self._stray(line)
            return
        elif line.isspace():
            return
        self._to_client(line)
        self._observer.later(self._heard, messages, len(line), time.time())

    def _heard(self, messages: list[Message], size: int, now: float) -> None:
        for message in messages:
            self._tracker.replied(self._from_child, message, size // len(messages), now)

    def _skip(self, piece: bytes) -> None:
        self._has_skipped = True
        self._observer.health.uninspected["too_large"] += piece.endswith(b"\n")

    @property
    def awaits_answers(self) -> bool:
        self._observer.catch_up()
        return self._tracker.awaits_answers(self._origin)

    def end(self, *, client_left: bool, failed: bool) -> None:
        unanswered = "not_inspected" if self._has_skipped else "stream_closed" if client_left else "upstream_reset"
        why = "crashed" if failed and not client_left else "closed"
        self._observer.later(self._tracker.end_session, self._origin, why, time.time(), unanswered)
