"""A real sidecar process, between a client, a server and a collector."""

import contextlib
import json
import sys
import urllib.request

import pytest

from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import PATIENCE, eventually, run_cli
from tests.support.wire import Upstream

both_protocols = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])

PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}'
PONG = '{"jsonrpc":"2.0","id":1,"result":{}}'


@pytest.fixture(scope="module")
def upstream():
    with contextlib.closing(Upstream()) as server:
        yield server.url


def call(sidecar, **headers):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": {}}}
    headers["Content-Type"] = "application/json"
    request = urllib.request.Request(f"{sidecar.url}/mcp", json.dumps(message).encode(), headers)
    with urllib.request.urlopen(request, timeout=PATIENCE) as response:
        assert json.load(response)["result"]["content"] == [{"type": "text", "text": "ok"}]


def dropped(sidecar):
    return [sidecar.metric("mcp_sidecar_dropped_total", sink=sink) for sink in ("otlp_traces", "otlp_logs")]


@both_protocols
def test_what_waits_is_sent_at_shutdown_and_matches_stdout(start_sidecar, upstream, protocol, tmp_path):
    with OtlpReceiver(protocol) as collector:
        never = {"OTEL_BSP_SCHEDULE_DELAY": "3600000", "OTEL_BLRP_SCHEDULE_DELAY": "3600000"}
        sidecar = start_sidecar("--upstream", upstream, env=collector.env | never)
        call(sidecar)
        call(sidecar, traceparent=f"00-{'ab' * 16}-{'cd' * 8}-00")
        assert sidecar.stop() == 0
    [span], records = collector.spans(), collector.logs()
    assert [record["body"] + "\n" for record in records] == sidecar.stdout
    tied = collector.logs(trace_id=span["trace_id"], span_id=span["span_id"])
    assert [record["event_name"] for record in tied] == ["tool.started", "tool.finished"]
    assert [record["event_name"] for record in collector.logs(trace_id="ab" * 16)] == ["tool.started", "tool.finished"]

    saved = tmp_path / "from-the-backend.jsonl"
    saved.write_text("\n".join(record["body"] for record in records))
    assert run_cli("audit", "verify", saved, "--data-dir", sidecar.data_dir).returncode == 0


@both_protocols
def test_calls_go_on_while_the_collector_is_down(start_sidecar, upstream, protocol):
    with OtlpReceiver(protocol) as gone:
        variables = gone.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "200"}
    sidecar = start_sidecar("--upstream", upstream, env=variables)
    for _ in range(20):
        call(sidecar)
    sidecar.wait_for("tool.finished", 20, outcome="success")
    eventually(lambda: dropped(sidecar) == [20, len(sidecar.stdout)], describe=lambda: dropped(sidecar))
    assert sidecar.stop() == 0
    assert sum(f"127.0.0.1:{gone.port}" in line for line in sidecar.stderr) == 2  # once for each signal


@both_protocols
def test_calls_go_on_while_the_collector_hangs(start_sidecar, upstream, protocol):
    with OtlpReceiver(protocol) as collector:
        collector.answering.clear()
        sidecar = start_sidecar("--upstream", upstream, env=collector.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600000"})
        for _ in range(20):
            call(sidecar)
        sidecar.wait_for("tool.finished", 20, outcome="success")
        assert not collector.exports
        collector.answering.set()
        collector.wait_for_spans(20)
        assert dropped(sidecar) == [0, 0]


def test_a_wrapped_server_starts_under_variables_that_were_meant_for_itself(collector, tmp_path):
    variables = collector.env | {
        "OTEL_TRACES_SAMPLER": "xray",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_TRACES_EXPORTER": "console,otlp",
    }
    server = (sys.executable, "-c", "import sys; sys.stdin.readline(); print(sys.argv[1])", PONG)
    done = run_cli("stdio", "--data-dir", tmp_path, "--", *server, input=f"{PING}\n", env=variables, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (0, f"{PONG}\n")
    assert all(name in done.stderr for name in variables.keys() - collector.env.keys())
    assert [span["name"] for span in collector.spans()] == ["ping"]
