"""W3C Trace Context at the socket, and the fast path against the library."""

import urllib.request

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from mcp_sidecar.protocol.trace_context import parse_traceparent
from tests.support import messages as m
from tests.support.otlp import OtlpReceiver
from tests.support.rig import Rig

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
OTHER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def hex_digits(count):
    near_misses = st.text("0aFg ", min_size=count - 1, max_size=count + 1)
    return st.text("0123456789abcdef", min_size=count, max_size=count) | st.just("0" * count) | near_misses


@settings(max_examples=500)
@given(
    st.sampled_from(["00", "00", "00", "01", "ff", " 00"]),
    st.just(TRACE) | hex_digits(32),
    st.just("00f067aa0ba902b7") | hex_digits(16),
    st.sampled_from(["00", "01", "02", "03"]) | hex_digits(2),
    st.sampled_from(["", "", "", "-more", " ", "\n"]),
)
@example("00", TRACE, "00f067aa0ba902b7", "02", "")
def test_the_fast_path_reads_what_the_library_reads(version, trace_id, span_id, flags, rest):
    header = f"{version}-{trace_id}-{span_id}-{flags}{rest}"
    theirs = get_current_span(TraceContextTextMapPropagator().extract({"traceparent": header})).get_span_context()
    ours = parse_traceparent(header)
    assert (ours is not None) == theirs.is_valid
    if ours:
        assert (int(ours.trace_id, 16), int(ours.span_id, 16)) == (theirs.trace_id, theirs.span_id)
        assert ours.sampled + 2 * ours.is_random == theirs.trace_flags & 3


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(data_dir=tmp_path_factory.mktemp("data"), env={"OTEL_PROPAGATORS": "tracecontext,b3,xray"}) as running:
        yield running


@pytest.mark.parametrize(("sent", "forwarded"), [("03", "03"), ("02", "02"), ("00", "00"), ("ff", "03")])
def test_the_random_flag_is_kept_and_unknown_flags_are_not(rig, sent, forwarded):
    rig.post(m.call(), {"traceparent": PARENT[:-2] + sent})
    assert rig.seen.headers["traceparent"][-2:] == rig.seen.json["params"]["_meta"]["traceparent"][-2:] == forwarded


@pytest.mark.parametrize(
    ("headers", "meta", "forwarded"),
    [
        ({"traceparent": PARENT, "tracestate": "a=1,,b=2"}, {}, "a=1,b=2"),
        ({"traceparent": PARENT, "tracestate": "a@b@c=1"}, {}, "a@b@c=1"),  # a key that Level 2 allows
        ({"traceparent": PARENT, "tracestate": "A=secret-words"}, {}, None),
        ({"tracestate": "a=1"}, {}, None),
        ({"traceparent": "00-bad", "tracestate": "a=1"}, {}, None),
        ({"traceparent": PARENT, "tracestate": "a=1"}, {"traceparent": OTHER}, None),
        ({"traceparent": PARENT, "tracestate": "a=1"}, {"traceparent": OTHER, "tracestate": "b=2"}, "b=2"),
        ({}, {"traceparent": OTHER, "tracestate": "b=2\r\nX-Smuggled: 1"}, None),
    ],
)
def test_a_tracestate_goes_only_with_its_own_trace(rig, headers, meta, forwarded):
    rig.post(m.call(meta=meta), headers)
    assert rig.seen.headers.get("tracestate") == forwarded
    assert "secret-words" not in "".join(rig.sidecar.stderr)


def test_a_request_that_is_not_mcp_keeps_its_tracestate(rig):
    urllib.request.urlopen(
        urllib.request.Request(f"{rig.sidecar.url}/health", headers={"tracestate": "Not=valid"})
    ).close()
    assert rig.seen.headers["tracestate"] == "Not=valid"


@pytest.mark.parametrize(
    "headers",
    [
        {"b3": f"{TRACE}-00f067aa0ba902b7-1"},
        {"X-B3-TraceId": TRACE, "X-B3-SpanId": "00f067aa0ba902b7", "X-B3-Sampled": "1"},
    ],
)
def test_another_propagator_gives_the_parent(rig, headers):
    rig.reset()
    rig.post(m.call(), headers)
    assert (rig.ending()["trace_id"], rig.ending()["parent_span_id"]) == (TRACE, "00f067aa0ba902b7")


def test_a_propagator_that_is_missing_gets_a_warning_and_one_that_is_not_listed_is_not_used(rig):
    rig.reset()
    rig.sidecar.wait_for_log("xray is not installed")
    rig.post(m.call(), {"baggage": "gen_ai.conversation.id=run-1"})
    assert "run_id" not in rig.ending()


def test_the_trace_of_a_run_has_one_root(tmp_path):
    with OtlpReceiver("http/protobuf") as collector, Rig(data_dir=tmp_path, env=collector.env) as rig:
        for _ in range(3):
            rig.post(m.call(), {"X-Run-Id": "abc"})
        rig.sidecar.stop()
    (root,) = [span for span in collector.spans() if not span["parent_id"]]
    # `printf abc | sha256sum` starts with these.
    assert (root["name"], root["trace_id"], root["span_id"]) == (
        "run",
        "ba7816bf8f01cfea414140de5dae2223",
        "b00361a396177a9c",
    )
    assert [span["parent_id"] for span in collector.spans() if span != root] == [root["span_id"]] * 3
    assert not any("parent_span_id" in event for event in rig.events())
