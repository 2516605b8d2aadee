"""Each check has a server that is broken in exactly its way, and that trips no other check."""

import shlex
import sys

import pytest

from mcp_sidecar.check.checks import CHECKS
from tests.check.faulty_http import HttpServer
from tests.check.faulty_server import PLAN
from tests.check.harness import check, check_http, stdio_command, with_status

BOTH, MODERN, LEGACY = ("modern", "legacy"), ("modern",), ("legacy",)
OVER_HTTP = [
    ("version.agreed", "other_version_only", MODERN, "2031-01-01"),
    ("version.unsupported", "release_candidate_code", MODERN, "-32004"),
    ("version.unsupported", "no_supported", MODERN, "data.supported"),
    ("version.unsupported", "accepts_any_version", BOTH, "2999-01-01"),
    ("version.unsupported", "any_version_header", LEGACY, "MCP-Protocol-Version"),
    ("version.no_work", "works_before_refusing", BOTH, "was refused, yet"),
    ("capabilities.server", "undeclared_prompts", BOTH, "`prompts` is not declared"),
    ("capabilities.server", "declares_too_much", MODERN, "`prompts` is declared"),
    ("capabilities.client", "asks_undeclared", BOTH, "confirm asked for elicitation/create"),
    ("capabilities.client", "unasked_logs", BOTH, "notifications/message"),
    ("capabilities.missing", "missing_capability_as_tool_error", MODERN, "isError"),
    ("capabilities.missing", "release_candidate_capability_code", MODERN, "-32003"),
    ("extensions.unknown", "chokes_on_extensions", MODERN, "Unknown extension"),
    ("extensions.absent", "task_for_everyone", BOTH, "export returned a task"),
    ("extensions.absent", "task_refusal_as_crash", MODERN, "-32603"),
    ("primitives.stable_lists", "changing_description", BOTH, "defined search differently"),
    ("primitives.stable_lists", "changing_order", MODERN, "another order"),
    ("primitives.filtered_lists", "unfiltered_list", BOTH, "purge is listed"),
    ("primitives.filtered_lists", "public_filtered_list", MODERN, '"public"'),
    ("primitives.schemas", "invalid_schema", MODERN, "wire: inputSchema/properties/sum/type"),
    ("primitives.schemas", "outside_reference", MODERN, "money.json"),
    ("primitives.bad_arguments", "accepts_bad_arguments", BOTH, "`query` left out"),
    ("primitives.results", "wrong_result", BOTH, "`hits`"),
    ("errors.unknown_method", "wrong_unknown_method", BOTH, "-32600"),
    ("errors.bad_input", "bad_input_as_crash", MODERN, "-32603"),
    ("errors.denial", "denial_as_bad_input", MODERN, "looks like bad input"),
    ("errors.unavailable", "outage_as_denial", MODERN, "same as [denied]"),
    ("errors.unknown_outcome", "doubt_as_outage", MODERN, "same as [unavailable]"),
    ("errors.codes", "undefined_code", MODERN, "-32050"),
    ("tasks.transitions", "cancels_ended_task", BOTH, "from completed to cancelled"),
    ("tasks.transitions", "undefined_task_state", MODERN, "`running`"),
    ("tasks.transitions", "completed_without_result", MODERN, "no `result`"),
    ("tasks.restart", "forgets_tasks", BOTH, "No task [redacted:credential]"),
    ("tasks.idempotency", "ignores_idempotency_key", BOTH, "0, 1, 2"),
    ("transport.headers", "trusts_name_header", MODERN, "another Mcp-Name"),
    ("transport.origin", "any_origin", BOTH, "HTTP 200"),
    ("transport.single_effect", "effect_each_round", MODERN, "by 2"),
    ("transport.cancellation", "ignores_cancellation", BOTH, "was cancelled, yet"),
    ("transport.disconnect", "reruns_after_disconnect", LEGACY, "by 2"),
    ("authorization.invalid_token", "any_token", MODERN, "HTTP 200"),
    ("authorization.metadata", "no_metadata", BOTH, "HTTP 404"),
    ("authorization.metadata", "metadata_for_another_url", MODERN, "/internal"),
    ("authorization.issuer", "other_issuer", MODERN, "calls itself"),
    ("authorization.iss", "no_iss", MODERN, "does not advertise"),
]
OVER_STDIO = [
    ("version.unsupported", "release_candidate_code", MODERN, "-32004"),
    ("capabilities.client", "asks_undeclared", LEGACY, "elicitation/create"),
    ("transport.cancellation", "ignores_cancellation", MODERN, "was cancelled, yet"),
    ("transport.stdout", "banner", MODERN, "Listening on stdio"),
]
# Their controls need a saved contract and a sidecar: see test_baseline.py and test_observability.py.
ELSEWHERE = {"contract.baseline", "observability.chain"}
MODERN_ONLY = {"capabilities.missing", "extensions.unknown", "transport.headers"}


def cases(controls):
    return [
        pytest.param(id, fault, era, words, id=f"{fault}-{era}") for id, fault, eras, words in controls for era in eras
    ]


def with_restart(server):
    program = f"import http.client as h; c = h.HTTPConnection('{server.origin[7:]}'); c.request('GET', '/restart')"
    command = shlex.join([sys.executable, "-S", "-c", f"{program}; c.getresponse()"])
    return f"restart = '''{command} '''\n{PLAN}"


def test_every_check_has_a_control():
    assert {control[0] for control in OVER_HTTP + OVER_STDIO} | ELSEWHERE == {each.id for each in CHECKS}


@pytest.mark.parametrize(("era", "inapplicable"), [("modern", set()), ("legacy", MODERN_ONLY)])
async def test_a_sound_server_passes_over_http(era, inapplicable):
    async with HttpServer(era).serving() as server:
        run = await check_http(server, with_restart(server))
    assert with_status(run, "fail") == {}
    assert with_status(run, "skip").keys() == ELSEWHERE | inapplicable | {"transport.stdout"}
    assert "[redacted" not in str(run.results)


@pytest.mark.parametrize("server", [("modern",), ("legacy", "dies_on_discovery")])
async def test_a_sound_server_passes_over_stdio(server):
    run = await check(stdio_command(*server), PLAN)
    assert with_status(run, "fail") == {}
    assert {"tasks.transitions", "transport.cancellation", "transport.stdout"} <= with_status(run, "pass").keys()


@pytest.mark.parametrize(("id", "fault", "era", "words"), cases(OVER_HTTP))
async def test_one_fault_trips_one_check_over_http(id, fault, era, words):
    async with HttpServer(era, fault).serving() as server:
        failed = with_status(await check_http(server, with_restart(server) if id == "tasks.restart" else PLAN), "fail")
    assert list(failed) == [id], failed
    assert words in failed[id]


@pytest.mark.parametrize(("id", "fault", "era", "words"), cases(OVER_STDIO))
async def test_one_fault_trips_one_check_over_stdio(id, fault, era, words):
    failed = with_status(await check(stdio_command(era, fault), PLAN), "fail")
    assert list(failed) == [id], failed
    assert words in failed[id]


async def test_over_stdio_a_restart_is_a_new_process():
    assert list(with_status(await check(stdio_command("modern"), f"restart = true\n{PLAN}"), "fail")) == [
        "tasks.restart"
    ]


@pytest.mark.parametrize(("faults", "code"), [((), "-32022"), (("release_candidate_code",), "-32004")])
async def test_a_modern_rejection_never_leads_to_initialize(faults, code):
    async with HttpServer("modern", "other_version_only", *faults).serving() as server:
        run = await check_http(server)
    assert code in with_status(run, "fail")["version.agreed"]
    assert {request["method"] for request in server.requests} == {"server/discover", "tools/list"}
    assert not any(id.startswith(("primitives", "tasks")) for id in with_status(run, "pass"))


async def test_a_skip_fails_when_the_check_is_required():
    async with HttpServer("modern", "any_origin").serving() as server:
        run = await check_http(server, "", require={"tasks.restart", "version.agreed"}, skip={"transport.origin"})
    assert with_status(run, "fail") == {"tasks.restart": "required, but skipped: set `restart` in --plan"}
    assert with_status(run, "skip")["transport.origin"] == "left out by --skip"


async def test_a_revision_that_was_asked_for_is_not_swapped_for_another():
    async with HttpServer("legacy").serving() as server:
        run = await check_http(server, revisions=("2025-06-18",))
    assert with_status(run, "fail") == {"version.agreed": "initialize offers 2025-11-25, not 2025-06-18"}
