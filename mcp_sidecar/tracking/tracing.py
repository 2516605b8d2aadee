"""Chooses the parent of our span."""

from collections.abc import Callable

from mcp_sidecar.model.trace import Parent, TraceContext
from mcp_sidecar.protocol.messages import Meta, read_value, text
from mcp_sidecar.protocol.trace_context import (
    new_span_id,
    new_trace_id,
    parse_traceparent,
    run_id_in_baggage,
    trace_id_of_run,
)
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import Origin

# Takes the trace id and the parent's decision, which a root lacks.
Sampler = Callable[[str, bool | None], bool]


def run_id_of(meta: Meta, origin: Origin) -> str | None:
    if origin.run_id or (meta.baggage is None and origin.baggage is None):
        return origin.run_id
    return run_id_in_baggage(meta.baggage) or run_id_in_baggage(origin.baggage)


def context_for(
    meta: Meta, origin: Origin, continued: Call | None, run_id: str | None, sample: Sampler
) -> TraceContext:
    """The parent is the one in `_meta`, else the header's, else the call being continued; else the span is a root."""
    parent = parse_traceparent(origin.traceparent) if origin.traceparent else None
    tracestate = origin.tracestate if parent else None
    links: tuple[Parent, ...] = ()
    if meta.traceparent and (in_meta := parse_traceparent(read_value(meta.traceparent))):
        if parent and (parent.trace_id, parent.span_id) != (in_meta.trace_id, in_meta.span_id):
            links = (parent,)
        tracestate = text(meta.tracestate) or (tracestate if parent and parent.trace_id == in_meta.trace_id else None)
        parent = in_meta
    if continued:
        first = Parent(continued.facts.trace_id or "", continued.facts.span_id or "", continued.sampled)
        if parent is None:
            parent = first
        elif parent.trace_id != first.trace_id:
            links += (first,)
    if parent:
        sampled = sample(parent.trace_id, parent.sampled)
        return TraceContext(parent.trace_id, new_span_id(), parent.span_id, sampled, tracestate, links)
    trace_id = trace_id_of_run(run_id) if run_id else new_trace_id()
    return TraceContext(trace_id, new_span_id(), None, sample(trace_id, None))
