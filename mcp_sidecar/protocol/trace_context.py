"""W3C Trace Context, and the baggage entry that names a run."""

import hashlib
import random
import re
from urllib.parse import unquote

from msgspec import Struct

_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
_RUN_IN_BAGGAGE = re.compile(r"(?:^|,)[ \t]*gen_ai\.conversation\.id[ \t]*=([^,;]*)")


class Parent(Struct, frozen=True, gc=False):
    """A span that ours descends from or links to."""

    trace_id: str
    span_id: str
    sampled: bool


class TraceContext(Struct, gc=False):
    """Our own span's place in a trace. Ids are lower-case hex."""

    trace_id: str
    span_id: str
    parent_id: str | None
    sampled: bool
    tracestate: str | None = None
    links: tuple[Parent, ...] = ()

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{'01' if self.sampled else '00'}"


def parse_traceparent(value: object) -> Parent | None:
    match = _TRACEPARENT.fullmatch(value.strip(" \t")) if isinstance(value, str) else None
    if match is None:
        return None
    version, trace_id, span_id, flags, extension = match.groups()
    if extension and version == "00":  # only later versions may append fields (Trace Context 3.2.4)
        return None
    return Parent(trace_id, span_id, flags[1] in "13579bdf")


def run_id_in_baggage(baggage: object) -> str | None:
    match = _RUN_IN_BAGGAGE.search(baggage) if isinstance(baggage, str) else None
    return (unquote(match[1].strip()) or None) if match else None


def trace_id_of_run(run_id: str) -> str:
    """A plain hash, so that every replica and every server arrives at the same trace."""
    return hashlib.sha256(run_id.encode(errors="replace")).hexdigest()[:32]


def new_trace_id() -> str:
    return random.getrandbits(128).to_bytes(16).hex()


def new_span_id() -> str:
    return random.getrandbits(64).to_bytes(8).hex()
