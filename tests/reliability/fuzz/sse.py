"""SSE framing, against a plain reading of the HTML standard (9.2.6) that sees the whole stream at once."""

import re

from mcp_sidecar.net.hosts import EndpointRewriter, HostRule
from mcp_sidecar.net.lines import LineReader
from mcp_sidecar.protocol.sse import SseParser
from mcp_sidecar.settings.values import upstream
from tests.reliability.fuzz.cuts import pieces

BOM, INSIDE = b"\xef\xbb\xbf", b"http://127.0.0.1:3000"
SEEDS = [BOM + b": hi\r\nevent: endpoint\rdata: " + INSIDE + b"/m?s=1\n\nid: 1\ndata:a\ndata\r\n\r\n"]
WORDS = [b"data", b"data: ", b"event:", b"id:", b"\r\n", b"\n\n", b"\r\r", BOM, INSIDE]
LIMIT, HOSTS = 200, HostRule(upstream("3000"), ())


def events_in(stream):
    name, data = b"", []
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(BOM))[:-1]:
        field, value = re.fullmatch(rb"([^:]*):? ?(.*)", line, re.DOTALL).groups()
        if not line:
            if data:
                yield name or b"message", b"\n".join(data)
            name, data = b"", []
        elif field == b"event":
            name = value
        elif field == b"data":
            data.append(value)


def check(stream):
    chunks, expected = list(pieces(stream)), list(events_in(stream))
    roomy, tight = SseParser(1 << 30), SseParser(LIMIT)
    assert [(event.name, event.data) for chunk in chunks for event in roomy.feed(chunk)] == expected

    left = iter(expected)
    for chunk in chunks:
        assert all((event.name, event.data) in left for event in tight.feed(chunk))
        assert 0 <= tight.buffered <= LIMIT

    whole, cut = EndpointRewriter(HOSTS), EndpointRewriter(HOSTS)
    rewritten = b"".join([chunk if cut.is_done else cut.feed(chunk) for chunk in chunks]) + cut.flush()
    assert rewritten == whole.feed(stream) + whole.flush()
    assert rewritten == stream or b"http" in stream

    reader = LineReader(LIMIT)
    lines = [piece for chunk in chunks for piece in reader.feed(chunk)] + reader.flush()
    assert b"".join(line for line, _ in lines) == stream
    assert all(len(line) <= LIMIT and b"\n" not in line[:-1] for line, is_whole in lines if is_whole)
