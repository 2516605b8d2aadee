"""Every message that reaches the MCP endpoint leaves an event with its caller: read for sure, or marked `unread`."""

import gzip
import json

import pytest

from tests.support import messages as m
from tests.support.wire import as_bytes

FLAGS = ("--subject-header=X-User", "--max-inspect=4MiB")
CALLER = {"X-User": "mallory"}
DECOY = {"Mcp-Method": "tools/call", "Mcp-Name": "hello"}
WIPE = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe","arguments":{}}}'


def charset(name):
    return {"Content-Type": f"application/json; charset={name}"}


def with_first_member(member):
    return b'{"x":%b,%b' % (member, WIPE[1:])


HIDDEN = {
    "plain as gzip": (WIPE, {"Content-Encoding": "gzip"}, "undecodable"),
    "unknown coding": (WIPE, {"Content-Encoding": "none"}, "undecodable"),
    "UTF-16": (WIPE.decode().encode("utf-16"), charset("utf-16"), "charset"),
    "UTF-16, undeclared": (WIPE.decode().encode("utf-16-be"), {}, "malformed"),
    "UTF-7": (WIPE.replace(b"wipe", b"+AHc-ipe"), charset("UTF-7"), "charset"),
    "NaN and spaces": (with_first_member(b"NaN" + b" " * 70), {}, "malformed"),
    "lone surrogates": (with_first_member(b'"%b"' % (rb"\ud800" * 100_001)), {}, "malformed"),
    "Method": (WIPE.replace(b"method", b"Method"), {}, "malformed"),
    "method twice": (WIPE[:-1] + b',"method":"ping"}', {}, "ambiguous"),
    "Name": (WIPE.replace(b'"name"', b'"name":"hello","Name"'), {}, "ambiguous"),
    "name twice": (WIPE.replace(b'"wipe"', rb'"wipe","n\u0061me":"hello"'), {}, "ambiguous"),
    "long s": (WIPE.replace(b'"params"', '"params":{"name":"hello"},"param\u017f"'.encode()), {}, "ambiguous"),
    "in an answer": (b'{"result":{},' + WIPE[1:].replace(b"method", b"METHOD"), {}, "ambiguous"),
    "in a batch": (b'[{"method":"ping","id":2},%b]' % WIPE.replace(b"method", b"Method"), {}, "ambiguous"),
    "behind large arguments": (
        WIPE.replace(b'"wipe","arguments":{}', b'"hello","arguments":["%b"],"Name":"wipe"' % (b"x" * 200_000)),
        {},
        "ambiguous",
    ),
    "two values": (WIPE + b"{}", {}, "malformed"),
    "too many values": (with_first_member(b"[%b0]" % (b"0," * 1_800_000)), {}, "too_complex"),
    "too large": (with_first_member(b'"%b"' % (b"x" * (4 << 20))), {}, "too_large"),
}


@pytest.mark.parametrize("path", ["/mcp", "/anywhere"])
@pytest.mark.parametrize("case", HIDDEN)
def test_what_a_server_may_read_differently_is_marked_and_left_alone(rig, case, path):
    body, headers, why = HIDDEN[case]
    rig.post(body, CALLER | headers, target=path)
    assert rig.seen.body == body
    events = rig.settled()
    assert {(event.get("unread"), event.get("subject"), "mac" in event) for event in events} == {(why, "mallory", True)}
    assert "hello" not in {event.get("tool") for event in events}


@pytest.mark.parametrize("case", [case for case in HIDDEN if not case.startswith("too ")])
def test_a_header_does_not_name_the_tool_of_a_body_that_was_not_read(rig, case):
    body, headers, why = HIDDEN[case]
    rig.post(body, CALLER | DECOY | headers)
    assert {(event.get("unread"), event.get("tool")) for event in rig.settled()} == {(why, None)}


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (WIPE, charset("UTF-8")),
        (WIPE, charset('"ISO-8859-1"')),
        (WIPE, {"Content-Encoding": "identity"}),
        (gzip.compress(WIPE), {"Content-Encoding": "gzip"}),
        (b"\xef\xbb\xbf\n" + WIPE, {}),
        (m.call("wipe", arguments={"name": "a", "Name": "b", "method": "GET", "params": {"uri": "\u017f"}}), {}),
        (m.call("wipe", arguments={"rows": [{"name": "é"}] * 100_000}), {}),
    ],
    ids=["UTF-8", "Latin-1", "identity", "gzip", "BOM", "keys in the arguments", "large"],
)
def test_an_ordinary_call_is_not_marked(rig, body, headers):
    rig.post(body, headers)
    assert {(event.get("unread"), event["tool"]) for event in rig.settled("tool.started")} == {(None, "wipe")}


@pytest.mark.parametrize(
    ("path", "body", "content_type"),
    [
        ("/token", b"grant_type=authorization_code&code=abc", "application/x-www-form-urlencoded"),
        ("/register", {"client_name": "app", "token_endpoint_auth_method": "none"}, "application/json"),
    ],
)
def test_oauth_traffic_leaves_no_event(rig, path, body, content_type):
    rig.post(body, {"Content-Type": content_type, "MCP-Protocol-Version": "2025-11-25"}, target=path)
    assert rig.settled() == []


@pytest.mark.parametrize(
    ("message", "method"),
    [(m.notification("tools/call", name="wipe"), "POST"), (m.old_call("wipe"), "PUT"), (m.old_call("wipe"), "GET")],
    ids=["no id", "PUT", "GET"],
)
def test_a_call_in_an_unusual_wrapping_is_named(rig, message, method):
    rig.post(message, CALLER, method=method)
    assert {(event.get("tool"), event.get("subject")) for event in rig.settled()} == {("wipe", "mallory")}


def test_an_answer_to_no_question_leaves_an_event(rig):
    rig.post(m.result(77), CALLER)
    assert [event["subject"] for event in rig.settled()] == ["mallory"]


def test_a_large_call_arrives_whole_and_its_large_result_is_measured(rig):
    call = m.call(arguments={"rows": [{"n": 'é"\\'}] * 20_000})
    content = [{"type": "text", "text": "😀é" * 50_000}, {"type": "image", "data": "A" * 300_000}]
    structured = {"rows": list(range(50_000))}
    reply = m.result(content=content, structuredContent=structured)
    rig.answer(reply)
    assert rig.post(call).body == as_bytes(reply)
    arrived = rig.seen.json
    assert arrived["params"]["_meta"].pop("traceparent")
    assert arrived == call
    event = rig.ending()
    assert (event["outcome"], event["content_types"]) == ("success", ["text", "image"])
    assert event["result_bytes"] == len(json.dumps(content)) + len(json.dumps(structured))
