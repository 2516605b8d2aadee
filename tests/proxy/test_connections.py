"""Connections cannot use up the sidecar's descriptors or its memory."""

import contextlib
import ssl
import threading

import psutil
import pytest
import trustme

from tests.support import messages as m
from tests.support.rig import Rig
from tests.support.sidecar import COMMAND, eventually
from tests.support.wire import Client, Upstream, http_request, succeed


@pytest.fixture
def tls(tmp_path):
    """The sidecar's flags, and a client's context."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    trusting = ssl.create_default_context()
    authority.configure_trust(trusting)
    return ("--tls-cert", tmp_path / "cert.pem"), trusting


@pytest.mark.parametrize("is_tls", [False, True], ids=["plain", "TLS"])
def test_silent_connections_lock_nobody_out(start_sidecar, tls, is_tls):
    flags, trusting = tls if is_tls else ((), None)
    few_descriptors = ("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *COMMAND)
    with Upstream() as upstream, contextlib.ExitStack() as clients:
        sidecar = start_sidecar("--upstream", upstream.url, *flags, command=few_descriptors)
        old = clients.enter_context(Client(sidecar.port, trusting))
        assert old.request(m.call()).status == 200
        for port in (sidecar.port, int(sidecar.admin_url.rpartition(":")[2])):
            silent = [clients.enter_context(Client(port)) for _ in range(300)]
            assert silent[0].is_closed_by_peer()
        assert old.request(m.call()).status == 200
        assert clients.enter_context(Client(sidecar.port, trusting)).request(m.call()).status == 200
        assert sidecar.metric("mcp_sidecar_refused_total", limit="max_connections") > 200


def test_the_idlest_client_makes_room_and_a_running_call_never_does(tmp_path):
    release = threading.Event()
    with Rig("--max-connections=3", data_dir=tmp_path) as rig:
        rig.serve(lambda request, peer: (request.json["id"] == "slow" and release.wait(), succeed(request, peer)))
        running = rig.client().send(http_request(m.call(id="slow")))
        idlest, other = rig.client(), rig.client()
        assert [client.request(m.call()).status for client in (idlest, other)] == [200, 200]
        assert rig.client().request(m.call()).status == 200
        assert idlest.is_closed_by_peer()
        assert other.request(m.call()).status == 200
        release.set()
        assert running.response().status == 200


def test_an_idle_tls_connection_keeps_nothing_of_its_last_large_call(start_sidecar, tls):
    flags, trusting = tls
    call, reply = m.call(arguments={"text": "x" * 300_000}), m.text_result("y" * 300_000)
    with Upstream(lambda _, peer: peer.reply(reply)) as upstream, contextlib.ExitStack() as clients:
        sidecar = start_sidecar("--upstream", upstream.url, *flags)

        def resident_after(count):
            for _ in range(count):
                assert clients.enter_context(Client(sidecar.port, trusting)).request(call).json == reply
            eventually(lambda: sidecar.metric("mcp_sidecar_buffered_bytes") == 0)
            return psutil.Process(sidecar.process.pid).memory_info().rss

        before = resident_after(20)
        each = (resident_after(100) - before) / 100
    print(f"{each / 1024:.0f} KiB a connection")
    assert each < 128 * 1024


def test_a_tls_handshake_that_stalls_is_ended(start_sidecar, tls):
    with Upstream() as upstream:
        sidecar = start_sidecar("--upstream", upstream.url, "--header-timeout=200ms", *tls[0])
        with Client(sidecar.port) as client:
            assert client.send(b"\x16\x03\x01").is_closed_by_peer()


def test_unfinished_heads_and_pipelined_requests_count_against_the_budget(tmp_path):
    with Rig("--max-buffered=1MiB", data_dir=tmp_path) as rig:
        rig.serve(lambda _, peer: peer.wait_until_closed())
        stalled = rig.client().send(b"POST /mcp HTTP/1.1\r\nX-Long: " + b"a" * 60_000)
        eventually(lambda: rig.sidecar.metric("mcp_sidecar_buffered_bytes") >= 60_000)
        stalled.close()
        eventually(lambda: rig.sidecar.metric("mcp_sidecar_buffered_bytes") == 0)
        rig.client().send(http_request(method="GET") * 1500)
        eventually(lambda: rig.sidecar.metric("mcp_sidecar_refused_total", limit="max_buffered"))
        assert rig.sidecar.metric("mcp_sidecar_buffered_bytes") < 1 << 20
        rig.serve(succeed)
        assert rig.post(m.call()).status == 200
