import random

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from mcp_sidecar.export.otlp.sampling import sampler_from_environment

ROOTS = [("always_on", ""), ("always_off", ""), *(("traceidratio", ratio) for ratio in ("", "0", "0.25", "1"))]


@pytest.mark.parametrize(
    ("name", "argument"),
    [("", ""), *((prefix + name, argument) for prefix in ("", "parentbased_") for name, argument in ROOTS)],
)
def test_agrees_with_the_sdk(environment, name, argument):
    environment({"OTEL_TRACES_SAMPLER": name, "OTEL_TRACES_SAMPLER_ARG": argument})
    ours, theirs = sampler_from_environment(), TracerProvider(shutdown_on_exit=False).sampler
    seeded = random.Random(1)
    for trace_id in [2**62 - 1, 2**62, 2**64, 2**128 - 1, *(seeded.getrandbits(128) for _ in range(100))]:
        for flag in (None, False, True):
            parent = trace.NonRecordingSpan(trace.SpanContext(trace_id, 1, True, trace.TraceFlags(bool(flag))))
            context = None if flag is None else trace.set_span_in_context(parent)
            assert ours(f"{trace_id:032x}", flag) is theirs.should_sample(context, trace_id, "x").decision.is_sampled()


@pytest.mark.parametrize(
    ("name", "argument", "message"),
    [
        *((name, "", "OTEL_TRACES_SAMPLER: ") for name in ("sometimes", "xray", "parentbased_jaeger_remote")),
        *(("traceidratio", ratio, "OTEL_TRACES_SAMPLER_ARG: ") for ratio in ("25", "10%", "0,5", "nan")),
    ],
)
def test_a_value_that_cannot_be_used_is_named_and_the_default_applies(environment, caplog, name, argument, message):
    environment({"OTEL_TRACES_SAMPLER": name, "OTEL_TRACES_SAMPLER_ARG": argument})
    assert sampler_from_environment()("f" * 32, None)
    [warning] = caplog.messages
    assert warning.startswith(message)
