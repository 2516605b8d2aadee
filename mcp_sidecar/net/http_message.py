"""The head of an HTTP/1.1 message, as both legs of the relay read it from httptools."""

from typing import Final

from mcp_sidecar.net.buffer import Buffer

# These describe one connection, so each leg writes its own (RFC 9110, 7.6.1).
HOP_BY_HOP: Final = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
)
LAST_CHUNK: Final = b"0\r\n\r\n"
FULL_READ: Final = 250_000  # about as much as the event loop reads at once, so more is likely to be waiting
_MOST_REMEMBERED: Final = 32  # fields, for each connection
_LARGEST_REMEMBERED: Final = 2048  # the bytes of their names and values

Headers = dict[bytes, bytes]  # by lower-case name, with repeated fields joined


class HttpRequest:
    def __init__(
        self, method: bytes, target: bytes, headers: Headers, fields: bytes, keep_alive: bool, is_http10: bool
    ) -> None:
        self.method = method
        self.target = target
        self.headers = headers
        self.fields = fields  # the header lines that pass on unchanged
        self.keep_alive = keep_alive
        self.is_http10 = is_http10
        self.body = Buffer()  # as far as it is held
        self.size = 0  # of the body so far
        self.held = 0  # what it has taken from the budget
        self.is_complete = False


class _Field:
    def __init__(self, name: bytes, value: bytes) -> None:
        self.name = name
        self.value = value
        # These are worked out once the head is whole.
        self.key = b""  # the name in lower case
        self.line = -1  # its place among the lines that pass on, if it has one


class HeadReader:
    """Collects header fields. Those in `withheld` are left out of what passes on, for the relay to write.

    A peer repeats most fields from one message to the next, so the last head is kept, and only changes cost work.
    """

    def __init__(self, withheld: frozenset[bytes]) -> None:
        self._withheld = withheld
        self._fields: list[_Field] = []
        self._field_count = 0  # how many of them belong to the head that is being read
        self._changed: list[_Field] = []  # those that have a new value
        self._has_new_names = False
        self._headers: Headers = {}
        self._lines: list[bytes] = []
        self._size = 0  # of the names and values so far

    def on_header(self, name: bytes, value: bytes) -> None:
        fields = self._fields
        index = self._field_count
        self._field_count = index + 1
        self._size += len(name) + len(value)
        if index < len(fields):
            field = fields[index]
            if field.name == name:
                if field.value != value:
                    field.value = value
                    self._changed.append(field)
                return
            del fields[index:]
        fields.append(_Field(name, value))
        self._has_new_names = True

    def take_head(self) -> tuple[Headers, bytes, int]:
        """The fields read since the last call, the lines that pass on, and the size of all names and values."""
        fields = self._fields
        if self._has_new_names or self._field_count < len(fields):
            del fields[self._field_count :]
            self._lay_out()
        for field in self._changed:
            self._headers[field.key] = field.value
            if field.line >= 0:
                self._lines[field.line] = b"%b: %b\r\n" % (field.name, field.value)
        headers = self._headers.copy() if len(self._headers) == len(fields) else _with_repeats_joined(fields)
        lines = self._lines
        connection = headers.get(b"connection")
        if connection and connection != b"keep-alive":
            named = {name.strip() for name in connection.lower().split(b",")} - {b"content-length"}
            lines = [lines[field.line] for field in fields if field.line >= 0 and field.key not in named]
        size = self._size
        if size > _LARGEST_REMEMBERED or len(fields) > _MOST_REMEMBERED:
            self._drop_fields()
        self._changed.clear()
        self._field_count = 0
        self._size = 0
        return headers, b"".join(lines), size

    def _lay_out(self) -> None:
        self._has_new_names = False
        self._headers = {}
        self._lines = []
        for field in self._fields:
            field.key = field.name.lower()
            field.line = -1 if field.key in self._withheld else len(self._lines)
            self._headers[field.key] = b""
            if field.line >= 0:
                self._lines.append(b"")
        self._changed = self._fields.copy()

    def _drop_fields(self) -> None:
        self._fields = []
        self._field_count = 0
        self._changed = []
        self._has_new_names = True
        self._headers = {}
        self._lines = []
        self._size = 0


def _with_repeats_joined(fields: list[_Field]) -> Headers:
    by_key: dict[bytes, list[bytes]] = {}
    for field in fields:
        by_key.setdefault(field.key, []).append(field.value)
    return {key: (b"; " if key == b"cookie" else b", ").join(repeats) for key, repeats in by_key.items()}


def chunked(data: bytes) -> tuple[bytes, bytes, bytes]:
    return b"%x\r\n" % len(data), data, b"\r\n"
