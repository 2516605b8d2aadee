import gzip
import hashlib
import hmac
import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.packing import Packer
from mcp_sidecar.store.seq_set import SeqSet
from tests.audit.records import Recorder, answer, command


@pytest.fixture
def lines(tmp_path):
    with Recorder(tmp_path / "data", key="sesame") as recorder:
        for subject in ("ann", "bob", "zoë <z@x>"):
            recorder.call(subject=subject, arguments={"query": "string(3)", "limit": "integer"})
    return recorder.lines


@pytest.fixture
def verify(tmp_path):
    def run(*files, options=()):
        for number, lines in enumerate(files):
            (tmp_path / f"{number}.log").write_bytes(b"\n".join(lines))
        return answer(
            "audit", "verify", "--key", "sesame", *options, *(tmp_path / f"{n}.log" for n in range(len(files)))
        )

    return run


def problems(result):
    return [(problem["kind"], problem.get("seq")) for problem in result["problems"]]


def test_the_mac_is_what_the_manual_says(lines):
    key, link = hashlib.sha256(b"sesame").digest(), "00000000"
    for seq, line in enumerate(lines, start=1):
        tag = hmac.digest(key, line[:-34] + b'"}', "sha256")[:16].hex()
        assert line.endswith(f'"seq":{seq},"mac":"{link}{tag}"}}'.encode())
        link = tag[:8]


def test_an_untouched_store_verifies(tmp_path, lines):
    result = command("audit", "verify", "--data-dir", tmp_path / "data", "--key", "sesame")
    assert result.exit_code == 0
    assert "Checked 6 records of 1 instance" in result.stdout


def test_each_kind_of_tampering_is_named(lines, verify):
    a, b, c, d, e, f = lines
    assert problems(verify([a, b, c.replace(b"bob", b"eve"), d, e, f])) == [("altered", 3)]
    assert problems(verify([a, b, c, d, e, f.partition(b',"mac"')[0] + b"}"])) == [("altered", 6)]
    assert problems(verify([a, b, e, f])) == [("removed", 3)]
    assert problems(verify([a, c, b, d, e, f])) == [("reordered", 2)]
    assert problems(verify([a, b, c, d, e, f[:-60]])) == [("unreadable", None)]
    assert problems(verify([a, c, d, e.replace(b"search", b"delete"), f])) == [("removed", 2), ("altered", 5)]
    assert verify([a, b, c.replace(b"bob", b"eve")])["problems"][0]["where"].endswith("0.log, line 3")


def test_a_record_from_another_chain_does_not_link(tmp_path, lines, verify):
    with Recorder(tmp_path / "other", key="sesame") as other:
        other.call()
    assert problems(verify([lines[0], other.lines[1]])) == [("altered", 2)]


def test_rotated_overlapping_and_filtered_logs_are_no_finding(lines, verify):
    overlapping = verify(lines[3:], lines[:4])
    assert (overlapping["ok"], overlapping["authentic"], overlapping["repeated"]) == (True, 6, 1)
    assert verify(lines[2:])["covers"]["instances"][0]["first_seq"] == 3
    assert verify(lines[::2], options=["--excerpt"])["ok"]


def test_tampering_inside_the_store_is_found(tmp_path, lines):
    def verify_with(batch):
        with closing(sqlite3.connect(tmp_path / "data" / "audit.db")) as db, db:
            db.execute("DELETE FROM batches WHERE id > 1")
            db.execute("UPDATE batches SET lines = ?", (batch,))
        return command("audit", "verify", "--data-dir", tmp_path / "data", "--key", "sesame")

    altered = verify_with(Packer().pack([line.replace(b"bob", b"eve") for line in lines]))
    assert altered.exit_code == 1
    assert "altered: instance one, record 3 does not match" in altered.stdout
    assert "unreadable" in verify_with(b"junk").stdout


def test_the_wrong_key_or_none_is_pointed_out(tmp_path, lines):
    assert "No record matches this key" in command("audit", "verify", tmp_path / "data", "--key", "other").stderr
    with pytest.raises(UsageError, match="there is no key"):
        command("audit", "verify", tmp_path / "data")


def _resorted(line):
    """As Go writes JSON: sorted keys, escapes, and no `.0`."""
    return json.dumps(json.loads(line) | {"kubernetes": {"pod": "a"}}, sort_keys=True).replace(".0,", ",")


COLLECTORS = {
    "kubectl prefix": lambda line: f"[pod/shop-1/mcp-sidecar] 2027-01-02T10:00:00.1Z {line}",
    "compose prefix": lambda line: f"\x1b[36msidecar-1  |\x1b[0m {line}\r",
    "byte order mark": lambda line: f"\ufeff{line}",
    "among other lines": lambda line: f'starting\n{{"level":"info","schema":"x"}}\n\n{line}',
    "after a child's unfinished line": lambda line: f"loading {{a: {line}",
    "runtime parts": lambda line: (
        f"2027-01-02T10:00:00Z stdout P {line[:50]}\n2027-01-02T10:00:00Z stdout F {line[50:]}"
    ),
    "docker": lambda line: json.dumps({"log": line + "\n", "stream": "stdout", "time": "2027-01-02T10:00:00Z"}),
    "nested": lambda line: json.dumps({"labels": {"app": "shop"}, "_source": {"payload": json.loads(line)}}),
    "re-serialised": _resorted,
}


@pytest.mark.parametrize("collector", COLLECTORS)
def test_records_verify_after_a_collector_has_had_them(lines, verify, collector):
    collected = [COLLECTORS[collector](line.decode()).encode() for line in lines]
    result = verify(collected)
    assert (result["ok"], result["authentic"]) == (True, 6)
    assert problems(verify([line.replace(b"ann", b"eve") for line in collected])) == [("altered", 1), ("altered", 2)]


def test_compressed_logs_and_stdin_are_read(tmp_path, lines):
    (tmp_path / "pod.log.gz").write_bytes(gzip.compress(b"\n".join(lines)))
    assert answer("audit", "verify", "--key", "sesame", tmp_path / "pod.log.gz")["authentic"] == 6
    assert "Checked 6" in command("audit", "verify", "--key", "sesame", "-", stdin=b"\n".join(lines)).stdout


@pytest.mark.parametrize(
    ("rewrite", "complaint"),
    [
        (lambda text: text.encode("utf-16"), "UTF-16"),
        (lambda text: json.dumps(json.loads(text), indent=2).encode(), "one JSON object a line"),
        (lambda text: text.replace('"schema":1', '"schema":2').encode(), "newer mcp-sidecar"),
        (lambda text: b"", "no records"),
    ],
)
def test_a_file_that_cannot_be_read_never_passes(lines, verify, rewrite, complaint):
    with pytest.raises(UsageError, match=complaint):
        verify([rewrite(lines[0].decode())])


@given(st.lists(st.integers(0, 30), min_size=1))
def test_sequence_numbers_behave_as_a_set(numbers):
    runs, seen = SeqSet(), set()
    for number in numbers:
        assert runs.add(number) == (number not in seen)
        seen.add(number)
    missing = [number for first, last in runs.gaps() for number in range(first, last + 1)]
    assert missing == [number for number in range(min(seen), max(seen)) if number not in seen]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 6))))
def test_adding_a_range_tells_which_numbers_are_new(ranges):
    numbers, seen = SeqSet(), set()
    for first, more in ranges:
        added = set(range(first, first + more + 1))
        new = numbers.add_range(first, first + more)
        assert [number for low, high in new for number in range(low, high + 1)] == sorted(added - seen)
        seen |= added


def test_a_folder_of_exports_verifies_with_their_manifests(tmp_path, lines):
    (tmp_path / "out").mkdir()
    for event in ("tool.started", "tool.finished"):
        output = tmp_path / "out" / f"{event}.jsonl"
        command("audit", "export", "--data-dir", tmp_path / "data", "--event", event, "-o", output)
    result = answer("audit", "verify", "--key=sesame", tmp_path / "out")
    assert (result["ok"], result["authentic"]) == (True, 6)


def test_a_field_that_was_added_later_is_named(tmp_path, lines, verify):
    assert verify(lines)["unsealed_fields"] == []
    lines[1] = lines[1].replace(b'"seq"', b'"approved_by":"boss","seq"')
    lines[2] = lines[2][:-1] + b',"pod":"a"}'
    assert verify(lines)["unsealed_fields"] == ["approved_by", "pod"]
    assert "prove nothing: approved_by, pod." in command("audit", "verify", "--key=sesame", tmp_path / "0.log").stdout
    assert verify([lines[0][:-1] + b',"\xff":1}'])["unsealed_fields"] == ["\N{REPLACEMENT CHARACTER}"]


def test_an_export_is_what_its_name_says(tmp_path, lines):
    def export(name):
        return command("audit", "export", "--data-dir", tmp_path / "data", "-o", tmp_path / name)

    export("all.jsonl.gz"), export("all.csv.gz")
    assert answer("audit", "verify", "--key=sesame", tmp_path / "all.jsonl.gz")["authentic"] == 6
    assert gzip.decompress((tmp_path / "all.csv.gz").read_bytes()).decode("utf-8-sig").startswith('"schema","event"')
    with pytest.raises(UsageError, match=r"end it in \.csv"):
        export("all.xlsx")


@pytest.mark.parametrize("spelling", [float, str])
def test_a_log_store_may_respell_whole_numbers(lines, verify, spelling):
    result = verify([json.dumps(json.loads(line, parse_int=spelling)).encode() for line in lines])
    assert (result["ok"], result["authentic"]) == (True, 6)
