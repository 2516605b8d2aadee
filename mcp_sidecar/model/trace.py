"""A span's place in a trace."""

from msgspec import Struct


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
