"""A large message is read in a shortened form. Python's own parser is the judge of what that may change."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_sidecar.protocol.bodies import edited, read_body, request_in
from mcp_sidecar.protocol.messages import omitted_bytes
from mcp_sidecar.protocol.results import content_blocks, read_result, result_bytes
from mcp_sidecar.protocol.splice import replacing

long_texts = st.builds(
    lambda start, piece, times: start + piece * times,
    st.text(max_size=12),
    st.text('a"\\\né😀', min_size=1, max_size=3),
    st.sampled_from([1, 40_000]),
)
values = st.one_of(long_texts, long_texts.map(lambda text: {"rows": [text, float("nan")]}), st.just([[]] * 20_000))
blocks = st.builds(
    lambda text, key: {"type": "text", key: text}, long_texts, st.sampled_from(["text", "data", "other"])
)


def shuffled(members):
    return st.fixed_dictionaries(members).flatmap(lambda whole: st.permutations(list(whole.items()))).map(dict)


@settings(max_examples=60)
@given(
    shuffled(
        {"id": st.just(1), "result": shuffled({"content": st.lists(blocks, max_size=3), "structuredContent": values})}
    ),
    st.booleans(),
)
def test_a_reply_keeps_its_bytes_its_size_and_the_start_of_each_text(reply, is_ascii):
    def spelled(value):
        return json.dumps(value, ensure_ascii=is_ascii).encode()

    body = read_body(spelled(reply), is_bounded=False)
    (message,) = body.messages
    assert edited(body, replacing(message.id, body.source, b'"other"')) == spelled(reply | {"id": "other"})
    result = read_result(message.result)
    assert result_bytes(result) + omitted_bytes(message) == sum(len(spelled(each)) for each in reply["result"].values())
    for block, sent in zip(content_blocks(result), reply["result"]["content"], strict=True):
        if "text" in sent:
            start = json.loads(bytes(block.text))
            assert sent["text"].startswith(start)
            assert len(start) >= min(len(sent["text"]), 2000)


@settings(max_examples=30)
@given(
    shuffled(
        {
            "id": st.just(1),
            "method": st.just("tools/call"),
            "params": shuffled({"name": st.just("t"), "arguments": values}),
        }
    )
)
def test_a_request_keeps_its_bytes_and_all_its_arguments(call):
    body = read_body(json.dumps(call).encode())
    request = request_in(body, body.messages[0])
    assert (request.params.name, len(request.params.arguments)) == ("t", len(json.dumps(call["params"]["arguments"])))
    assert edited(body, replacing(request.id, body.source, b"22")) == json.dumps(call | {"id": 22}).encode()
