"""Server-sent events, as the HTML standard frames them (section 9.2.6), from chunks cut at any byte."""

from io import BytesIO
from typing import Final

from msgspec import Struct

_BYTE_ORDER_MARK: Final = b"\xef\xbb\xbf"
_LINE_COST: Final = 128  # what holding and joining one more line takes, besides its bytes


class SseEvent(Struct, gc=False):
    name: bytes
    data: bytes


class SseParser:
    """An event larger than `limit` is skipped, and counted in `skipped`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = BytesIO()  # the line being read
        self._data: list[bytes] = []
        self._name = b""
        self._is_first = True
        self._after_cr = self._in_line = self._skipping = False
        self.buffered = self.skipped = 0
        self.has_ids = False  # so the client can resume this stream

    def feed(self, chunk: bytes) -> list[SseEvent]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        # Searching for one byte is many times faster than splitlines.
        lines = chunk.splitlines() if 0x0A in chunk or 0x0D in chunk else [chunk]
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        events: list[SseEvent] = []
        for line in lines:
            if self._in_line:
                self._in_line = False
                if self._skipping:
                    continue
                self.buffered -= self._partial.tell()
                self._partial.write(line)
                line = self._partial.getvalue()
                self._partial = BytesIO()
            self._read_line(line, events)
        if rest:
            self._in_line = True
            if self._admit(len(rest)):
                self._partial.write(rest)
        return events

    def skip_event(self) -> None:
        """Let go of the event being read; reading goes on with the next."""
        self.skipped += not self._skipping
        self._skipping = True
        self._partial = BytesIO()
        self._data = []
        self.buffered = 0

    def _admit(self, size: int) -> bool:
        if self._skipping or self.buffered + size > self._limit:
            self.skip_event()
            return False
        self.buffered += size
        return True

    def _read_line(self, line: bytes, events: list[SseEvent]) -> None:
        if self._is_first:
            line = line.removeprefix(_BYTE_ORDER_MARK)
            self._is_first = False
        if not line:
            if self._data:
                events.append(SseEvent(self._name or b"message", b"\n".join(self._data)))
            self._name = b""
            self._data = []
            self.buffered = 0
            self._skipping = False
            return
        if line.startswith(b"data:") or line == b"data":
            if self._admit(len(line) + _LINE_COST if self._data else len(line)):
                self._data.append(line[6:] if line.startswith(b"data: ") else line[5:])
            return
        name, _, value = line.partition(b":")
        if name == b"event":
            self._name = value.removeprefix(b" ")
        elif name == b"id":
            self.has_ids = True
