import csv
import json
import subprocess

import pytest

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.redaction.keyed import pseudonym
from mcp_sidecar.store import local
from mcp_sidecar.store.key import load_key
from tests.audit.records import BAD_INPUT, DENIED, Recorder, ago, answer, command, stored
from tests.support.sidecar import COMMAND, clean_environment, eventually, run_cli


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    calls = [
        {"time": ago(days=9), "subject": "ann", "tenant": "acme"},
        {"time": ago(days=2), "subject": "bob", "tenant": "acme", "ending": DENIED},
        {"time": ago(hours=1), "subject": "ann", "tenant": "zoë & co", "tool": "buy", "ending": BAD_INPUT},
        {"time": ago(minutes=1), "subject": "acme"},
    ]
    for number, call in enumerate(calls):
        with Recorder(folder, f"run-{number}") as recorder:
            recorder.call(rpc_id=str(number), **call)
    return folder


@pytest.mark.parametrize("page_batches", [1, 200])
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ((), "0123"),
        (("--subject", "ann"), "02"),
        (("--subject", "ann", "--subject", "bob", "--tenant", "acme"), "01"),
        (("--tenant", "acme"), "01"),
        (("--tenant", "zoë & co"), "2"),
        (("--tool", "buy"), "2"),
        (("--instance", "run-1"), "1"),
        (("--outcome", "denied"), "1"),
        (("--since", "3d"), "123"),
        (("--since", "3d", "--until", "30m"), "12"),
        (("--since", "3d", "--until", "30m", "--subject", "ann"), "2"),
        (("--until", ago(days=2).astimezone().date().isoformat()), "01"),
        (("--since", ago(hours=2).isoformat()), "23"),
        (("--since", "1s"), ""),
    ],
)
def test_filters_agree_in_both_directions_and_across_pages(folder, filters, expected, page_batches, monkeypatch):
    monkeypatch.setattr(local, "_PAGE_BATCHES", page_batches)
    exported = stored(folder, *filters)
    assert "".join(event["rpc_id"] for event in exported if "outcome" in event) == expected
    latest = command("events", "--json", "--limit", 50, "--data-dir", folder, *filters).stdout
    assert list(map(json.loads, latest.splitlines())) == exported


def test_events_says_when_there_are_more(folder):
    result = command("events", "-n", 1, "--data-dir", folder)
    assert "tool.finished" in result.stdout
    assert "tool.started" not in result.stdout
    assert "latest 1." in result.stderr


def test_a_subject_is_found_under_its_pseudonym(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.call(subject=pseudonym(load_key(recorder.settings), "ann"))
    assert [len(stored(tmp_path, "--subject", name)) for name in ("ann", "bob")] == [2, 0]


def test_follow_prints_the_past_and_then_each_new_event_once(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.call(tool="buy")
        eventually(lambda: stored(tmp_path))
        arguments = [*COMMAND, "events", "--follow", "--json", "--tool", "buy", "--data-dir", tmp_path]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=clean_environment()) as follower:
            try:
                seen = [follower.stdout.readline() for _ in range(2)]
                recorder.call(tool="search")
                recorder.call(tool="buy")
                seen += [follower.stdout.readline() for _ in range(2)]
            finally:
                follower.kill()
    assert [json.loads(line)["seq"] for line in seen] == [1, 2, 5, 6]


def test_an_export_verifies_and_states_what_it_covers(folder, tmp_path):
    output = tmp_path / "audit.jsonl"
    result = command("audit", "export", "--data-dir", folder, "--since", "3d", "-o", output)
    assert "Exported 6 records of 3 instances" in result.stdout
    events = list(map(json.loads, output.read_bytes().splitlines()))
    manifest = json.loads((tmp_path / "audit.jsonl.manifest.json").read_text())
    assert (manifest["first_time"], manifest["last_time"]) == (events[0]["time"], events[-1]["time"])
    assert [span["instance"] for span in manifest["instances"]] == ["run-1", "run-2", "run-3"]
    assert answer("audit", "verify", output, "--key-file", folder / "key")["authentic"] == 6
    with pytest.raises(UsageError, match="also a source"):
        command("audit", "export", "--from", output, "-o", output)


def test_an_export_that_had_to_leave_something_out_says_so_and_exits_1(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.call()
    result = command("audit", "export", "--from", "-", "--json", stdin=b"\n".join(recorder.lines)[:-60])
    assert (result.exit_code, result.stdout_bytes) == (1, recorder.lines[0] + b"\n")
    assert "the first is on line 2" in result.stderr
    assert '"damaged": 1' in result.stderr


def test_a_spreadsheet_shows_every_cell_as_text(tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1"]
    with Recorder(tmp_path) as recorder:
        for text in [*formulas, 'zoë;=1,"x"\n']:
            recorder.emit("tool.rejected", tool=text, rpc_code=-32602, scopes=[text])
    command("audit", "export", "--data-dir", tmp_path, "-o", tmp_path / "audit.CSV")
    with open(tmp_path / "audit.CSV", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["tool"] for row in rows] == [*(f"'{text}" for text in formulas), 'zoë;=1,"x"\n']
    assert (rows[0]["schema"], rows[0]["rpc_code"], rows[0]["scopes"], rows[0]["subject"]) == (
        "1",
        "-32602",
        '["=1+1"]',
        "",
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("trace", "x", "--data-dir", "."), "has no audit.db"),
        (("tools", "--from", "missing.log"), "no file or folder missing.log"),
        (("events", "--since", "01/02/2027"), "expected an age such as 15m"),
        (("events", "--since", "1h", "--until", "2h"), "later than --until"),
        (("audit", "export", "--from", "-", "-o", "missing/audit.csv"), "cannot write missing/audit.csv"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, complaint):
    result = run_cli(*arguments, cwd=tmp_path, input="")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert complaint in result.stderr
