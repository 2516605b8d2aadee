"""Chooses the parent of our span."""

from collections.abc import Callable
from typing import Final

from mcp_sidecar.model.trace import Parent, TraceContext
from mcp_sidecar.protocol.messages import read_value
from mcp_sidecar.protocol.random_ids import new_span_id, new_trace_id
from mcp_sidecar.protocol.trace_context import (
    Propagators,
    parse_traceparent,
    root_span_id_of_run,
    trace_id_of_run,
    valid_tracestate,
)
from mcp_sidecar.protocol.views import Meta
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import Origin
from mcp_sidecar.tracking.origins import Origins

# Takes the trace id and the parent's decision, which a root lacks.
Sampler = Callable[[str, bool | None], bool]

_MAX_RUNS: Final = 10_000


class Tracer:
    def __init__(self, sample: Sampler, propagators: Propagators, origins: Origins) -> None:
        self._origins = origins
        self._sample = sample
        self._propagators = propagators
        self._runs_seen: dict[str, None] = {}  # by trace id, oldest first

    def context_for(self, meta: Meta, origin: Origin, continued: Call | None) -> TraceContext:
        """The parent is the one in `_meta`, else the headers', else the call being continued, else the run."""
        context = None
        if meta.traceparent or origin.traceparent or origin.other_trace_headers:
            context = self._under_the_caller(meta, origin)
        if continued:
            event = continued.first_event
            first = Parent(event.trace_id or "", event.span_id or "", continued.sampled)
            context = context or self._under(first)
            if context.trace_id != first.trace_id:
                context.links += (first,)
        if context:
            return context
        if (origin.run_id or meta.baggage or origin.baggage) and (run_id := self._origins.traced_run(meta, origin)):
            return self._under_the_run(run_id)
        trace_id = new_trace_id()
        return TraceContext(trace_id, new_span_id(), None, self._sample(trace_id, None))

    def _under_the_caller(self, meta: Meta, origin: Origin) -> TraceContext | None:
        in_header = parse_traceparent(origin.traceparent) or self._propagators.other_parent(origin.other_trace_headers)
        in_meta = parse_traceparent(read_value(meta.traceparent)) if meta.traceparent else None
        parent = in_meta or in_header
        if parent is None:
            return None
        context = self._under(parent)
        context.has_remote_parent = True
        if in_meta and in_header and (in_header.trace_id, in_header.span_id) != (in_meta.trace_id, in_meta.span_id):
            context.links = (in_header,)
        # A tracestate belongs to the trace that it came with.
        if in_meta and meta.tracestate:
            context.tracestate = valid_tracestate(meta.tracestate)
        elif origin.tracestate and in_header and in_header.trace_id == parent.trace_id:
            context.tracestate = valid_tracestate(origin.tracestate)
        return context

    def _under(self, parent: Parent) -> TraceContext:
        sampled = self._sample(parent.trace_id, parent.sampled)
        return TraceContext(parent.trace_id, new_span_id(), parent.span_id, sampled, is_random=parent.is_random)

    def _under_the_run(self, run_id: str) -> TraceContext:
        trace_id = trace_id_of_run(run_id)
        context = TraceContext(trace_id, new_span_id(), root_span_id_of_run(run_id), self._sample(trace_id, None))
        if trace_id not in self._runs_seen:
            context.opens_run = True
            self._runs_seen[trace_id] = None
            if len(self._runs_seen) > _MAX_RUNS:
                del self._runs_seen[next(iter(self._runs_seen))]
        return context
