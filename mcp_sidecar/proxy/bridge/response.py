"""The way back to one HTTP client: JSON while one answer is all there is, else an event stream."""

import functools
from collections.abc import Callable
from typing import Final

from mcp_sidecar.net.http_message import Headers
from mcp_sidecar.net.relay import Relay
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.proxy.relay import ObservedRelay

_STREAM_HEADERS: Final = {b"content-type": b"text/event-stream", b"cache-control": b"no-cache"}


def accepts(relay: Relay, media_type: bytes) -> bool:
    return _is_accepted(media_type, relay.request.headers.get(b"accept", b"*/*"))


@functools.lru_cache(maxsize=32)
def _is_accepted(media_type: bytes, accept: bytes) -> bool:
    return any(form in accept.lower() for form in (media_type, b"*/*", media_type.partition(b"/")[0] + b"/*"))


class Response:
    """The bridge's leg of a relay. It tells the tap of each message, so that none is parsed twice."""

    def __init__(self, relay: ObservedRelay, answers_due: int, max_unread: int, *, is_batch: bool = False) -> None:
        self._relay = relay
        self._answers_due = answers_due
        self._max_unread = max_unread
        self._is_batch = is_batch
        self._answers: list[tuple[bytes, Message]] = []
        self._is_streaming = False
        self._is_paused = False
        self._unread = 0
        self.headers: Headers = {}
        self.on_close: Callable[[], None] | None = None  # told if the client leaves first
        relay.leg = self
        if relay.tap:
            relay.tap.is_told_of_messages = True

    @property
    def is_open(self) -> bool:
        return not self._relay.is_over

    @property
    def can_stream(self) -> bool:
        return self.is_open and accepts(self._relay, b"text/event-stream")

    def start_stream(self) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            self._relay.own_head(200, _STREAM_HEADERS | self.headers)
            for data, message in self._answers:
                self._write_event(data, message)
            self._answers.clear()
            self._relay.flush()

    def _write_event(self, data: bytes, message: Message) -> None:
        self._relay.reply_body(b"event: message\ndata: %b\n\n" % data.replace(b"\r", b" "))
        self._report(data, message)

    def _report(self, data: bytes, message: Message) -> None:
        if self._relay.tap:
            self._relay.tap.message(message, len(data))

    def send(self, data: bytes, message: Message) -> None:
        """A notification or a request from the server."""
        if not self.can_stream:
            return
        # The child cannot be paused for one slow reader, who would hold up every other.
        self._unread += len(data) if self._is_paused else 0
        if self._unread > self._max_unread:
            self._relay.interrupt(503, "client_disconnected", "the client does not read its stream")
            return
        self.start_stream()
        self._write_event(data, message)
        self._relay.flush()

    def answer(self, data: bytes, message: Message, status: int = 200) -> None:
        if not self.is_open:
            return
        self._answers_due -= 1
        if self._is_streaming or (status == 200 and not accepts(self._relay, b"application/json")):
            self.send(data, message)
        else:
            self._answers.append((data, message))
        self.end_if_done(status)

    def end_if_done(self, status: int = 200, *, cancelled: int = 0) -> None:
        """End the reply if no answer is due any more."""
        self._answers_due -= cancelled
        if self._answers_due > 0 or not self.is_open:
            return
        if self._is_streaming or not self._answers:
            self.start_stream()
            self._relay.reply_end()
        else:
            answers = self._answers
            self._answers = []
            body = b"[%b]" % b",".join([data for data, _ in answers]) if self._is_batch else answers[0][0]
            self._relay.own_head(
                status, {b"content-type": b"application/json", b"content-length": b"%d" % len(body)} | self.headers
            )
            self._relay.reply_body(body)
            for data, message in answers:
                self._report(data, message)
            self._relay.reply_end()

    def fail(self, status: int, reason: str, message: str) -> None:
        self._relay.fail(status, reason, message)

    def upload(self, chunk: bytes | None) -> None:
        """The bridge takes whole requests only."""

    def pause_reply(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        if not is_paused:
            self._unread = 0

    def abort(self) -> None:
        if self.on_close:
            self.on_close()
