"""Nothing that goes wrong with telemetry fails or stalls a call, and a shutdown loses none."""

import gzip
import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import messages as m
from tests.support.otlp import OtlpReceiver
from tests.support.rig import Rig
from tests.support.sidecar import PATIENCE, eventually, run_cli
from tests.support.wire import SSE_HEAD, http_request, succeed

BREAK = """
import pkgutil, sys
module, _, path = sys.argv.pop(1).partition(":")
owner, _, name = path.rpartition(".")
def broken(*_, **__):
    raise RuntimeError("this text may hold a secret")
setattr(pkgutil.resolve_name(f"{module}:{owner}"), name, broken)
from mcp_sidecar.cli.main import main
main()
"""


def test_with_stdout_unread_calls_go_on_and_drops_are_counted(tmp_path):
    with Rig("--store=off", data_dir=tmp_path, read_stdout=False) as rig:
        batch, client = [m.old_call(id=number) for number in range(1000)], rig.client()
        rig.serve(lambda _, peer: peer.reply([m.text_result(id=call["id"]) for call in batch]))
        eventually(
            lambda: (
                len(client.request(batch).json) == 1000
                and rig.sidecar.metric("mcp_sidecar_dropped_total", sink="stdout")
            ),
            timeout=90,
        )
        assert rig.sidecar.metric("mcp_tool_finished_total") == 1000 * len(rig.upstream.requests)
        assert rig.sidecar.stop() == 0


@pytest.mark.parametrize(
    "broken",
    [
        # A compiled function cannot be replaced, so each stage is broken by way of an uncompiled one that it calls.
        pytest.param("mcp_sidecar.protocol.ambiguity:is_ambiguous", id="reading the request"),
        pytest.param("random:randbytes", id="placing it in a trace"),
        pytest.param("mcp_sidecar.protocol.codings:Decoder.decode", id="reading the reply"),
        pytest.param("mcp_sidecar.verdicts.hidden.quick:may_be_failure", id="judging it"),
        pytest.param("hmac:HMAC.copy", id="sealing the events"),
    ],
)
def test_a_bug_in_the_observer_fails_no_call(tmp_path, broken):
    with Rig(data_dir=tmp_path, command=(sys.executable, "-c", BREAK, broken)) as rig:
        rig.serve(
            lambda request, peer: peer.reply(
                gzip.compress(json.dumps(m.text_result(id=request.json["id"])).encode()),
                headers={"Content-Encoding": "gzip"},
            )
        )
        calls = [m.call(id=id) | {"unusual": "so that each key is read"} for id in (1, 2)]
        assert [json.loads(gzip.decompress(rig.post(call).body))["id"] for call in calls] == [1, 2]
        assert rig.sidecar.metric("mcp_sidecar_errors_total", component="observer") >= 2
        assert "secret" not in rig.sidecar.wait_for_log("RuntimeError")[0]


@pytest.fixture
def busy(tmp_path):
    """A sidecar with a call in flight until `release` is set, and an idle stream."""
    release = threading.Event()
    with OtlpReceiver() as collector:
        env = collector.env | {"OTEL_BSP_SCHEDULE_DELAY": "600000"}
        with Rig("--drain-timeout=20s", data_dir=tmp_path, env=env) as rig:

            @rig.serve
            def script(request, peer):
                if request.method == "GET":
                    peer.send(SSE_HEAD)
                elif b"slow" not in request.body or release.wait(PATIENCE):
                    succeed(request, peer)

            rig.stream = rig.client().send(http_request(method="GET"))
            rig.stream.head()
            rig.slow = rig.client().send(http_request(m.call("slow")))
            rig.sidecar.wait_for("tool.started")
            rig.release, rig.collector = release, collector
            yield rig


def test_sigterm_finishes_calls_and_flushes_telemetry(busy):
    busy.sidecar.process.send_signal(signal.SIGTERM)
    assert busy.stream.rest() == b""
    busy.release.set()
    response = busy.slow.response()
    assert (response.status, response.headers["connection"]) == (200, "close")
    assert busy.sidecar.process.wait(PATIENCE) == 0
    assert busy.sidecar.wait_for("tool.finished")[0]["outcome"] == "success"
    assert [span["name"] for span in busy.collector.spans()] == ["tools/call slow"]


def test_a_second_signal_cuts_open_calls_and_says_so(busy):
    busy.sidecar.process.send_signal(signal.SIGTERM)
    assert busy.stream.rest() == b""
    busy.sidecar.stop()
    assert busy.slow.response().status == 503
    assert [(e["outcome"], e["reason"]) for e in busy.sidecar.events("tool.finished")] == [
        ("unknown", "sidecar_restarted")
    ]


def test_drain_keeps_serving_and_waits_for_calls(busy):
    admin = busy.sidecar.admin_url
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(run_cli, "drain", "--admin", admin, "--json")
        assert busy.stream.rest() == b""
        assert busy.post(m.call()).headers["connection"] == "close"
        assert run_cli("drain", "--admin", admin, "--drain-timeout=100ms").returncode == 1
        assert not draining.done()
        busy.release.set()
        assert (draining.result().returncode, draining.result().stdout) == (
            0,
            '{"drained": true, "busy_connections": 0}\n',
        )
    assert busy.slow.response().status == busy.post(m.call()).status == 200


def test_sigterm_serves_those_who_wait_to_be_accepted(tmp_path):
    with Rig("--drain-timeout=20s", data_dir=tmp_path) as rig:
        rig.sidecar.process.send_signal(signal.SIGSTOP)
        clients = [rig.client().send(http_request(m.call(id=number))) for number in range(50)]
        rig.sidecar.process.send_signal(signal.SIGTERM)
        rig.sidecar.process.send_signal(signal.SIGCONT)
        assert [client.response().json["id"] for client in clients] == list(range(50))
