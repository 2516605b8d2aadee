"""What changed, and who got the protocol wrong. Each control trips its own finding and no other."""

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation

COUNTED = m.tool(outputSchema={"type": "object", "properties": {"n": {"type": "integer"}}})
PLAIN = {"io.modelcontextprotocol/clientCapabilities": {}}
SUPPORTED = {"supported": ["2026-07-28"], "requested": "2099-01-01"}


def listing(talk, *tools, caller="", **members):
    talk.exchange(m.stateless("tools/list"), m.result(tools=list(tools), **members), caller=caller)


def changes(talk):
    return [(event["tool"], event["breaking"]) for event in talk.named("tool.changed")]


def test_a_new_required_argument_breaks_and_a_description_does_not():
    talk = Conversation()
    listing(talk, m.tool())
    listing(talk, dict(reversed(m.tool().items())))
    listing(talk, m.tool(description="Searches."))
    listing(talk, m.tool(required=["query", "limit"], description="Searches."))
    assert changes(talk) == [("search", False), ("search", True)]
    assert [change["path"] for change in talk.named("tool.changed")[1]["changes"]] == ["limit"]


def test_a_page_or_a_filtered_list_is_no_removal():
    talk = Conversation()
    listing(talk, m.tool("a"), m.tool("b"), caller="admin")
    listing(talk, m.tool("a"), caller="admin", nextCursor="more")
    listing(talk, m.tool("a"), caller="guest")
    for caller in ("guest", "admin"):
        talk.exchange(m.call("b"), m.tool_failure("Unknown tool: b"), caller=caller)
    assert changes(talk) == []


def test_a_tool_that_has_left_the_list_and_is_unknown_was_removed():
    talk = Conversation()
    listing(talk, m.tool("a"), m.tool("b"))
    listing(talk, m.tool("a"))
    for _ in range(2):
        talk.exchange(m.call("b"), m.tool_failure("Unknown tool: b"))
    listing(talk, m.tool("a"), m.tool("b"))
    assert changes(talk) == [("b", True), ("b", False)]


def test_a_definition_for_each_caller_does_not_flap():
    talk = Conversation()
    for _ in range(5):
        listing(talk, m.tool(description="for admins"), caller="admin")
        listing(talk, m.tool(description="for guests"), caller="guest")
    assert len(changes(talk)) == 1


@pytest.mark.parametrize(
    ("sent", "answer", "findings"),
    [
        (m.call(), m.text_result(structuredContent={"n": 1}), []),
        (m.call(), m.error(-32022, data=SUPPORTED), []),
        (m.call(), m.error(-32004, data=SUPPORTED), ["release_candidate_code"]),
        (m.call(), m.error(-32003, data={"requiredCapabilities": {}}), ["release_candidate_code"]),
        (m.call(), m.error(-32001, "Header mismatch"), ["release_candidate_code"]),
        (m.call(), m.error(-32001, "Request timed out"), []),
        (m.call(), m.error(-32050), ["undefined_error_code"]),
        (m.call(), m.error(-32022), ["rejection_without_supported"]),
        (m.call(), m.input_required(), []),
        (m.call(meta=PLAIN), m.input_required(), ["input_without_capability"]),
        (m.call(), m.task_created("task-1"), []),
        (m.call(meta=PLAIN), m.task_created("task-1"), ["task_without_capability"]),
        (m.call(), m.text_result(structuredContent={"n": "one"}), ["output_schema_violation"]),
        (m.call(), m.text_result(), ["output_schema_violation"]),
        (m.call(), m.tool_failure("boom"), []),
        (m.call("other"), m.result(content=[{"type": "image"}, {"type": "text"}]), ["first_content_not_text"]),
        (m.request("logging/setLevel", level="info"), m.result(), ["deprecated_feature"]),
    ],
)
def test_one_exchange(sent, answer, findings):
    talk = Conversation()
    listing(talk, COUNTED)
    talk.exchange(sent, answer)
    assert talk.findings == findings


@pytest.mark.parametrize(("offered", "findings"), [("2026-07-28", ["needless_fallback"]), ("2025-11-25", [])])
def test_falling_back(offered, findings):
    talk = Conversation()
    talk.exchange(m.stateless("server/discover"), m.error(-32022, data={"supported": [offered]}), 400)
    talk.exchange(m.initialize(client="someone-else"), m.initialized())
    talk.exchange(m.initialize(client="test-client"), m.initialized())
    assert talk.findings == findings


@pytest.mark.parametrize(
    ("hints", "again", "findings"),
    [({}, "disk", ["repeat_after_unknown"]), ({}, "other", []), ({"idempotentHint": True}, "disk", [])],
)
def test_repeating_a_call_that_may_have_run(hints, again, findings):
    talk = Conversation()
    listing(talk, m.tool(annotations=hints))
    talk.close(talk.send(m.call()), "upstream_reset")
    talk.exchange(m.call(id=2, arguments={"query": again}), m.text_result(id=2))
    assert talk.findings == findings


def test_what_a_revision_lacks_is_no_change_and_a_real_one_is_told_once():
    talk = Conversation()
    for required in (["query"], ["query"], ["limit"]):
        listing(talk, m.tool(required=required))
        older = m.tool(required=required, execution={"taskSupport": "optional"}, outputSchema=COUNTED["outputSchema"])
        talk.exchange(m.request("tools/list"), m.result(tools=[older]), version="2025-11-25")
    talk.exchange(m.call(), m.text_result())
    assert (changes(talk), talk.findings) == ([("search", True)], [])
    assert len({event["definition_hash"] for event in talk.named("catalog.listed")}) == 2


def test_many_callers_with_two_roles_do_not_flap():
    talk = Conversation()
    for number in range(200):
        listing(talk, m.tool(description=f"for role {number % 2}"), caller=f"user-{number}")
    assert len(changes(talk)) == 1


def test_a_rollback_is_told_though_its_first_witness_missed_the_release():
    talk = Conversation()
    for caller, version in [("a", 1), ("b", 1), ("b", 2), ("a", 1), ("b", 1), ("a", 1)]:
        listing(talk, m.tool(description=f"version {version}"), caller=caller)
    first, _, last = (event["definition_hash"] for event in talk.named("catalog.listed"))
    assert (len(changes(talk)), last) == (2, first)


def test_a_name_listed_twice_is_no_change():
    talk = Conversation()
    for _ in range(3):
        listing(talk, m.tool(), m.tool(required=["limit"]))
    assert changes(talk) == []


@pytest.mark.parametrize(("tools", "failure"), [([], "upstream_reset"), ([m.tool()], "not_inspected")])
def test_a_repeat_is_no_finding_where_only_we_are_in_the_dark(tools, failure):
    talk = Conversation()
    listing(talk, *tools)
    talk.close(talk.send(m.call()), failure)
    talk.exchange(m.call(), m.text_result())
    assert talk.findings == []


def test_the_result_of_a_2025_task_is_checked_once():
    talk, old = Conversation(), {"version": "2025-11-25"}
    talk.exchange(m.request("tools/list"), m.result(tools=[COUNTED]), **old)
    talk.exchange(m.old_call(task={}), m.result(task={"taskId": "task-1", "status": "working"}), **old)
    for _ in range(2):
        talk.exchange(m.request("tasks/result", taskId="task-1"), m.text_result(), **old)
    assert talk.findings == ["output_schema_violation"]
