"""A real Go server and its sidecar in a network namespace, as in a pod, with a client in another namespace."""

import contextlib
import json
import os
import secrets

import pytest

from tests.deploy.kubelet import SOURCES, environment
from tests.deploy.programs import MCP_SIDECAR, Process, attempt, render, run
from tests.inject.running import IMAGE, NAMED, inject, pod, sidecar
from tests.interop.programs import server_command

pytestmark = pytest.mark.xdist_group("processes")

SECRET = {"key": secrets.token_hex(), "console-token": secrets.token_hex()}
# Addresses that are reserved for documentation. The two namespaces are linked to each other and to nothing else.
POD_V4, POD_V6 = "192.0.2.2", "2001:db8::2"
PUBLIC = "mcp.example.com"
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add", "arguments": {"a": 1, "b": 2}}}


class Namespace:
    def __init__(self, role):
        self.name = f"mcp-{role}-{os.getpid()}"

    def ip(self, *arguments):
        run("ip", "-n", self.name, *arguments)

    def start(self, command, env=None):
        return Process(["ip", "netns", "exec", self.name, *command], env)

    def request(self, address, port, path, *options):
        """The status and the body. The status is 0 if no connection was made."""
        url = f"http://[{address}]:{port}{path}" if ":" in address else f"http://{address}:{port}{path}"
        curl = ("curl", "--silent", "--noproxy", "*", "--max-time", "30", "--write-out", "%{http_code}")
        output = attempt("ip", "netns", "exec", self.name, *curl, *options, url).stdout
        return int(output[-3:]), output[:-3]

    def call(self, address, port, host):
        headers = (f"Host: {host}", "Content-Type: application/json", "Accept: application/json, text/event-stream")
        options = [part for header in headers for part in ("--header", header)]
        return self.request(address, port, "/mcp", *options, "--data", json.dumps(CALL))


@pytest.fixture(scope="module")
def network():
    inside, outside = Namespace("pod"), Namespace("client")
    with contextlib.ExitStack() as cleanup:
        for namespace in (inside, outside):
            run("ip", "netns", "add", namespace.name)
            cleanup.callback(run, "ip", "netns", "delete", namespace.name)
        inside.ip("link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", outside.name)
        for namespace, v4, v6 in ((inside, POD_V4, POD_V6), (outside, "192.0.2.1", "2001:db8::1")):
            namespace.ip("link", "set", "lo", "up")
            namespace.ip("link", "set", "eth0", "up")
            namespace.ip("address", "add", f"{v4}/24", "dev", "eth0")
            namespace.ip("address", "add", f"{v6}/64", "dev", "eth0", "nodad")
        yield inside, outside


@pytest.fixture
def start_pod(network, tmp_path):
    """Starts the manifest's sidecar, and a Go server on the port that the manifest declares."""
    inside, _ = network
    with contextlib.ExitStack() as running:

        def start(text, address=POD_V4, server_binds=""):
            port = pod(text)["containers"][0]["ports"][0]["containerPort"]
            server = running.enter_context(
                inside.start([*server_command("go_stateless", "http"), f"{server_binds}:{port}"])
            )
            env = environment(sidecar(text), SECRET, address) | {"MCP_SIDECAR_DATA_DIR": str(tmp_path / "data")}
            proxy = running.enter_context(inside.start([MCP_SIDECAR, *sidecar(text)["args"]], env))
            server.wait_until(lambda: "Serving" in server.output())
            proxy.wait_until(lambda: inside.request(address, 19464, "/healthz")[0] == 200)
            return port, proxy

        yield start


@pytest.mark.parametrize("source", SOURCES)
def test_a_go_server_answers_through_the_sidecar_as_it_does_directly(network, start_pod, source):
    inside, outside = network
    port, _ = start_pod(SOURCES[source]())

    directly = outside.call(POD_V4, port, PUBLIC)
    assert directly[0] == 200
    assert '"text":"3"' in directly[1]
    assert outside.call(POD_V4, 19463, PUBLIC) == directly
    # `kubectl port-forward` connects over the pod's loopback, with the Host that the user typed.
    assert inside.call("127.0.0.1", 19463, "localhost:8080") == directly


def test_over_loopback_the_same_server_refuses_the_same_call(network, start_pod):
    _, outside = network
    start_pod(inject(NAMED, *IMAGE, "--loopback").text)
    assert outside.call(POD_V4, 19463, PUBLIC) == (403, f'Forbidden: invalid Host header "{PUBLIC}"\n')


def test_in_an_ipv6_cluster(network, start_pod):
    _, outside = network
    port, _ = start_pod(inject(NAMED, *IMAGE, "--bind", "::").text, POD_V6, server_binds=f"[{POD_V6}]")
    directly = outside.call(POD_V6, port, PUBLIC)
    assert directly[0] == 200
    assert outside.call(POD_V6, 19463, PUBLIC) == directly


def test_a_server_on_loopback_keeps_its_pod_unready_and_the_log_names_the_address(network, start_pod):
    _, outside = network
    _, proxy = start_pod(render(), server_binds="127.0.0.1")
    assert outside.request(POD_V4, 19464, "/readyz")[0] == 503
    assert outside.call(POD_V4, 19463, "localhost")[0] == 502
    proxy.wait_until(lambda: any("warning" in line and POD_V4 in line for line in proxy.output().splitlines()))


@pytest.mark.parametrize(("value", "host"), [("listensOnLoopback", "localhost"), ("acceptsOnlyLocalhost", "weather")])
def test_a_server_that_is_said_to_be_on_loopback_is_reached_there(network, start_pod, value, host):
    _, outside = network
    start_pod(render({"server": {value: True}}), server_binds="127.0.0.1")
    assert outside.call(POD_V4, 19463, host)[0] == 200


ECHO = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.client_address[0]} {self.headers['Host']}".encode())
HTTPServer(("0.0.0.0", 3000), Echo).serve_forever()
"""


def test_no_caller_looks_local_and_no_host_is_rewritten(network, tmp_path):
    inside, outside = network
    container = sidecar(inject(NAMED, *IMAGE).text)
    env = environment(container, SECRET, POD_V4) | {"MCP_SIDECAR_DATA_DIR": str(tmp_path / "data")}
    server = inside.start([MCP_SIDECAR.with_name("python"), "-c", ECHO])
    with server, inside.start([MCP_SIDECAR, "run"], env) as proxy:
        proxy.wait_until(lambda: outside.request(POD_V4, 19464, "/readyz")[0] == 200)
        for host in (PUBLIC, "localhost:8080", "192.0.2.99"):
            assert outside.request(POD_V4, 19463, "/", "--header", f"Host: {host}") == (200, f"{POD_V4} {host}")
