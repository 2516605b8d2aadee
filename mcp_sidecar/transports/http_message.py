"""The head of an HTTP/1.1 message, as both legs of the relay read it from httptools."""

from io import BytesIO

from msgspec import Struct

# These describe one connection, so each leg writes its own (RFC 9110, 7.6.1).
HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
)
LAST_CHUNK = b"0\r\n\r\n"

Headers = dict[bytes, bytes]  # by lower-case name, with repeated fields joined


class HttpRequest(Struct, gc=False):
    method: bytes
    target: bytes
    headers: Headers
    fields: bytes  # the header lines that pass on unchanged
    keep_alive: bool
    is_http10: bool
    body: BytesIO  # as far as it is held; a list of tiny chunks would take forty times their size
    size: int = 0  # of the body so far
    held: int = 0  # what it has taken from the budget
    is_complete: bool = False


class HeadReader:
    """Collects header fields. Those in `withheld` are left out of what passes on, for the relay to write."""

    def __init__(self, withheld: frozenset[bytes]) -> None:
        self._withheld = withheld
        self._headers: Headers = {}
        self._lines: list[bytes] = []
        self._repeated: dict[bytes, list[bytes]] = {}  # joined at the end, or thousands would take quadratic time

    def on_header(self, name: bytes, value: bytes) -> None:
        key = name.lower()
        if key not in self._withheld:
            self._lines += (name, b": ", value, b"\r\n")
        if key in self._headers:
            self._repeated.setdefault(key, [self._headers[key]]).append(value)
        else:
            self._headers[key] = value

    def take_head(self) -> tuple[Headers, bytes]:
        """The fields read since the last call. Call it at a chunked body's end too, to drop the trailers."""
        headers, lines = self._headers, self._lines
        self._headers, self._lines = {}, []
        while self._repeated:
            key, values = self._repeated.popitem()
            headers[key] = (b"; " if key == b"cookie" else b", ").join(values)
        connection = headers.get(b"connection")
        if connection and connection != b"keep-alive":
            named = {name.strip() for name in connection.lower().split(b",")} - {b"content-length"}
            rows = (lines[start : start + 4] for start in range(0, len(lines), 4))
            lines = [part for row in rows if row[0].lower() not in named for part in row]
        return headers, b"".join(lines)


def chunked(data: bytes) -> tuple[bytes, bytes, bytes]:
    return b"%x\r\n" % len(data), data, b"\r\n"
