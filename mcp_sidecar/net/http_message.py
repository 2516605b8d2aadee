"""The head of an HTTP/1.1 message, as both legs of the relay read it from httptools."""

from io import BytesIO
from typing import Final

# These describe one connection, so each leg writes its own (RFC 9110, 7.6.1).
HOP_BY_HOP: Final = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
)
LAST_CHUNK: Final = b"0\r\n\r\n"
FULL_READ: Final = 250_000  # about as much as the event loop reads at once, so more is likely to be waiting
_MOST_REMEMBERED: Final = 2048

Headers = dict[bytes, bytes]  # by lower-case name, with repeated fields joined


class HttpRequest:
    def __init__(
        self,
        method: bytes,
        target: bytes,
        headers: Headers,
        fields: bytes,
        keep_alive: bool,
        is_http10: bool,
        body: BytesIO,
    ) -> None:
        self.method = method
        self.target = target
        self.headers = headers
        self.fields = fields  # the header lines that pass on unchanged
        self.keep_alive = keep_alive
        self.is_http10 = is_http10
        self.body = body  # as far as it is held; a list of tiny chunks would take forty times their size
        self.size = 0  # of the body so far
        self.held = 0  # what it has taken from the budget
        self.is_complete = False


class _Layout:
    """What follows from the names of a head's fields, which a peer repeats from one message to the next."""

    def __init__(self, names: list[bytes], withheld: frozenset[bytes]) -> None:
        self.names = names
        self.keys = [name.lower() for name in names]
        self._passing = [index for index, key in enumerate(self.keys) if key not in withheld]
        self._prefixes = [name + b": " for name in names]

    def lines_that_pass(self, values: list[bytes]) -> bytes:
        parts = []
        for index in self._passing:
            parts.append(self._prefixes[index])
            parts.append(values[index])
            parts.append(b"\r\n")
        return b"".join(parts)


class HeadReader:
    """Collects header fields. Those in `withheld` are left out of what passes on, for the relay to write."""

    def __init__(self, withheld: frozenset[bytes]) -> None:
        self._withheld = withheld
        self._names: list[bytes] = []
        self._values: list[bytes] = []
        self._layout = _Layout([], withheld)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._names.append(name)
        self._values.append(value)

    def take_head(self) -> tuple[Headers, bytes]:
        """The fields read since the last call."""
        names = self._names
        values = self._values
        self._drop_fields()
        layout = self._layout
        if names != layout.names:
            layout = _Layout(names, self._withheld)
            if sum(map(len, names)) < _MOST_REMEMBERED:
                self._layout = layout
        headers = {key: values[index] for index, key in enumerate(layout.keys)}
        if len(headers) < len(values):
            headers = _with_repeats_joined(layout.keys, values)
        connection = headers.get(b"connection")
        if connection and connection != b"keep-alive":
            named = {name.strip() for name in connection.lower().split(b",")} - {b"content-length"}
            layout = _Layout(names, self._withheld | named)
        return headers, layout.lines_that_pass(values)

    def _drop_fields(self) -> None:
        self._names = []
        self._values = []


def _with_repeats_joined(keys: list[bytes], values: list[bytes]) -> Headers:
    by_key: dict[bytes, list[bytes]] = {}
    for key, value in zip(keys, values, strict=True):
        by_key.setdefault(key, []).append(value)
    return {key: (b"; " if key == b"cookie" else b", ").join(repeats) for key, repeats in by_key.items()}


def chunked(data: bytes) -> tuple[bytes, bytes, bytes]:
    return b"%x\r\n" % len(data), data, b"\r\n"
