"""Whatever a client writes, the server gets well-formed requests one at a time, each of which the client sent."""

import contextlib

import h11

from tests.reliability.fuzz.bench import LOOP, Bench, read_message, settle
from tests.reliability.fuzz.cuts import pieces
from tests.support import messages as m
from tests.support.wire import LAST_CHUNK, as_bytes, chunk, http_request, http_response

CALL = as_bytes(m.old_call())
SEEDS = [
    http_request(CALL, {"Mcp-Session-Id": "s", "traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "baggage": "a=b"}) * 2,
    http_request(headers={"Transfer-Encoding": "chunked"}) + chunk(CALL) + chunk(b" " * 300) + b"0\r\nA: b\r\n\r\n",
    http_request(CALL, {"Connection": "Upgrade", "Upgrade": "h2c"}) + http_request(method="DELETE"),
    http_request(method="DELETE") + http_request(CALL, {"Connection": "Upgrade", "Upgrade": "h2c"}),
    http_request(m.call(), {"Expect": "100-continue", "Mcp-Method": "tools/call", "Mcp-Name": "search"}),
    b"GET /mcp?a=b HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + http_request([m.old_call(), m.result()]),
]
WORDS = [b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n", b"Connection: ", b"Upgrade: x\r\n", b"\r\n"]
WORDS += [b"Content-Encoding: gzip\r\n", b"Host: ", b"Expect: 100-continue\r\n", b"X-Forwarded-For: ", LAST_CHUNK]


async def answer_all(bench, received):
    while True:
        await settle()
        whole = [
            each for each in bench.servers if each.written and read_message(h11.SERVER, each.written)[1] is not None
        ]
        if not whole:
            return
        (server,) = whole
        head, body, after = read_message(h11.SERVER, server.written)
        assert not after
        received.append((head, body))
        server.written = b""
        server.receive(http_response(b"" if head.method == b"HEAD" else m.text_result()))


async def relay(data):
    bench, received = Bench(), []
    client = bench.connect()
    for piece in pieces(data):
        client.receive(piece)
        await answer_all(bench, received)
        assert client.is_closing() or not client.is_paused, "nothing is pending, yet the client is not read"
    assert client.written.count(b"HTTP/1.1 200 Whatever\r\n") == len(received)
    with contextlib.suppress(h11.RemoteProtocolError):  # the two parsers forgive different things
        for head, body in received:
            sent_head, sent, data = read_message(h11.SERVER, data.lstrip(b"\r\n"))
            assert (head.method, head.target) == (sent_head.method, sent_head.target)
            assert body == sent or b'"traceparent":"00-' in body
    await bench.check_nothing_is_left()


def check(data):
    LOOP.run_until_complete(relay(data))
