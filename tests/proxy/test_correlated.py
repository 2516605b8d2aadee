"""Any id pulls out the whole chain."""

import signal

import pytest

from tests.audit.records import stored
from tests.support import messages as m
from tests.support.otlp import OtlpReceiver
from tests.support.rig import Rig
from tests.support.sidecar import eventually
from tests.support.wire import Client, http_request, post

IN_META = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
IN_HEADER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def carried(request):
    assert request.json["params"]["_meta"]["traceparent"] == request.headers["traceparent"]
    return request.headers["traceparent"].split("-")


def test_a_bare_call_gets_a_trace_in_both_carriers_and_the_response_names_it(rig):
    response = rig.post(m.old_call(), {"X-Request-Id": "req-7"})
    _, trace_id, span_id, flags = carried(rig.seen)
    assert response.headers["server-timing"] == f'traceparent;desc="00-{trace_id}-{span_id}-{flags}"'
    assert [(e["trace_id"], e["span_id"], e["request_id"]) for e in rig.settled()] == [(trace_id, span_id, "req-7")] * 2


@pytest.mark.parametrize(
    ("in_meta", "in_header", "trace_id", "flags"),
    [
        (IN_META, IN_HEADER, "4bf92f3577b34da6a3ce929d0e0e4736", "01"),
        ("garbage", IN_HEADER, "0af7651916cd43dd8448eb211c80319c", "01"),
        (IN_META[:-1] + "0", None, "4bf92f3577b34da6a3ce929d0e0e4736", "00"),
    ],
)
def test_whose_child_we_are(rig, in_meta, in_header, trace_id, flags):
    rig.post(m.call(meta={"traceparent": in_meta}), {"traceparent": in_header, "X-Run-Id": "run-1"})
    _, seen_trace, span_id, seen_flags = carried(rig.seen)
    assert (seen_trace, seen_flags) == (trace_id, flags)
    assert span_id not in IN_META + IN_HEADER
    assert (rig.ending()["trace_id"], rig.ending()["run_id"]) == (trace_id, "run-1")


def test_tracestate_and_baggage_pass_on(rig):
    rig.post(m.call(), {"traceparent": IN_HEADER, "tracestate": "rojo=1", "baggage": "k=v"})
    for carrier in (rig.seen.headers, rig.seen.json["params"]["_meta"]):
        assert (carrier["tracestate"], carrier["baggage"]) == ("rojo=1", "k=v")


def test_tracestate_from_the_body_cannot_add_a_header(rig):
    rig.post(m.call(meta={"traceparent": IN_META, "tracestate": "a=1\r\nX-Injected: yes"}))
    assert not {"tracestate", "x-injected"} & rig.seen.headers.keys()


def test_calls_of_one_run_share_a_trace(rig):
    rig.post(m.call(), {"X-Run-Id": "abc"})
    rig.post(m.call(), {"baggage": "gen_ai.conversation.id=abc"})
    rig.post(m.call(meta={"baggage": "gen_ai.conversation.id=abc"}))
    # The start of SHA-256("abc") in FIPS 180-2.
    assert {event["trace_id"] for event in rig.settled()} == {"ba7816bf8f01cfea414140de5dae2223"}


def test_an_immediate_retry_and_polls_stay_in_the_calls_trace(rig):
    rig.answer(m.input_required(), m.task_created("task-0123456789"), m.task_status("task-0123456789", "completed"))
    client = rig.client()
    client.request(m.call())
    client.request(m.call(requestState="opaque-state", inputResponses=m.answers("name")))
    client.request(m.stateless("tasks/get", taskId="task-0123456789"))
    assert {carried(request)[1] for request in rig.upstream.requests} == {rig.ending()["trace_id"]}
    assert len({(event["trace_id"], event["call_id"]) for event in rig.events()}) == 1


def test_the_headers_span_is_linked_when_the_carriers_differ(tmp_path):
    with OtlpReceiver() as collector, Rig(data_dir=tmp_path, env=collector.env) as rig:
        rig.post(m.call(meta={"traceparent": IN_META}), {"traceparent": IN_HEADER})
        rig.sidecar.stop()
        (span,) = collector.spans()
    assert span["parent_id"] == "00f067aa0ba902b7"
    assert "b7ad6b7169203331" in str(span["links"])


def test_waits_survive_a_kill_and_calls_in_flight_end_as_unknown(rig, start_sidecar):
    flags = ("--upstream", rig.upstream.url)
    first = start_sidecar(*flags)
    rig.answer(m.input_required(), m.task_created("task-0123456789"))
    post(first.port, m.call("asks"))
    post(first.port, m.call("slow"))
    rig.serve(lambda _, peer: peer.wait_until_closed())
    with Client(first.port) as client:
        client.send(http_request(m.call("hangs")))
        started = {event["tool"]: event for event in first.wait_for("tool.started", 3)}
        # The store writes in order, so with the last start it has the state of the two waits.
        eventually(lambda: stored(first.data_dir, "--tool", "hangs"))
        first.stop(signal.SIGKILL)

    second = start_sidecar(*flags)
    rig.answer(m.text_result(), m.task_status("task-0123456789", "completed"))
    post(second.port, m.call("asks", requestState="opaque-state", inputResponses=m.answers("name")))
    post(second.port, m.stateless("tasks/get", taskId="task-0123456789"))
    ended = {event["tool"]: event for event in second.wait_for("tool.finished", 3)}
    assert {tool: event["reason"] for tool, event in ended.items()} == {
        "asks": "ok",
        "slow": "ok",
        "hangs": "sidecar_restarted",
    }
    assert all(ended[tool][name] == started[tool][name] for tool in started for name in ("trace_id", "call_id"))
    second.stop()
    third = start_sidecar(*flags)
    third.stop()
    assert third.events() == []


def test_a_change_is_seen_across_a_restart(rig, start_sidecar):
    for required in (["query"], ["query", "limit"]):
        sidecar = start_sidecar("--upstream", rig.upstream.url)
        rig.answer(m.result(tools=[m.tool(required=required)]))
        post(sidecar.port, m.stateless("tools/list"))
        sidecar.stop()
    assert [event["breaking"] for event in sidecar.events("tool.changed")] == [True]


def test_a_task_id_made_from_an_argument_is_not_captured(rig, start_sidecar):
    sidecar = start_sidecar("--upstream", rig.upstream.url, "--capture=errors", "--abandon-after=100ms")
    rig.answer(m.task_created("job-0123456789"))
    post(sidecar.port, m.call(arguments={"job": "job-0123456789", "note": "nightly"}))
    assert sidecar.wait_for("tool.abandoned")[0]["argument_values"]["note"] == "nightly"
    assert "job-0123456789" not in "".join(sidecar.stdout)
