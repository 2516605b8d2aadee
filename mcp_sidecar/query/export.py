"""Records as JSON Lines, or as CSV that a spreadsheet shows as text."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.event import Event
from mcp_sidecar.store.batches import stored_batches
from mcp_sidecar.store.source import Record
from mcp_sidecar.store.stamp import Stamp, read_stamp

# A spreadsheet runs a cell that starts with one of these, also after white space; some take the full-width forms too.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_LINES_A_PART = 256
_COLUMNS = {name: column for column, name in enumerate(Event.__struct_fields__)}
_decode = msgspec.json.Decoder(dict[str, object]).decode
_decode_event = msgspec.json.Decoder(Event).decode

Part = tuple[list[bytes], list[Stamp]]  # some sealed lines, and the stamp of each


def parts_of(records: Iterable[Record]) -> Iterator[Part]:
    lines = (record.line for record in records)
    while some := list(islice(lines, _LINES_A_PART)):
        yield some, list(map(read_stamp, some))


class WholeStore:
    """Every record of a span of time. It needs neither the index nor whole events, so it is quick."""

    def __init__(self, folder: Path, since: int | None, until: int | None) -> None:
        self._folder = folder
        self._since = -(2**62) if since is None else since
        self._until = 2**62 if until is None else until
        self.damaged = 0

    def __iter__(self) -> Iterator[Part]:
        for batch in stored_batches(self._folder):
            if batch.last_time < self._since or batch.first_time > self._until:
                continue
            try:
                lines, stamps = self._read(batch.lines())
            except ValueError:
                self.damaged += 1
                continue
            if batch.first_time < self._since or batch.last_time > self._until:
                kept = [at for at, stamp in enumerate(stamps) if self._since <= milliseconds(stamp.time) <= self._until]
                lines = [lines[at] for at in kept]
                stamps = [stamps[at] for at in kept]
            yield lines, stamps

    def _read(self, lines: list[bytes]) -> Part:
        readable: list[bytes] = []
        stamps: list[Stamp] = []
        for line in lines:
            try:
                stamps.append(read_stamp(line))
            except ValueError:
                self.damaged += 1
            else:
                readable.append(line)
        return readable, stamps


def write_json_lines(records: Iterable[Record], output: BinaryIO) -> None:
    output.writelines(record.line + b"\n" for record in records)


def as_json_lines(parts: Iterable[list[bytes]]) -> Iterator[bytes]:
    return (b"\n".join([*lines, b""]) for lines in parts)


def as_csv(parts: Iterable[list[bytes]]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8  # or Excel reads it in the local code page
    yield (",".join(map(_cell, _COLUMNS)) + "\r\n").encode()
    for lines in parts:
        yield "".join(map(_row, lines)).encode()


def _row(line: bytes) -> str:
    cells = ['""'] * len(_COLUMNS)
    try:
        members = _decode(line)
    except ValueError:  # in a field that we do not know, which every other reader skips
        members = msgspec.to_builtins(_decode_event(line))
    for name, value in members.items():
        if name not in _COLUMNS or value is None:
            continue
        if type(value) is str and value[:1].isalnum() and '"' not in value:  # most cells, and they need no care
            cells[_COLUMNS[name]] = f'"{value}"'
        else:
            cells[_COLUMNS[name]] = _cell(value)
    return ",".join(cells) + "\r\n"


def _cell(value: object) -> str:
    """Text is always quoted, so that a spreadsheet which splits at `;` cannot start a cell in the middle of one."""
    if type(value) in (int, float):
        return str(value)
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'
