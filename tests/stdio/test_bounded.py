"""The bridge's clients cannot make it hoard processes or memory."""

import socket

import psutil
import pytest

from tests.stdio.test_bridge import ACCEPT, CHILD, mirrored, open_stateless, seen, session, stateless
from tests.support import messages as m
from tests.support.sidecar import Sidecar, eventually
from tests.support.wire import http_request, post


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    flags = ("--max-buffered=32MiB", "--drain-timeout=1s", *CHILD)
    with Sidecar(*flags, data_dir=tmp_path_factory.mktemp("data")) as running:
        yield running


def test_children_that_are_slow_to_end_are_capped_too(start_sidecar):
    sidecar = start_sidecar("--max-children=1", *CHILD, "stubborn")
    for _ in range(2):
        assert post(sidecar.port, headers=session(sidecar), method="DELETE").status == 200
    children = psutil.Process(sidecar.process.pid).children()
    assert post(sidecar.port, m.initialize(), ACCEPT).status == 503
    for child in children:
        child.kill()


def test_unread_replies_stay_within_the_budget(sidecar):
    call = m.call("flood", arguments={"size": 12 << 20})
    with socket.socket() as first, socket.socket() as second, socket.socket() as third:
        for reader in (first, second, third):
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect(("127.0.0.1", sidecar.port))
            reader.sendall(http_request(call, mirrored(call)))
        eventually(lambda: sidecar.metric("mcp_sidecar_refused_total", limit="max_buffered"))
        with open_stateless(sidecar, call) as prompt_reader:
            assert len(prompt_reader.response().body) > 12 << 20


def test_the_unread_input_of_all_children_together_stays_within_the_budget(sidecar):
    sessions, note = [session(sidecar) for _ in range(2)], m.notification("note", text="x" * (6 << 20))
    children = [psutil.Process(seen(post(sidecar.port, m.old_call(), each))["pid"]) for each in sessions]
    for child in children:
        child.suspend()
    statuses = []
    for each in sessions * 3:
        statuses.append(post(sidecar.port, note, each).status)
        eventually(lambda: sidecar.metric("mcp_sidecar_buffered_bytes") < (7 << 20) * statuses.count(202))
    assert sidecar.metric("mcp_sidecar_buffered_bytes") > 8 << 20
    for child in children:
        child.kill()
    assert statuses == [202, 202, 503, 503, 503, 503]
    eventually(lambda: sidecar.metric("mcp_sidecar_buffered_bytes") == 0)


def test_notifications_for_a_busy_shared_child_are_not_buffered_without_limit(sidecar):
    child = psutil.Process(seen(stateless(sidecar, m.call()))["pid"])
    note = m.notification("note", text="x" * (4 << 20), _meta=m.envelope())
    child.suspend()
    statuses = [stateless(sidecar, note).status for _ in range(12)]
    child.resume()
    assert (statuses[0], statuses[-1]) == (202, 503)
    assert statuses.count(202) * (4 << 20) <= 16 << 20
    eventually(lambda: sidecar.metric("mcp_sidecar_buffered_bytes") == 0)
    assert stateless(sidecar, m.call()).status == 200


def test_orphans_are_reaped_while_the_child_lives(sidecar):
    orphan = seen(stateless(sidecar, m.call("orphan")))["orphan"]
    eventually(lambda: not psutil.pid_exists(orphan))


def test_the_members_of_an_odd_batch_reach_the_child_as_they_were_spelled(sidecar):
    odd = b'[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"n":NaN}}}]'
    assert b'{"n": NaN}' in post(sidecar.port, odd, session(sidecar)).body
