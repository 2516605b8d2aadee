"""The real Collector with the compose stack's configuration. Jaeger takes Tempo's place, and a recorder Loki's."""

import contextlib
import json
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.deploy.programs import ROOT, Process, free_ports, run, status_of
from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import Sidecar, eventually, run_cli

pytestmark = pytest.mark.xdist_group("cluster")

PROGRAMS = ROOT / ".tools/telemetry"
PEER = (sys.executable, Path(__file__).with_name("traced_peer.py"))
JAEGER_PORTS = (
    *("collector.otlp.http", "query.http-server", "admin.http", "query.grpc-server"),
    *("collector.otlp.grpc", "collector.grpc-server", "collector.http-server"),
)
KEY = {"MCP_SIDECAR_KEY": "k" * 64}


def addresses_on_loopback(grpc, http, traces_url, logs_url):
    """Merged over deploy/compose/collector.yaml."""
    protocols = {"grpc": {"endpoint": f"127.0.0.1:{grpc}"}, "http": {"endpoint": f"127.0.0.1:{http}"}}
    return {
        "receivers": {"otlp": {"protocols": protocols}},
        "exporters": {"otlp_http/tempo": {"endpoint": traces_url}, "otlp_http/loki": {"endpoint": logs_url}},
        "service": {"telemetry": {"metrics": {"level": "none"}}},
    }


def exporting(service, port):
    delays = {"OTEL_BSP_SCHEDULE_DELAY": "20", "OTEL_BLRP_SCHEDULE_DELAY": "20"}
    return delays | {"OTEL_SERVICE_NAME": service, "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    grpc, http, server_port, *jaeger_ports = free_ports(3 + len(JAEGER_PORTS))
    traces_in, query, admin = (f"http://127.0.0.1:{port}" for port in jaeger_ports[:3])
    flags = [f"--{name}.host-port=127.0.0.1:{port}" for name, port in zip(JAEGER_PORTS, jaeger_ports, strict=True)]
    with contextlib.ExitStack() as running:
        logs = running.enter_context(OtlpReceiver())
        addresses = tmp_path_factory.mktemp("collector") / "addresses.yaml"
        addresses.write_text(yaml.safe_dump(addresses_on_loopback(grpc, http, traces_in, logs.url)))
        configs = (f"--config={ROOT}/deploy/compose/collector.yaml", f"--config={addresses}")

        # Jaeger would send spans of its own to port 4317.
        jaeger = running.enter_context(
            Process([PROGRAMS / "all-in-one", *flags], {"OTEL_TRACES_SAMPLER": "always_off"})
        )
        collector = running.enter_context(Process([PROGRAMS / "collector", *configs]))
        server = running.enter_context(Process([*PEER, "server", server_port], exporting("server", http)))
        jaeger.wait_until(lambda: status_of(admin) == 200)
        collector.wait_until(lambda: "Everything is ready" in collector.output())
        server.wait_until(lambda: status_of(f"http://127.0.0.1:{server_port}/"))
        ports = {"grpc": grpc, "http/protobuf": http}
        yield SimpleNamespace(ports=ports, server_port=server_port, query=query, logs=logs, collector=collector)


@pytest.fixture(scope="module", params=["http/protobuf", "grpc"])
def sidecar(stack, request, tmp_path_factory):
    """A sidecar that has served one call that succeeds and one that fails, and has stopped."""
    protocol = request.param
    env = exporting("sidecar", stack.ports[protocol]) | {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol} | KEY
    with Sidecar("--upstream", stack.server_port, data_dir=tmp_path_factory.mktemp("data"), env=env) as running:
        run(*PEER, "client", f"{running.url}/mcp", env=exporting("client", stack.ports["http/protobuf"]))
        running.wait_for("tool.finished", count=2)
    return running


def spans_in_jaeger(stack, trace_id):
    """By the name of their service."""
    try:
        with urllib.request.urlopen(f"{stack.query}/api/traces/{trace_id}", timeout=10) as response:
            (found,) = json.load(response)["data"]
    except urllib.error.HTTPError:  # not there yet
        return {}
    calls = [span for span in found["spans"] if span["operationName"].endswith("tools/call divide")]
    return {found["processes"][span["processID"]]["serviceName"]: span for span in calls}


def parents(span):
    return [reference["spanID"] for reference in span["references"] if reference["refType"] == "CHILD_OF"]


def test_the_collector_is_the_release_that_the_compose_stack_runs():
    (version,) = re.findall(r"opentelemetry-collector:(\S+)", (ROOT / "docker-compose.yml").read_text())
    assert f"collector/otelcol\tv{version}\t" in run("go", "version", "-m", PROGRAMS / "collector")


def test_jaeger_shows_client_sidecar_and_server_as_one_trace(stack, sidecar):
    for event, failed in zip(sidecar.events("tool.finished"), (False, True), strict=True):
        trace_id = event["trace_id"]
        eventually(
            lambda trace_id=trace_id: len(spans_in_jaeger(stack, trace_id)) == 3, describe=stack.collector.output
        )
        spans = spans_in_jaeger(stack, trace_id)

        assert parents(spans["client"]) == []
        assert parents(spans["sidecar"]) == [spans["client"]["spanID"]]
        assert parents(spans["server"]) == [spans["sidecar"]["spanID"]] == [event["span_id"]]
        tags = {tag["key"]: tag["value"] for tag in spans["sidecar"]["tags"]}
        assert (tags["gen_ai.tool.name"], tags.get("error", False)) == ("divide", failed)


def test_logs_that_went_through_the_collector_are_whole_and_verify(stack, sidecar, tmp_path):
    printed = [json.loads(line) for line in sidecar.stdout]

    def received():
        return [log for log in stack.logs.logs() if json.loads(log["body"])["instance"] == printed[0]["instance"]]

    eventually(lambda: len(received()) >= len(printed), describe=stack.collector.output)
    events = [json.loads(log["body"]) for log in received()]
    assert sorted(events, key=lambda event: event["seq"]) == printed
    assert [log["trace_id"] or None for log in received()] == [event.get("trace_id") for event in events]

    def verify(text):
        (tmp_path / "log").write_text(text)
        return run_cli("audit", "verify", "--from", tmp_path / "log", env=KEY)

    text = "".join(f"{log['body'].rstrip()}\n" for log in received())
    assert (result := verify(text)).returncode == 0, result.stdout + result.stderr
    assert verify(text.replace('"tool_error"', '"success"')).returncode == 1
