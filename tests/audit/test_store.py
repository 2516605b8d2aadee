import contextlib
import secrets
import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_sidecar.model.errors import UsageError
from tests.audit.records import SUCCESS, Recorder, ago, answer, command, stored
from tests.support.sidecar import eventually


def recovered(recorder):
    return {event.call_id: state for event, state in recorder.sink.recover()}


def test_sidecars_can_start_together_on_one_private_folder(tmp_path):
    def run(instance):
        with Recorder(tmp_path / "data", instance) as recorder:
            for _ in range(50):
                recorder.call()
        return recorder.health.errors.total() + recorder.health.dropped.total()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, "abcdef")) == [0] * 6
    result = answer("audit", "verify", "--data-dir", tmp_path / "data")
    assert (result["ok"], result["authentic"], len(result["covers"]["instances"])) == (True, 600, 6)
    assert stat.S_IMODE((tmp_path / "data" / "audit.db").stat().st_mode) == 0o600


def test_only_the_open_calls_of_dead_instances_of_this_server_are_taken_over(tmp_path):
    with Recorder(tmp_path, "dead") as dead:
        dead.call()
        running, waiting, resumed, released = (dead.start() for _ in range(4))
        for call in (waiting, resumed, released):
            dead.sink.keep(call["call_id"], b"state")
        dead.emit("tool.resumed", **resumed)
        dead.sink.release(released["call_id"])
    with Recorder(tmp_path, "stranger", server="bank") as stranger:
        stranger.start()
    expected = {running["call_id"]: None, waiting["call_id"]: b"state", resumed["call_id"]: None}
    with Recorder(tmp_path, "heir") as heir:
        assert recovered(heir) == expected
        with Recorder(tmp_path, "neighbour") as neighbour:
            assert recovered(neighbour) == {}
        heir.emit(**running | SUCCESS)
    del expected[running["call_id"]]
    with Recorder(tmp_path, "next") as following:
        assert recovered(following) == expected


def test_definitions_are_remembered_by_server(tmp_path):
    with Recorder(tmp_path) as first:
        first.sink.remember("search", b"old")
        first.sink.remember("search", b"new")
    with Recorder(tmp_path, "two") as second, Recorder(tmp_path, "three", server="bank") as other:
        assert (second.sink.recall(), other.sink.recall()) == ({"search": b"new"}, {})


def test_old_events_expire_with_their_totals(tmp_path):
    with Recorder(tmp_path) as recorder:
        old = recorder.call(time=ago(days=3), tool="old")
    with Recorder(tmp_path, "two") as recorder:
        recorder.call(tool="new")
    assert len(stored(tmp_path)) == 4
    with Recorder(tmp_path, "three", retention=86400):
        pass
    assert {event["tool"] for event in stored(tmp_path)} == {"new"}
    assert [report["tool"] for report in answer("tools", "--data-dir", tmp_path)] == ["new"]
    assert command("trace", old["call_id"], "--data-dir", tmp_path).exit_code == 1


def test_a_backup_adds_what_has_since_expired(tmp_path):
    with Recorder(tmp_path / "live") as recorder:
        recorder.call(time=ago(days=3))
    shutil.copytree(tmp_path / "live", tmp_path / "backup")
    with Recorder(tmp_path / "live", "two", retention=86400) as recorder:
        recorder.call()
    both = stored(tmp_path, "--from", tmp_path / "live", "--from", tmp_path / "backup")
    assert [event["instance"] for event in both] == ["one", "one", "two", "two"]


def test_expiry_leaves_no_hole_when_an_event_is_reported_late(tmp_path):
    with Recorder(tmp_path) as recorder:
        for count, hours in enumerate((23, 25, 22), start=1):
            recorder.emit("tool.abandoned", ago(hours=hours))
            eventually(lambda count=count: len(stored(tmp_path)) == count)
    with Recorder(tmp_path, "two", retention=86400):
        assert answer("audit", "verify", "--data-dir", tmp_path)["ok"]


def test_a_full_store_drops_its_oldest_events_and_a_lower_limit_shrinks_it(tmp_path):
    calls = []
    for run in range(25):
        with Recorder(tmp_path, f"run-{run}", retention_size=1_000_000) as recorder:
            calls += [recorder.call(request_id=secrets.token_hex(200)) for _ in range(250)]
    assert 700_000 < (tmp_path / "audit.db").stat().st_size < 1_200_000
    kept = [event["call_id"] for event in stored(tmp_path, "--event", "tool.finished")]
    assert len(kept) > 1500
    assert kept == [call["call_id"] for call in calls[-len(kept) :]]
    assert answer("audit", "verify", "--data-dir", tmp_path)["ok"]
    found = [
        command("trace", id_, "--data-dir", tmp_path).exit_code for id_ in (calls[0]["call_id"], kept[0], kept[-1])
    ]
    assert found == [1, 0, 0]
    with Recorder(tmp_path, "smaller", retention_size=400_000):
        pass
    assert (tmp_path / "audit.db").stat().st_size < 450_000


def test_a_store_that_cannot_be_opened_is_counted_and_used_once_it_can_be(tmp_path, caplog):
    obstacle = tmp_path / "disk"
    obstacle.touch()
    with Recorder(obstacle / "data", key="sesame") as recorder:
        assert (recorder.sink.recover(), recorder.sink.recall()) == ([], {})
        call = recorder.start()
        eventually(lambda: recorder.health.dropped["store"] == 1)
        obstacle.unlink()
        recorder.emit(**call | SUCCESS)
    assert recorder.health.errors["store"]
    assert caplog.text.count("cannot use the audit store") == 1
    assert [event["event"] for event in stored(obstacle / "data")] == ["tool.finished"]


def test_a_call_whose_end_was_dropped_is_not_ended_again(tmp_path, monkeypatch):
    with Recorder(tmp_path) as recorder:
        call = recorder.start()
        eventually(lambda: stored(tmp_path))
        with contextlib.closing(sqlite3.connect(tmp_path / "audit.db")) as db:
            db.execute("CREATE TRIGGER refuse BEFORE INSERT ON batches BEGIN SELECT raise(ABORT, 'full'); END")
            recorder.emit(**call | SUCCESS)
            eventually(lambda: recorder.health.dropped["store"] == 1)
            db.execute("DROP TRIGGER refuse")
        recorder.call()
    with Recorder(tmp_path, "heir") as heir:
        assert recovered(heir) == {}
    assert answer("tools", "--data-dir", tmp_path)[0]["outcomes"] == {"success": 1}
    assert [(p["kind"], p["seq"]) for p in answer("audit", "verify", "--data-dir", tmp_path)["problems"]] == [
        ("removed", 2)
    ]


def test_a_store_that_is_removed_is_made_again(tmp_path):
    with Recorder(tmp_path / "data") as recorder:
        shutil.rmtree(tmp_path / "data")
        recorder.call()
    assert len(stored(tmp_path / "data")) == 2


def test_a_newer_format_is_neither_written_nor_read(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db")) as db:
        db.execute("PRAGMA user_version = 3")
    before = (tmp_path / "audit.db").read_bytes()
    with Recorder(tmp_path) as recorder:
        recorder.call()
    assert recorder.health.dropped["store"] == 2
    assert (tmp_path / "audit.db").read_bytes() == before
    with pytest.raises(UsageError, match="newer mcp-sidecar"):
        stored(tmp_path)
