"""What only a real process shows: the store across a kill, and redaction of what the tracker hands on."""

import contextlib
import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli
from tests.support.wire import Upstream, post


def test_a_retry_in_flight_at_a_kill_ends_as_unknown(start_sidecar, tmp_path):
    arrived, released = threading.Event(), threading.Event()

    def script(request, peer):
        if "requestState" in request.json["params"]:
            arrived.set()
            released.wait(30)
        else:
            peer.reply(m.input_required(keys=()))

    with Upstream() as upstream, ThreadPoolExecutor() as pool:
        upstream.script = script
        first = start_sidecar("--upstream", upstream.url, data_dir=tmp_path)
        post(first.port, m.call())
        pool.submit(post, first.port, m.call(id=2, requestState="opaque-state"))
        assert arrived.wait(30)
        post(first.port, m.stateless("ping"), {"X-Request-Id": "written-after"})
        eventually(lambda: run_cli("trace", "written-after", "--data-dir", tmp_path).returncode == 0)
        first.stop(signal.SIGKILL)
        released.set()
        second = start_sidecar("--upstream", upstream.url, data_dir=tmp_path)
        (ending,) = eventually(lambda: second.events("tool.finished"))
    assert (ending["reason"], ending["call_id"]) == ("sidecar_restarted", first.events("tool.started")[0]["call_id"])


def test_a_request_state_echoed_for_any_method_is_masked(start_sidecar):
    with Upstream() as upstream:
        upstream.script = lambda request, peer: peer.reply(m.error(-32602, "cannot open plain-words-inside"))
        sidecar = start_sidecar("--upstream", upstream.url, "--capture", "errors")
        post(sidecar.port, m.stateless("prompts/get", name="p", requestState="plain-words-inside"))
        (event,) = eventually(lambda: sidecar.events("request.finished"))
    assert event["error_text"].startswith("cannot open [redacted:")


def test_after_a_kill_under_load_every_call_has_one_true_ending_on_stdout_and_in_the_store(start_sidecar, tmp_path):
    def load():
        with contextlib.suppress(OSError, EOFError, AssertionError):  # until the kill
            while first.process.poll() is None:
                post(first.port, m.call())

    with Upstream() as upstream, ThreadPoolExecutor() as pool:
        first = start_sidecar("--upstream", upstream.url, data_dir=tmp_path)
        for _ in range(8):
            pool.submit(load)
        eventually(lambda: len(first.stdout) > 600)
        first.stop(signal.SIGKILL)
        second = start_sidecar("--upstream", upstream.url, data_dir=tmp_path)
        second.stop()
    printed = [json.loads(line) for line in first.stdout + second.stdout if line.endswith("\n")]
    stored = list(map(json.loads, run_cli("audit", "export", "--data-dir", tmp_path).stdout.splitlines()))
    started = {event["call_id"] for event in printed if event["event"] == "tool.started"}
    for events in (printed, stored):
        endings = [event for event in events if event.get("event") in ("tool.finished", "tool.abandoned")]
        assert started <= {event["call_id"] for event in endings}
        sure = [event["call_id"] for event in endings if event["reason"] != "unobserved"]
        assert len(sure) == len(set(sure))
    assert run_cli("audit", "verify", "--data-dir", tmp_path).returncode == 0
    assert not list(tmp_path.glob("running/*.journal*"))


def test_a_jump_of_the_clock_moves_the_time_of_events_but_not_their_duration(start_sidecar, tmp_path):
    flag = tmp_path / "jumped"
    with_jump = (
        f"import os, runpy, time; real = time.time; time.time = lambda: real() + 7200 * os.path.exists({str(flag)!r});"
        "runpy.run_module('mcp_sidecar', run_name='__main__')"
    )

    def script(request, peer):
        flag.touch()
        peer.reply(m.text_result())

    with Upstream() as upstream:
        upstream.script = script
        sidecar = start_sidecar("--upstream", upstream.url, command=(sys.executable, "-c", with_jump))

        def is_dated_ahead():
            post(sidecar.port, m.call())
            return (
                datetime.fromisoformat(sidecar.wait_for("tool.finished")[-1]["time"]).timestamp() > time.time() + 3600
            )

        eventually(is_dated_ahead)
    assert max(event["duration_ms"] for event in sidecar.events("tool.finished")) < 60_000
