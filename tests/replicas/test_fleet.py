"""Three sidecars and a Valkey tell the same story as one sidecar."""

import contextlib
import hashlib
import itertools
import json
import re
import signal
import sqlite3
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli
from tests.support.valkey import Valkey
from tests.support.wire import Upstream, post

TOKEN = "opaque-token-0123456789"
COUNTERS = ("tool_started", "tool_finished", "tool_input_required", "task_created", "task_input", "task_finished")


class Server:
    """Stateless, but for its tasks: they ask for input until they get it."""

    def __init__(self):
        self.answered, self.tools = set(), [m.tool()]

    def __call__(self, request, peer):
        method, params = request.json["method"], request.json["params"]
        if method == "tools/list":
            peer.reply(m.result(tools=self.tools))
        elif method == "tasks/update":
            self.answered.add(params["taskId"])
            peer.reply(m.result())
        elif method == "tasks/get":
            done = params["taskId"] in self.answered
            peer.reply(
                m.task_status(params["taskId"], "completed" if done else "input_required", asks=() if done else ["k"])
            )
        elif params["name"] == "task":
            peer.reply(m.task_created(f"secret-task-{params['arguments']['n']}"))
        elif params["name"] == "ask" and params.get("requestState") != "secret-state-2":
            peer.reply(m.input_required(state="secret-state-2" if "requestState" in params else "secret-state-1"))
        else:
            peer.reply(m.text_result())


def saved_calls(valkey):
    return [json.loads(valkey.client.get(key)) for key in valkey.client.keys("*:call:*")]


def waiting(count):
    return lambda calls: sum(call.get("state") == "input_required" for call in calls) == count


class Fleet:
    def __init__(self, sidecars, valkey):
        self._valkey = valkey
        self.all, self.live, self._turns = sidecars, list(sidecars), itertools.count()

    def post(self, message):
        sidecar = self.live[next(self._turns) % len(self.live)]
        response = post(sidecar.port, message, {"Authorization": f"Bearer {TOKEN}"})
        assert response.status == 200
        return response.headers["server-timing"].split("-")[1]

    def ask(self, n):
        sent = [m.call("ask", arguments={"n": n})]
        sent += [m.call("ask", arguments={"n": n}, requestState=f"secret-state-{round}") for round in (1, 2)]
        assert len({self.post(message) for message in sent}) == 1

    def start_task(self, n):
        trace_id = self.post(m.call("task", arguments={"n": n}))
        self.poll(n, trace_id)
        return trace_id

    def poll(self, n, trace_id):
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(self.post, [m.stateless("tasks/get", taskId=f"secret-task-{n}")] * 3)) == {trace_id}

    def finish_task(self, n, trace_id):
        assert (
            self.post(m.stateless("tasks/update", taskId=f"secret-task-{n}", inputResponses=m.answers("k"))) == trace_id
        )
        eventually(lambda: self.count("request.finished", trace_id=trace_id, method="tasks/update"))
        self.wait_until_saved(
            lambda calls: any(c["facts"]["trace_id"] == trace_id and "answered_at" in c for c in calls)
        )
        self.poll(n, trace_id)

    def wait_until_saved(self, is_saved):
        if self._valkey:
            eventually(lambda: is_saved(saved_calls(self._valkey)))

    def count(self, event, **fields):
        return sum(len(sidecar.events(event, **fields)) for sidecar in self.all)

    def chains(self):
        by_call = defaultdict(Counter)
        for event in (event for sidecar in self.all for event in sidecar.events()):
            assert event.get("correlated", True)
            if "call_id" in event:
                by_call[event["trace_id"], event["call_id"]][
                    event["event"], event.get("reason"), event.get("rounds")
                ] += 1
        return Counter(frozenset(chain.items()) for chain in by_call.values())

    def total(self, metric):
        return sum(sidecar.metric(metric) or 0 for sidecar in self.live)


@pytest.fixture
def valkey():
    with Valkey() as running:
        yield running


@pytest.fixture
def fleet_of(start_sidecar, tmp_path, valkey):
    folders = (tmp_path / str(number) for number in itertools.count())
    with Upstream() as upstream:

        def start(count, *flags, server=None):
            upstream.script = server or Server()
            return Fleet(
                [start_sidecar("--upstream", upstream.url, *flags, data_dir=next(folders)) for _ in range(count)],
                valkey if "--redis-url" in flags else None,
            )

        yield start


def traffic(fleet, midway=lambda: None):
    for n in range(6):
        fleet.post(m.call())
        fleet.ask(n)
    tasks = {n: fleet.start_task(n) for n in range(7)}
    midway()
    for n, trace_id in tasks.items():
        fleet.finish_task(n, trace_id)
    eventually(lambda: fleet.count("tool.finished") >= 19 and not fleet.total("mcp_tool_open_calls"))
    for sidecar in fleet.live:
        sidecar.totals = {name: sidecar.metric(f"mcp_{name}_total") or 0 for name in COUNTERS}
        sidecar.stop()
    return fleet.chains(), {name: sum(sidecar.totals[name] for sidecar in fleet.live) for name in COUNTERS}


def test_round_robin_gives_the_same_chains_and_counts(fleet_of, valkey):
    alone = traffic(fleet_of(1))
    assert alone[1] == dict(zip(COUNTERS, (19, 19, 12, 7, 7, 7), strict=True))
    assert traffic(fleet_of(3, "--redis-url", valkey.url)) == alone

    keys = valkey.client.keys()
    assert all(key.startswith(b"mcp-sidecar:1:{127.0.0.1:") and valkey.client.ttl(key) != -1 for key in keys)
    held = b"".join(keys + [valkey.client.get(key) or b"" for key in keys if valkey.client.type(key) == b"string"])
    assert b"trace_id" in held
    assert b"secret-" not in held and TOKEN.encode() not in held


def test_also_when_one_is_killed_while_tasks_wait(fleet_of, valkey):
    alone, fleet = traffic(fleet_of(1)), fleet_of(3, "--redis-url", valkey.url)

    def kill_one():
        eventually(lambda: fleet.count("task.input") == 7 and fleet.count("request.finished") == 21)
        fleet.wait_until_saved(waiting(7))
        fleet.live.pop(0).stop(signal.SIGKILL)

    assert traffic(fleet, kill_one)[0] == alone[0]


def test_a_wait_is_abandoned_once_even_if_its_holder_is_dead(fleet_of, valkey):
    fleet = fleet_of(3, "--redis-url", valkey.url, "--abandon-after=3s")
    for n in range(3):
        fleet.post(m.call("ask", arguments={"n": n}))
    for n in range(3):
        fleet.start_task(n)
    fleet.wait_until_saved(lambda calls: sum(call.get("rounds") == 1 for call in calls) == 6)
    fleet.live.pop(0).stop(signal.SIGKILL)
    eventually(lambda: fleet.count("tool.abandoned") >= 6)
    eventually(lambda: not valkey.client.keys("*:holders") and not fleet.total("mcp_tool_open_calls"))
    for sidecar in fleet.live:
        sidecar.stop()
    assert fleet.count("tool.abandoned") == fleet.count("tool.abandoned", reason="no_input") == 6


def test_without_valkey_traffic_goes_on_and_with_it_back_so_does_correlation(fleet_of, valkey):
    fleet = fleet_of(2, "--redis-url", valkey.url)
    trace_id = fleet.start_task(0)
    fleet.wait_until_saved(waiting(1))
    valkey.stop()
    fleet.post(m.call("ask"))
    fleet.post(m.call("ask", requestState="secret-state-1"))
    eventually(lambda: fleet.total("mcp_sidecar_uncorrelated_total"))
    assert all(eventually(lambda s=s: s.metric("mcp_sidecar_errors_total", component="redis")) for s in fleet.all)
    valkey.start()  # empty
    for sidecar in fleet.all:
        sidecar.wait_for_log("can be reached again")
    fleet.ask(1)
    fleet.finish_task(0, trace_id)
    eventually(lambda: fleet.count("tool.finished", tool="task"))


def test_a_new_pod_notices_a_changed_definition_once(fleet_of, valkey):
    server = Server()
    old = fleet_of(1, "--redis-url", valkey.url, server=server)
    old.post(m.stateless("tools/list"))
    old.all[0].stop()
    server.tools = [m.tool(required=["query", "limit"])]
    new = fleet_of(2, "--redis-url", valkey.url, server=server)
    for _ in new.all:
        new.post(m.stateless("tools/list"))
    for sidecar in new.all:
        sidecar.stop()
    assert new.count("tool.changed") == new.count("tool.changed", breaking=True) == 1


def test_a_retry_sent_to_two_replicas_ends_its_call_once(fleet_of, valkey):
    fleet = fleet_of(2, "--redis-url", valkey.url)
    first, second = fleet.all
    for n in range(4):  # each at another point between two ticks
        retry = m.call("ask", arguments={"n": n}, requestState="secret-state-1")
        post(first.port, m.call("ask", arguments={"n": n}))
        for sidecar in (second, first):
            post(sidecar.port, retry)
    # The server ran the second sending too, and no replica had a call waiting for it, so it is a call of its own.
    eventually(lambda: fleet.count("tool.input_required") == 12)
    assert (fleet.count("tool.resumed"), fleet.count("tool.started")) == (4, 8)


def test_a_call_ends_though_the_replica_that_claimed_it_died(fleet_of, valkey):
    fleet = fleet_of(1, "--redis-url", valkey.url, "--abandon-after=3s")
    fleet.post(m.call("ask"))
    valkey.client.delete(*eventually(lambda: valkey.client.keys("*:key:retry:*")))
    eventually(lambda: fleet.count("tool.abandoned") == 1)


def test_a_task_that_ended_during_an_outage_is_not_brought_back(fleet_of, valkey):
    server = Server()
    fleet = fleet_of(2, "--redis-url", valkey.url, server=server)
    first, second = fleet.all
    poll = m.stateless("tasks/get", taskId="secret-task-0")
    post(first.port, m.call("task", arguments={"n": 0}))
    eventually(lambda: valkey.client.keys("*:key:task:*"))
    first.process.send_signal(signal.SIGSTOP)  # so that it does not let go of the task
    post(second.port, poll)
    eventually(lambda: fleet.count("task.input"))
    valkey.stop()
    first.process.send_signal(signal.SIGCONT)
    for sidecar in fleet.all:
        sidecar.wait_for_log("--redis-url failed")
    post(first.port, poll)
    server.answered.add("secret-task-0")
    post(second.port, poll)
    eventually(lambda: first.events("request.finished") and second.events("tool.finished"))
    first.process.send_signal(signal.SIGSTOP)  # so that it saves last
    valkey.start()
    eventually(lambda: valkey.client.keys("*:call:*"))
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: not fleet.total("mcp_tool_open_calls"))


def test_a_finding_about_a_task_is_told_once(fleet_of, valkey):
    fleet = fleet_of(3, "--redis-url", valkey.url)
    fleet.post(m.call("task", arguments={"n": 0}))
    plain = {"io.modelcontextprotocol/clientCapabilities": m.TASKS}
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(fleet.post, [m.stateless("tasks/get", meta=plain, taskId="secret-task-0")] * 6))
    for sidecar in fleet.all:
        sidecar.stop()
    assert fleet.count("compat.finding") == 1


def test_an_old_pod_does_not_undo_a_change(fleet_of, valkey):
    server = Server()
    fleet = fleet_of(2, "--redis-url", valkey.url, server=server)
    old, new = fleet.all
    post(old.port, m.stateless("tools/list"))
    eventually(lambda: valkey.client.keys("*:tools"))
    server.tools = [m.tool(required=["query", "limit"])]
    post(new.port, m.stateless("tools/list"))
    eventually(lambda: fleet.count("tool.changed"))
    server.tools = [m.tool()]
    post(old.port, m.request("tools/list", _meta={}), {"Mcp-Protocol-Version": "2025-11-25"})
    old.stop()
    assert fleet.count("tool.changed") == 1


def test_after_a_flush_a_call_that_went_on_elsewhere_is_not_called_abandoned(fleet_of, valkey):
    fleet = fleet_of(2, "--redis-url", valkey.url, "--abandon-after=3s")
    first, second = fleet.all
    post(first.port, m.call("ask"))
    fleet.wait_until_saved(waiting(1))
    first.process.send_signal(signal.SIGSTOP)  # so that it does not hear of the retry
    for round in (1, 2):
        post(second.port, m.call("ask", requestState=f"secret-state-{round}"))
    fleet.wait_until_saved(lambda calls: calls[0].get("state") == "ended")
    valkey.client.flushall()
    first.process.send_signal(signal.SIGCONT)
    assert [event["reason"] for event in first.wait_for("tool.abandoned")] == ["unobserved"]
    assert [event["reason"] for event in second.events("tool.finished")] == ["ok"]


def test_input_that_no_replica_asked_for_does_not_hide_a_call(fleet_of, valkey):
    fleet = fleet_of(1, "--redis-url", valkey.url)
    fleet.post(m.call(inputResponses=m.answers("k")))
    eventually(lambda: fleet.total("mcp_tool_started_total") == 1)


def test_a_waiting_task_is_open_in_the_store_of_the_replica_that_started_it_until_it_ends(fleet_of, valkey):
    def open_calls():
        with contextlib.closing(sqlite3.connect(fleet.all[0].data_dir / "audit.db")) as db:
            return db.execute("SELECT count(*) FROM open_calls").fetchone()[0]

    fleet = fleet_of(2, "--redis-url", valkey.url)
    first, second = fleet.all
    post(first.port, m.call("task", arguments={"n": 0}))
    post(second.port, m.stateless("tasks/get", taskId="secret-task-0"))
    eventually(lambda: second.events("task.input") and not first.metric("mcp_tool_open_calls"))
    post(first.port, m.stateless("tools/list"), {"X-Request-Id": "written-after"})
    eventually(lambda: run_cli("trace", "written-after", "--data-dir", first.data_dir).returncode == 0)
    assert open_calls() == 1
    post(second.port, m.stateless("tasks/update", taskId="secret-task-0", inputResponses=m.answers("k")))
    post(second.port, m.stateless("tasks/get", taskId="secret-task-0"))
    eventually(lambda: open_calls() == 0)


@pytest.mark.parametrize("flags", [(), ("--key", "a-key-that-all-replicas-share-0123456789")])
def test_no_key_in_valkey_confirms_a_guess_at_the_arguments(fleet_of, valkey, flags):
    fleet = fleet_of(2, "--redis-url", valkey.url, *flags)
    post(fleet.all[0].port, m.call("ask", arguments={"pin": 1234}))
    (key,) = eventually(lambda: valkey.client.keys("*:key:retry:*"))
    assert hashlib.sha256(b'["","ask","secret-state-1",{"pin":1234}]').hexdigest()[:8].encode() not in key
    post(fleet.all[1].port, m.call("ask", arguments={"pin": 1234}, requestState="secret-state-1"))
    assert "correlated" not in fleet.all[1].wait_for("tool.resumed")[0]


def test_the_documented_acl_is_enough_and_a_password_may_be_percent_encoded(fleet_of, valkey):
    page = (Path(__file__).parents[2] / "docs/replicas.md").read_text()
    rules = re.search(r"ACL SETUSER (.*)", page)[1].replace("PASSWORD", "p/a#s?s").split()
    valkey.client.execute_command("ACL", "SETUSER", *rules)
    fleet = fleet_of(2, "--redis-url", valkey.url.replace("//", "//mcp-sidecar:p%2Fa%23s%3Fs@"))
    traffic(fleet)
    assert [entry["object"] for entry in valkey.client.acl_log()] == []


def test_a_password_that_needs_encoding_is_explained_and_not_shown():
    ran = run_cli(
        "run", "--upstream=1", "--listen=127.0.0.1:0", "--store=off", "--redis-url=redis://:12/xyzzy@127.0.0.1:1"
    )
    assert (ran.returncode, "%2F" in ran.stderr, "xyzzy" in ran.stderr) == (2, True, False)


def test_after_a_failover_it_finds_the_new_primary(fleet_of, tmp_path):
    address = tmp_path / "primary"  # a link, which new connections follow as they would a Service or a DNS name
    with Valkey("--unixsocket", tmp_path / "a") as old, Valkey("--unixsocket", tmp_path / "b") as new:
        address.symlink_to("a")
        fleet = fleet_of(1, f"--redis-url=unix://{address}")
        eventually(lambda: old.client.keys("*:alive:*"))
        address.unlink()
        address.symlink_to("b")
        old.client.replicaof("127.0.0.1", new.port)
        fleet.all[0].wait_for_log("can be reached again")
        fleet.post(m.call("ask"))
        eventually(lambda: new.client.keys("*:call:*"))
