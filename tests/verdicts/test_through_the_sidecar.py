"""Verdicts as a user gets them: over a socket, in the events, and from `errors`."""

import json

import pytest

from tests.support import messages as m
from tests.support.rig import Rig
from tests.support.sidecar import eventually, run_cli
from tests.support.wire import SSE_HEAD, http_request
from tests.verdicts.replies import SCHEMA, text_result

DRAFT_4 = {"properties": {"limit": {"minimum": 0, "exclusiveMinimum": True}}, "required": ["query"]}
NAMES = ("orders", "pages", "lookup", "private", "slow")
TOOLS = [{"name": "old", "inputSchema": DRAFT_4}, *({"name": name, "inputSchema": SCHEMA} for name in NAMES)]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    flags = ("--capture-tool", "lookup=error-text")
    with Rig(*flags, data_dir=tmp_path_factory.mktemp("data")) as rig:
        rig.answer(m.result(tools=TOOLS))
        rig.post(m.stateless("tools/list"))
        yield rig


def call(rig, tool, reply, status=200, headers=None, **arguments):
    """The terminal event of a call that the server answers so."""

    def endings():
        return rig.events("tool.finished", "tool.rejected")

    before = len(endings())
    rig.answer(reply, status=status, headers=headers or {})
    rig.post(m.stateless("tools/call", name=tool, arguments=arguments))
    return eventually(lambda: endings()[before:])[0]


def test_a_backends_refusal_without_is_error(rig):
    body = {"status": 401, "object": "error", "code": "unauthorized", "message": "API token is invalid."}
    event = call(rig, "pages", text_result(body), query="q")
    assert (event["event"], event["outcome"], event["decision"]) == ("tool.rejected", "denied", "deny")
    (finding,) = rig.sidecar.wait_for("compat.finding")
    assert (finding["kind"], finding["tool"]) == ("hidden_failure", "pages")


def test_a_page_that_mentions_an_error(rig):
    page = {"object": "page", "id": "p1", "title": "Error 401: unauthorized", "status": 401}
    assert call(rig, "pages", text_result(page), query="q")["outcome"] == "success"


def test_a_breach_of_the_schema_is_no_proof(rig):
    reply = text_result("Request failed with status code 500", isError=True)
    assert call(rig, "orders", reply, query="q", limit="5")["outcome"] == "tool_error"


@pytest.mark.parametrize("place", ["string", "list", "header"])
def test_a_challenge_names_the_missing_scope(rig, place):
    challenge = 'Bearer error="insufficient_scope", scope="orders.read"'
    if place == "header":
        event = call(rig, "orders", b"", 403, {"WWW-Authenticate": challenge}, query="q")
    else:
        meta = {"mcp/www_authenticate": challenge if place == "string" else [challenge]}
        event = call(rig, "orders", text_result("Sign in", isError=True, _meta=meta), query="q")
    assert (event["outcome"], event["reason"], event["decision"]) == ("denied", "insufficient_scope", "deny")
    assert event["required_scopes"] == ["orders.read"]


def test_a_tool_that_is_not_listed_earns_no_label(rig):
    for _ in range(12):
        event = call(rig, "make-report", m.error(-32603, "Method make-report not found"))
    assert (event["reason"], event["evidence"], event["known_tool"]) == ("unknown_tool", "tool_list", False)
    eventually(lambda: rig.sidecar.metric("mcp_tool_rejected_total", tool="_other", reason="unknown_tool") == 12)


def test_a_keyword_of_draft_4_hides_no_violation(rig):
    event = call(rig, "old", text_result("It did not work", isError=True), limit=3)
    assert event["violations"] == [{"path": "query", "keyword": "required"}]


def test_error_text_is_captured_without_the_arguments(rig):
    event = call(rig, "lookup", text_result("Jammed by hunter2-hunter2", isError=True), password="hunter2-hunter2")
    assert event["error_text"].startswith("Jammed by [redacted:")
    assert not {"argument_values", "result"} & event.keys()


def test_errors_previews_what_a_deployed_rule_then_does(rig, tmp_path):
    reply = text_result("The ledger frobnicated: no entry", isError=True)
    (ref,) = {call(rig, tool, reply, query="q")["error_ref"] for tool in ("lookup", "lookup", "private")}

    def preview(rule, *flags):
        return run_cli("errors", "--data-dir", rig.sidecar.data_dir, "--verdict-rule", rule, *flags)

    def changes(rule):
        listed = json.loads(preview(rule, "--json").stdout)
        return [(each["tool"], each["calls"], each["reason"], each["new_reason"], each["certain"]) for each in listed]

    by_ref = [("lookup", 2, "is_error", "not_found", True), ("private", 1, "is_error", "not_found", True)]
    eventually(lambda: changes(f"declined ref={ref}") == by_ref)
    assert changes("declined text=no entry") == [by_ref[0], ("private", 1, "is_error", "not_found", False)]
    printed = preview("declined tool=*r* text=frobnicated", "--tool", "private")
    assert "No recorded failure would change" in printed.stderr
    assert "1 other failure had no text" in printed.stderr
    assert "declined (not_found)" in preview(f"declined ref={ref}").stdout

    with Rig("--verdict-rule", f"declined ref={ref}", data_dir=tmp_path) as deployed:
        event = call(deployed, "private", reply, query="q")
    assert (event["reason"], event["evidence"], event["error_ref"]) == ("not_found", "rule", ref)


def test_a_call_that_an_ingress_gives_up_on_counts_in_latency(rig):
    """The alert on many such calls is tested with the other alerts, as McpCallersGiveUp."""
    rig.serve(lambda _, peer: (peer.send(SSE_HEAD), peer.wait_until_closed()))
    ingress = rig.client().send(http_request(m.stateless("tools/call", name="slow", arguments={"query": "q"})))
    ingress.head()
    ingress.close()
    (event,) = rig.sidecar.wait_for("tool.finished", tool="slow")
    assert (event["outcome"], event["reason"]) == ("cancelled", "client_disconnected")
    eventually(lambda: rig.sidecar.metric("mcp_tool_server_seconds_count", tool="slow") == 1)
    assert rig.sidecar.metric("mcp_tool_finished_total", tool="slow", reason="client_disconnected") == 1
