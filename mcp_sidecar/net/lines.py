"""Newline-delimited messages, from chunks cut at any byte."""

from io import BytesIO


class LineReader:
    """Gives `(bytes, is_whole_line)`, newline included. A line over `limit` comes out in pieces, as it arrives."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = BytesIO()  # which hands over its bytes without a copy
        self._is_overlong = False
        self.buffered = 0

    def feed(self, chunk: bytes) -> list[tuple[bytes, bool]]:
        pieces = []
        start = 0
        while (end := chunk.find(b"\n", start) + 1) > 0:
            line = chunk[start:end]
            start = end
            if self.buffered:
                self._partial.write(line)
                line = self._take_partial()
            pieces.append((line, not self._is_overlong and len(line) <= self._limit))
            self._is_overlong = False
        if start < len(chunk):
            self.buffered += self._partial.write(chunk[start:])
            if self._is_overlong or self.buffered > self._limit:
                self._is_overlong = True
                pieces += self.flush()
        return pieces

    def flush(self) -> list[tuple[bytes, bool]]:
        """At the end of the stream, a last line may lack its newline."""
        rest = self._take_partial()
        return [(rest, not self._is_overlong)] if rest else []

    def _take_partial(self) -> bytes:
        partial = self._partial.getvalue()
        self._partial = BytesIO()
        self.buffered = 0
        return partial
