"""A real sidecar is killed, restarted and starved of disk."""

import contextlib
import http.client
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.audit.records import answer, stored
from tests.audit.upstream import DONE, TASK_ID, Upstream, call, finish_task, send
from tests.support.sidecar import eventually


@pytest.fixture
def start(start_sidecar):
    with Upstream() as upstream:
        yield lambda *flags, **options: start_sidecar("--upstream", upstream.server_port, *flags, **options)


def keep_calling(sidecar, tool):
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            call(sidecar, tool)


def test_after_kill_9_under_load_the_store_verifies_and_has_all_but_the_last_second(start, tmp_path):
    sidecar = start()
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            pool.submit(keep_calling, sidecar, "echo")
        sidecar.wait_for("tool.finished")
        time.sleep(1.5)
        killed_at = datetime.now(UTC)
        sidecar.stop(signal.SIGKILL)
    if not sidecar.stdout[-1].endswith("\n"):
        sidecar.stdout.pop()
    due = [e for e in sidecar.events() if datetime.fromisoformat(e["time"]) < killed_at - timedelta(seconds=1)]
    kept = {event["seq"]: event for event in stored(sidecar.data_dir)}
    assert due
    assert [kept.get(event["seq"]) for event in due] == due
    (tmp_path / "pod.log").write_text("".join(sidecar.stderr + sidecar.stdout))
    for source in (sidecar.data_dir, tmp_path / "pod.log"):
        assert answer("audit", "verify", source, "--data-dir", sidecar.data_dir)["ok"]


def test_a_waiting_task_survives_a_kill_and_a_call_in_flight_ends_as_unknown(start):
    first = start()
    with ThreadPoolExecutor() as pool:
        call(first, "task")
        send(first, "tasks/get", taskId=TASK_ID)
        first.wait_for("task.input")
        pool.submit(keep_calling, first, "slow")
        (in_flight,) = eventually(lambda: stored(first.data_dir, "--tool", "slow"))
        first.stop(signal.SIGKILL)
    second = start()
    finish_task(second)
    second.stop()
    task, slow = (answer("trace", id_, "--data-dir", first.data_dir) for id_ in (TASK_ID, in_flight["call_id"]))
    assert (task["complete"], slow["complete"]) == (True, True)
    events = task["entries"][0]["events"]
    assert [event["event"] for event in events if event["event"] != "request.finished"] == [
        *("tool.started", "task.created", "task.input", "task.resumed", "task.finished", "tool.finished")
    ]
    assert (len({event["trace_id"] for event in events}), len({event["instance"] for event in events})) == (1, 2)
    assert (slow["entries"][0]["facts"]["outcome"], slow["entries"][0]["facts"]["reason"]) == (
        "unknown",
        "sidecar_restarted",
    )
    third = start()
    third.stop()
    assert third.events() == []


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process's file size")
def test_a_disk_that_takes_no_more_costs_no_call_and_the_store_recovers(start):
    sidecar = start()
    process = psutil.Process(sidecar.process.pid)
    call(sidecar, "before")
    eventually(lambda: len(stored(sidecar.data_dir)) == 3)  # with `sidecar.started`
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, limits[1]))
    assert [call(sidecar, "during") for _ in range(5)] == [DONE] * 5
    eventually(lambda: sidecar.metric("mcp_sidecar_dropped_total", sink="store") == 10)
    eventually(lambda: "store sink is dropping" in "".join(sidecar.stderr))
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    call(sidecar, "after")
    sidecar.stop()
    assert [event.get("tool") for event in stored(sidecar.data_dir)] == [None, *2 * ["before"], *2 * ["after"], None]
    (problem,) = answer("audit", "verify", "--data-dir", sidecar.data_dir)["problems"]
    assert problem["message"].startswith("records 4 to 13 are missing")


def test_a_folder_that_cannot_be_written_costs_no_call(start, tmp_path):
    (tmp_path / "file").touch()
    sidecar = start(data_dir=tmp_path / "file" / "data")
    assert call(sidecar, "echo") == DONE
    eventually(lambda: sidecar.metric("mcp_sidecar_dropped_total", sink="store") == 3)
    assert "cannot use the audit store" in "".join(sidecar.stderr)
    assert len(sidecar.wait_for(count=2)) == 2
