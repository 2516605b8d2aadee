"""Observability: what a sidecar recorded of a call joins up."""

import asyncio
import time
from collections import Counter

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.conversation import Conversation, complete
from mcp_sidecar.check.probe import NOTHING_TO_CALL, Probe, plain_calls, samples
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.protocol.random_ids import new_span_id, new_trace_id
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Source


@check(
    "observability.chain",
    "The trace id of a call just made finds one start, one end and every step between, and its call id finds the same.",
    "mcp-sidecar",
)
async def chain(probe: Probe) -> str:
    store = probe.options.store
    if store is None:
        raise Skipped("check through a sidecar, and give its console's URL as --from")
    if not probe.plan.task and not await samples(probe):
        raise Skipped(NOTHING_TO_CALL)
    call = probe.plan.task or min(await plain_calls(probe), key=lambda made: not made[1].ok)[0]
    # Only the first request carries the trace, so joining the rest to it is the sidecar's work.
    context = TraceContext(new_trace_id(), new_span_id(), None, sampled=True)
    conversation = await complete(probe.client, call, traceparent=context.traceparent)
    if conversation.last.lost or conversation.last.wants_input:
        raise Skipped(f"{call.tool} did not end: {conversation.last}")

    deadline = time.monotonic() + probe.options.timeout
    while (faults := await _faults(store, context.trace_id, conversation)) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)  # the store is written in batches
    fail_on([f"trace {context.trace_id}: {fault}" for fault in faults])
    steps = [event.event for event in await _pull(store, context.trace_id) if event.event != "request.finished"]
    return f"{call.tool}, trace {context.trace_id}: {' > '.join(steps)}"


async def _pull(store: Source, id: str) -> list[Event]:
    try:
        return await asyncio.to_thread(lambda: [record.event for record in Trail([store]).records(Filter(id=(id,)))])
    except UsageError as error:
        raise Failed(str(error)) from None


async def _faults(store: Source, trace_id: str, conversation: Conversation) -> list[str]:
    events = await _pull(store, trace_id)
    if not events:
        return ["no events; do the calls go through the sidecar that --from names?"]
    seen = Counter("terminal" if event.event in TERMINAL_EVENTS else event.event for event in events)
    expected = ["tool.started", "terminal", *(["task.created", "task.finished"] if conversation.task else [])]
    faults = [f"{seen[name]} {name} events, not one" for name in expected if seen[name] != 1]
    if conversation.asked and not (seen["tool.input_required"] and seen["tool.resumed"]):
        faults.append("the round of input is missing")
    call_ids = {event.call_id for event in events if event.call_id}
    if len(call_ids) != 1:
        return [*faults, f"{len(call_ids)} call ids, not one"]
    of_call = await _pull(store, call_ids.pop())
    if of_call != [event for event in events if event.call_id] or any(each.trace_id != trace_id for each in of_call):
        faults.append("the call id finds other events than the trace id")
    return faults
