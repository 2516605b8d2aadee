"""The head of an HTTP/1.1 message, as both legs of the relay read it from httptools."""

from io import BytesIO
from itertools import compress

# These describe one connection, so each leg writes its own (RFC 9110, 7.6.1).
HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
)
LAST_CHUNK = b"0\r\n\r\n"
FULL_READ = 250_000  # about as much as the event loop reads at once, so more is likely to be waiting
_MOST_REMEMBERED = 2048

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

    def __init__(self, keys: list[bytes], passes: list[bool], template: bytes) -> None:
        self.keys = keys
        self.passes = passes
        self.template = template  # of the lines that pass on


def _layout_of(names: tuple[bytes, ...], withheld: frozenset[bytes]) -> _Layout:
    keys = [name.lower() for name in names]
    passes = [key not in withheld for key in keys]
    return _Layout(
        keys, passes, b"".join([name.replace(b"%", b"%%") + b": %b\r\n" for name in compress(names, passes)])
    )


class HeadReader:
    """Collects header fields. Those in `withheld` are left out of what passes on, for the relay to write."""

    def __init__(self, withheld: frozenset[bytes]) -> None:
        self._withheld = withheld
        self._fields: list[bytes] = []  # names and values in turn
        self._names: tuple[bytes, ...] = ()
        self._layout = _Layout([], [], b"")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields += (name, value)

    def take_head(self) -> tuple[Headers, bytes]:
        """The fields read since the last call. Call it at a chunked body's end too, to drop the trailers."""
        names, values, self._fields = tuple(self._fields[::2]), self._fields[1::2], []
        layout = self._layout
        if names != self._names:
            layout = _layout_of(names, self._withheld)
            if sum(map(len, names)) < _MOST_REMEMBERED:
                self._names, self._layout = names, layout
        headers = dict(zip(layout.keys, values))  # noqa: B905  # a keyword makes zip slow
        if len(headers) < len(values):
            headers = _with_repeats_joined(layout.keys, values)
        connection = headers.get(b"connection")
        if connection and connection != b"keep-alive":
            named = {name.strip() for name in connection.lower().split(b",")} - {b"content-length"}
            layout = _layout_of(names, self._withheld | named)
        return headers, layout.template % tuple(compress(values, layout.passes))


def _with_repeats_joined(keys: list[bytes], values: list[bytes]) -> Headers:
    by_key: dict[bytes, list[bytes]] = {}
    for key, value in zip(keys, values, strict=True):
        by_key.setdefault(key, []).append(value)
    return {key: (b"; " if key == b"cookie" else b", ").join(repeats) for key, repeats in by_key.items()}


def chunked(data: bytes) -> tuple[bytes, bytes, bytes]:
    return b"%x\r\n" % len(data), data, b"\r\n"
