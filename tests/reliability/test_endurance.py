"""Many mixed calls: each answered correctly and counted exactly once, with memory flat after warm-up."""

import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.reliability import script
from tests.reliability.load import until
from tests.reliability.scale import IS_FULL, scaled
from tests.support.otlp import OtlpReceiver

CALLS = scaled(10_000, 1_000_000)
SLACK_MEBIBYTES = 16


def span_ids(collector):
    for body in collector.raw:
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            yield from (span.span_id for scoped in group.scope_spans for span in scoped.spans)


@pytest.mark.timeout(scaled(120, 1800))
async def test_every_call_is_answered_and_counted_once(start_stage):
    with OtlpReceiver() as collector:
        stage = start_stage(env={"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/v1/traces"})
        memory, descriptors, began = [], stage.process.num_fds(), time.monotonic()
        async with stage.load(most=CALLS) as load:
            for tenth in range(1, 11):
                await load.more(CALLS * tenth // 10 - load.done)
                memory.append(round(stage.mebibytes()))
        took = time.monotonic() - began
        assert load.tally == {"right": CALLS}
        await until(lambda: stage.has_counted(load))
        stage.check_metrics(load)
        await until(lambda: stage.process.num_fds() <= descriptors + 2)
        troubles = ("dropped_total", "errors_total", "uninspected_total", "uncorrelated_total", "buffered_bytes")
        assert {name: stage.metric(f"mcp_sidecar_{name}") for name in troubles} == dict.fromkeys(troubles, 0)
        stage.check_each_ran_once(load)
        stage.check_events(load)
        exchanges, spans = sum(script.STEPS.get(kind, 1) for kind in load.kinds), list(span_ids(collector))
    print(f"{CALLS} calls, {exchanges} exchanges, {took:.0f} s; MiB resident at each tenth: {memory}")
    assert len(spans) == len(set(spans)) == exchanges + 1  # and the listing of tools
    assert min(memory[-2:]) <= max(memory[: 3 if IS_FULL else 5]) + SLACK_MEBIBYTES
