"""Secrets planted in every place that a request or a reply can hold one reach no output."""

import base64
import contextlib
import http.client
import json
import os
import socket
import sys
import urllib.request
from urllib.parse import urlsplit

import pytest

from tests.identity.issuer import AUDIENCE, ISSUER, Issuer, Key
from tests.redaction import indiscreet_server
from tests.redaction.samples import noise, unsigned_jwt
from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import eventually, run_cli

REQUEST_ID = "0b0e7c1e-5b0a-4b53-9d43-6a1f6f0c1a11"
COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"


class Planted(dict):
    """A secret for each place, so that a leak names its source.

    An `opaque` one has no format to know it by. A `plain` one is an ordinary value, which only `shape` withholds.
    """

    def __call__(self, place):
        return self.setdefault(place, noise(24) if place.startswith(("opaque", "plain")) else "ghp_" + noise(36))

    def leaks(self, outputs, mode):
        return sorted(
            (place, output)
            for place, secret in self.items()
            for output, data in outputs.items()
            if secret[-20:].encode() in data and (mode == "shape" or not place.startswith("plain"))
        )


def post(sidecar, method, params, headers, target="/mcp", rpc_id=1):
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | ({"id": rpc_id} if rpc_id else {}))
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", sidecar.port, timeout=30)) as connection:
        connection.request("POST", target, body, usual | headers)
        response = connection.getresponse()
        return response, response.read().decode()


def outputs_of(sidecar, collector):
    """Stops the sidecar, so that nothing is still on its way."""
    request = urllib.request.Request(f"{sidecar.admin_url}/metrics", headers={"Accept": "application/openmetrics-text"})
    with urllib.request.urlopen(request) as response:
        outputs = {"metrics": response.read()}
    assert sidecar.stop() == 0
    assert collector.spans() and collector.logs()
    outputs |= {"stdout": "".join(sidecar.stdout).encode(), "stderr": "".join(sidecar.stderr).encode()}
    outputs |= {"otlp": b"".join(collector.raw)}
    outputs |= {path.name: path.read_bytes() for path in sidecar.data_dir.rglob("*") if path.is_file()}
    for form in ("jsonl", "csv"):
        export = run_cli("audit", "export", "--format", form, "--data-dir", sidecar.data_dir)
        assert "tool.finished" in export.stdout, export.stderr
        outputs[f"{form} export"] = (export.stdout + export.stderr).encode()
    return outputs


def converse(sidecar, secret):
    """Every kind of exchange, with a secret wherever one fits. Returns the replies."""
    target = f"/mcp/{secret('path')}?v={secret('opaque query')}&access_token={secret('opaque query token')}"
    headers = {
        "Authorization": f"Bearer {secret('opaque bearer')}",
        "Cookie": f"a={secret('opaque cookie')}; b={secret('opaque second cookie')}",
        "X-Api-Key": secret("opaque api key"),
        "X-Custom": secret("custom header"),
        "User-Agent": secret("user agent"),
        "X-Request-Id": secret("request id"),
        "X-Run-Id": secret("opaque cookie"),
        "traceparent": f"00-{'1' * 32}-{'2' * 16}-01",
        "tracestate": f"a={secret('tracestate')},b={secret('opaque bearer')}",
    }
    client = {"name": secret("client name"), "version": secret("opaque api key")}
    capabilities = {secret("client capability"): {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": client,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
        "baggage": f"gen_ai.conversation.id={secret('baggage')}",
        "progressToken": secret("opaque progress token"),
    }
    arguments = {
        "note": f"{secret('plain argument')} {secret('argument')} {secret('opaque bearer')} at {COMMIT}",
        "password": secret("opaque argument by key"),
        "word": secret("opaque argument by schema"),
        "ages": {secret("plain map key"): 36},
        "url": f"https://ada:{secret('opaque url password')}@example.org/?q={secret('opaque url query')}",
        "json": json.dumps({"secret": secret("opaque in json")}),
        secret("argument name"): 1,
        secret("opaque query"): 2,
    }
    replies = []

    def send(method, params, more=None, modern=True, **options):
        params = params | ({"_meta": meta} if modern else {})
        options = {"rpc_id": secret("rpc id")} | options
        replies.append(post(sidecar, method, params, headers | (more or {}), target, **options)[1])

    send("server/discover", {})
    send("tools/list", {})
    send("tools/list", {})
    for name in ("ok", "fail", "crash", "refuse", "reset", secret("tool name"), secret("opaque bearer")):
        send("tools/call", {"name": name, "arguments": arguments if len(name) < 7 and name != "reset" else {}})
    send("tools/call", {"name": secret("listed tool"), "arguments": {secret("schema property"): 1}})
    send("tools/call", {"name": "fail", "arguments": arguments | {"odd": [float("nan"), "\ud800"]}})
    send("tools/call", {"name": "fail", "arguments": arguments | {"ages": {secret("plain map key"): "no number"}}})

    answers = {"inputResponses": {secret("opaque input key"): {"content": {"a": secret("opaque answer")}}}}
    send("tools/call", {"name": "ask", "arguments": arguments})
    send(
        "tools/call", {"name": "ask", "arguments": arguments, "requestState": secret("opaque request state")} | answers
    )
    send("tools/call", {"name": "slow", "arguments": arguments})
    task = {"taskId": secret("opaque task id")}
    for method, params in (("tasks/get", task), ("tasks/update", task | answers), ("tasks/get", task)):
        send(method, params, {"Mcp-Name": task["taskId"]}, rpc_id=f"poll-{task['taskId']}")

    send(secret("method"), {})
    send("prompts/get", {"name": secret("prompt name"), "arguments": {"a": secret("prompt argument")}})
    send("resources/read", {"uri": f"db://ada:{secret('opaque uri password')}@h/{secret('plain uri')}/{secret('uri')}"})
    basic = base64.b64encode(f"ada:{secret('opaque basic password')}".encode()).decode()
    secret["opaque basic"] = basic
    claims = {
        "sub": secret("subject"),
        "tenant": secret("tenant"),
        "scope": secret("scope"),
        "x": secret("opaque claim"),
    }
    token = secret["opaque jwt"] = unsigned_jwt(claims)
    for authorization in (f"Basic {basic}", f"Bearer {token}"):
        more = {"Authorization": authorization, "X-Request-Id": REQUEST_ID, "tracestate": "a=1"}
        send("tools/call", {"name": "fail", "arguments": {"note": secret("argument")}}, more)

    hello = {"protocolVersion": secret("protocol version"), "clientInfo": client, "capabilities": capabilities}
    send("initialize", hello, modern=False)
    session = {"Mcp-Session-Id": secret("opaque session id"), "MCP-Protocol-Version": secret("version header")}
    send("notifications/cancelled", {"requestId": 9, "reason": secret("cancel reason")}, session, False, rpc_id=None)
    send("tools/call", {"name": "fail", "arguments": arguments}, session, modern=False)
    return "".join(replies)


def send_broken_requests(sidecar, secret):
    for request in (
        f"GET /?a={secret('opaque bad line')} HTTP/9.x\r\n\r\n",
        f"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization : {secret('opaque bad header')}\r\n\r\n",
        f"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: {secret('opaque huge header') * 4000}\r\n\r\n",
    ):
        for url in (sidecar.url, sidecar.admin_url, sidecar.console_url):
            address = ("127.0.0.1", urlsplit(url).port)
            with socket.create_connection(address, 30) as connection, contextlib.suppress(ConnectionError):
                connection.sendall(request.encode())
                connection.recv(4096)


@pytest.mark.parametrize("mode", ["shape", "errors", "all"])
def test_no_planted_secret_reaches_an_output(start_sidecar, mode):
    secret = Planted()
    with indiscreet_server.Server(secret) as server, OtlpReceiver() as collector:
        sidecar = start_sidecar("--upstream", server.url, "--capture", mode, env=collector.env)
        replies = converse(sidecar, secret)
        traffic = replies + "".join(server.heard)
        forwarded = {place for place, value in secret.items() if value in traffic}
        send_broken_requests(sidecar, secret)
        sidecar.wait_for("task.finished")
        assert sidecar.metric("mcp_sidecar_redactions_total", rule="credential") > 0
        assert sidecar.metric("mcp_sidecar_redactions_total", rule="error") == 0
        outputs = outputs_of(sidecar, collector)

    assert secret.leaks(outputs, mode) == []
    assert {"opaque bearer", "opaque query", "opaque argument by key", "result", "opaque task id"} <= forwarded
    assert sidecar.events("tool.changed") and sidecar.events("tool.resumed") and sidecar.events("task.input")
    assert any(event.get("violations") for event in sidecar.events("tool.rejected"))
    assert len(sidecar.events("tool.started", request_id=REQUEST_ID)) == 2
    for tool, captured in (("ok", mode == "all"), ("fail", mode != "shape")):
        event = sidecar.events("tool.finished", tool=tool)[0]
        assert event["arguments"]["ages"] == "object(1)"
        assert (COMMIT in json.dumps(event), secret["plain result"] in json.dumps(event)) == (captured, captured)


def test_a_childs_own_secrets_reach_no_output(start_sidecar):
    secret = Planted()
    command = (sys.executable, indiscreet_server.__file__, "--api-key", secret("opaque argument"))
    env = {"SERVICE_TOKEN": secret("opaque variable"), "FOUND_ON_DISK": secret("token")}
    with OtlpReceiver() as collector:
        sidecar = start_sidecar("--capture", "all", "--", *command, env=collector.env | env)
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
        session = {"Mcp-Session-Id": post(sidecar, "initialize", hello, {})[0].headers["Mcp-Session-Id"]}
        secret["opaque session id"] = session["Mcp-Session-Id"]
        post(sidecar, "notifications/initialized", {}, session, rpc_id=None)
        assert secret["opaque variable"] in post(sidecar, "tools/call", {"name": "fail"}, session, rpc_id=2)[1]
        assert sidecar.wait_for("tool.finished")[0]["error_text"].startswith("failed with [redacted:")
        eventually(lambda: "log [redacted:" in "".join(sidecar.stderr))
        outputs = outputs_of(sidecar, collector)
    assert b"banner [redacted:" in outputs["stderr"]
    assert secret.leaks(outputs, "all") == []


def test_callers_are_named_verified_and_never_blocked(start_sidecar):
    with Issuer() as issuer, indiscreet_server.Server(Planted()) as server, OtlpReceiver() as collector:
        verifying = ("--jwks-url", issuer.url, "--jwt-issuer", ISSUER, "--jwt-audience", AUDIENCE)
        naming = ("--subject", "pseudonym", "--subject-header", "X-User")
        sidecar = start_sidecar("--upstream", server.url, *verifying, *naming, env=collector.env)

        def recorded(token, **more):
            request_id = os.urandom(16).hex()
            headers = {"Authorization": f"Bearer {token}", "Cookie": "org=acme-corp", "X-Request-Id": request_id}
            assert post(sidecar, "tools/call", {"name": "ok"}, headers | more)[0].status == 200
            started, finished = (
                [event.get(field) for field in ("identity", "subject", "tenant", "scopes")]
                for event in sidecar.wait_for(count=2, request_id=request_id, method="tools/call")
                if event["event"].startswith("tool.")
            )
            assert started == finished
            return started

        claims = {"sub": "ada@example.org", "tenant_id": "acme-corp", "scope": "read write"}
        _, ada, *rest = eventually(lambda: (seen := recorded(issuer.key.sign(**claims)))[0] == "verified" and seen)
        assert ada.startswith("anon:") and rest == ["acme-corp", ["read", "write"]]
        assert recorded(Key(issuer.key.kid).sign(**claims)) == ["claimed", ada, *rest]
        assert recorded("opaque-token", **{"X-User": "ada@example.org"}) == ["header", ada, None, None]
        assert recorded("opaque-token")[1].startswith("key:")
        outputs = outputs_of(sidecar, collector)
    assert [name for name, data in outputs.items() if b"ada@example.org" in data] == []
