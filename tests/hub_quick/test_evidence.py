"""Someone who has only the public key sees what was altered, cut or removed."""

import gzip
import hashlib
import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mcp_sidecar.store.packing import Packer
from tests.audit.records import ago, answer, command
from tests.hub_quick.running import Sealer
from tests.support.sidecar import eventually


def fill(hub):
    """Two instances, over three checkpoints. The hub signs one whenever it is asked for them."""
    one, two = Sealer("one").emit("sidecar.started"), Sealer("two", "billing").emit("sidecar.started")
    for _ in range(3):
        for sealer in (one, two):
            hub.send(sealer.calls(2, tenant="acme").lines, sealer.server, instance=sealer.instance)
        hub.run("hub", "checkpoints")
    return one, two


def problems(source, key, *flags):
    found = answer("audit", "verify", source, "--public-key", key, *flags)
    assert found["ok"] == (not found["problems"])
    return [(problem["kind"], problem.get("instance"), problem["message"]) for problem in found["problems"]]


def write_private_key(path):
    key = Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public = path.with_suffix(".pub")
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return public


def test_every_change_to_an_export_shows(start_hub, tmp_path):
    hub = start_hub()
    fill(hub)
    key, export = hub.save_public_key(tmp_path / "hub.pub"), tmp_path / "all.jsonl"
    hub.run("audit", "export", "-o", export)
    hub.stop()
    verdict = command("audit", "verify", export, "--public-key", key).stdout.splitlines()[-1]
    assert verdict == "OK: 26 records as the hub exported them, and as its checkpoints list them."
    lines = export.read_bytes().splitlines(keepends=True)

    def after(changed):
        export.write_bytes(b"".join(changed))
        return [problem[:2] for problem in problems(export, key)]

    differs = ("altered", None)
    assert after(lines[1:]) == [("removed", "one"), differs]
    assert after(lines[:-1]) == [("removed", "two"), differs]
    assert after([line for line in lines if b"billing" not in line]) == [*3 * [("removed", "two")], differs]
    assert after([lines[0], lines[1].replace(b"acme", b"evil"), *lines[2:]]) == [("altered", "one"), differs]
    assert after([*lines, Sealer("three").calls().lines[0]]) == [("inserted", "three"), differs]
    assert after([lines[1], lines[0], *lines[2:]]) == [("altered", "one"), differs]
    assert after([b"\xef\xbb\xbf", *(line.replace(b"\n", b"\r\n") for line in lines)]) == []

    assert problems(export, write_private_key(tmp_path / "other.pem"))[0][0] == "no_key"
    manifest_file = tmp_path / "all.jsonl.manifest.json"
    manifest = json.loads(manifest_file.read_text())
    for change in ({"records": 25}, {"statements": manifest["statements"][:-1]}, {"statements": []}, {"signature": 1}):
        manifest_file.write_text(json.dumps(manifest | change))
        assert problems(export, key), change


def test_the_documented_format_can_be_checked_without_our_code(start_hub, tmp_path):
    hub = start_hub()
    one, _ = fill(hub)
    key = serialization.load_pem_public_key(hub.run("hub", "public-key").stdout_bytes)
    previous, digests = "", {}
    for statement in map(json.loads, hub.run("hub", "checkpoints").stdout.splitlines()):
        signature = statement.pop("signature")
        signed = json.dumps(statement, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        key.verify(bytes.fromhex(signature), signed.encode())
        assert statement["previous"] == previous
        previous = signature
        digests |= {(each["instance"], *each["seqs"][0]): each["digest"] for each in statement["segments"]}
    digest = bytes(32)
    for line in one.lines[5:9]:
        digest = hashlib.sha256(digest + line).digest()
    assert digests["one", 6, 9] == digest.hex()


def test_filtered_compressed_and_csv_exports_verify_and_claim_no_more_than_was_checked(start_hub, tmp_path):
    hub = start_hub()
    fill(hub)
    key = hub.save_public_key(tmp_path / "hub.pub")
    for name, filters, records, checkpointed in (
        ("shop.jsonl.gz", ("--server", "shop", "--since", "1h"), 13, 13),
        ("ends.jsonl", ("--event", "tool.finished"), 12, 0),
        ("none.jsonl", ("--until", "1h"), 0, 0),
        ("all.csv", (), 26, 0),
    ):
        hub.run("audit", "export", "-o", tmp_path / name, *filters)
        found = answer("audit", "verify", tmp_path / name, "--public-key", key)
        assert (found["problems"], found["covers"]["records"], found["checkpointed"]) == ([], records, checkpointed)
    assert len(gzip.decompress((tmp_path / "shop.jsonl.gz").read_bytes()).splitlines()) == 13
    (tmp_path / "all.csv").write_bytes((tmp_path / "all.csv").read_bytes().replace(b"acme", b"evil"))
    assert problems(tmp_path / "all.csv", key)[0][0] == "altered"

    hub.run("audit", "export", "-o", tmp_path / "acme.jsonl", "--tenant", "acme", "--since", "2020-06-15T12:00")
    said = command("audit", "verify", tmp_path / "acme.jsonl", "--public-key", key).stdout
    assert "It is filtered by: tenant 'acme'; since 2020-06-15 12:00:00 " in said


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (["DELETE FROM batches WHERE instance = 'one' AND first_seq = 1"], "5 of records 1 to 5, which checkpoint"),
        (["DELETE FROM batches WHERE instance = 'one' AND last_seq = 13"], "4 of records 10 to 13, which checkpoint"),
        ([f"DELETE FROM {table} WHERE instance = 'two'" for table in ("batches", "segments", "instances")], "missing"),
        (
            [
                *(f"DELETE FROM {table} WHERE id < 3" for table in ("batches", "segments")),
                "DELETE FROM statements WHERE number < 3",
            ],
            "no note says why",
        ),
        (["UPDATE statements SET line = replace(line, 'billing', 'nothing')"], "does not match its signature"),
    ],
    ids=["start", "end", "instance", "start with its checkpoints", "checkpoint"],
)
def test_what_is_cut_from_the_database_shows(start_hub, database, tmp_path, statements, expected):
    hub = start_hub()
    fill(hub)
    key = hub.save_public_key(tmp_path / "hub.pub")
    assert problems(hub.console_url, key) == []
    for statement in statements:
        database.execute(statement)
    assert any(expected in message for _, _, message in problems(hub.console_url, key))


def test_a_rewritten_record_shows_and_so_does_a_rollback_against_the_log(start_hub, database, tmp_path):
    key = write_private_key(tmp_path / "signing.pem")
    hub = start_hub("--signing-key", tmp_path / "signing.pem")
    one, _ = fill(hub)
    assert "PRIVATE" not in str(database.execute("SELECT value FROM hub"))
    eventually(lambda: '"last_seq":13' in "".join(hub.stdout))
    (tmp_path / "hub.log").write_text("".join(hub.stderr + hub.stdout))
    assert problems(hub.console_url, key, "--checkpoints", tmp_path / "hub.log") == []

    database.execute("DELETE FROM batches WHERE first_seq = 10")
    database.execute("DELETE FROM statements WHERE number = (SELECT max(number) FROM statements)")
    assert problems(hub.console_url, key) == []  # the limit that the docs state
    assert "no longer has it" in problems(hub.console_url, key, "--checkpoints", tmp_path / "hub.log")[0][2]

    forged = Packer().pack([line.replace(b"acme", b"evil") for line in one.lines[:5]]).hex()
    literal = f"'\\x{forged}'" if database.flags else f"x'{forged}'"
    database.execute(f"UPDATE batches SET lines = {literal} WHERE id = 1")
    assert [problem[:2] for problem in problems(hub.console_url, key)] == [("altered", "one")]


def test_retention_leaves_a_signed_note_and_what_remains_verifies(start_hub, database, tmp_path):
    hub = start_hub("--checkpoint-interval", "200ms")
    sealer = Sealer().calls(5, time=ago(days=500)).calls(4, time=ago(days=380)).calls(3, time=ago(days=360)).calls()
    assert hub.send(sealer.lines) == (26, 0, 0)
    (note,) = eventually(lambda: [each for each in map(json.loads, hub.stdout[:]) if each["kind"] == "retention"])
    assert (note["reason"], [(each["instance"], each["seqs"]) for each in note["removed"]]) == (
        "age",
        [("one", [[1, 18]])],
    )
    assert hub.lines() == sealer.lines[18:]
    assert hub.answer("top", "--by", "server")[0]["calls"] == 4
    assert hub.send(sealer.lines) == (0, 26, 0)

    key, export = hub.save_public_key(tmp_path / "hub.pub"), tmp_path / "year.jsonl"
    since = (ago() - timedelta(days=600)).date().isoformat()
    assert "older records have expired" in hub.run("audit", "export", "-o", export, "--since", since).stderr
    text = command("audit", "verify", export, "--public-key", key).stdout
    assert "retention removed 18 records" in text
    assert "OK: 8 records" in text
