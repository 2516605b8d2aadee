"""Input that is made to cost far more than its size, or to slip past unread."""

import gzip
import tracemalloc

import pytest

from mcp_sidecar.protocol.codings import Decoder, Undecodable
from mcp_sidecar.protocol.messages import as_request, read_items, read_messages, read_value
from mcp_sidecar.protocol.splice import offset_of
from mcp_sidecar.protocol.sse import SseParser

CALL = b'{"id":1,"method":"tools/call","params":{"name":"search",%b}}'
LISTS = b"[%b0]" % (b"[]," * 1_100_000)


def read_all(body):
    requests = [as_request(message) for message in read_messages(body)[1]]
    return [(request.params.name, read_value(request.params.arguments)) for request in requests]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (CALL % (b'"arguments":' + LISTS), [("search", None)]),
        (CALL % (b'"cursor":' + LISTS), [("search", None)]),
        (CALL % (b'"_meta":{"baggage":%b}' % LISTS), [("search", None)]),
        (b'{"method":%b}' % LISTS, []),
        (b'{"error":{%b"":0}}' % b"".join(b'"%x":0,' % number for number in range(250_000)), []),
        (LISTS, []),
    ],
    ids=["arguments", "cursor", "meta", "method", "error", "batch"],
)
def test_a_crowd_of_values_is_not_built(body, expected):
    tracemalloc.start()
    try:
        assert read_all(body) == expected
        assert tracemalloc.get_traced_memory()[1] < 3 * len(body)
    finally:
        tracemalloc.stop()


def test_commas_in_a_string_are_no_crowd():
    assert len(read_items(b'[{"text":"%b"},2]' % (b'a,\\",' * 600_000))) == 2


@pytest.mark.parametrize("member", [b'"cursor":"\xff"', b'"cursor":' + b"9" * 5000, rb'"arguments":"\\ud83d\ude00"'])
def test_one_odd_member_hides_no_other(member):
    source, (message,) = read_messages(CALL % (member + b',"_meta":{"progressToken":7}'))
    request = as_request(message)
    assert request.params.name == "search"
    assert offset_of(request.meta.progress_token, source) == len(source) - len(b"7}}}")


def test_every_member_of_a_gzip_stream_is_decoded():
    decoder = Decoder(b"gzip")
    assert decoder.decode(gzip.compress(b"a") + gzip.compress(b"b"), 10) == b"ab"
    assert decoder.decode(gzip.compress(b"c"), 10) == b"c"


@pytest.mark.parametrize(
    ("coding", "empty"), [(b"gzip", gzip.compress(b"")), (b"zstd", b"\x28\xb5\x2f\xfd\x20\0\1\0\0")], ids=["gz", "zst"]
)
def test_a_run_of_empty_frames_is_refused(coding, empty):
    assert Decoder(coding).decode(empty * 10, 1000) == b""
    with pytest.raises(Undecodable):
        Decoder(coding).decode(empty * 20_000, 1000)


def test_short_lines_count_for_the_memory_that_they_take():
    parser = SseParser(100_000)
    assert (parser.feed(b"data\n" * 20_000 + b"\n"), parser.skipped) == ([], 1)
