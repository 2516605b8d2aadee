"""W3C Trace Context, and the baggage entry that names a run."""

import hashlib
import random
import re
from urllib.parse import unquote

from mcp_sidecar.model.trace import Parent

_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
_RUN_IN_BAGGAGE = re.compile(r"(?:^|,)[ \t]*gen_ai\.conversation\.id[ \t]*=([^,;]*)")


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
