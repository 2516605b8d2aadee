"""The quick proof that a request has one reading, held against a parser that sees every key."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from mcp_sidecar.protocol.messages import as_request, read_messages
from mcp_sidecar.protocol.slack import has_no_room_for_more
from tests.support import messages as m

VALUES = st.sampled_from(["0", '""', '"a"', '"é"', r'"\u00e9"', "null", "{}", '{"name":1}'])
PARAMS_KEYS = ["name", "Name", r"n\u0061me", "arguments", "argument\u017f", "uri", "URI", "_meta", "taskId", ""]
MESSAGE_KEYS = ["jsonrpc", "id", "method", "Method", "params", "param\u017f", ""]


def members(keys):
    return st.lists(st.tuples(st.sampled_from(keys), VALUES), max_size=3)


def spelled(pairs):
    return "{" + ",".join(f'"{key}":{value}' for key, value in pairs) + "}"


def is_proved(source):
    _, (message,) = read_messages(source)
    return has_no_room_for_more(source, message, as_request(message))


def has_one_reading(pairs, guarded):
    keys = [key for key, _ in pairs if key.casefold() in guarded]
    return len(set(keys)) == len(keys) and set(keys) <= guarded


@given(members(MESSAGE_KEYS), members(PARAMS_KEYS), st.sampled_from(['"tools/call"', '"resources/read"']))
@example([("method", "0")], [], '"tools/call"')
@example([], [("uri", "0"), ("uri", '""')], '"resources/read"')
@example([], [("URI", "0")], '"tools/call"')
def test_a_request_with_a_second_reading_is_never_proved(others, params, method):
    source = spelled([*others, ("method", method), ("params", spelled(params))]).encode()
    if is_proved(source):
        message = json.loads(source, object_pairs_hook=list)
        assert has_one_reading(message, {"method", "params"})
        assert has_one_reading(message[-1][1], {"name", "arguments", "uri"})


def test_a_usual_call_is_proved_with_or_without_spaces():
    call = m.call()
    assert is_proved(json.dumps(call).encode() + b"\n")
    assert is_proved(json.dumps(call, separators=(",", ":")).encode())
