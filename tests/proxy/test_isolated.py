"""What one client does costs no other client anything, and the sidecar no more than its budget."""

import gzip
import socket
import threading

import brotli
import psutil
import pytest

from tests.support import messages as m
from tests.support.sidecar import PATIENCE, eventually
from tests.support.wire import LAST_CHUNK, SSE_HEAD, as_bytes, chunk, http_request, sse, succeed

FLAGS = ("--upstream-idle=1m", "--max-buffered=16MiB")
MIB = 1 << 20


def growth(rig, action):
    """By how many MiB the sidecar's peak memory passes what it held before."""
    process = psutil.Process(rig.sidecar.process.pid)
    before = peak = process.memory_info().rss
    worker = threading.Thread(target=action)
    worker.start()
    while worker.is_alive():
        peak = max(peak, process.memory_info().rss)
        worker.join(0.002)
    return (peak - before) / MIB


@pytest.mark.parametrize(("body", "status"), [(m.call(), 401), (b"not for MCP", 200)])
def test_a_connection_whose_body_may_be_unread_serves_no_other_client(rig, body, status):
    used = []
    rig.serve(lambda _, peer: (used.append(peer.socket), peer.reply(status=status)))
    first, second = rig.client(), rig.client()
    for client in (first, second, first):
        assert client.request(body).status == status
    assert used[0] is used[2] is not used[1]


@pytest.mark.parametrize("start", [b"HTTP/1.1 099 No\r\n", b"HTTP/1.1 150 No\r\n"])
def test_a_body_after_an_interim_status_is_not_passed_off_as_a_reply(rig, start):
    forged = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    rig.serve(lambda _, peer: peer.send(start + b"Content-Length: %d\r\n\r\n%b" % (len(forged), forged)))
    assert rig.post(m.call()).status == 502


def test_a_preflight_does_not_end_a_2024_session(rig):
    streams = []

    @rig.serve
    def script(request, peer):
        if request.method == "GET":
            streams.append(peer)
            peer.send(SSE_HEAD, chunk(b"event: endpoint\ndata: /messages?sessionId=s1\n\n"))
        else:
            peer.reply(status=202)

    stream = rig.client().send(http_request(method="GET", target="/sse"))
    assert stream.head().status == 200 and stream.data()
    rig.post(m.old_call(), target="/messages?sessionId=s1")
    rig.post(method="OPTIONS", target="/messages?sessionId=s1")
    streams[0].stream(sse(m.text_result()))
    assert rig.verdict() == ("success", "ok")


@pytest.mark.parametrize(("host", "relayed"), [("http://127.0.0.1:{port}", b""), ("http://a]", b"http://a]")])
def test_an_odd_endpoint_after_a_byte_order_mark_that_is_cut(rig, host, relayed):
    rest = b"\xbb\xbfdata: %b/messages\nevent: endpoint\n\n"
    sent = rest % host.format(port=rig.upstream.port).encode()
    rig.serve(lambda _, peer: peer.send(SSE_HEAD, chunk(b"\xef"), chunk(sent), LAST_CHUNK))
    assert rig.post(method="GET", target="/sse").body == b"\xef" + rest % relayed
    rig.settled()


def test_a_batch_does_not_multiply_the_baggage_header(rig):
    batch = as_bytes([m.old_call(id=number) for number in range(100)])
    rig.post(batch, {"baggage": "a=" + "b" * 50_000})
    assert len(rig.seen.body) < len(batch) + 100 * 100


def test_a_decoded_request_counts_against_the_budget(rig):
    release = threading.Event()
    rig.serve(lambda request, peer: release.wait(PATIENCE) and succeed(request, peer))
    body = gzip.compress(as_bytes(m.call(arguments={"text": "x" * 500_000})))
    client = rig.client().send(http_request(body, {"Content-Encoding": "gzip"}))
    eventually(lambda: rig.events("tool.started"))
    held = rig.sidecar.metric("mcp_sidecar_buffered_bytes")
    release.set()
    assert (client.response().status, held > 500_000) == (202, True)
    eventually(lambda: rig.sidecar.metric("mcp_sidecar_buffered_bytes") == 0)


def test_a_request_bomb_is_relayed_undecoded_and_counted(rig):
    before = rig.sidecar.metric("mcp_sidecar_uninspected_total", reason="undecodable") or 0
    bomb = brotli.compress(as_bytes(m.call(arguments={"text": "x" * 4 * MIB})), quality=2)
    rig.post(bomb, {"Content-Encoding": "br"})
    assert rig.seen.body == bomb
    assert rig.sidecar.metric("mcp_sidecar_uninspected_total", reason="undecodable") == before + 1


def test_a_bomb_of_tiny_events_is_relayed_unread(rig):
    bomb = gzip.compress(b"data:1\n\n" * 400_000 + sse(m.text_result()))
    rig.answer(bomb, headers={"Content-Type": "text/event-stream", "Content-Encoding": "gzip"})
    assert rig.post(m.call()).body == bomb
    assert rig.verdict() == ("unknown", "not_inspected")


def test_tiny_chunks_take_no_more_memory_than_their_bytes(rig):
    request = http_request(headers={"Transfer-Encoding": "chunked"}) + chunk(b"xy") * 400_000 + LAST_CHUNK
    assert growth(rig, lambda: rig.client().send(request).response()) < 16
    assert rig.seen.body == b"xy" * 400_000


def test_a_long_run_of_upgrade_offers(rig):
    client = rig.client().send(b"GET / HTTP/1.1\r\nHost:a\r\nConnection:upgrade\r\nUpgrade:h2c\r\n\r\n" * 700)
    assert {client.response("GET").status for _ in range(700)} == {202}


def test_a_length_padded_with_zeros(rig):
    client = rig.client().send(http_request(headers={"Content-Length": "0" * 5000 + "2", "Expect": "100-continue"}))
    assert client.socket.recv(25, socket.MSG_WAITALL).startswith(b"HTTP/1.1 100")
    assert (client.send(b"{}").response().status, rig.seen.body) == (202, b"{}")
