"""Event streams: nothing is held back, and a call ends once wherever its answer comes."""

import queue
import threading
import time

import pytest

from tests.support import messages as m
from tests.support.sidecar import PATIENCE, eventually
from tests.support.wire import LAST_CHUNK, SSE_HEAD, as_bytes, http_request, sse

# Every timeout is short, so that a stream which outlives them all shows that none applies to it.
FLAGS = ("--header-timeout=1s", "--body-timeout=1s", "--client-idle=1s", "--upstream-idle=200ms", "--abandon-after=1s")
SESSION = {"Mcp-Session-Id": "session-0123456789", "MCP-Protocol-Version": "2025-11-25"}


@pytest.fixture
def peers(rig):
    """The server's end of each stream, for the test to write to. Whatever is not a call or a GET gets a 202."""
    opened = queue.Queue()

    @rig.serve
    def script(request, peer):
        if request.method == "GET" or (b"tools/call" in request.body and "messages" not in request.target):
            peer.send(SSE_HEAD)
            opened.put(peer)
        else:
            peer.reply(status=202)

    return lambda: opened.get(timeout=PATIENCE)


def test_headers_are_flushed_at_once_and_silence_has_no_deadline(rig, peers):
    client = rig.client().send(http_request(m.call()))
    assert client.head().headers["x-accel-buffering"] == "no"
    time.sleep(2)
    peers().stream(sse(m.text_result()))
    assert client.event() == m.text_result()
    assert rig.verdict() == ("success", "ok")


def test_a_question_reaches_the_client_while_the_server_waits(rig, peers):
    client = rig.client().send(http_request(m.old_call(), SESSION))
    peer, _ = peers(), client.head()
    peer.stream(sse(m.request("elicitation/create", 7)))
    assert client.event()["id"] == 7
    rig.post(m.result(7, action="accept"), SESSION)
    peer.stream(sse(m.text_result()))
    assert rig.ending()["rounds"] == 1


def test_any_framing_cut_at_every_byte(rig, peers):
    text = as_bytes(m.tool_failure("Unknown tool: é")).replace(b', "id"', b',\rdata:"id"')
    stream = b"\xef\xbb\xbf: hello\r\n\r\nretry: 5\nevent: message\r\ndata: " + text + b"\r\n\r"
    client = rig.client().send(http_request(m.call()))
    peer, _ = peers(), client.head()
    for byte in stream:
        peer.stream(bytes([byte]))
        assert client.read(1) == bytes([byte])
    assert rig.verdict() == ("invalid_input", "unknown_tool")


def test_one_5_mib_line(rig):
    event = sse(m.text_result("x" * (5 << 20)))
    rig.serve(lambda _, peer: (peer.send(SSE_HEAD), peer.stream(event), peer.send(LAST_CHUNK)))
    assert rig.post(m.call()).body == event
    assert rig.ending()["response_bytes"] > 5 << 20


@pytest.mark.parametrize(
    ("call", "headers", "verdict"),
    [(m.call(), {}, ("cancelled", "client_disconnected")), (m.old_call(), SESSION, ("unknown", "stream_closed"))],
)
def test_a_client_that_leaves_closes_the_upstream(rig, call, headers, verdict):
    closed = threading.Event()
    rig.serve(lambda _, peer: (peer.send(SSE_HEAD), peer.wait_until_closed(), closed.set()))
    client = rig.client().send(http_request(call, headers))
    client.head()
    client.close()
    assert closed.wait(PATIENCE)
    assert rig.verdict() == verdict


def test_a_result_on_a_resumed_stream_finishes_the_call_once(rig, peers):
    first = rig.client().send(http_request(m.old_call(), SESSION))
    peer, _ = peers(), first.head()
    peer.stream(b"id: e1\ndata:\n\n")
    first.read(1)
    first.close()
    time.sleep(1.5)
    resumed = rig.client().send(http_request(b"", SESSION | {"Last-Event-ID": "e1"}, "GET"))
    resumed.head()
    peers().stream(sse(m.text_result(), "e2"), sse(m.text_result(), "e2"))
    assert resumed.event() == resumed.event()
    assert rig.verdict() == ("success", "ok")


@pytest.mark.parametrize("origin", ["", "http://127.0.0.1:{port}"])
def test_the_2024_transport(rig, peers, origin):
    endpoint = "/messages/?session_id=0123456789abcdef"
    stream = rig.client().send(http_request(method="GET", target="/sse"))
    peer, _ = peers(), stream.head()
    opening = ": keep-alive\r\n\r\nevent: endpoint\r\ndata: {}\r\n\r\n"
    peer.stream(*(bytes([byte]) for byte in opening.format(origin.format(port=rig.upstream.port) + endpoint).encode()))
    assert stream.read(len(opening.format(endpoint))).decode() == opening.format(endpoint)

    for sent, answer in [
        (m.initialize("2024-11-05"), m.initialized("2024-11-05")),
        (m.old_call(), m.tool_failure("boom")),
    ]:
        assert rig.post(sent, target=endpoint).status == 202
        peer.stream(b"event: message\n" + sse(answer))
        assert stream.event() == answer
    ending = rig.ending()
    assert [ending[name] for name in ("reason", "transport", "protocol_version", "client")] == [
        "is_error",
        "sse",
        "2024-11-05",
        "old-client",
    ]

    rig.post(m.old_call(id=2), target=endpoint)
    peer.send(LAST_CHUNK)
    assert (
        rig.sidecar.wait_for("tool.finished", rpc_id="2", session_ref=ending["session_ref"])[0]["reason"]
        == "upstream_reset"
    )
    assert "0123456789abcdef" not in "".join(rig.sidecar.stdout)


def test_a_slow_reader_slows_the_server(rig, peers):
    client = rig.client().send(http_request(method="GET"))
    peer, piece, sent = peers(), b": " + b"x" * 65536 + b"\n", []

    def pour():
        for _ in range(1000):
            peer.stream(piece)
            sent.append(1)
        peer.send(LAST_CHUNK)

    threading.Thread(target=pour, daemon=True).start()
    eventually(lambda: (before := len(sent), time.sleep(0.3)) and before == len(sent) > 0)
    assert len(sent) < 500
    assert len(client.response().body) == 1000 * len(piece)
