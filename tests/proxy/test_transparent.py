"""The server gets the client's bytes plus trace context, and the client gets the server's."""

import gzip
import json
import re
import sys
import zlib

import brotli
import pytest

from tests.support import messages as m
from tests.support.wire import LAST_CHUNK, SSE_HEAD, as_bytes, chunk, http_request, http_response, post, succeed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FLAGS = ("--rewrite-host", "mcp.example.com")
OURS = re.compile(rb'"_meta":\{"traceparent":"[0-9a-f-]{55}"\},?|"traceparent":"[0-9a-f-]{55}",?')


def test_only_trace_context_and_the_peer_are_added(rig):
    body = b'{ "id":1.0, "method":"tools/call",\n"params":{"name":"\\u0061",'
    body += b'"arguments":{"n":1e2,"n":10000000000000000000001}}}'
    headers = {"X-Odd_Name": "a  b", "x-empty": "", "X-Forwarded-For": "203.0.113.9", "X-Forwarded-Proto": "https"}
    rig.post(
        body,
        headers | {"Origin": "https://a.example", "Mcp-Param-Region": "=?base64?eA==?="},
        target="/a%2Fb/../c?x=%20",
    )
    assert (rig.seen.target, OURS.sub(b"", rig.seen.body)) == ("/a%2Fb/../c?x=%20", body)
    assert dict(rig.seen.fields) == headers | {
        "Host": "localhost",
        "Content-Type": "application/json",
        "Content-Length": str(len(rig.seen.body)),
        "Origin": "https://a.example",
        "Mcp-Param-Region": "=?base64?eA==?=",
        "X-Forwarded-For": "203.0.113.9, 127.0.0.1",
        "traceparent": rig.seen.json["params"]["_meta"]["traceparent"],
    }


def test_the_reply_is_the_servers_own(rig):
    fields = [("Set-Cookie", "a=1"), ("set-cookie", "b=2"), ("Content-Length", "3")]
    rig.serve(
        lambda _, peer: peer.send(
            b"HTTP/1.1 299 Odd\r\nSet-Cookie: a=1\r\nset-cookie: b=2\r\nContent-Length: 3\r\n\r\n\xff\x00!"
        )
    )
    response = rig.post(method="GET", target="/anything")
    assert (response.status, response.fields, response.body) == (299, fields, b"\xff\x00!")
    rig.post(method="GET")
    assert "cookie" not in rig.seen.headers


@pytest.mark.parametrize(
    "body",
    [
        b"not json",
        b"\xff\xfe{\x00}\x00",
        b"[]",
        b"null",
        b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}',
        b'{"jsonrpc":"2.0","id":1,"method":"m","params":[1]}',
        b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":"text"}}',
        b'{"jsonrpc":"2.0","id":1,"result":{"params":{}}}',
        b'{"jsonrpc":"2.0","id":1,"method":"m","params":{}} trailing',
    ],
)
def test_bodies_without_a_place_for_trace_context_are_untouched(rig, body):
    rig.post(body)
    assert rig.seen.body == body


@pytest.mark.parametrize("value", [b"NaN", b'"\\ud800"', b"[" * 5000 + b"]" * 5000], ids=["NaN", "surrogate", "deep"])
def test_json_that_only_servers_accept_is_still_observed(rig, value):
    body = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"odd","arguments":{"x":%b}}}' % value
    rig.answer(as_bytes(m.text_result(structuredContent={"y": 7})).replace(b"7", value))
    rig.post(body)
    assert rig.seen.body != body == OURS.sub(b"", rig.seen.body)
    assert (rig.ending()["tool"], rig.verdict()) == ("odd", ("success", "ok"))


@pytest.mark.parametrize("headers", [{"Content-Digest": "sha-256=:x:"}, {"Content-Encoding": "gzip"}])
def test_signed_and_compressed_requests_get_the_header_only(rig, headers):
    body = (gzip.compress if "Content-Encoding" in headers else bytes)(as_bytes(m.call()))
    rig.answer(m.text_result())
    rig.post(body, headers)
    assert rig.seen.body == body
    assert rig.ending()["trace_id"] in rig.seen.headers["traceparent"]


def test_inject_header_leaves_bodies_alone(rig, start_sidecar):
    sidecar = start_sidecar("--upstream", rig.upstream.url, "--inject", "header")
    post(sidecar.port, m.call())
    assert rig.seen.body == as_bytes(m.call())
    assert sidecar.wait_for("tool.finished")[0]["trace_id"] in rig.seen.headers["traceparent"]


@pytest.mark.parametrize(
    ("coding", "compress"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress), ("zstd", zstd.compress)],
)
@pytest.mark.parametrize("as_stream", [False, True])
def test_a_compressed_reply_is_relayed_as_it_is_and_classified(rig, coding, compress, as_stream):
    body = as_bytes(m.tool_failure("Input validation error: no"))
    body = compress(b"data: %b\n\n" % body if as_stream else body)
    rig.answer(
        body, headers={"Content-Encoding": coding} | ({"Content-Type": "text/event-stream"} if as_stream else {})
    )
    assert rig.post(m.call()).body == body
    assert rig.verdict() == ("invalid_input", "invalid_arguments")


def test_a_notification_gets_no_id(rig):
    assert rig.post(m.notification("notifications/initialized")).status == 202
    assert "id" not in rig.seen.json
    assert [(event["outcome"], event.get("rpc_id")) for event in rig.settled()] == [("success", None)]


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS", "DELETE", "PUT", "PATCH"])
def test_oauth_cors_and_every_method_pass(rig, method):
    headers = {"WWW-Authenticate": 'Bearer resource_metadata="http://localhost/x"', "Access-Control-Allow-Origin": "*"}
    whole = http_response(b"{}", 401, headers)
    rig.serve(lambda request, peer: peer.send(whole.removesuffix(b"{}") if request.method == "HEAD" else whole))
    client = rig.client()
    for _ in range(2):
        response = client.request(method=method, target="/.well-known/oauth-protected-resource/mcp")
        assert (response.status, headers.items() <= dict(response.fields).items()) == (401, True)
    assert rig.seen.fields == [("Host", "localhost"), ("X-Forwarded-For", "127.0.0.1")]
    assert rig.seen.method == method


@pytest.mark.parametrize(
    ("resource", "kinds"), [("http://localhost/mcp", []), ("http://127.0.0.1:3000/mcp", ["oauth_resource_mismatch"])]
)
def test_oauth_metadata_is_never_rewritten_but_a_wrong_url_is_found(rig, resource, kinds):
    rig.answer({"resource": resource})
    assert rig.post(method="GET", target="/.well-known/oauth-protected-resource").json == {"resource": resource}
    assert [event["kind"] for event in rig.settled()] == kinds


def test_a_rewritten_host_comes_back_in_location_and_a_redirect_is_one_call(rig):
    @rig.serve
    def script(request, peer):
        if request.target == "/mcp":
            peer.reply(status=307, headers={"Location": f"http://{request.headers['host']}/mcp/?a=1"})
        else:
            succeed(request, peer)

    public = {"Host": "mcp.example.com", "X-Forwarded-Proto": "https"}
    assert rig.post(m.call(), public).headers["location"] == "https://mcp.example.com/mcp/?a=1"
    assert rig.seen.headers["host"] == f"127.0.0.1:{rig.upstream.port}"
    rig.post(m.call(), public, target="/mcp/")
    assert rig.verdict() == ("success", "ok")
    assert len(rig.events("tool.started")) == 1


def test_an_oauth_callback_is_not_mistaken_for_the_upstream(rig):
    callback = f"http://localhost:{rig.upstream.port}/callback?code=1"
    rig.answer(b"", status=302, headers={"Location": callback})
    assert rig.post(method="GET", headers={"Host": "other.example.com"}).headers["location"] == callback


def test_a_refused_host_logs_the_flag(rig):
    rig.answer(b"Invalid Host header", status=421)
    assert rig.post(m.call(), {"Host": "other.example.com"}).status == 421
    assert rig.verdict() == ("protocol_error", "host_rejected")
    rig.sidecar.wait_for_log("--rewrite-host")


def test_a_3_mib_request_sent_in_chunks_with_trailers(rig):
    body = as_bytes(m.call(arguments={"text": "x" * (3 << 20)}))
    client = rig.client().send(http_request(headers={"Transfer-Encoding": "chunked", "Expect": "100-continue"}))
    assert client.socket.recv(100).startswith(b"HTTP/1.1 100 ")
    assert client.send(chunk(body[:9]) + chunk(body[9:]) + b"0\r\nX-Trailer: late\r\n\r\n").response().status == 200
    assert OURS.sub(b"", rig.seen.body) == body
    client.request(method="GET")
    assert "x-trailer" not in rig.seen.headers


def test_pipelined_requests_are_answered_in_order(rig):
    client = rig.client().send(b"".join(http_request(m.call(id=number)) for number in range(20)))
    assert [client.response().json["id"] for _ in range(20)] == list(range(20))


def test_an_h2c_offer_is_declined_without_losing_the_body(rig):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    client = rig.client()
    assert [client.request(m.call(id=id), offer).json["id"] for id in (1, 2)] == [1, 2]
    assert not {"upgrade", "http2-settings", "connection"} & rig.seen.headers.keys()


def test_a_websocket_upgrade_is_refused_clearly(rig):
    response = rig.post(headers={"Connection": "Upgrade", "Upgrade": "websocket"}, method="GET")
    assert (response.status, rig.upstream.requests) == (501, [])
    assert "WebSocket" in response.json["error"]["message"]


def test_a_reply_that_ends_with_its_connection_after_an_interim_one(rig):
    @rig.serve
    def script(_, peer):
        peer.send(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.0 200 OK\r\n\r\n", as_bytes(m.text_result()))
        peer.socket.close()

    assert rig.post(m.call()).json == m.text_result()
    assert rig.verdict() == ("success", "ok")


def test_an_http_1_0_client_gets_no_chunks(rig):
    rig.serve(lambda _, peer: peer.send(SSE_HEAD, chunk(b"data: 1\n\n"), LAST_CHUNK))
    response = rig.client().send(b"GET / HTTP/1.0\r\n\r\n").response()
    assert (response.body, "transfer-encoding" in response.headers) == (b"data: 1\n\n", False)


def test_bytes_that_nobody_asked_for_reach_no_client(rig):
    rig.serve(
        lambda _, peer: peer.send(http_response(m.text_result("mine")) + http_response(m.text_result("stale"))[:-5])
    )
    assert [json.loads(rig.post(m.call()).body)["result"]["content"][0]["text"] for _ in range(3)] == ["mine"] * 3


def test_resources_prompts_and_unheard_of_methods_are_observed(rig):
    rig.answer(
        m.result(resourceTemplates=[{"uriTemplate": "db://users/{id}"}]), m.result(), m.result(), m.error(-32601)
    )
    rig.post(m.stateless("resources/templates/list"))
    rig.post(m.stateless("resources/read", uri="db://users/4711"))
    rig.post(m.stateless("prompts/get", name="triage"))
    rig.post(m.stateless("acme/frobnicate"))
    assert [(e["method"], e.get("resource") or e.get("prompt"), e["reason"]) for e in rig.settled()[1:]] == [
        ("resources/read", "db://users/{id}", "ok"),
        ("prompts/get", "triage", "ok"),
        ("acme/frobnicate", None, "unknown_method"),
    ]
