"""What `audit verify` must not pass, and what it must not blame."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_sidecar.model.entry import Entry
from mcp_sidecar.model.event import Event
from mcp_sidecar.query.log_lines import events_in
from mcp_sidecar.query.logs import LogBatch
from mcp_sidecar.store import authenticate, sink
from mcp_sidecar.store.key import derive_key
from mcp_sidecar.store.packing import Packer
from mcp_sidecar.store.verify import Verifier
from tests.audit.records import BAD_INPUT, Recorder, ago, answer, command

ROOT = Path(__file__).parents[2]
FORGED = b'"event":"tool.finished","time":"2027-01-02T10:00:00Z","tool":"wipe","subject":"eve","outcome":"success"'


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    with Recorder(tmp_path_factory.mktemp("data"), key="sesame") as recorder:
        recorder.call(subject="ann", known_tool=False, arguments={"query": "string(3)"})
        recorder.call(BAD_INPUT | {"violations": [{"path": "a", "keyword": "type"}]}, subject="bob")
        recorder.call(subject="zoë")
    return recorder.lines


def verified(lines):
    verifier = Verifier([derive_key("sesame")])
    verifier.read([LogBatch("log", b"\n".join(lines), 1)])
    return verifier.finish()


def kinds(result):
    return [problem["kind"] for problem in result["problems"]]


FORGERIES = {
    "nested in a forged event": lambda real: b'{"x":%s,%s}' % (real, FORGED),
    "nested, with one field contradicted": lambda real: b'{"x":%s,"subject":"eve"}' % real,
    "nested as text": lambda real: b'{"log":%s,%s}' % (json.dumps(real.decode()).encode(), FORGED),
    "beside a forged event in a wrapper": lambda real: b'{"a":%s,"b":{%s}}' % (real, FORGED),
    "before an event without schema": lambda real: b"%s\n{%s}" % (real, FORGED),
    "before an escaped event": lambda real: real + b'\n{"\\u0065vent":"tool\\u002efinished","subject":"eve"}',
    "before an event on several lines": lambda real: real + b'\n{"event":\n"tool.finished",\n"subject":"eve"}',
    "before an event with NaN": lambda real: b'%s\n{"a":NaN,%s}' % (real, FORGED),
    "before an event in UTF-16": lambda real: real + b"\n" + (b"{%s}" % FORGED).decode().encode("utf-16-be"),
    "after an event on its own line": lambda real: b"{%s} %s" % (FORGED, real),
    "a field twice": lambda real: b'{"subject":"eve",' + real[1:],
    "a field in capitals": lambda real: real[:-1] + b',"Subject":"eve"}',
    "a field inside a field": lambda real: real.replace(b'"keyword"', b'"waived":true,"keyword"'),
    "a time in another zone": lambda real: real.replace(b'Z"', b'+00:00"'),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_fails(lines, forgery):
    result = verified([*lines[:3], FORGERIES[forgery](lines[3]), *lines[4:]])
    assert not result.ok
    assert {problem.kind for problem in result.problems} <= {"altered", "inserted", "unreadable", "removed"}


@pytest.mark.parametrize(
    "wrapper",
    [
        b'{"time":1798884000,"host":"a","event":%s}',
        b'{"status":"info","resource":{"type":"k8s"},"labels":{"event":"tool.rejected"},"body":%s}',
        b'{"subject":"bob","event":{"dataset":"k8s"},"hits":[{"_source":%s}]}',
    ],
)
def test_a_collector_may_use_our_field_names_and_copy_our_fields(lines, wrapper):
    assert verified([*lines[:3], wrapper % lines[3], *lines[4:]]).ok


def test_every_documented_event_name_is_known_to_the_reader():
    table = (ROOT / "docs/events.md").read_text().partition("## Names")[2].partition("\n## ")[0]
    names = re.findall(r"^\| `([a-z_]+\.[a-z_]+)`", table, re.MULTILINE)
    assert "tool.started" in names
    assert [name for name in names if not events_in(b'{"event":"%s"}' % name.encode())[1]] == []


def _events_seen(log, first_wins):
    """As a script reads a log: the objects that have an event's name."""
    for line in log.split(b"\n"):
        with contextlib.suppress(ValueError):
            value = json.loads(line, object_pairs_hook=lambda pairs: dict(pairs[::-1] if first_wins else pairs))
            if isinstance(value, dict) and value.get("event") in ("tool.started", "tool.finished", "tool.rejected"):
                yield value


PIECES = [FORGED, b'"subject":"eve",', b'"outcome":"denied",', b'"x":', b'"x":1,', b'{"x":', b"," + FORGED + b"}"]
PIECES += [b"{%s}" % FORGED, b"\n{%s}\n" % FORGED, b'"\\u0073ubject":"eve",', *(bytes([c]) for c in b'{}[]",\\\n0 ')]
EDITS = st.tuples(st.integers(0, 5), st.integers(0, 200), st.sampled_from([0, 0, 0, 1, 9]), st.sampled_from(PIECES))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(EDITS, min_size=1, max_size=3), st.sampled_from([b"%s", b'{"x":%s}', b'{"y":1,"x":%s,"z":1}']))
def test_no_edit_that_verifies_changes_what_a_reader_sees(lines, edits, wrapper):
    edited = list(lines)
    edited[edits[0][0]] = wrapper % edited[edits[0][0]]
    for number, place, removed, piece in edits:
        line = edited[number]
        places = [0, len(line), *(at for mark in re.finditer(rb"[{},:]", line) for at in mark.span())]
        at = places[place % len(places)]
        edited[number] = line[:at] + piece + line[at + removed :]
    if not verified(edited).ok:
        return
    sealed = [json.loads(line) for line in lines]
    names = {name for event in sealed for name in event}
    for first_wins in (False, True):
        for seen in _events_seen(b"\n".join(edited), first_wins):
            assert {name: value for name, value in seen.items() if name in names} in sealed


def test_an_export_is_held_to_its_manifest(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.call(), recorder.call()
    export = tmp_path / "all.jsonl"
    command("audit", "export", "--data-dir", tmp_path, "-o", export)
    assert answer("audit", "verify", export, "--data-dir", tmp_path)["ok"]
    for kept in (recorder.lines[:3], recorder.lines[1:], []):
        export.write_bytes(b"\n".join(kept))
        assert kinds(answer("audit", "verify", export, "--data-dir", tmp_path)) == ["removed"]


def test_a_batch_that_was_moved_in_time_is_found(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.call(time=ago(minutes=5))
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db")) as db, db:
        db.execute("UPDATE batches SET first_time = first_time - 86400000, last_time = last_time - 86400000")
    assert set(kinds(answer("audit", "verify", tmp_path))) == {"altered"}


def test_a_batch_with_one_seal_is_held_to_the_same_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(sink, "_WRITE_EVERY_SECONDS", 60)
    with Recorder(tmp_path) as recorder:
        for minutes in range(10):
            recorder.call(subject="ann", time=ago(minutes=minutes))
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db", isolation_level=None)) as db:
        ((sealed, first_time),) = db.execute("SELECT lines, first_time FROM batches")
        unsealed = Packer().pack(recorder.lines)
        seal = sealed.removeprefix(unsealed)
        assert len(seal) == 40

        def verify_with(batch, first_time=first_time):
            db.execute("UPDATE batches SET lines = ?, first_time = ?", (batch, first_time))
            return answer("audit", "verify", tmp_path)

        assert verify_with(sealed) == verify_with(unsealed)
        assert verify_with(sealed)["authentic"] == 20
        assert kinds(verify_with(sealed, first_time + 1)) == ["altered"]
        assert kinds(verify_with(Packer().pack(recorder.lines[:3] + recorder.lines[4:]) + seal)) == ["removed"]
        assert kinds(verify_with(sealed + Packer().pack([b"", b"{%s}" % FORGED]))) == ["unreadable"]


def test_a_batch_from_which_events_were_dropped_shows_its_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(sink, "_WRITE_EVERY_SECONDS", 60)
    with Recorder(tmp_path) as recorder:
        for _ in range(10):
            recorder.call()
        recorder.chain.seal(msgspec.json.decode(recorder.lines[0], type=Event))
        recorder.call()
    assert kinds(answer("audit", "verify", tmp_path)) == ["removed"]


def test_a_batch_before_the_first_is_checked_too(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.call(subject="ann")
    forged = Packer().pack([recorder.lines[0].replace(b"ann", b"eve")])
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db")) as db, db:
        db.execute("INSERT INTO batches SELECT -1, first_time, last_time, ? FROM batches LIMIT 1", (forged,))
    assert "eve" in command("events", "--data-dir", tmp_path, "--since", "1h", "--json").stdout
    assert kinds(answer("audit", "verify", tmp_path)) == ["altered"]


def test_the_next_process_does_not_seal_what_it_found_in_a_journal(tmp_path):
    with Recorder(tmp_path / "elsewhere", "dead", key="sesame") as dead:
        for _ in range(10):
            dead.call(subject="ann")
    edited = [line.replace(b"ann", b"eve") for line in dead.lines]
    with Recorder(tmp_path, "next", key="sesame") as recorder:
        recorder.sink.accept([Entry(msgspec.json.decode(line, type=Event), line=line) for line in edited])
    assert set(kinds(answer("audit", "verify", tmp_path, "--key=sesame"))) == {"altered"}


def test_the_last_line_says_what_was_not_proved(tmp_path, lines):
    def last_line(*options):
        return command("audit", "verify", "--key=sesame", "-", *options, stdin=lines[0]).stdout.splitlines()[-1]

    assert "A cut at either end of an instance" in last_line()
    assert "any number may be missing" in last_line("--excerpt")


def test_a_missing_key_is_not_called_tampering(tmp_path):
    logs = []
    for pod in ("a", "b"):
        with Recorder(tmp_path / pod, pod) as recorder:
            recorder.call(subject="ann")
        logs.append(recorder.log(tmp_path / f"{pod}.log"))
    one_key = ("audit", "verify", *logs, "--key-file", tmp_path / "a" / "key")
    result = answer(*one_key)
    assert (kinds(result), result["authentic"], result["unchecked"]) == (["no_key"], 2, 2)
    assert result["problems"][0]["key_id"] == json.loads(recorder.lines[0])["key_id"]
    assert command(*one_key).stdout.splitlines()[-1].startswith("NOT VERIFIED: no key for 2 records")
    assert command(*one_key).exit_code == 1
    assert answer(*one_key, "--key-file", tmp_path / "b" / "key")["ok"]
    assert answer("audit", "verify", tmp_path / "a", tmp_path / "b")["ok"]

    logs[0].write_bytes(logs[0].read_bytes().replace(b"ann", b"eve"))
    assert kinds(answer(*one_key)) == ["altered", "altered", "no_key"]


def test_naming_another_key_does_not_excuse_a_record(lines):
    renamed = re.sub(rb'"key_id":"\w+"', b'"key_id":"00000000"', lines[2].replace(b"bob", b"eve"))
    assert [problem.kind for problem in verified([*lines[:2], renamed, *lines[3:]]).problems] == ["altered"]


def test_a_log_of_the_first_release_verifies():
    log = Path(__file__).with_name("first_release.log")
    assert answer("audit", "verify", log, "--key=sesame")["authentic"] == 4
    assert kinds(answer("audit", "verify", log, "--key=other")) == ["no_key"]


def test_several_processes_find_the_same(tmp_path, lines, monkeypatch):
    batches = [LogBatch("log", line.replace(b"bob", b"eve"), number) for number, line in enumerate(lines, 1)]
    monkeypatch.setattr(authenticate, "_BYTES_A_JOB", 1)
    monkeypatch.setattr(authenticate, "_JOBS_WORTH_PROCESSES", 2)
    keys = [derive_key("sesame")]
    assert list(authenticate.authenticate(batches, keys, True)) == list(authenticate.authenticate(batches, keys))


def test_an_export_says_when_it_reaches_past_retention(tmp_path):
    with Recorder(tmp_path, "old") as recorder:
        recorder.call(time=ago(days=9))
    with Recorder(tmp_path, "new") as recorder:
        recorder.call(time=ago(days=1))
    assert "warning" not in command("audit", "export", "--data-dir", tmp_path, "--since", "20d").stderr
    with contextlib.closing(sqlite3.connect(tmp_path / "audit.db")) as db, db:
        db.execute("DELETE FROM batches WHERE last_time < ?", (ago(days=5).timestamp() * 1000,))
    result = command("audit", "export", "--data-dir", tmp_path, "--since", "20d", "-o", tmp_path / "x.jsonl")
    assert "older records have expired" in result.stderr
    assert json.loads((tmp_path / "x.jsonl.manifest.json").read_text())["shortfalls"][0]["expired"]
    assert "warning" not in command("audit", "export", "--data-dir", tmp_path, "--since", "1h").stderr
