"""Whatever the framing, and wherever it is cut, the same messages come out."""

import gzip
import json
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from mcp_sidecar.net.lines import LineReader
from mcp_sidecar.protocol.codings import Decoder, Undecodable
from mcp_sidecar.protocol.lenient_json import completed, read_start
from mcp_sidecar.protocol.sse import SseParser
from mcp_sidecar.protocol.trace_context import Propagators, parse_traceparent


def cut(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def events(chunks, limit=1000):
    parser = SseParser(limit)
    return [(event.name, event.data) for piece in chunks for event in parser.feed(piece)]


cuts = st.lists(st.integers(0, 500), max_size=8)


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (b"data: a\n\n", [(b"message", b"a")]),
        (b"data:a\r\rdata:  b\r\n\r\n", [(b"message", b"a"), (b"message", b" b")]),
        (b"\xef\xbb\xbfdata: a\ndata\ndata: b\n\n", [(b"message", b"a\n\nb")]),
        (b": hi\r\n\r\nevent: endpoint\rid: 1\nretry: 5\r\ndata: /x\n\r\n", [(b"endpoint", b"/x")]),
        (b"event: lost\n\ndata: a\n\ndata: unfinished\n", [(b"message", b"a")]),
        (b"data: a\x0b\x0c\xe2\x80\xa8b\n\n", [(b"message", b"a\x0b\x0c\xe2\x80\xa8b")]),
    ],
)
def test_sse_at_every_split(stream, expected):
    for at in range(len(stream) + 1):
        assert events([stream[:at], stream[at:]]) == expected
    assert events([bytes([byte]) for byte in stream]) == expected


@given(
    st.lists(st.lists(st.binary(max_size=6).filter(lambda line: not {10, 13} & set(line)), min_size=1, max_size=3)),
    st.sampled_from([b"\n", b"\r", b"\r\n"]),
    cuts,
)
def test_sse_round_trip(messages, newline, cuts):
    stream = b"".join(b"".join(b"data: " + line + newline for line in lines) + newline for lines in messages)
    assert events(cut(stream, cuts)) == [(b"message", b"\n".join(lines)) for lines in messages]


@given(cuts)
def test_an_event_over_the_limit_is_skipped_and_the_next_is_read(cuts):
    stream = b"data: a\n\ndata: " + b"x" * 200 + b"\ndata: more\n\ndata: b\n\n"
    assert events(cut(stream, cuts), limit=50) == [(b"message", b"a"), (b"message", b"b")]


@given(st.lists(st.binary(max_size=30).map(lambda line: line.replace(b"\n", b"") + b"\n")), cuts)
def test_lines_lose_no_byte_and_only_short_ones_are_whole(lines, cuts):
    reader = LineReader(16)
    pieces = [piece for data in cut(b"".join(lines), cuts) for piece in reader.feed(data)]
    assert b"".join(data for data, _ in pieces) == b"".join(lines)
    assert [data for data, is_whole in pieces if is_whole] == [line for line in lines if len(line) <= 16]


@given(st.integers(0, 130))
def test_the_start_of_a_message_is_completed_to_a_part_of_it(length):
    whole = {"id": 'a,"}', "method": "tools/call", "params": {"name": "t", "arguments": {"x": [1, {"y": 2}], "z": 3}}}
    known = json.loads(completed(json.dumps(whole).encode()[:length]) or "{}")
    assert known.pop("params", {}).items() <= {"name": "t"}.items()
    assert known.items() <= whole.items()


@pytest.mark.parametrize(
    ("text", "size", "expected"),
    [
        (b'{"a": [1, {"b": 2}], "c": 3}', 12, ({"a": [1, {}]}, False)),
        (b'{"a": "12345678\\u00e9"}', 9, ({"a": "12345678"}, False)),
        (b'{"a": "12345678\\ud83d\\ude00"}', 11, ({"a": "12345678\ufffd"}, False)),
        (b'["\xff", "\\ud800", "is: NaN, it says"]', 99, (["\ufffd", "\ufffd", "is: NaN, it says"], True)),
        (b"[%b, 2]" % (b"9" * 5000), 9999, ([float("inf"), 2], True)),
    ],
    ids=["between values", "in an escape", "in a surrogate pair", "not Unicode", "a huge number"],
)
def test_the_start_of_a_value_is_read_as_a_server_reads_it(text, size, expected):
    assert read_start(Raw(text), size) == expected


def bare_deflate(data):
    return zlib.compress(data, wbits=-15)


@pytest.mark.parametrize(
    ("coding", "compress"),
    [(b"gzip", gzip.compress), (b"deflate", zlib.compress), (b"deflate", bare_deflate), (b"br", brotli.compress)],
)
def test_a_bomb_is_refused_at_the_limit(coding, compress):
    assert Decoder(coding).decode(compress(b"x" * 1000), 1000) == b"x" * 1000
    with pytest.raises(Undecodable):
        Decoder(coding).decode(compress(b"x" * 1_000_000), 1000)


@pytest.mark.parametrize(
    ("header", "is_valid"),
    [
        ("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", True),
        ("cc-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01-future", True),
        ("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01-future", False),
        ("ff-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", False),
        ("00-4BF92F3577B34DA6A3CE929D0E0E4736-00f067aa0ba902b7-01", False),
        ("00-00000000000000000000000000000000-00f067aa0ba902b7-01", False),
        ("00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01", False),
        (17, False),
    ],
)
def test_traceparent(header, is_valid):
    assert (parse_traceparent(header) is not None) == is_valid


def test_run_id_in_baggage():
    assert Propagators().conversation_id("a=1, gen_ai.conversation.id = run%207;ttl=1,b=2") == "run 7"
    assert Propagators().conversation_id("not_gen_ai.conversation.id=x") is None
