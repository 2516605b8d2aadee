"""No caller can hide a call from the figures, and no message makes the tracker hold or do much at once."""

import gc
import tracemalloc

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation


@pytest.mark.parametrize(
    ("settings", "message", "origin"),
    [
        ({}, m.call(inputResponses=m.answers("k")), {}),
        ({}, m.call(inputResponses=m.answers("k"), requestState=7), {}),  # a state is text
        ({"only_replica": True}, m.call(inputResponses=m.answers("k")), {}),
        ({"only_replica": True}, m.call(requestState="made-up"), {}),
        ({}, m.call(inputResponses=m.answers("k")), {"session_id": "s", "transport": "stdio"}),
        ({}, m.old_call(inputResponses=m.answers("k")), {}),  # its revision has no rounds
    ],
)
def test_input_that_nobody_can_have_asked_for_is_a_call(settings, message, origin):
    talk = Conversation(**settings)
    talk.exchange(message, m.text_result(), **origin)
    assert talk.story == ["tool.started", "tool.finished"]
    assert not any("correlated" in event for event in talk.events)


@pytest.mark.parametrize(
    ("tool", "state", "first"),
    [("search", None, "tool.resumed"), ("wipe", None, "tool.started"), ("search", "opaque", "tool.started")],
)
def test_input_without_state_is_a_retry_only_for_a_tool_that_asks_so(tool, state, first):
    talk = Conversation()
    talk.exchange(m.call("search"), m.input_required(state=state), caller="a")
    talk.events.clear()
    talk.exchange(m.call(tool, inputResponses=m.answers("k")), m.text_result(), caller="b")
    assert talk.story == [first, "tool.finished"]


def test_a_call_without_an_id_and_an_answer_to_nothing_each_leave_an_event():
    talk = Conversation()
    talk.exchange(m.notification("tools/call", name="wipe"), status=202)
    talk.exchange(m.result("never-asked"), status=202)
    assert [(e["event"], e.get("tool"), e.get("rpc_id")) for e in talk.events] == [
        ("request.finished", "wipe", None),
        ("request.finished", None, "never-asked"),
    ]


def test_a_long_list_is_read_in_small_steps():
    steps = []
    talk = Conversation(defer=steps.append)
    talk.exchange(m.stateless("tools/list"), m.result(tools=[m.tool(f"tool_{n}") for n in range(3000)]))
    listed = []
    while steps:
        listed.append(len(talk.events))
        talk.events.clear()
        steps.pop()()
    assert max(listed) <= 60
    assert sum(listed) + len(talk.events) == 3001


def test_a_tool_is_unlisted_only_once_every_page_was_seen_and_until_the_list_changes():
    def is_unknown():
        name = f"made_up_{len(talk.events)}"
        talk.exchange(m.call(name), m.error(-32603, f"Method {name} not found"))
        return talk.events[-1].get("evidence") == "tool_list"

    talk = Conversation()
    talk.exchange(m.stateless("tools/list", cursor="2"), m.result(tools=[m.tool("b")]))
    talk.exchange(m.stateless("tools/list"), m.result(tools=[m.tool("a")], nextCursor="2"))
    assert not is_unknown()
    talk.exchange(m.stateless("tools/list", cursor="2"), m.result(tools=[m.tool("b")]))
    assert is_unknown()
    talk.reply(talk.send(b""), m.notification("notifications/tools/list_changed"))
    assert not is_unknown()


def test_a_task_that_we_adopt_does_not_keep_its_id():
    talk = Conversation()
    tracemalloc.start()
    for number in range(20):
        talk.exchange(m.stateless("tasks/get", taskId=f"{number}" * 500_000), m.result(status="working"))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 500_000
