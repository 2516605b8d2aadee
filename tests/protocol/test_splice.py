"""The splice changes nothing but trace context. The oracle is Python's own JSON parser."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.protocol.messages import as_request, read_messages
from mcp_sidecar.protocol.splice import spliced, trace_context_edits

OURS = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

keys = st.sampled_from(["_meta", "params", "traceparent", "arguments", "id", '"_meta":{}', "é"]) | st.text(max_size=3)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | keys | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=12,
)
objects = st.dictionaries(keys, values, max_size=3)
params = objects | values | st.builds(lambda rest, meta: rest | {"_meta": meta}, objects, objects)


def splice(body, tracestate=None, baggage=None):
    source, messages = read_messages(body)
    requests = filter(None, map(as_request, messages))
    return spliced(body, [e for r in requests for e in trace_context_edits(r, source, OURS, tracestate, baggage)])


@given(params, objects, st.sampled_from([None, 0, 2]), st.booleans(), st.booleans())
def test_only_trace_context_changes(params, decoys, indent, as_ascii, in_batch):
    message = {"decoys": decoys, "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    spell = lambda value: json.dumps(value, indent=indent, ensure_ascii=as_ascii).encode(errors="backslashreplace")  # noqa: E731
    body = spell([message, message] if in_batch else message)
    expected = json.loads(body)
    for each in expected if in_batch else [expected]:
        if isinstance(each["params"], dict) and isinstance(each["params"].setdefault("_meta", {}), dict):
            each["params"]["_meta"]["traceparent"] = OURS

    after = splice(body)

    assert json.dumps(json.loads(after), sort_keys=True) == json.dumps(expected, sort_keys=True)
    if not (isinstance(params, dict) and isinstance(params.get("_meta"), dict) and "traceparent" in params["_meta"]):
        ours = rb'"traceparent":"%b"' % OURS.encode()
        assert re.sub(rb'"_meta":\{%b\},?|%b,?' % (ours, ours), b"", after) == body


@given(st.binary(max_size=64))
def test_bytes_that_are_no_request_pass_untouched(body):
    assert splice(body) == body


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (b"{}", b'{"_meta":{"traceparent":"TP"}}'),
        (b'{ "_meta" : {\n} }', b'{ "_meta" : {"traceparent":"TP"\n} }'),
        (b'{"arguments":{"_meta":{}},"_meta":{}}', b'{"arguments":{"_meta":{}},"_meta":{"traceparent":"TP"}}'),
        (b'{"_meta":{"a":1},"_meta":{"a":1}}', b'{"_meta":{"a":1},"_meta":{"traceparent":"TP","a":1}}'),
        (b'{"\\u005fmeta":{"traceparent":7}}', b'{"\\u005fmeta":{"traceparent":"TP"}}'),
        (b'{"_meta":null}', b'{"_meta":null}'),
        (b"[1]", b"[1]"),
        (b'{"name":1e999,"_meta":{}}', b'{"name":1e999,"_meta":{"traceparent":"TP"}}'),
        (b'{"x":"\xff","y":NaN,"_meta":{}}', b'{"x":"\xff","y":NaN,"_meta":{"traceparent":"TP"}}'),
        (b'{"x":%b,"_meta":{}}' % (b"[" * 50000 + b"]" * 50000), None),
        (b'{"x":%b,"_meta":{}}' % (b'{"a":' * 20000 + b"1" + b"}" * 20000), None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_odd_bodies(params, expected):
    wrap = b'{"id":1,"method":"m","params":%b}'
    expected = expected or params.replace(b'"_meta":{}', b'"_meta":{"traceparent":"TP"}')
    assert splice(wrap % params) == (wrap % expected).replace(b"TP", OURS.encode())


def test_tracestate_and_baggage_are_added_only_where_absent():
    after = splice(b'{"id":1,"method":"m","params":{"_meta":{"baggage":"own=1"}}}', 'a="b', "other=2")
    assert json.loads(after)["params"]["_meta"] == {"traceparent": OURS, "tracestate": 'a="b', "baggage": "own=1"}


@pytest.mark.parametrize("value", [b"NaN", b"Infinity", b"-Infinity"])
def test_a_traceparent_that_is_no_finite_number_is_replaced_whole(value):
    body = b'{"method":"a","params":{"_meta":{"traceparent":%b}}}'
    assert splice(body % value) == body % json.dumps(OURS).encode()


def test_a_null_member_is_not_repeated():
    after = splice(b'{"method":"a","params":{"_meta":{"tracestate":null,"baggage":null}}}', "k=v", "a=b")
    assert (after.count(b"tracestate"), after.count(b"baggage")) == (1, 1)
