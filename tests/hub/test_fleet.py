"""Twelve sidecars under load, while hubs, the database and the network fail."""

import contextlib
import json
import shutil
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.audit.records import answer, command
from tests.hub.network import Network
from tests.hub.postgres import Postgres
from tests.hub_quick.running import KEY, Hub
from tests.support import messages as m
from tests.support.sidecar import Sidecar, eventually
from tests.support.wire import Client, Upstream, free_port

SERVERS = ("shop", "billing", "search")
PATIENCE = 90


class Load:
    """A client for each sidecar, which calls until the sidecar is taken from it."""

    def __init__(self, sidecars):
        self.statuses = Counter()
        self._stops = {sidecar: threading.Event() for sidecar in sidecars}
        self._threads = ThreadPoolExecutor(len(sidecars))
        self._runs = {sidecar: self._threads.submit(self._call, sidecar) for sidecar in sidecars}

    def leave(self, sidecar):
        self._stops[sidecar].set()
        self.statuses += self._runs[sidecar].result()

    def close(self):
        for stop in self._stops.values():
            stop.set()
        self._threads.shutdown()

    def _call(self, sidecar):
        statuses = Counter()
        with Client(sidecar.port) as client:
            while not self._stops[sidecar].wait(0.04):
                statuses[client.request(m.call(arguments={"query": str(statuses.total())})).status] += 1
        return statuses


def lines_of(sidecar):
    return [line.rstrip("\n").encode() for line in sidecar.stdout if line.endswith("\n")]


@pytest.mark.timeout(400)
def test_the_hub_ends_up_with_exactly_the_records_of_their_stdout(tmp_path):
    with contextlib.ExitStack() as running:
        postgres = running.enter_context(Postgres())
        upstream = running.enter_context(Upstream())
        ports = [free_port(), free_port()]
        network = running.enter_context(Network(*ports))
        to_database = running.enter_context(Network(postgres.port))
        tokens = ",".join(f"{server}=token-of-{server}" for server in SERVERS)

        def start_hub(number):
            flags = ("--listen", ports[number], "--database-url", postgres.url(port=to_database.port))
            timing = ("--checkpoint-interval", "1s", "--silent-after", "4s")
            hub = Hub(*flags, *timing, data_dir=tmp_path / "unused", env={"MCP_SIDECAR_HUB_TOKEN": tokens})
            return running.enter_context(hub)

        def start_sidecar(number):
            server = SERVERS[number % 3]
            flags = ("--upstream", upstream.url, "--name", server, "--key", KEY, "--hub-flush-timeout", "25s")
            shipping = ("--hub", network.port, "--hub-token", f"token-of-{server}")
            return running.enter_context(Sidecar(*flags, *shipping, data_dir=tmp_path / f"pod-{number}"))

        def stored():
            with contextlib.suppress(psycopg.OperationalError):
                return postgres.execute("postgres", "SELECT coalesce(sum(records), 0) FROM segments")[0][0]

        def until_more_is_stored():
            before = stored()
            eventually(lambda: stored() > before + 200, PATIENCE)

        def until_shipping_fails():
            def failures():
                return sum(each.metric("mcp_sidecar_errors_total", component="hub") for each in sidecars[:2])

            before = failures()
            eventually(lambda: failures() > before + 1, PATIENCE)

        def delete_pod(sidecar, with_signal=signal.SIGTERM):
            status = sidecar.stop(with_signal)
            shutil.rmtree(sidecar.data_dir)
            return status

        with ThreadPoolExecutor(4) as starting:
            hubs = list(starting.map(start_hub, range(2)))  # at once, so both find an empty database
            sidecars = list(starting.map(start_sidecar, range(12)))
        load = running.enter_context(contextlib.closing(Load(sidecars)))
        until_more_is_stored()

        hubs[0].stop(signal.SIGKILL)
        until_more_is_stored()
        hubs[1].stop(signal.SIGKILL)
        hubs = [start_hub(0), start_hub(1)]
        until_more_is_stored()

        network.loses_answers = True  # committed, and never acknowledged
        eventually(lambda: network.lost_answers >= 6, PATIENCE)
        network.cut()
        *_, leaving, killed = sidecars
        load.leave(leaving)
        leaving.process.terminate()  # it stops while the network is cut
        leaving.wait_for("sidecar.stopped")
        network.mend()
        assert leaving.process.wait(PATIENCE) == 0
        delete_pod(leaving)
        until_more_is_stored()

        postgres.kill()
        until_shipping_fails()
        postgres.start()
        until_more_is_stored()

        to_database.cut()
        until_shipping_fails()
        to_database.mend()
        until_more_is_stored()

        load.leave(killed)
        delete_pod(killed, signal.SIGKILL)
        for sidecar in sidecars[:10]:
            load.leave(sidecar)
        with ThreadPoolExecutor(10) as stopping:
            assert list(stopping.map(delete_pod, sidecars[:10])) == [0] * 10

        assert set(load.statuses) == {200}
        assert sum(hub.metric("mcp_sidecar_hub_records_total", result="repeated") or 0 for hub in hubs) > 0
        name = killed.events("sidecar.started")[0]["instance"]
        eventually(lambda: hubs[0].instances()[name]["state"] == "silent")
        instances = hubs[1].instances()
        assert Counter(each["state"] for each in instances.values()) == {"stopped": 11, "silent": 1}
        end = instances[name]["last_seq"]
        expected = [line for sidecar in sidecars[:11] for line in lines_of(sidecar)] + lines_of(killed)[:end]
        assert Counter(hubs[0].lines()) == Counter(expected)
        started = sum(json.loads(line)["event"] == "tool.started" for line in expected)
        assert sum(each["calls"] for each in hubs[1].answer("top", "--by", "server")) == started > 600

        assert hubs[0].answer("audit", "verify", "--key", KEY)["problems"] == []
        key, export = hubs[0].save_public_key(tmp_path / "hub.pub"), tmp_path / "all.jsonl"
        hubs[1].run("audit", "export", "-o", export)
        evidence = answer("audit", "verify", export, "--public-key", key)
        assert (evidence["problems"], evidence["checkpointed"]) == ([], len(expected))
        text = command("audit", "verify", export, "--public-key", key).stdout
        assert f"{name} (search) went silent without stopping; its record ends at seq {end}," in text
