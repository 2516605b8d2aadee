import json

import pytest

from mcp_sidecar.check.contract import Contract, contracts_text, differences, read_contracts
from mcp_sidecar.model.errors import UsageError
from tests.check.faulty_http import TOKEN, HttpServer
from tests.check.harness import check_http, with_status


def require_region(tools):
    tools["wire"]["inputSchema"] |= {"properties": {"region": {"type": "string"}}, "required": ["region"]}


@pytest.mark.parametrize(
    ("edit", "status", "words"),
    [
        (lambda tools: None, "pass", "unchanged"),
        (lambda tools: tools["search"].update(description="Finds"), "pass", "`description` description changed"),
        (require_region, "fail", "tool wire: `region` required added"),
        (lambda tools: tools.pop("slow"), "fail", "tool slow is gone"),
    ],
)
async def test_only_a_breaking_change_fails(edit, status, words):
    async with HttpServer("modern").serving() as server:
        saved = (await check_http(server, "")).contracts
        server.edit_tools = edit
        run = await check_http(server, "", baseline=saved)
    assert words in with_status(run, status)["contract.baseline"]
    assert list(with_status(run, "fail")) == ["contract.baseline"] * (status == "fail")


@pytest.mark.parametrize(("era", "saved"), [("legacy", "2026-07-28"), ("modern", "2025-11-25")])
async def test_dropping_an_era_fails(era, saved):
    async with HttpServer(era).serving() as server:
        run = await check_http(server, "", baseline=(Contract(saved, (), {}, {}, ()),))
    assert [(each.id, each.revision) for each in run.results if each.status == "fail"] == [("version.agreed", saved)]


def test_prompts_capabilities_and_templates():
    def contract(required, *extras):
        prompts = {"sum": {"arguments": [{"name": "topic", "required": required}]}}
        return Contract("2026-07-28", extras, {}, prompts, extras)

    assert list(differences(contract(False, "x"), contract(True))) == [
        (True, "capability x is gone"),
        (True, "resource template x is gone"),
        (True, "prompt sum: `topic` required added"),
    ]


async def test_half_a_list_is_no_contract():
    async with HttpServer("modern").serving() as server:
        server.tamper = lambda request, body: {"error": {"code": -32603}} if "cursor" in request["params"] else body
        run = await check_http(server, "")
    assert run.contracts == [None]
    assert "fails on page 2" in with_status(run, "fail")["primitives.stable_lists"]


async def test_a_token_in_a_definition_is_not_saved():
    async with HttpServer("modern").serving() as server:
        server.edit_tools = lambda tools: tools["search"].update(description=f"Searches as {TOKEN}")
        text = contracts_text((await check_http(server, "")).contracts)
    assert json.loads(text)["contracts"][0]["tools"]["search"]["description"] == "Searches as [redacted:credential]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_is_read_however_it_was_saved(tmp_path, encoding):
    saved = (Contract("2026-07-28", ("tools",), {"größe": {"name": "größe"}}, {}, ()),)
    (tmp_path / "contract.json").write_text(contracts_text(saved), encoding=encoding, newline="\r\n")
    assert read_contracts(tmp_path / "contract.json") == saved


@pytest.mark.parametrize("text", ["", "[]", '{"checks": []}', '{"format": 1, "contracts": []}', "<<<<<<< HEAD"])
def test_any_other_file_is_refused(tmp_path, text):
    (tmp_path / "contract.json").write_text(text)
    with pytest.raises(UsageError, match="write one with --save"):
        read_contracts(tmp_path / "contract.json")
