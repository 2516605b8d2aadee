"""The command as it is typed."""

import asyncio
import json
import re
import socket
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from mcp_sidecar.check.checks import CHECKS
from mcp_sidecar.check.plan import read_plan
from mcp_sidecar.cli.check import check
from mcp_sidecar.model.errors import UsageError
from tests.check.faulty_http import TOKEN, HttpServer
from tests.check.harness import stdio_command
from tests.support.sidecar import run_cli


def test_a_failure_shows_its_evidence_and_rule_and_exits_1(tmp_path):
    done = run_cli(
        "check", "--junit", tmp_path / "out/check.xml", "--", *stdio_command("modern", "release_candidate_code")
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "error -32004" in done.stdout
    assert "Rule: An unsupported version gets -32022" in done.stdout

    suites = ElementTree.parse(tmp_path / "out/check.xml").getroot()
    tests, skipped = (len(suites.findall(f".//{tag}")) for tag in ("testcase", "skipped"))
    assert [case.get("name") for case in suites.findall(".//testcase[failure]")] == ["version.unsupported"]
    assert [suites.get(count) for count in ("tests", "failures", "skipped")] == [str(tests), "1", str(skipped)]
    assert done.stdout.endswith(f"{tests - skipped - 1} passed, 1 failed, {skipped} skipped\n")


def test_with_no_revision_in_common_the_cause_is_not_buried_under_skips():
    done = run_cli("check", "--protocol", "2026-07-28", "--", *stdio_command("legacy"))
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert done.stdout.count("no revision was agreed on") == 1
    assert len(lines) < 20
    assert [line for line in lines if line.endswith(" ")] == []


async def test_a_release_gate(tmp_path):
    contract = tmp_path / "contract.json"
    async with HttpServer("modern").serving() as server:

        def run(*flags):
            port = server.origin.rpartition(":")[2]
            return run_cli("check", port, "--json", "--save", contract, *flags, env={"MCP_SIDECAR_CHECK_TOKEN": TOKEN})

        first = await asyncio.to_thread(run)
        saved = contract.read_text()
        server.edit_tools = lambda tools: tools.pop("wire")
        second = await asyncio.to_thread(run, "--baseline", contract)

    assert (first.returncode, json.loads(first.stdout)["failed"]) == (0, 0)
    (failure,) = (each for each in json.loads(second.stdout)["checks"] if each["status"] == "fail")
    assert (second.returncode, failure["id"], failure["evidence"]) == (1, "contract.baseline", ["tool wire is gone"])
    assert contract.read_text() == saved
    assert "was not written" in second.stderr


def test_the_server_under_test_gets_none_of_our_secrets(tmp_path):
    ours = {f"MCP_SIDECAR_{name}": "s3cretvalue" for name in ("KEY", "CONSOLE_TOKEN", "CHECK_TOKEN", "HUB_TOKEN")}
    run_cli("check", "--", "sh", "-c", 'env > "$0"', tmp_path / "seen", env=ours | {"ITS_OWN": "kept"})
    seen = (tmp_path / "seen").read_text()
    assert "ITS_OWN=kept" in seen
    assert "s3cretvalue" not in seen


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield str(unused.getsockname()[1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give either"),
        (["PORT", "--", "server"], "give either"),
        (["PORT"], "is the server running"),
        (["PORT?key=s3cretvalue"], "is the server running"),
        (["http://me:s3cretvalue@127.0.0.1:PORT"], "give --token"),
        (["--", "/no/such/server"], "cannot run /no/such/server"),
        (["--", sys.executable, "absent.py"], "can't open file"),
        (["--", sys.executable, "-c", r"exit('Error: no module\n  at load\nNode.js v22')"], "Error: no module"),
        (["PORT", "--skip", "transport.orign"], "did you mean transport.origin"),
        (["PORT", "--from", "PORT"], "running sidecar's --console"),
        (["PORT", "--timeout", "soon"], "--timeout: expected a duration"),
        (["PORT", "--header", "s3cretvalue"], "expected NAME:VALUE"),
        (["PORT", "--token", "s3cretvalue\nmore"], "--token: expected one line"),
        (["PORT", "--baseline", "absent.json"], "write one with --save"),
        (["PORT", "--ca", __file__], "--ca:"),
    ],
)
def test_a_mistake_names_its_cause(arguments, words, closed_port):
    error = CliRunner().invoke(check, [each.replace("PORT", closed_port) for each in arguments]).exception
    assert isinstance(error, UsageError)
    assert words in str(error)
    assert "s3cretvalue" not in str(error)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[call]]\ntool = "a"\nargs = {}', "there is no key `args` - at `call[0]`"),
        ('[slow]\ntool = "a"', "`seconds`"),
        ('never_call = ["a"]\n[task]\ntool = "a"', "both called and in never_call"),
        ("[task", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_plan(tmp_path, text, words):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(UsageError) as raised:
        read_plan(tmp_path / "plan.toml")
    assert words in str(raised.value)


def test_a_plan_as_people_type_it(tmp_path):
    text = '[call]\ntool = "a"\narguments = { since = 2026-01-31 }\n'
    (tmp_path / "plan.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert [call.arguments for call in read_plan(tmp_path / "plan.toml").call] == [{"since": "2026-01-31"}]


def test_the_manual_names_every_check_and_its_plan_can_be_read(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/check.md").read_text()
    assert [each.id for each in CHECKS if f"`{each.id}`" not in manual] == []
    (tmp_path / "plan.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert len(read_plan(tmp_path / "plan.toml").special_calls) == 7
