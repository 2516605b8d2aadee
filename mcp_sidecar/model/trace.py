"""A span's place in a trace."""

from typing import Final

from msgspec import Struct

_FLAGS: Final = ["00", "01", "02", "03"]


class Parent(Struct, frozen=True, gc=False):
    """A span that ours descends from or links to."""

    trace_id: str
    span_id: str
    sampled: bool
    is_random: bool = False  # the trace id is random, by the flag of Trace Context Level 2


class TraceContext:
    """Our own span's place in a trace. Ids are lower-case hex."""

    def __init__(
        self,
        trace_id: str,
        span_id: str,
        parent_id: str | None,
        sampled: bool,
        tracestate: str | None = None,
        links: tuple[Parent, ...] = (),
        is_random: bool = False,
    ) -> None:
        self.trace_id = trace_id
        self.span_id = span_id
        self.parent_id = parent_id
        self.sampled = sampled
        self.tracestate = tracestate
        self.links = links
        self.is_random = is_random
        self.traceparent = f"00-{trace_id}-{span_id}-{_FLAGS[sampled + 2 * is_random]}"
        self.has_remote_parent = False  # the request named the parent
        self.opens_run = False  # the parent is the root span of a run, and this process has yet to export that

    def with_tracestate(self, tracestate: str | None) -> "TraceContext":
        copy = TraceContext(
            self.trace_id, self.span_id, self.parent_id, self.sampled, tracestate, self.links, self.is_random
        )
        copy.has_remote_parent = self.has_remote_parent
        copy.opens_run = self.opens_run
        return copy
