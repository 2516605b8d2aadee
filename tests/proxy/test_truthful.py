"""Whether it never reached the server, or may have run."""

import ssl
import time

import h11
import pytest
import trustme

from tests.support import messages as m
from tests.support.sidecar import eventually
from tests.support.wire import SSE_HEAD, Client, Upstream, free_port, http_request, http_response, post, succeed


def test_with_the_server_down_the_client_gets_a_clear_502(start_sidecar):
    port = free_port()
    sidecar = start_sidecar("--upstream", port)
    response = post(sidecar.port, m.call(id="call-7"))
    assert (response.status, response.json["id"]) == (502, "call-7")
    assert not -32768 <= response.json["error"]["code"] <= -32000
    assert "refused the connection" in response.json["error"]["message"]
    (event,) = sidecar.wait_for("tool.finished")
    assert (event["outcome"], event["reason"], event.get("decision")) == ("unavailable", "connect_refused", None)

    def probe(path):
        return post(int(sidecar.admin_url.rpartition(":")[2]), method="GET", target=path).status

    assert (probe("/healthz"), probe("/readyz")) == (200, 503)
    with Upstream(port=port):
        assert (probe("/readyz"), post(sidecar.port, m.call()).status) == (200, 200)


@pytest.mark.parametrize("sends", [b"", b"this is not HTTP\r\n\r\n"])
def test_a_request_is_never_sent_twice(rig, sends):
    rig.serve(lambda _, peer: (peer.send(sends), peer.reset()))  # on a connection that has been used before
    assert rig.post(m.call()).status == 502
    assert rig.verdict() == ("unknown", "upstream_reset")
    assert len(rig.upstream.requests) == 1


@pytest.mark.parametrize("start", [SSE_HEAD, http_response(m.text_result())[:-5]], ids=["stream", "json"])
def test_a_reply_that_breaks_off_does_not_look_whole(rig, start):
    rig.serve(lambda _, peer: (peer.send(start), peer.socket.close()))
    with pytest.raises((h11.RemoteProtocolError, ConnectionError)):
        rig.post(m.call())
    assert rig.verdict() == ("unknown", "upstream_reset")


def test_we_close_an_idle_connection_before_the_server_would(rig):
    rig.post(m.call())
    used = rig.upstream.connections[-1]
    time.sleep(2)
    eventually(lambda: used.fileno() < 0)
    assert rig.post(m.call()).status == 200


def test_a_connection_that_the_server_has_closed_is_not_used(rig):
    rig.serve(lambda request, peer: (succeed(request, peer), peer.socket.close()))
    for _ in range(3):
        assert rig.post(m.call()).status == 200
        time.sleep(0.2)


def test_an_expired_session_is_relayed_and_dropped(rig):
    session = {"Mcp-Session-Id": "session-0123456789"}
    rig.answer(m.initialized(), headers=session)
    rig.post(m.initialize())
    rig.answer(b"", status=404)
    assert rig.post(m.old_call(), session).status == 404
    assert rig.verdict() == ("protocol_error", "session_expired")
    assert [event["reason"] for event in rig.events("session.ended")] == ["expired"]


def test_invented_names_cannot_grow_the_labels(rig):
    client = rig.client()
    for first in range(0, 10_000, 500):
        batch = [m.old_call(f"invented-{number}", number) for number in range(first, first + 500)]
        rig.answer([m.tool_failure("Unknown tool: that", call["id"]) for call in batch])
        client.request(batch)
    rig.answer(m.text_result())
    client.request(m.call("real"))
    assert rig.sidecar.metric("mcp_tool_started_total", tool="real") == 1
    assert rig.sidecar.metric("mcp_tool_rejected_total", tool="_other", reason="unknown_tool") == 10_000
    assert "invented" not in rig.sidecar.metrics_text()


def test_a_unix_socket_upstream(start_sidecar, tmp_path_factory):
    with Upstream(path=tmp_path_factory.mktemp("u") / "mcp.sock") as upstream:
        assert post(start_sidecar("--upstream", upstream.url).port, m.call()).status == 200


def test_tls_on_both_sides(start_sidecar, tmp_path):
    authority, serving, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.configure_cert(serving)
    authority.configure_trust(trusting)
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Upstream(tls=serving) as upstream:
        flags = ("--upstream-ca", tmp_path / "ca.pem", "--tls-cert", tmp_path / "cert.pem")
        with Client(start_sidecar("--upstream", upstream.url, *flags).port, trusting) as client:
            assert client.send(http_request(m.call())).response().status == 200
        refused = post(start_sidecar("--upstream", upstream.url).port, m.call())
        assert (refused.status, len(upstream.requests)) == (502, 1)
        assert "--upstream-ca" in refused.json["error"]["message"]
