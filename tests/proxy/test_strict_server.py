"""A server that refuses keys it does not know. Our edit must not go on failing its calls."""

import pytest

from tests.support import messages as m
from tests.support.rig import Rig
from tests.support.wire import succeed

STOPPED = "No more bodies are edited"


@pytest.fixture
def rig(tmp_path):
    with Rig(data_dir=tmp_path) as running:
        yield running


def refuse_meta(rig, refusal, status=200):
    @rig.serve
    def script(request, peer):
        if "_meta" in request.json.get("params", {}) and request.json["method"] != "test/mark":
            peer.reply(refusal, status)
        else:
            succeed(request, peer)


@pytest.mark.parametrize(
    ("refusal", "status"),
    [
        (m.error(-32602, "Invalid params: Unrecognized key(s) in object: '_meta'"), 200),
        (m.error(-32602, "unknown field `_meta`, expected `name` or `arguments`"), 400),
        (m.error(-32602, "Invalid params", data={"errors": ["additional property _meta is not allowed"]}), 200),
        (m.tool_failure("call_tool() got an unexpected keyword argument '_meta'"), 200),
        ({"detail": [{"type": "extra_forbidden", "loc": ["body", "params", "_meta"]}]}, 422),
    ],
    ids=["zod", "serde", "in data", "isError", "pydantic"],
)
def test_a_refusal_that_names_our_key_ends_the_editing(rig, refusal, status):
    refuse_meta(rig, refusal, status)
    replies = [rig.post(m.old_call()).json for _ in range(3)]
    assert replies == [refusal, m.text_result(), m.text_result()]
    assert len(rig.upstream.requests) == 3
    assert rig.seen.json == m.old_call()
    assert "traceparent" in rig.seen.headers
    assert "--inject header" in rig.sidecar.wait_for_log(STOPPED)[0]
    (refused,) = rig.sidecar.wait_for("tool.rejected")
    assert (refused["outcome"], refused["reason"]) == ("protocol_error", "trace_context_refused")


def test_refusals_without_a_cause_end_it_after_a_trial(rig):
    refuse_meta(rig, m.error(-32602, "Invalid params"))
    succeeded = ["result" in rig.post(m.old_call()).json for _ in range(8)]
    assert succeeded == [False, False, False, True, False, True, True, True]
    rig.sidecar.wait_for_log(STOPPED)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (m.old_call(arguments={"_meta": 1}), "Unrecognized key: '_meta'"),
        (m.old_call(), "Invalid arguments for tool search"),
        (m.old_call(), "_meta must hold io.modelcontextprotocol/protocolVersion"),
        (m.old_call(), "Invalid params"),
    ],
    ids=["the client's own key", "arguments", "envelope", "no cause"],
)
def test_other_refusals_do_not(rig, call, message):
    rig.answer(*[m.error(-32602, message)] * 3, *[m.text_result()] * 3)
    for _ in range(6):
        rig.post(call)
    assert "traceparent" in rig.seen.json["params"]["_meta"]
    assert STOPPED not in "".join(rig.sidecar.stderr)


def test_a_notification_gets_trace_context_only_where_it_has_meta(rig):
    bare = {"jsonrpc": "2.0", "method": "notifications/initialized", "params": {}}
    rig.post(bare)
    assert rig.seen.json == bare
    rig.post(m.notification("notifications/initialized", _meta={}))
    assert "traceparent" in rig.seen.json["params"]["_meta"]
