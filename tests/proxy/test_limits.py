"""Past a limit the answer is quick and names it."""

import gzip
import time

import pytest

from tests.support import messages as m
from tests.support.sidecar import eventually
from tests.support.wire import as_bytes, chunk, http_request

FLAGS = ("--max-body=2MiB", "--max-inspect=1MiB", "--max-buffered=1MiB", "--header-timeout=1s", "--body-timeout=1s")


def big_call(size):
    return as_bytes(m.old_call("upload", "id-9", arguments={"text": "x" * size}))


def test_a_body_declared_too_large_is_refused_at_its_first_bytes(rig):
    response = rig.client().send(http_request(big_call(3 << 20))[:2000]).response()
    assert (response.status, response.json["id"], rig.upstream.requests) == (413, "id-9", [])
    assert "--max-body" in response.json["error"]["message"]
    assert (rig.ending()["tool"], rig.verdict()) == ("upload", ("throttled", "too_large"))


def test_a_client_that_sends_it_all_first_still_reads_the_refusal(rig):
    assert rig.post(big_call(20 << 20)).status == 413


def test_a_chunked_body_is_refused_when_it_passes_the_limit(rig):
    client = rig.client().send(http_request(headers={"Transfer-Encoding": "chunked"}) + chunk(big_call(3 << 20)))
    assert client.response().status == 413
    assert rig.verdict() == ("throttled", "too_large")


def test_a_large_token_passes_and_too_large_a_head_does_not(rig):
    assert rig.post(m.call(), {"Authorization": "Bearer " + "a" * 60_000}).status == 200
    for headers in ({"Authorization": "Bearer " + "a" * 70_000}, {f"X-{n}": "b" * 100 for n in range(1000)}):
        response = rig.post(m.call(), headers)
        assert (response.status, "--max-headers" in response.json["error"]["message"]) == (431, True)
    assert "aaaa" not in "".join(rig.sidecar.stderr)


def test_headers_that_trickle_in_time_out(rig):
    client = rig.client().send(b"POST /mcp HTTP/1.1\r\n")
    for _ in range(8):
        time.sleep(0.2)
        client.send(b"X-Slow: 1\r\n")
    assert "--header-timeout" in client.response().json["error"]["message"]


def test_a_stalled_body_times_out(rig):
    response = rig.client().send(http_request(m.call())[:-1]).response()
    assert (response.status, "--body-timeout" in response.json["error"]["message"]) == (408, True)


@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 4\r\nTransfer-Encoding: chunked",
        b"Content-Length: 4\r\nContent-Length: 5",
        b"Content-Length : 4",
        b"Content-Length: +4",
        b"Transfer-Encoding: gzip, chunked",
        b"Host: second",
        b"X-Folded: a\r\n b",
    ],
)
def test_ambiguous_framing_reaches_no_server(rig, framing):
    client = rig.client().send(b"POST /mcp HTTP/1.1\r\nHost: a\r\n%b\r\n\r\n0\r\n\r\n" % framing)
    assert client.response().status in (400, 501)
    assert client.is_closed_by_peer()
    assert rig.upstream.requests == []


@pytest.mark.parametrize("is_chunked", [False, True])
def test_past_the_buffer_budget_a_request_is_streamed_and_counted(rig, is_chunked):
    body, before = big_call(1_500_000), rig.sidecar.metric("mcp_sidecar_uninspected_total") or 0
    in_chunks = http_request(headers={"Transfer-Encoding": "chunked"}) + chunk(body) + b"0\r\n\r\n"
    assert rig.client().send(in_chunks if is_chunked else http_request(body)).response().json["id"] == "id-9"
    assert rig.seen.body == body
    assert (rig.ending()["tool"], rig.verdict()) == ("upload", ("success", "ok"))
    assert rig.sidecar.metric("mcp_sidecar_uninspected_total") == before + 1
    eventually(lambda: rig.sidecar.metric("mcp_sidecar_buffered_bytes") == 0)


@pytest.mark.parametrize("form", ["json", "stream", "bomb"])
def test_a_reply_too_large_to_inspect_is_relayed_and_its_outcome_is_unknown(rig, form):
    body, headers = as_bytes(m.text_result("x" * (4 << 20))), {}
    if form == "stream":
        body, headers = b"data: %b\n\n" % body, {"Content-Type": "text/event-stream"}
    elif form == "bomb":
        body, headers = gzip.compress(body), {"Content-Encoding": "gzip"}
    rig.answer(body, headers=headers)
    assert rig.post(m.call()).body == body
    assert rig.verdict() == ("unknown", "not_inspected")
    eventually(lambda: rig.sidecar.metric("mcp_sidecar_buffered_bytes") == 0)
