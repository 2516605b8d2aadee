"""`mcp-sidecar run -- COMMAND`."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import messages as m
from tests.support.sidecar import Sidecar, eventually
from tests.support.wire import Client, http_request, post

CHILD = ("--", sys.executable, str(Path(__file__).with_name("child.py")))
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    with Sidecar("--drain-timeout=1s", *CHILD, data_dir=tmp_path_factory.mktemp("data")) as sidecar:
        yield sidecar


def mirrored(message):
    return ACCEPT | {
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": message["method"],
        "Mcp-Name": message["params"].get("name"),
    }


def stateless(sidecar, message, headers=None):
    return post(sidecar.port, message, mirrored(message) | (headers or {}))


def open_stateless(sidecar, message):
    return Client(sidecar.port).send(http_request(message, mirrored(message)))


def session(sidecar):
    return ACCEPT | {"Mcp-Session-Id": post(sidecar.port, m.initialize(), ACCEPT).headers["mcp-session-id"]}


def seen(response):
    return response.json["result"]["structuredContent"]


def test_handshake_clients_get_a_child_each_and_see_only_their_own(bridge):
    first, second = session(bridge), session(bridge)
    with Client(bridge.port) as listener:
        listener.send(http_request(b"", first, "GET")).head()
        pids = [seen(post(bridge.port, m.old_call(), each))["pid"] for each in (first, second)]
        assert pids[0] != pids[1]
        assert b"list_changed" in post(bridge.port, m.old_call("announce"), second).body
        post(bridge.port, m.old_call("announce"), first)
        assert post(bridge.port, b"", first, method="DELETE").status == 200
        assert listener.rest().count(b"list_changed") == 1
    eventually(lambda: not psutil.pid_exists(pids[0]))
    assert [post(bridge.port, m.old_call(), each).status for each in (first, second, ACCEPT)] == [404, 200, 400]


def test_a_question_a_batch_and_a_cancellation_in_a_session(bridge):
    headers = session(bridge)
    with Client(bridge.port) as client:
        client.send(http_request(m.old_call("ask"), headers)).head()
        assert post(bridge.port, m.result(client.event()["id"], action="accept"), headers).status == 202
        assert (client.event()["id"], client.rest()) == (1, b"")
        assert bridge.wait_for("tool.finished", tool="ask")[0]["rounds"] == 1

        batch = json.dumps([m.old_call(id=1), m.old_call(id=1), m.notification("notifications/initialized")], indent=2)
        assert [answer["id"] for answer in client.request(batch.encode(), headers).json] == [1, 1]

        client.send(http_request(m.old_call("hang", "c"), headers))
        bridge.wait_for("tool.started", rpc_id="c")
        post(bridge.port, m.notification("notifications/cancelled", requestId="c"), headers)
        assert client.response().body == b""
        assert bridge.wait_for("tool.finished", rpc_id="c")[0]["reason"] == "client_cancelled"


def test_stateless_clients_share_a_child_and_keep_their_ids_and_tokens(bridge):
    clients = [
        open_stateless(bridge, m.call("progress", "same", {"n": n}, meta={"progressToken": "p"})) for n in range(3)
    ]
    pids = set()
    for n, client in enumerate(clients):
        with client:
            client.head()
            progress, answer = client.event(), client.event()
            assert (progress["params"], answer["id"], client.rest()) == (
                {"progressToken": "p", "progress": n},
                "same",
                b"",
            )
            pids.add(answer["result"]["structuredContent"]["pid"])
    assert len(pids) == 1


def test_a_subscription_gets_its_own_id_back_and_a_disconnect_cancels_it(bridge):
    with open_stateless(bridge, m.stateless("subscriptions/listen", "mine")) as client:
        eventually(lambda: "subscriptions/listen" in seen(stateless(bridge, m.call()))["methods"])
        stateless(bridge, m.call("announce"))
        client.head()
        assert client.event()["params"]["_meta"] == {"io.modelcontextprotocol/subscriptionId": "mine"}
        meddling = m.notification("notifications/cancelled", requestId=1, _meta=m.envelope())
        assert stateless(bridge, meddling).status == 202
        assert "notifications/cancelled" not in seen(stateless(bridge, m.call()))["methods"]
    eventually(lambda: "notifications/cancelled" in seen(stateless(bridge, m.call()))["methods"])


@pytest.mark.parametrize(
    ("message", "headers", "status", "code"),
    [
        (m.call(), {"Mcp-Name": "other"}, 400, -32020),
        (m.call(), {"Mcp-Method": None}, 400, -32020),
        (m.call(), {"MCP-Protocol-Version": "2025-11-25"}, 400, -32020),
        (m.call(), {"Mcp-Name": "=?base64?c2VhcmNo?="}, 200, None),
        (m.old_call(), {}, 400, -32602),
        (m.stateless("acme/unheard"), {}, 404, -32601),
        (m.call(), {"Host": "rebound.example"}, 403, -32000),
        (m.call(), {"Origin": "https://rebound.example"}, 403, -32000),
        (m.call(), {"Content-Type": "text/plain"}, 415, -32000),
    ],
)
def test_the_http_rules(bridge, message, headers, status, code):
    response = stateless(bridge, message, headers)
    assert (response.status, response.json.get("error", {}).get("code")) == (status, code)


def test_what_is_no_message_reaches_no_child(bridge):
    assert post(bridge.port, b'{"id":1}\n{"id":2}', ACCEPT).json["error"]["code"] == -32700
    assert post(bridge.port, method="GET").status == 405


def test_a_crash_ends_open_calls_and_the_child_starts_again(start_sidecar):
    bridge = start_sidecar(*CHILD)
    before = seen(stateless(bridge, m.call()))["pid"]
    with open_stateless(bridge, m.call("hang")) as waiting:
        bridge.wait_for("tool.started", tool="hang")
        assert stateless(bridge, m.call("crash")).status == waiting.response().status == 502
    assert [event["reason"] for event in bridge.wait_for("tool.finished", 2, outcome="unknown")] == [
        "upstream_reset"
    ] * 2
    after = seen(stateless(bridge, m.call()))["pid"]
    assert (after != before, bridge.metric("mcp_sidecar_child_restarts_total")) == (True, 1)
    bridge.stop()
    assert not psutil.pid_exists(after)


@pytest.mark.parametrize("mode", ["old", "brittle"])
def test_a_newer_client_can_fall_back_on_an_older_child(start_sidecar, mode):
    bridge = start_sidecar(*CHILD, mode)
    response = stateless(bridge, m.stateless("server/discover"))
    assert response.status == 400
    assert response.json["error"]["code"] not in (-32020, -32021, -32022, -32601)
    assert post(bridge.port, m.old_call(), session(bridge)).status == 200


def test_sessions_are_capped_and_reaped(start_sidecar):
    bridge = start_sidecar("--max-children=1", "--child-idle=2s", *CHILD)
    headers = session(bridge)
    refused = post(bridge.port, m.initialize(), ACCEPT)
    assert (refused.status, "--max-children" in refused.json["error"]["message"]) == (503, True)
    assert bridge.wait_for("session.ended")[0]["reason"] == "idle"
    assert post(bridge.port, m.old_call(), headers).status == 404
    assert post(bridge.port, m.old_call(), session(bridge)).status == 200
