"""A sender is not trusted, and nobody gets in by default."""

import contextlib
import gzip
import json
import os
import socket
import ssl
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import pytest
import trustme

from mcp_sidecar.model.errors import UsageError
from tests.audit.records import BAD_INPUT, command
from tests.hub_quick.running import Sealer
from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli
from tests.support.wire import Client, Upstream, http_request, post


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (("--listen", "0.0.0.0:0"), "set --hub-token"),
        (("--console", "0.0.0.0:0"), "set --console-token"),
        (("--hub-token", "shop=same", "--console-token", "same"), "make them differ"),
        (("--hub-token", "weather="), "is a variable unset"),
        (("--database-url", "hub:hunter2@nowhere"), "expected postgresql://"),
    ],
)
def test_an_unsafe_or_wrong_start_is_refused(tmp_path, flags, remedy):
    result = run_cli(
        "hub", "--listen", "0", "--console", "0", "--admin", "0", "--data-dir", tmp_path, *flags, timeout=30
    )
    assert (result.returncode, remedy in result.stderr, "hunter2" in result.stderr) == (2, True, False), result.stderr


def test_a_token_only_appends_and_only_for_its_server(start_hub):
    hub = start_hub("--console-token", "reader", env={"MCP_SIDECAR_HUB_TOKEN": "shop=c2hvcA==,YW55IA=="})
    shop, billing = Sealer().calls().lines, Sealer("two", "billing").calls().lines
    assert [hub.post(shop, headers=headers)[0] for headers in ({}, bearer("reader"), bearer(""))] == [401] * 3
    assert hub.post(billing, "billing", bearer("c2hvcA=="))[0] == 403
    _, receipt = hub.post(shop + billing, "shop", bearer("c2hvcA=="))
    assert (receipt["stored"], receipt["refused"]) == (2, 2)
    assert hub.post(billing, "billing", bearer("YW55IA=="))[1]["stored"] == 2
    for path in ("status", "events", "hub/keys", "hub/instances", "hub/statements", "hub/export"):
        for url, status in ((hub.console_url, 401), (hub.url, 400)):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                urllib.request.urlopen(urllib.request.Request(f"{url}/api/{path}", headers=bearer("YW55IA==")))
            with refusal.value:
                assert refusal.value.code == status
    assert len(hub.lines("--console-token", "reader")) == 4


def test_a_bad_batch_is_refused_with_its_reason(start_hub):
    hub = start_hub()
    lines = b"\n".join(Sealer().calls().lines)
    zipped = {"Content-Encoding": "gzip"}
    for body, headers, status, reason in (
        (lines, {"Host": "evil.example"}, 403, "Host is not allowed"),
        (lines, {"Content-Type": "text/plain"}, 415, "application/x-ndjson"),
        (lines, {"Content-Encoding": "br"}, 415, "zstd"),
        (b"", {"Content-Length": str(2**40)}, 413, "at most 4 MiB"),
        (iter([bytes(2**20)] * 5), {}, 413, "at most 4 MiB"),
        (gzip.compress(bytes(2**26)), zipped, 413, "4 MiB when decompressed"),
        (gzip.compress(lines)[:-20], zipped, 400, "not one whole gzip frame"),
        (lines, {"Content-Encoding": "zstd"}, 400, "not valid zstd"),
        (b"\n" * 10_001, {}, 413, "10,000 lines"),
    ):
        answered, answer = hub.post(body, headers=headers)
        assert (answered, reason in answer["error"]) == (status, True), answer
    assert hub.post(lines, server="")[0] == 400
    assert hub.post(gzip.compress(lines), headers=zipped)[1]["stored"] == 2
    with pytest.raises(UsageError, match="--listen address"):
        command("hub", "import", "-", "--hub", hub.console_url, stdin=lines)


def test_a_server_that_hogs_the_port_keeps_no_other_out(start_hub):
    hub = start_hub()
    head = "POST /v1/records?server=hog HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-ndjson\r\n"
    stalled = [socket.create_connection(("127.0.0.1", hub.port)) for _ in range(4)]
    for connection in stalled:
        connection.sendall(f"{head}Content-Length: {4 * 2**20}\r\n\r\n".encode())
    eventually(lambda: hub.post(b"", "hog")[0] == 429)
    assert hub.send(Sealer().calls().lines) == (2, 0, 0)
    for connection in stalled:
        connection.close()
    eventually(lambda: hub.post(b"", "hog")[0] == 200)


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


@pytest.mark.parametrize("port", ["url", "console_url", "admin_url"])
def test_idle_connections_keep_nobody_out(start_hub, port):
    hub = start_hub("--max-connections", "16")
    lines = b"\n".join(Sealer().calls().lines)
    request = http_request(lines, {"Content-Type": "application/x-ndjson"}, target="/v1/records?server=shop")
    with contextlib.ExitStack() as held:
        known, slow = (held.enter_context(Client(hub.port)) for _ in range(2))
        slow.send(request[:-10])
        assert known.send(request).response().status == 200
        address = ("127.0.0.1", urlsplit(getattr(hub, port)).port)
        idle = [held.enter_context(socket.create_connection(address)) for _ in range(100)]
        eventually(lambda: sum(map(is_closed, idle)) >= 100 - 16, timeout=8)  # sooner than any of them times out

        assert slow.send(request[-10:]).response().status == 200
        assert known.send(request).response().status == 200
        assert hub.send(Sealer("two").calls().lines) == (2, 0, 0)
        assert len(hub.lines()) == 4
        assert hub.metric("mcp_sidecar_hub_records_total", result="stored") == 4


def test_a_stranger_gets_one_request_on_a_connection(start_hub):
    hub = start_hub("--hub-token", "writer")
    for target, status in (("/v1/records?server=shop", 401), ("/elsewhere", 405)):
        with Client(hub.port) as client:
            assert client.send(http_request(target=target)).response().status == status
            eventually(lambda: is_closed(client.socket), timeout=8)


def test_a_line_that_json_readers_differ_on_is_refused(start_hub):
    hub = start_hub()
    *_, line = Sealer().calls(1, BAD_INPUT | {"violations": [{"path": "a", "keyword": "type"}]}).lines
    for old, new, reason in (
        (b'{"schema"', b'{"server":"billing","schema"', "a member twice"),
        (b'{"schema"', b'{"serv\\u0065r":"billing","schema"', "a member twice"),
        (b'"seq"', b'"arguments":{"a":1,"a":2},"seq"', "a member twice"),
        (b'"seq"', b'"Server":"billing","seq"', "`server` in other capitals"),
        (b'"seq"', b'"\\u017fubject":"alice","seq"', "`subject` in other capitals"),
        (b'"path"', b'"PATH":"b","path"', "`path` in other capitals"),
    ):
        _, receipt = hub.post(line.replace(old, new))
        assert (receipt["stored"], reason in receipt["refusals"][0]["reason"]) == (0, True), receipt
    # A log collector may reorder a line and add to it, and two arguments may differ by a capital.
    added = {"Pod": "shop-1", "arguments": {"server": "integer", "Server": "integer"}}
    assert hub.send([json.dumps(json.loads(line) | added, sort_keys=True).encode()]) == (1, 0, 0)


def test_a_flood_costs_only_its_own_history(start_hub, tmp_path):
    hub = start_hub("--retention-size", "2MiB", "--checkpoint-interval", "100ms")
    quiet, flood = Sealer().calls(5), Sealer("two", "flood")
    hub.send(quiet.lines)
    for _ in range(12):
        for _ in range(50):
            flood.emit("request.finished", error_text=os.urandom(4000).hex())
        hub.send(flood.lines[-50:], "flood")
        hub.run("hub", "checkpoints")
    eventually(lambda: '"reason":"size"' in "".join(hub.stdout))
    assert hub.lines("--server", "shop") == quiet.lines
    kept = hub.lines("--server", "flood")
    assert 100 < len(kept) < 550
    assert kept == flood.lines[-len(kept) :]
    key = hub.save_public_key(tmp_path / "hub.pub")
    assert hub.answer("audit", "verify", "--public-key", key)["problems"] == []


def test_a_flood_that_compresses_well_is_charged_for_its_rows(start_hub):
    hub = start_hub("--retention-size", "2MiB", "--checkpoint-interval", "100ms")
    quiet, flood = Sealer().calls(300), Sealer("two", "flood")
    hub.send(quiet.lines)
    for _ in range(6):
        for _ in range(50):
            flood.emit("request.finished", client="x" * 8000)
        hub.send(flood.lines[-50:], "flood")
        hub.run("hub", "checkpoints")
    eventually(lambda: '"reason":"size"' in "".join(hub.stdout))
    assert len(hub.lines("--server", "shop")) == 600


def test_one_record_cannot_fill_the_reports(start_hub, tmp_path):
    hub = start_hub()
    violations = [{"path": "a", "keyword": "type"}] * 1000
    flood = Sealer().calls(1, BAD_INPUT | {"violations": violations, "client": "x" * 50_000})
    assert hub.send(flood.lines) == (2, 0, 0)
    assert sum(path.stat().st_size for path in tmp_path.glob("hub/hub.db*")) < 5_000_000
    hub.wait_for_log("no report can count it")


def test_no_record_that_is_taken_can_break_the_reading_of_others(start_hub, tmp_path):
    hub = start_hub()
    hub.send(Sealer().calls().lines)
    values = [b"1e999", *(b"[" * depth + b"]" * depth for depth in (50, *range(940, 1000))), b'"%s"' % (b"[" * 999)]
    lines = Sealer("two", "odd").calls(len(values)).lines
    stored, _, refused = hub.send(
        [b'{"x":%s,%s' % (x, line[1:]) for x, line in zip(values, lines, strict=False)], "odd"
    )
    assert len(hub.lines()) == 2 + stored
    assert len(hub.lines("--format", "csv")) == 3 + stored
    assert len(hub.run("events", "--json").stdout.splitlines()) == 2 + stored
    assert (stored, refused) == (3, 60)


def test_a_token_in_base64_is_not_taken_for_a_server_without_one(start_hub):
    token = "q83vEjRWeJq83vEjRWeJq83vEjRWeJq83vEjRW+/q80="  # as from `openssl rand -base64 32`
    assert start_hub("--hub-token", token).post(b"", headers=bearer(token))[0] == 200


def test_both_ports_serve_tls(start_hub, start_sidecar, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "hub.pem")
    hub = start_hub("--tls-cert", tmp_path / "hub.pem", "--hub-token", "writer")
    with Upstream() as upstream:
        flags = ("--upstream", upstream.url, "--hub", hub.url, "--hub-token", "writer")
        wary = start_sidecar(*flags, "--hub-flush-timeout", "1ms", data_dir=tmp_path / "wary")
        wary.wait_for_log("CERTIFICATE_VERIFY_FAILED")
        sidecar = start_sidecar(*flags, "--hub-ca", tmp_path / "ca.pem")
        post(sidecar.port, m.call())
        sidecar.stop()
    export = run_cli("audit", "export", "--from", hub.console_url, env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
    assert export.stdout == "".join(sidecar.stdout)
    trusting = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with urllib.request.urlopen(f"{hub.console_url}/api/hub/instances", context=trusting) as response:
        assert [each["state"] for each in json.load(response)] == ["stopped"]


def test_options_before_a_subcommand_are_refused_and_not_ignored():
    with pytest.raises(UsageError, match="put the options after `hub instances`"):
        command("hub", "--console-token", "secret", "instances")


def test_a_hub_that_is_down_is_said_to_be():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match=r"\(Connection refused\): is that a running hub's --console\?"):
            command("hub", "instances", "--from", bound.getsockname()[1])
