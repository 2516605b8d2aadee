"""A wrong clock, a lock or a damaged file costs as few records and as little time as it can."""

import contextlib
import json
import sqlite3
import sys
import time

import pytest

from mcp_sidecar.store import retention, writer
from tests.audit.records import Recorder, ago, answer, stored
from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli

HOUR = 3_600_000
DAY = 24 * HOUR


class Clock:
    def __init__(self, monkeypatch):
        self.ahead = self.passed = 0
        monkeypatch.setattr(writer, "now_ms", lambda: int(time.time() * 1000) + self.ahead + self.passed)
        monkeypatch.setattr(retention, "_uptime_ms", lambda: int(time.monotonic() * 1000) + self.passed)

    def record(self, recorder, tool):
        recorder.call(tool=tool, time=ago(milliseconds=-self.ahead - self.passed))
        eventually(lambda: tool in tools(recorder.settings.data_dir))


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def tools(folder):
    return list(dict.fromkeys(event["tool"] for event in stored(folder)))


def execute(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "audit.db")) as db, db:
        db.execute(statement)


def test_a_brief_jump_of_the_clock_deletes_nothing_and_holds_nothing_back(tmp_path, clock, caplog):
    with Recorder(tmp_path) as recorder:
        clock.record(recorder, "before")
        clock.ahead = 400 * DAY
        clock.record(recorder, "during")
        with Recorder(tmp_path, "started during the jump"):
            pass
        clock.ahead = 0
        clock.record(recorder, "after")
        assert tools(tmp_path) == ["before", "during", "after"]
        assert "the clock is 400.0 days past" in caplog.text
        clock.passed = 31 * DAY
        clock.record(recorder, "next month")
        assert tools(tmp_path) == ["next month"]


def test_a_clock_that_stays_ahead_is_believed_also_by_short_lived_sidecars(tmp_path, clock):
    for hours, expected in [(0, 2), (40 * 24, 2), (40 * 24 + 5, 2), (40 * 24 + 7, 0)]:
        clock.ahead = hours * HOUR
        with Recorder(tmp_path, f"at {hours}") as recorder:
            if not hours:
                recorder.call()
        assert len(stored(tmp_path)) == expected


@pytest.mark.parametrize(
    "damage", ["started = 'junk'", "started = NULL", "started = CAST(x'ff' AS TEXT)", "call_id = 7"]
)
def test_a_bad_open_call_costs_only_itself(tmp_path, caplog, damage):
    with Recorder(tmp_path, "dead") as dead:
        first, _, last = (dead.start()["call_id"] for _ in range(3))
    execute(tmp_path, f"UPDATE open_calls SET {damage} WHERE rowid = 2")
    for heir in ("heir", "next"):
        with Recorder(tmp_path, heir) as recorder:
            assert [event.call_id for event, _ in recorder.sink.recover()] == [first, last]
    assert caplog.text.count("an open call in the audit store cannot be read") == 1


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_damaged_store_is_set_aside_for_a_new_one(tmp_path, caplog, offset):
    with Recorder(tmp_path) as recorder:
        recorder.call(tool="old")
    whole = (tmp_path / "audit.db").read_bytes()
    damaged = whole[:offset] + b"\xee" * (len(whole) - offset)
    (tmp_path / "audit.db").write_bytes(damaged)
    with Recorder(tmp_path, "two") as recorder:
        recorder.call(tool="new")
    (aside,) = tmp_path.glob("damaged-*")
    assert (aside / "audit.db").read_bytes() == damaged
    assert str(aside) in caplog.text
    assert tools(tmp_path) == ["new"]
    assert [report["tool"] for report in answer("tools", "--data-dir", tmp_path)] == ["new"]
    assert not recorder.health.dropped.total()


def test_a_key_that_has_changed_is_reported(tmp_path, caplog):
    for instance in ("one", "two"):
        with Recorder(tmp_path, instance) as recorder:
            recorder.call()
    assert not caplog.text
    key = (tmp_path / "key").read_text()
    (tmp_path / "key").write_text(("1" if key[0] == "0" else "0") + key[1:])
    with Recorder(tmp_path, "three") as changed:
        changed.call()
    assert f"the audit key has changed from {json.loads(recorder.lines[0])['key_id']}" in caplog.text


def test_a_locked_store_holds_up_no_start_and_loses_nothing_when_it_is_released(tmp_path):
    with Recorder(tmp_path) as first:
        first.sink.remember("search", b"definition")
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        with Recorder(tmp_path, "two") as second:
            assert (second.sink.recall(), second.sink.recover()) == ({"search": b"definition"}, [])
            assert time.monotonic() - began < 2
            second.call()
            db.execute("ROLLBACK")
    assert len(stored(tmp_path)) == 2


def test_a_wrapper_answers_while_its_store_is_locked(tmp_path):
    with Recorder(tmp_path):
        pass
    server = f"input(); print({json.dumps(m.text_result())!r})"
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db", isolation_level=None)) as db:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        began = time.monotonic()
        command = ("stdio", "--data-dir", tmp_path, "--", sys.executable, "-c", server)
        result = run_cli(*command, input=json.dumps(m.call()) + "\n")
    assert "result" in json.loads(result.stdout)
    assert time.monotonic() - began < 10
