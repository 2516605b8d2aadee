"""Stores that are damaged, restored, small or overlapping, and traffic with names that never repeat."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

from mcp_sidecar.cli.reading import open_trail
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.rows import job
from tests.audit.records import BAD_INPUT, SUCCESS, Recorder, ago, answer, command


@pytest.fixture(autouse=True)
def no_background_job(monkeypatch):
    """So that the test decides when rows are derived."""
    monkeypatch.setattr(job.RowsJob, "written", lambda *_: None)


def record(folder, calls, instance="one", tool="search", **settings):
    with Recorder(folder, instance, **settings) as recorder:
        for _ in range(calls):
            recorder.call(tool=tool, request_id=os.urandom(100).hex(), tenant="acme")
    return recorder


def calls_by_tool(*folders):
    sources = [word for folder in folders for word in ("--from", folder)]
    return {each["tool"]: each["calls"] for each in answer("tools", *sources)}


def test_rows_that_are_damaged_in_the_middle_are_derived_again(tmp_path):
    record(tmp_path, 600)
    assert calls_by_tool(tmp_path) == {"search": 600}
    with open(tmp_path / "calls.db", "r+b") as rows:
        rows.seek(rows.seek(0, os.SEEK_END) // 2)
        rows.write(b"\xff" * 40_000)
    assert calls_by_tool(tmp_path) == {"search": 600}
    assert (tmp_path / "calls.damaged").exists()


def test_a_report_says_that_damaged_events_are_left_out(tmp_path):
    for instance in ("one", "two"):
        record(tmp_path, 1, instance)
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db")) as db, db:
        db.execute("UPDATE batches SET lines = x'00' WHERE id = 1")
    for _ in range(2):
        assert "part of the store is damaged" in command("tools", "--from", tmp_path).stderr


def test_rows_follow_a_restored_backup_that_has_grown_since(tmp_path):
    data = tmp_path / "data"
    record(data, 1)
    shutil.copy(data / "audit.db", tmp_path / "backup")
    record(data, 1, "lost", tool="lost")
    assert calls_by_tool(data) == {"search": 1, "lost": 1}
    shutil.copy(tmp_path / "backup", data / "audit.db")
    for instance in ("two", "three", "four"):
        record(data, 1, instance, tool="later")
    assert calls_by_tool(data) == {"search": 1, "later": 3}


def test_a_small_store_keeps_its_totals_and_says_what_they_lack(tmp_path):
    for run in range(25):
        with Recorder(tmp_path, f"run-{run}", retention_size=150_000) as recorder:
            for number in range(200):
                # One call from a clock that is a year ahead must not change what is kept.
                time = ago(days=-365) if (run, number) == (0, 0) else ago(seconds=5000 - run * 200 - number)
                recorder.call(time=time, tool=f"tool-{number % 20}", client=f"client-{number % 7}", tenant="acme")
        assert sum(calls_by_tool(tmp_path).values()) == 200 * (run + 1)
    assert (tmp_path / "calls.db").stat().st_size < 700_000
    assert not command("tools", "--from", tmp_path).stderr
    for report in (("tools", "--tenant", "acme"), ("top", "--by", "tenant"), ("runs",)):
        assert command(*report, "--from", tmp_path).stderr.count("kept only as totals") == 1
    assert "totals" not in command("runs", "--since", "10s", "--from", tmp_path).stderr


def test_a_lower_limit_gives_the_room_back_at_once(tmp_path):
    record(tmp_path, 4000)
    assert calls_by_tool(tmp_path) == {"search": 4000}
    assert (tmp_path / "calls.db").stat().st_size > 1_200_000
    record(tmp_path, 1, "two", retention_size=1_000_000)
    assert calls_by_tool(tmp_path) == {"search": 4001}
    assert (tmp_path / "calls.db").stat().st_size < 600_000


def test_a_report_says_that_events_were_removed_before_they_were_counted(tmp_path):
    for run in range(8):
        record(tmp_path, 300, f"run-{run}", retention_size=200_000)
    assert "removed uncounted" in command("tools", "--from", tmp_path).stderr


def test_more_client_names_than_an_answer_holds_change_no_figure(tmp_path, monkeypatch):
    for module in ("many_clients", "tool_report"):
        monkeypatch.setattr(f"mcp_sidecar.query.{module}.MAX_TOTALS_BY_CLIENT", 10)
    with Recorder(tmp_path) as recorder:
        for number in range(60):
            recorder.call(BAD_INPUT if number % 2 else SUCCESS, client=f"client-{number}")
    (tool,) = answer("tools", "--from", tmp_path)
    assert (tool["calls"], tool["rejected"]) == (60, 30)
    (group,) = answer("errors", "--from", tmp_path)
    assert (group["calls"], group["clients"]["_other"]) == (30, 20)
    assert sum(each["requests"] for each in answer("clients", "--from", tmp_path)) == 60


def test_top_finds_a_tenant_that_is_first_only_over_all_replicas(tmp_path):
    for replica in "abc":
        with Recorder(tmp_path / replica, replica) as recorder:
            for tenant, calls in ((f"{replica}1", 3), (f"{replica}2", 3), ("everywhere", 2)):
                for _ in range(calls):
                    recorder.call(tenant=tenant)
    (first,) = answer("top", "--by", "tenant", "-n", "1", "--from", tmp_path)
    assert (first["tenant"], first["calls"]) == ("everywhere", 6)


def test_calls_that_two_stores_hold_count_once(tmp_path):
    """As when the sources are a hub and one of its sidecars."""
    record(tmp_path / "sidecar", 3)
    shutil.copytree(tmp_path / "sidecar", tmp_path / "hub")
    with contextlib.closing(sqlite3.connect(tmp_path / "hub/audit.db")) as db, db:
        db.execute("UPDATE store SET id = 'abcdef0123456789'")
    record(tmp_path / "hub", 2, "another")
    assert calls_by_tool(tmp_path / "sidecar", tmp_path / "hub") == {"search": 5}


def test_a_pattern_that_matches_no_source_does_not_fall_back_on_the_local_store(tmp_path):
    record(tmp_path / "local", 1)
    for name in ("empty-1", "empty-2"):
        (tmp_path / name).mkdir()
    with pytest.raises(UsageError, match="is a log or a data folder"):
        command("tools", "--from", tmp_path / "empty-*", "--data-dir", tmp_path / "local")


def test_a_folder_may_have_more_logs_than_can_be_open_at_once(tmp_path):
    (tmp_path / "logs").mkdir()
    lines = record(tmp_path / "data", 200).lines
    for at in range(0, len(lines), 2):
        (tmp_path / f"logs/{at}.log").write_bytes(b"\n".join(lines[at : at + 2]))
    limited = ["sh", "-c", 'ulimit -n 64; exec "$@"', "sh", sys.executable, "-m", "mcp_sidecar"]
    report = subprocess.run([*limited, "top", "--json", "--from", tmp_path / "logs"], capture_output=True, check=True)
    assert json.loads(report.stdout)[0]["calls"] == 200


def test_calls_that_crossed_replicas_are_joined_or_the_report_says_so(tmp_path, monkeypatch):
    with Recorder(tmp_path / "a", "a") as first, Recorder(tmp_path / "b", "b") as second:
        for days in range(20):
            time = ago(days=days)
            second.emit(time=time, duration_ms=0, **first.start(time) | SUCCESS)
    (tool,) = answer("tools", "--from", tmp_path)
    assert (tool["calls"], tool["open"]) == (20, 0)
    monkeypatch.setattr("mcp_sidecar.query.split_calls._MAX_UNSETTLED", 10)
    assert "crossed replicas" in command("tools", "--from", tmp_path).stderr
    assert not command("tools", "--since", "1h", "--from", tmp_path).stderr


def test_a_report_that_has_much_to_count_first_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("mcp_sidecar.store.rows.local._LONG_BACKLOG_BYTES", 1000)
    record(tmp_path, 50)
    for _ in range(2):
        assert calls_by_tool(tmp_path) == {"search": 50}
    assert caplog.text.count("takes a while") == 1


def test_a_filter_that_no_roll_up_has_gives_the_same_figures(tmp_path):
    with Recorder(tmp_path) as recorder:
        for number in range(100):
            measures = {"server_ms": 1.5 ** (number % 17), "result_bytes": 3 ** (number % 11)}
            recorder.call(SUCCESS | measures if number % 9 else BAD_INPUT, ago(days=number % 3), tenant="acme")
    assert answer("tools", "--tenant", "acme", "--from", tmp_path) == answer("tools", "--from", tmp_path)


def test_a_source_that_is_down_stops_a_report_but_not_the_start_of_a_console(tmp_path, unused_tcp_port):
    for replica in "ab":
        record(tmp_path / replica, 1, replica)
    origins = [str(tmp_path), str(unused_tcp_port)]
    with open_trail(Settings(data_dir=tmp_path), origins, for_totals=True) as trail:
        assert len(trail.sources) == 3
    with pytest.raises(UsageError, match="cannot reach"):
        calls_by_tool(*origins)
