"""W3C Trace Context and Baggage, read by opentelemetry-api, and the other propagators of OTEL_PROPAGATORS.

The library is imported on first use, because the commands that only read events need none of it.
"""

import functools
import hashlib
import logging
import os
import re
from typing import TYPE_CHECKING

from mcp_sidecar.model.trace import Parent

if TYPE_CHECKING:
    from opentelemetry.propagators.textmap import TextMapPropagator

log = logging.getLogger(__name__)

# Nearly every traceparent looks like this, and is read without the library. A property test holds the two equal.
_USUAL_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-0([0-3])")
_LEVEL_2_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=[ -+\--<>-~]{1,256}")
_MAX_TRACESTATE_MEMBERS = 32
_MAX_TRACESTATE_LENGTH = 32768
_CONVERSATION_ID = "gen_ai.conversation.id"
_MAX_CACHED_LENGTH = 1024

# These warn of each malformed header, and quote it. A caller could fill our log that way, with anything.
for _name in ("trace.span", "trace.propagation", "baggage", "propagators"):
    logging.getLogger(f"opentelemetry.{_name}").setLevel(logging.CRITICAL)


class Propagators:
    """What OTEL_PROPAGATORS asks for. MCP itself carries W3C Trace Context, so that is read whatever the list says."""

    def __init__(self) -> None:
        listed = os.environ.get("OTEL_PROPAGATORS", "").strip().lower() or "tracecontext,baggage"
        names = [name for name in dict.fromkeys(map(str.strip, listed.split(","))) if name]
        self._reads_baggage = "baggage" in names
        others = (_installed(name) for name in names if name not in ("tracecontext", "baggage", "none"))
        self._others = [propagator for propagator in others if propagator]
        self.other_headers = frozenset(name.lower() for propagator in self._others for name in _headers_of(propagator))

    def other_parent(self, headers: dict[str, str] | None) -> Parent | None:
        """As in OpenTelemetry's composite propagator, the last one that finds a parent wins."""
        if not headers:
            return None
        return next(filter(None, (_extract(propagator, headers) for propagator in reversed(self._others))), None)

    def conversation_id(self, baggage: object) -> str | None:
        if not (self._reads_baggage and isinstance(baggage, str) and _CONVERSATION_ID in baggage):
            return None
        return (_cached_conversation_id if len(baggage) <= _MAX_CACHED_LENGTH else _conversation_id)(baggage)


def parse_traceparent(value: object) -> Parent | None:
    if not isinstance(value, str):
        return None
    if usual := _USUAL_TRACEPARENT.fullmatch(value):
        return Parent(usual[1], usual[2], usual[3] in "13", usual[3] in "23")
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return _extract(TraceContextTextMapPropagator(), {"traceparent": value})


def valid_tracestate(value: object) -> str | None:
    """The tracestate to send on: without empty members, and None if it is malformed."""
    if not isinstance(value, str):
        return None
    return (_cached_tracestate if len(value) <= _MAX_CACHED_LENGTH else _tracestate)(value)


def trace_id_of_run(run_id: str) -> str:
    """A plain hash, so that every replica and every server arrives at the same trace."""
    return _hash_of_run(run_id)[:32]


def root_span_id_of_run(run_id: str) -> str:
    return _hash_of_run(run_id)[32:48]


def _hash_of_run(run_id: str) -> str:
    return hashlib.sha256(run_id.encode(errors="replace")).hexdigest()


def _installed(name: str) -> "TextMapPropagator | None":
    from importlib.metadata import entry_points

    for entry_point in entry_points(group="opentelemetry_propagator", name=name):
        propagator: TextMapPropagator = entry_point.load()()
        return propagator
    log.warning("OTEL_PROPAGATORS: %s is not installed, and is ignored", name)
    return None


def _headers_of(propagator: "TextMapPropagator") -> set[str]:
    """`fields` has only what a propagator writes. B3's reads both its formats, so ask it to extract from nothing."""
    from opentelemetry.context import Context

    asked = set(propagator.fields)

    class Recorder(dict[str, str]):
        def get(self, key: str, default: None = None) -> None:  # type: ignore[override]
            asked.add(key)

    propagator.extract(Recorder(), Context())
    return asked


def _extract(propagator: "TextMapPropagator", headers: dict[str, str]) -> Parent | None:
    from opentelemetry.context import Context
    from opentelemetry.trace import get_current_span

    found = get_current_span(propagator.extract(headers, Context())).get_span_context()
    if not found.is_valid:
        return None
    flags = found.trace_flags
    return Parent(f"{found.trace_id:032x}", f"{found.span_id:016x}", flags.sampled, flags.random_trace_id)


def _tracestate(value: str) -> str | None:
    from opentelemetry.trace import TraceState

    if len(value) > _MAX_TRACESTATE_LENGTH:
        return None
    if header := TraceState.from_header([value]).to_header():
        return header
    # The library refuses repeated keys, and those that only Level 2 allows. A proxy must not lose them for the server.
    members = [member for member in (each.strip(" \t") for each in value.split(",")) if member]
    is_valid = 0 < len(members) <= _MAX_TRACESTATE_MEMBERS and all(map(_LEVEL_2_MEMBER.fullmatch, members))
    return ",".join(members) if is_valid else None


def _conversation_id(baggage: str) -> str | None:
    from opentelemetry.baggage import get_baggage
    from opentelemetry.baggage.propagation import W3CBaggagePropagator
    from opentelemetry.context import Context

    value = get_baggage(_CONVERSATION_ID, W3CBaggagePropagator().extract({"baggage": baggage}, Context()))
    return str(value) if value else None


_cached_tracestate = functools.lru_cache(maxsize=256)(_tracestate)
_cached_conversation_id = functools.lru_cache(maxsize=256)(_conversation_id)
