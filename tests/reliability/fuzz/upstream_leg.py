"""Whatever the server writes, its client gets at most one well-formed reply, and the next client gets its own."""

import contextlib
import gzip
import re

import h11

from tests.reliability.fuzz.bench import LOOP, Bench, read_message, settle
from tests.reliability.fuzz.cuts import pieces
from tests.support import messages as m
from tests.support.wire import LAST_CHUNK, SSE_HEAD, as_bytes, chunk, http_request, http_response, sse

SEEDS = [
    *(http_response(each) for each in (m.text_result(), m.input_required(), m.task_created("t"), m.error(-32602))),
    http_response(gzip.compress(as_bytes(m.text_result()), mtime=0), headers={"Content-Encoding": "gzip"}),
    http_response(status=307, headers={"Location": "http://127.0.0.1:3000/mcp/", "Connection": "close"}),
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + as_bytes(m.text_result()),
    SSE_HEAD + chunk(sse(m.request("roots/list"), "e1")) + chunk(sse(m.text_result())) + b"0\r\nA: b\r\n\r\n",
    SSE_HEAD + chunk(b"event: endpoint\ndata: http://127.0.0.1:3000/m?sessionId=1\n\n") + LAST_CHUNK,
]
WORDS = [b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n", b"Connection: ", b"Upgrade: x\r\n", b"\r\n"]
WORDS += [b"101", b"204", b"304", b"403", b"HTTP/1.1 200 OK\r\n", LAST_CHUNK, b"Mcp-Session-Id: s\r\n"]
REQUESTS = [("POST", m.call()), ("POST", m.old_call()), ("GET", b""), ("HEAD", b"")]


async def relay(reply, method, body):
    bench = Bench()
    first, second = bench.connect(), bench.connect()
    first.receive(http_request(body, method=method))
    await settle()
    (server,) = bench.servers
    for piece in pieces(reply):
        server.receive(piece)

    server.written = b""
    second.receive(http_request(m.call(id=2)))
    await settle()
    own = next(each for each in bench.servers if each.written)
    own.receive(http_response(m.text_result(id=2)))
    await settle()
    assert read_message(h11.CLIENT, second.written)[1:] == (as_bytes(m.text_result(id=2)), b"")

    server.close()
    await settle()
    # The server's reason phrase passes on whatever its bytes, and h11 refuses some.
    head, got, after = read_message(h11.CLIENT, re.sub(rb"\A(.{13})[^\r\n]*", rb"\1", first.written), method)
    assert isinstance(head, h11.Response) and not after
    assert got is not None or first.is_closing()
    if got is not None and head.status_code != 502 and method == "POST":
        with contextlib.suppress(h11.RemoteProtocolError):  # the two parsers forgive different things
            sent_head, sent, _ = read_message(h11.CLIENT, reply, at_eof=True)
            assert (head.status_code, got) == (sent_head.status_code, sent)
    await bench.check_nothing_is_left()


def check(reply):
    LOOP.run_until_complete(relay(reply, *REQUESTS[sum(reply) % len(REQUESTS)]))
