"""What `check` calls, where credentials go, and what it makes of a server that talks nonsense."""

import random
import ssl
from xml.etree import ElementTree

import psutil
import pytest
import trustme
from yarl import URL

from mcp_sidecar.check import report
from mcp_sidecar.check.arguments import made_up
from mcp_sidecar.check.checks.authorization import may_fetch
from mcp_sidecar.check.http_channel import Endpoint
from mcp_sidecar.model.errors import UsageError
from tests.check.faulty_http import RESTRICTED_TOKEN, TOKEN, HttpServer
from tests.check.faulty_server import PLAN
from tests.check.harness import check, check_http, with_status
from tests.support.sidecar import eventually


def called(server):
    return {request["params"]["name"] for request in server.requests if request["method"] == "tools/call"}


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_by_default_only_read_only_tools_are_called(era):
    async with HttpServer(era, "trusts_name_header").serving() as server:
        await check_http(server, "")
    assert called(server) == {"search"}


async def test_a_read_only_tool_can_be_ruled_out():
    async with HttpServer("modern").serving() as server:
        run = await check_http(server, 'never_call = ["search"]')
    assert called(server) == set()
    assert "primitives.results" in with_status(run, "skip")


async def test_a_misspelt_name_is_not_passed_over():
    async with HttpServer("modern").serving() as server:
        with pytest.raises(UsageError, match="never_call names Search"):
            await check_http(server, 'never_call = ["Search"]')
        assert called(server) == set()
        run = await check_http(server, 'hidden = ["Purge"]')
    assert "`hidden` names Purge" in with_status(run, "fail")["primitives.filtered_lists"]


async def test_https_is_verified(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with HttpServer("modern").serving(tls) as server:
        with pytest.raises(UsageError, match="give --ca"):
            await check_http(server)
        run = await check(Endpoint(server.url, {"Authorization": f"Bearer {TOKEN}"}, ca=tmp_path / "ca.pem"))
    assert with_status(run, "fail") == {}


async def test_a_planned_writer_gets_only_the_planned_arguments():
    async with HttpServer("modern").serving() as server:
        await check_http(server, '[[call]]\ntool = "unnamed_writer"\narguments = { what = "this" }')
    calls = [request["params"] for request in server.requests if request["params"].get("name") == "unnamed_writer"]
    assert {str(call["arguments"]) for call in calls} == {"{'what': 'this'}"}


async def test_credentials_go_to_the_given_url_only():
    async with HttpServer("modern").serving() as server:
        await check(Endpoint(server.url, {"Authorization": f"Bearer {TOKEN}", "X-Api-Key": "k-29c8"}))
    elsewhere = [headers for path, headers in server.seen if path != "/mcp"]
    assert len(elsewhere) == 4
    assert not any("Authorization" in headers or "X-Api-Key" in headers for headers in elsewhere)


async def test_a_redirect_is_not_followed():
    async with HttpServer("modern").serving() as server:
        with pytest.raises(UsageError, match=f"redirects to {server.url}"):
            await check_http(server, url=f"{server.origin}/moved")
    assert [path for path, _ in server.seen] == ["/moved"]


@pytest.mark.parametrize(
    ("named", "endpoint", "allowed"),
    [
        ("https://login.example/x", "https://mcp.example/mcp", True),
        ("http://mcp.example/x", "http://mcp.example/mcp", True),
        ("http://localhost:9000/x", "http://127.0.0.1:3000/mcp", True),
        ("http://localhost:9000/x", "https://mcp.example/mcp", False),
        ("http://intranet.example/x", "https://mcp.example/mcp", False),
    ],
)
def test_where_a_server_may_send_us_for_metadata(named, endpoint, allowed):
    assert may_fetch(URL(named), URL(endpoint)) is allowed


async def test_without_a_token_the_run_fails_and_still_checks_the_metadata():
    async with HttpServer("modern").serving() as server:
        run = await check(Endpoint(server.url))
    assert list(with_status(run, "fail")) == ["version.agreed"]
    assert "--token" in with_status(run, "fail")["version.agreed"]
    assert {id.partition(".")[0] for id in with_status(run, "pass")} == {"authorization"}


async def test_the_servers_words_stay_text_and_hold_no_token(capsys):
    words = f"\x1b]0;title\x07[bold]</failure>&\x00\ud800\uffff {TOKEN} {'x' * 330}{RESTRICTED_TOKEN}"

    def say(request, body):
        return body | {"error": {"code": 1, "message": words}} if "no-such-method" in request["method"] else body

    async with HttpServer("modern").serving() as server:
        server.tamper = say
        results = (await check_http(server, "")).results
    report.print_table("server", results, every_rule=False)
    junit = ElementTree.fromstring(report.as_junit("server", results).encode())
    outputs = (capsys.readouterr().out, junit.find(".//failure").text, report.as_json("server", results))
    for output in outputs:
        assert "[bold]</failure>&" in output
        assert not any(part in output for part in ("\x1b", "\x00", "tok-"))


def corrupted(value, chance):
    if chance.random() < 0.02:
        return chance.choice([None, 0, -1.5, True, "", "\ud800\n", [], [[]], {}, {"a": {}}])
    if isinstance(value, dict):
        return {key: corrupted(member, chance) for key, member in value.items()}
    return [corrupted(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(4))
async def test_nonsense_is_reported_and_never_raises(seed):
    chance = random.Random(seed)
    async with HttpServer(("modern", "legacy")[seed % 2]).serving() as server:
        baseline = (await check_http(server, "")).contracts
        server.tamper = lambda _, body: corrupted(body, chance)
        run = await check_http(server, PLAN, baseline=baseline, timeout=0.5)
    assert run.failed()
    assert ElementTree.fromstring(report.as_junit("server", run.results).encode()).find(".//failure") is not None


async def test_a_silent_server_fails_and_is_stopped_with_its_children(tmp_path):
    script = f"sleep 600 >/dev/null 2>&1 & echo $! >> {tmp_path}/pids; cat >/dev/null"
    run = await check(("sh", "-c", script), timeout=0.1)
    assert "no answer within 0.3 s" in with_status(run, "fail")["version.agreed"]
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert len(pids) == 2
    eventually(lambda: not any(map(is_running, pids)))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "string", "minLength": 7}, {"a": "checkxx"}),
        ({"type": "integer", "exclusiveMinimum": 4}, {"a": 5}),
        ({"type": "array", "minItems": 1, "items": {"enum": ["x"]}}, {"a": ["x"]}),
        ({"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}, {"a": "2026-01-01"}),
        ({"type": "string", "format": "uri"}, None),
        ({"type": "string", "pattern": "^[0-9]+$"}, None),
        ({"type": "array", "minItems": 10**9}, None),
        ({"$ref": "#"}, None),
    ],
)
def test_made_up_arguments(schema, expected):
    assert made_up({"type": "object", "properties": {"a": schema}, "required": ["a"]}) == expected
