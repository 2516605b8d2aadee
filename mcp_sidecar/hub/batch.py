"""Reads what a sender posted. Nothing in it is trusted."""

import re
import sys
import zlib
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from mcp_sidecar.export.shipping import wire
from mcp_sidecar.export.shipping.wire import Refusal
from mcp_sidecar.hub.ambiguity import check_unambiguous
from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.event import SCHEMA_VERSION, Event
from mcp_sidecar.protocol.lenient_json import STRING

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_NAME = 256
_LISTED_REFUSALS = 10
# A decoder's own limit depends on how deep its caller's stack is, so a reader could fail on what we had taken.
_MAX_DEPTH = 100
_ALL_BUT_BRACKETS = re.compile(rb'%b|[^"{}\[\]]++' % STRING)
_MAX_SEQ = 2**53
_YEAR_9000 = 221_845_392_000_000
# Figures beyond these are left out of the totals, whose sums they could make overflow for every server.
_LIMITS = {
    "duration_ms": 1e10,
    "server_ms": 1e9,
    **dict.fromkeys(("response_bytes", "result_bytes", "definition_bytes", "repeats"), 10**11),
}
_figures_of = attrgetter(*_LIMITS)

_ZSTD_OPTIONS = {int(zstd.DecompressionParameter.window_log_max): 23}  # the 8 MiB that HTTP allows (RFC 9659)
_DECOMPRESSORS: dict[str, Any] = {
    "zstd": lambda: zstd.ZstdDecompressor(options=_ZSTD_OPTIONS),
    "gzip": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
}
CODINGS = ("identity", *_DECOMPRESSORS)

_decode = msgspec.json.Decoder(Event).decode


class BadBatch(Exception):
    """The whole request is refused."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Entry(NamedTuple):
    seq: int
    number: int  # of its line
    time: int
    event: Event
    line: bytes


@dataclass
class Batch:
    server: str
    sender: str | None  # the instance that sent it, if a sidecar did
    size: int = 0
    entries: dict[str, list[Entry]] = field(default_factory=dict)  # by instance
    stored: int = 0
    repeated: int = 0
    refused: int = 0
    refusals: list[Refusal] = field(default_factory=list)

    def refuse(self, number: int, reason: str) -> None:
        self.refused += 1
        if len(self.refusals) < _LISTED_REFUSALS:
            self.refusals.append(Refusal(number, reason))


def is_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME and text.isprintable()


def read_batch(server: str, sender: str | None, body: bytes, coding: str) -> Batch:
    text = _decompressed(body, coding)
    if text.count(b"\n") > wire.MAX_BATCH_LINES:
        raise BadBatch(413, f"a batch has at most {wire.MAX_BATCH_LINES:,} lines")
    batch = Batch(server, sender, len(text))
    for number, line in enumerate(map(bytes.strip, text.split(b"\n")), start=1):
        if not line:
            continue
        try:
            entry = _entry(number, line, server)
        except ValueError as error:
            batch.refuse(number, str(error)[:200])
        else:
            batch.entries.setdefault(entry.event.instance, []).append(entry)
    if len(batch.entries) > wire.MAX_BATCH_INSTANCES:
        raise BadBatch(413, f"a batch has records of at most {wire.MAX_BATCH_INSTANCES} instances")
    return batch


def _decompressed(body: bytes, coding: str) -> bytes:
    if coding == "identity":
        return body
    decompressor = _DECOMPRESSORS[coding]()
    try:
        text: bytes = decompressor.decompress(body, wire.MAX_BATCH_BYTES + 1)
    except (zstd.ZstdError, zlib.error):
        raise BadBatch(400, f"the body is not valid {coding}") from None
    if len(text) > wire.MAX_BATCH_BYTES:
        raise BadBatch(413, f"a batch has at most {wire.MAX_BATCH_BYTES >> 20} MiB when decompressed")
    if not decompressor.eof or decompressor.unused_data:
        raise BadBatch(400, f"the body is not one whole {coding} frame")
    return text


def _entry(number: int, line: bytes, server: str) -> Entry:
    if len(line) > wire.MAX_LINE_BYTES:
        raise ValueError(f"a line has at most {wire.MAX_LINE_BYTES >> 20} MiB")
    try:
        line.decode()  # the JSON decoder does not check the fields that it skips
        event = _decode(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not an event: {error}") from None
    if _is_too_deep(line):
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    check_unambiguous(line, event)
    if event.schema != SCHEMA_VERSION:
        raise ValueError(f"this hub takes schema {SCHEMA_VERSION}: upgrade it before its sidecars")
    if event.server != server:
        raise ValueError("its `server` is not the one that the request names")
    if not event.mac or not event.seq or not 0 < event.seq < _MAX_SEQ:
        raise ValueError("it is not sealed: it needs `seq` and `mac`")
    if not is_name(event.instance) or len(event.call_id or "") > MAX_NAME or len(event.span_id or "") > MAX_NAME:
        raise ValueError(f"`instance`, `call_id` and `span_id` have at most {MAX_NAME} printable characters")
    if event.time.tzinfo is None or not 0 <= (time := milliseconds(event.time)) < _YEAR_9000:
        raise ValueError("its `time` needs a zone, and a year from 1970")
    _forget_absurd_figures(event)
    return Entry(event.seq, number, time, event, line)


def _is_too_deep(line: bytes) -> bool:
    """`line` is valid JSON."""
    if line.count(b"{") + line.count(b"[") <= _MAX_DEPTH:
        return False
    steps = (1 if bracket in b"{[" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", line))
    return max(accumulate(steps)) > _MAX_DEPTH


def _forget_absurd_figures(event: Event) -> None:
    """The stored line stays as it was sent."""
    if not any(_figures_of(event)):
        return
    for name, limit in _LIMITS.items():
        if (value := getattr(event, name)) and not -limit <= value <= limit:
            setattr(event, name, None)
