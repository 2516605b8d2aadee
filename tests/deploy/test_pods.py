"""Each pod's own commands, variables, probes and hooks, run as local processes in the order a kubelet would use."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from tests.deploy.kubelet import SOURCES, environment, expand
from tests.deploy.programs import MCP_SIDECAR, TOOLS, Process, free_ports, render, status_of
from tests.deploy.upstream import RESULT, call, serving
from tests.inject.running import objects

pytestmark = pytest.mark.xdist_group("processes")

USERS_SECRET = {"key": "k" * 64, "console-token": "t" * 64}


class Manifests:
    """With free ports on loopback in place of the pod's own."""

    def __init__(self, text):
        self.ports = dict(zip((3000, 8000, 6379, 19463, 19464, 19465), free_ports(6), strict=True))
        pattern = rf"\b({'|'.join(map(str, self.ports))})\b"
        text = re.sub(pattern, lambda match: str(self.ports[int(match[0])]), text)
        self._objects = objects(text.replace("0.0.0.0", "127.0.0.1").replace("@weather-valkey", "@127.0.0.1"))
        made = next((each["data"] for each in self._objects if each["kind"] == "Secret"), {})
        self.secret = {key: base64.b64decode(value).decode() for key, value in made.items()} or USERS_SECRET

    def pod(self, name):
        deployments = (each for each in self._objects if each["kind"] == "Deployment")
        return next(each for each in deployments if each["metadata"]["name"] == name)["spec"]["template"]["spec"]

    def environment(self, container):
        return environment(container, self.secret, "127.0.0.1")


def probe(container, name):
    get = container[name]["httpGet"]
    port = next(port["containerPort"] for port in container["ports"] if port["name"] == get["port"])
    return status_of(f"http://127.0.0.1:{port}{get['path']}") == 200


@pytest.mark.parametrize("source", SOURCES)
def test_a_pod_starts_before_its_server_and_drains_an_open_call(source, tmp_path):
    manifests = Manifests(SOURCES[source]())
    pod = manifests.pod("weather")
    container = pod["initContainers"][0]
    env = manifests.environment(container) | {"MCP_SIDECAR_DATA_DIR": str(tmp_path / "data")}
    port = container["ports"][0]["containerPort"]
    assert env["OTEL_RESOURCE_ATTRIBUTES"] == "k8s.namespace.name=servers"

    with Process([MCP_SIDECAR, *container["args"]], env) as sidecar, ThreadPoolExecutor() as clients:
        sidecar.wait_until(lambda: probe(container, "startupProbe"))
        assert probe(container, "livenessProbe")
        assert not probe(container, "readinessProbe")

        events = f"http://127.0.0.1:{manifests.ports[19465]}/api/events"
        assert status_of(events) == 401
        assert status_of(events, {"Authorization": f"Bearer {manifests.secret['console-token']}"}) == 200

        with serving(pod["containers"][0]["ports"][0]["containerPort"]) as server:
            sidecar.wait_until(lambda: probe(container, "readinessProbe"))
            server.may_answer.clear()
            open_call = clients.submit(call, port)
            server.received.get(timeout=30)

            program, *arguments = container["lifecycle"]["preStop"]["exec"]["command"]
            with Process([MCP_SIDECAR.with_name(program), *arguments], env) as hook:
                hook.wait_until(lambda: not probe(container, "readinessProbe"))
                assert hook.process.poll() is None
                server.may_answer.set()
                assert open_call.result() == RESULT
                assert hook.process.wait(30) == 0
            assert call(port) == RESULT, "a call that was routed here late is still served"

        assert sidecar.stop() == 0
        finished = [json.loads(line) for line in sidecar.output().splitlines() if '"tool.finished"' in line]
        assert [(event["server"], event["outcome"]) for event in finished] == [("weather", "success")] * 2
        assert {event["release"] for event in finished} == {"1-7c9d5b" if source == "chart" else "7c9d5b"}


def test_the_services_names_reach_a_server_that_accepts_only_localhost(tmp_path):
    manifests = Manifests(render({"server": {"acceptsOnlyLocalhost": True}}))
    container = manifests.pod("weather")["initContainers"][0]
    env = manifests.environment(container) | {"MCP_SIDECAR_DATA_DIR": str(tmp_path / "data")}
    with serving(manifests.ports[8000]) as server, Process([MCP_SIDECAR, *container["args"]], env) as sidecar:
        sidecar.wait_until(lambda: probe(container, "readinessProbe"))
        for host in ("weather", "weather.servers.svc.cluster.local:80"):
            call(manifests.ports[19463], {"Host": host})
            assert server.received.get()[0]["Host"] == f"127.0.0.1:{manifests.ports[8000]}"


def test_the_charts_valkey_takes_the_sidecars_url_and_no_other():
    manifests = Manifests(render({"replicaCount": 2}))
    valkey = manifests.pod("weather-valkey")["containers"][0]
    arguments = [expand(argument, manifests.environment(valkey)) for argument in valkey["args"]]
    url = manifests.environment(manifests.pod("weather")["initContainers"][0])["MCP_SIDECAR_REDIS_URL"]
    with Process([TOOLS / valkey["command"][0], *arguments, "--bind", "127.0.0.1"]) as server:
        server.wait_until(lambda: "Ready to accept connections" in server.output())
        assert redis.from_url(url).ping()
        with pytest.raises(redis.AuthenticationError):
            redis.from_url(f"redis://127.0.0.1:{manifests.ports[6379]}").ping()
