"""A span's place in a trace."""

from msgspec import Struct


class Parent(Struct, frozen=True, gc=False):
    """A span that ours descends from or links to."""

    trace_id: str
    span_id: str
    sampled: bool
    is_random: bool = False  # the trace id is random, by the flag of Trace Context Level 2


class TraceContext(Struct, gc=False):
    """Our own span's place in a trace. Ids are lower-case hex."""

    trace_id: str
    span_id: str
    parent_id: str | None
    sampled: bool
    tracestate: str | None = None
    links: tuple[Parent, ...] = ()
    is_random: bool = False
    has_remote_parent: bool = False  # the request named the parent
    opens_run: bool = False  # the parent is the root span of a run, and this process has yet to export that

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-0{self.sampled + 2 * self.is_random}"
