"""Reads collected logs, in which events stand among prefixes, wrappers and other programs' lines."""

import codecs
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import SCHEMA_VERSION
from mcp_sidecar.query.log_lines import Problem, events_in
from mcp_sidecar.store.batches import Batch
from mcp_sidecar.store.sealed_form import read_event, sealed_line
from mcp_sidecar.store.source import Record

STDIN = "-"

# A container runtime cuts long lines into parts, tagged P, and a last one, tagged F.
_RUNTIME_PREFIX = re.compile(rb"\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([PF]) ")
_BLOCK_BYTES = 1 << 20
_MOST_DAMAGED = 100


@dataclass
class LogBatch(Batch):
    first_line: int

    def events_in(self, line: bytes) -> tuple[Sequence[bytes], Problem | None]:
        return events_in(line)

    def where(self, index: int) -> str:
        return f"{self.source}, line {self.first_line + index}"


class LogFile:
    """Iterate over it for its records."""

    def __init__(self, path: str, may_be_empty: bool = False) -> None:
        """`may_be_empty` is for one of many files, as in a folder, where some belong to other programs."""
        self.path = path
        self.name = "standard input" if path == STDIN else path
        self.damaged: list[int] = []  # the first lines with a broken event, or with something that passes for one
        self._may_be_empty = may_be_empty
        self._has_text = False

    def __iter__(self) -> Iterator[Record]:
        found = False
        for batch in self.batches():
            for number, line in enumerate(batch.lines(), batch.first_line):
                if event := read_event(line):
                    records = [Record(event, sealed_line(event, line))]
                else:
                    records = self._search(line, number)
                for record in records:
                    if record.event.schema > SCHEMA_VERSION:
                        raise UsageError(f"{self.name} has events from a newer mcp-sidecar: upgrade to read them")
                    found = True
                    yield record
        if not found:
            self.refuse_if_not_a_log()

    def refuse_if_not_a_log(self) -> None:
        """Call this when the whole file has been read and held no event."""
        if self._has_text and not self._may_be_empty:
            raise UsageError(f"{self.name} has no sidecar events: expected one JSON object a line, as the sidecar logs")

    def batches(self) -> Iterator[LogBatch]:
        """Whole lines, as soon as they can be read."""
        parts: dict[bytes, list[bytes]] = {}
        number = 1
        for block in self._blocks():
            if number == 1 and block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise UsageError(f"{self.name} is UTF-16 text: save it as UTF-8")
            self._has_text = True
            has_parts = parts or b" stdout P " in block or b" stderr P " in block
            yield LogBatch(self.name, _join_parts(block, parts) if has_parts else block, number)
            number += block.count(b"\n") + 1
        for unfinished in parts.values():
            yield LogBatch(self.name, b"".join(unfinished), number - 1)

    def _search(self, line: bytes, number: int) -> list[Record]:
        texts, problem = events_in(line)
        if problem and len(self.damaged) < _MOST_DAMAGED:
            self.damaged.append(number)
        return [Record(event, sealed_line(event, text)) for text in texts if (event := read_event(text))]

    def _blocks(self) -> Iterator[bytes]:
        try:
            with self._open() as file:
                while block := file.read1(_BLOCK_BYTES):
                    rest_of_line = b"" if block.endswith(b"\n") else file.readline()
                    yield (block + rest_of_line).removesuffix(b"\n")
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"cannot read {self.name}: {getattr(error, 'strerror', None) or error}") from None

    def _open(self) -> contextlib.AbstractContextManager[io.BufferedIOBase]:
        if self.path == STDIN:
            return contextlib.nullcontext(cast(io.BufferedIOBase, sys.stdin.buffer))
        return gzip.open(self.path) if self.path.endswith(".gz") else open(self.path, "rb")


def _join_parts(block: bytes, parts: dict[bytes, list[bytes]]) -> bytes:
    """A line that was cut stands whole where its last part stood. The other parts leave empty lines."""
    lines = block.split(b"\n")
    for index, line in enumerate(lines):
        if prefix := _RUNTIME_PREFIX.match(line):
            stream, tag = prefix.groups()
            parts.setdefault(stream, []).append(line[prefix.end() :].rstrip(b"\r"))
            lines[index] = b"".join(parts.pop(stream)) if tag == b"F" else b""
    return b"\n".join(lines)
