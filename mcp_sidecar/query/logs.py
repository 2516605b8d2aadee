"""Finds events in collected logs, among prefixes, wrappers and other programs' lines."""

import codecs
import contextlib
import gzip
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import SCHEMA_VERSION, Event
from mcp_sidecar.store.chain import encode
from mcp_sidecar.store.source import Record

STDIN = "-"

# A container runtime cuts long lines into parts, tagged P, and a last one, tagged F.
_RUNTIME_PREFIX = re.compile(rb"\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([PF]) ")
_SEALED_START = b'{"schema":'
_MAX_WRAPPERS = 4
_decode = msgspec.json.Decoder(Event).decode
_decode_loosely = msgspec.json.Decoder(Event, strict=False).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_FIELDS = frozenset(Event.__struct_fields__)

_Found = tuple[Record, bytes]  # with the JSON that it was read from


class LogFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self.name = "standard input" if path == STDIN else path
        self.line_number = 0
        self._json = b"{}"
        self.damaged: list[int] = []  # the first lines that begin as events and cannot be read

    def __iter__(self) -> Iterator[Record]:
        found = False
        try:
            with self._open() as lines:
                for line in self._whole(lines):
                    for record, text in self._records(line):
                        found, self._json = True, text
                        if record.event.schema > SCHEMA_VERSION:
                            raise UsageError(f"{self.name} has events from a newer mcp-sidecar: upgrade to read them")
                        yield record
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"cannot read {self.name}: {getattr(error, 'strerror', None) or error}") from None
        if self.line_number and not found:
            raise UsageError(f"{self.name} has no sidecar events: expected one JSON object a line, as the sidecar logs")

    def unknown_fields(self) -> set[str]:
        """Of the record that was read last."""
        try:
            return _members(self._json).keys() - _FIELDS
        except ValueError:
            return {"one whose name is not UTF-8"}

    def _open(self) -> contextlib.AbstractContextManager[Iterable[bytes]]:
        if self._path == STDIN:
            return contextlib.nullcontext(sys.stdin.buffer)
        return gzip.open(self._path) if self._path.endswith(".gz") else open(self._path, "rb")

    def _whole(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        parts: dict[bytes, list[bytes]] = {}
        for self.line_number, line in enumerate(lines, start=1):
            if self.line_number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise UsageError(f"{self.name} is UTF-16 text: save it as UTF-8")
            if prefix := _RUNTIME_PREFIX.match(line):
                parts.setdefault(prefix[1], []).append(line[prefix.end() :].rstrip(b"\r\n"))
                if prefix[2] == b"F":
                    yield b"".join(parts.pop(prefix[1]))
            else:
                yield line

    def _records(self, line: bytes) -> Iterable[_Found]:
        if b"schema" not in line:
            return ()
        records = _in_text(line, _MAX_WRAPPERS)
        if not records and _SEALED_START in line and b'"instance":' in line and len(self.damaged) < 100:
            self.damaged.append(self.line_number)
        return records


def _in_text(text: bytes, depth: int) -> list[_Found]:
    end = text.rfind(b"}") + 1
    # The second start is for a prefix with a brace in it, such as a child's unfinished line on a shared stderr.
    for start in dict.fromkeys((text.find(b"{"), text.find(_SEALED_START))):
        if start < 0:
            continue
        candidate = text[start:end]
        with contextlib.suppress(ValueError, RecursionError):
            record = _record_of(candidate)
            if record.event.time.tzinfo:
                return [(record, candidate)]
        with contextlib.suppress(ValueError, RecursionError):
            if depth and (records := _in_wrapper(msgspec.json.decode(candidate), depth - 1)):
                return records
    return []


def _record_of(text: bytes) -> Record:
    try:
        event = _decode(text)
    except msgspec.ValidationError:
        event = _decode_loosely(text)  # some log stores write 7 as 7.0 or "7"
        return Record(event, encode(event))
    return Record(event, text if _is_as_sealed(text, event) else encode(event))


def _is_as_sealed(line: bytes, event: Event) -> bool:
    """Such a line is kept as it is, with any field that this version does not know."""
    has_our_escapes = b"\\u" not in line and b"\\/" not in line
    return has_our_escapes and line.startswith(_SEALED_START) and line.endswith(f'"mac":"{event.mac}"}}'.encode())


def _in_wrapper(wrapper: dict[str, Any], depth: int) -> list[_Found]:
    """Collectors put our line in a field of theirs, such as `log`, `message` or `line`, as text or as an object."""
    if "instance" in wrapper and "schema" in wrapper:  # a broken event: what it holds came from traffic
        return []
    for value in wrapper.values():
        if isinstance(value, str | dict):
            text = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
            if b"schema" in text and (records := _in_text(text, depth)):
                return records
    return []
