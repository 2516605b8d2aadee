"""What version 0.1 stored, written by its own code from the repository's history."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.audit.records import SUCCESS, Recorder, answer, command, stored
from tests.audit.upstream import Upstream, call, finish_task
from tests.support.sidecar import eventually

FORMAT_1 = "e6435cb"
# Calls over six days, in a store so small that most of their events are gone and only the totals remain.
FILL = """
import random, secrets, sys
from pathlib import Path
from tests.audit.records import *
rng = random.Random(1)
for run in range(12):
    with Recorder(Path(sys.argv[1]), f"run-{run}", retention_size=int(sys.argv[2])) as recorder:
        hours = 144 - 12 * run
        recorder.emit("catalog.listed", ago(hours=hours), tool="search", definition_hash="abc", definition_bytes=9)
        for number in range(200):
            bad = BAD_INPUT | {"violations": [{"path": "region", "keyword": "required"}]}
            ending = rng.choice((SUCCESS | {"response_bytes": rng.randrange(999)}, bad, DENIED))
            who = {"client": rng.choice("ab"), "protocol_version": "2025-11-25", "capabilities": ["roots"]}
            recorder.call(ending, ago(hours=hours - number / 20), request_id=secrets.token_hex(200), **who)
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The start of a command that runs Python on the released code."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", FORMAT_1], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy of the project lacks commit {FORMAT_1}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return "env", f"PYTHONPATH={folder}", sys.executable, "-P"


def test_a_store_and_a_log_with_a_waiting_task_open_verify_and_go_on(released, start_sidecar, tmp_path):
    with Upstream() as upstream:
        flags = ("--upstream", upstream.server_port)
        old = start_sidecar(*flags, command=(*released, "-m", "mcp_sidecar"))
        call(old, "echo")
        call(old, "task")
        (created,) = old.wait_for("task.created")
        old.stop()
        with contextlib.closing(sqlite3.connect(old.data_dir / "audit.db")) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (1,)
        (tmp_path / "old.log").write_text("".join(old.stdout))
        for source in (old.data_dir, tmp_path / "old.log"):
            assert answer("audit", "verify", source, "--data-dir", old.data_dir)["ok"]
            assert {each["tool"]: each["open"] for each in answer("tools", "--from", source)} == {"echo": 0, "task": 1}

        new = start_sidecar(*flags)
        finish_task(new)
        new.wait_for("tool.finished", call_id=created["call_id"], outcome="success")
        new.stop()
    assert stored(new.data_dir)[: len(old.stdout)] == old.events()
    assert answer("audit", "verify", "--data-dir", new.data_dir)["ok"]
    (report,) = answer("tools", "task", "--from", new.data_dir)
    assert (report["calls"], report["outcomes"], report["open"]) == (1, {"success": 1}, 0)


@pytest.mark.parametrize("size", [400_000, 2**30])
def test_totals_whose_events_are_gone_are_kept(released, tmp_path, size):
    subprocess.run([*released, "-c", FILL, tmp_path, str(size)], check=True)
    assert (len(stored(tmp_path)) < 3000) == (size == 400_000)

    def figures(ask):
        (tool,) = ask("tools")
        fields = ("calls", "outcomes", "reasons", "violations", "total_result_bytes", "definition_hash")
        clients = {each["client"]: (each["requests"], each["capabilities"], each["uses"]) for each in ask("clients")}
        return [tool[field] for field in fields], clients

    def ask_released(report):
        ask = [*released, "-m", "mcp_sidecar", report, "--json", "--data-dir", tmp_path]
        return json.loads(subprocess.run(ask, check=True, capture_output=True).stdout)

    expected = figures(ask_released)
    assert expected[0][0] == 2400
    assert figures(lambda report: answer(report, "--from", tmp_path)) == expected
    (tmp_path / "calls.db").unlink()
    with Recorder(tmp_path, "upgraded") as recorder:
        recorder.emit("sidecar.started")
    assert figures(lambda report: answer(report, "--from", tmp_path)) == expected


def derived_batches(folder):
    with contextlib.suppress(sqlite3.Error, TypeError):
        uri = f"{(folder / 'calls.db').as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            return db.execute("SELECT value FROM counters WHERE name = 'batch'").fetchone()[0]
    return 0


def test_the_sidecar_has_rows_derived_and_an_interruption_loses_nothing(tmp_path):
    with Recorder(tmp_path) as recorder:
        for _ in range(12_000):
            recorder.call(request_id=os.urandom(200).hex())
        eventually(lambda: derived_batches(tmp_path))
    for path in tmp_path.glob("calls.db*"):
        path.unlink()
    with subprocess.Popen([sys.executable, "-m", "mcp_sidecar.store.rows.local", tmp_path]) as deriving:
        eventually(lambda: derived_batches(tmp_path))
        deriving.send_signal(signal.SIGKILL)
    assert answer("tools", "--from", tmp_path)[0]["outcomes"] == {"success": 12_000 - recorder.health.dropped["store"]}


def test_rows_follow_a_store_that_is_replaced_and_survive_damage(tmp_path):
    def calls():
        return answer("tools", "--from", tmp_path / "data")[0]["calls"]

    for count in (1, 2):
        with Recorder(tmp_path / "data", f"run-{count}") as recorder:
            recorder.call(SUCCESS)
        assert calls() == count
        shutil.copy(tmp_path / "data/audit.db", tmp_path / f"backup-{count}")
    shutil.copy(tmp_path / "backup-1", tmp_path / "data/audit.db")
    assert calls() == 1
    (tmp_path / "data/calls.db").write_bytes(b"damaged" * 1000)
    assert calls() == 1


def test_rows_stay_within_their_share_of_the_size_and_keep_the_totals(tmp_path):
    for run in range(12):
        with Recorder(tmp_path, f"run-{run}", retention_size=1_500_000) as recorder:
            for _ in range(500):
                recorder.call(request_id=os.urandom(100).hex())
        assert command("tools", "--from", tmp_path).exit_code == 0
    assert (tmp_path / "calls.db").stat().st_size < 1_000_000
    assert answer("tools", "--from", tmp_path)[0]["outcomes"] == {"success": 6000}
