"""Newline-delimited messages, from chunks cut at any byte."""


class LineReader:
    """Gives `(bytes, is_whole_line)`, newline included. A line over `limit` comes out in pieces, as it arrives."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._is_overlong = False

    def feed(self, chunk: bytes) -> list[tuple[bytes, bool]]:
        pieces, start = [], 0
        while (end := chunk.find(b"\n", start) + 1) > 0:
            line, start = chunk[start:end], end
            if self._partial:
                line, self._partial = b"".join((self._partial, line)), bytearray()
            pieces.append((line, not self._is_overlong and len(line) <= self._limit))
            self._is_overlong = False
        self._partial += chunk[start:]
        if self._partial and (self._is_overlong or len(self._partial) > self._limit):
            self._is_overlong = True
            pieces += self.flush()
        return pieces

    def flush(self) -> list[tuple[bytes, bool]]:
        """At the end of the stream, a last line may lack its newline."""
        rest, self._partial = bytes(self._partial), bytearray()
        return [(rest, not self._is_overlong)] if rest else []
