"""Three sidecars and a Valkey tell the same story as one sidecar."""

import itertools
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import messages as m
from tests.support.sidecar import eventually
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


class Fleet:
    def __init__(self, sidecars):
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
        time.sleep(0.1)
        self.poll(n, trace_id)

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
def fleet_of(start_sidecar, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())
    with Upstream() as upstream:

        def start(count, *flags, server=None):
            upstream.script = server or Server()
            return Fleet(
                [start_sidecar("--upstream", upstream.url, *flags, data_dir=next(folders)) for _ in range(count)]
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
        time.sleep(0.5)
        fleet.live.pop(0).stop(signal.SIGKILL)

    assert traffic(fleet, kill_one)[0] == alone[0]


def test_a_wait_is_abandoned_once_even_if_its_holder_is_dead(fleet_of, valkey):
    fleet = fleet_of(3, "--redis-url", valkey.url, "--abandon-after=3s")
    for n in range(3):
        fleet.post(m.call("ask", arguments={"n": n}))
    for n in range(3):
        fleet.start_task(n)
    time.sleep(0.5)
    fleet.live.pop(0).stop(signal.SIGKILL)
    eventually(lambda: fleet.count("tool.abandoned") >= 6)
    time.sleep(2.5)
    assert fleet.count("tool.abandoned") == fleet.count("tool.abandoned", reason="no_input") == 6
    assert not fleet.total("mcp_tool_open_calls")


def test_without_valkey_traffic_goes_on_and_with_it_back_so_does_correlation(fleet_of, valkey):
    fleet = fleet_of(2, "--redis-url", valkey.url)
    waiting = fleet.start_task(0)
    time.sleep(0.5)
    valkey.stop()
    fleet.post(m.call("ask"))
    fleet.post(m.call("ask", requestState="secret-state-1"))
    eventually(lambda: fleet.total("mcp_sidecar_uncorrelated_total"))
    assert all(eventually(lambda s=s: s.metric("mcp_sidecar_errors_total", component="redis")) for s in fleet.all)
    valkey.start()  # empty
    for sidecar in fleet.all:
        sidecar.wait_for_log("can be reached again")
    fleet.ask(1)
    fleet.finish_task(0, waiting)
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
    eventually(lambda: fleet.count("tool.resumed") == 8)
    assert fleet.count("tool.resumed", correlated=False) == 4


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
