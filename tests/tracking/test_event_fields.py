"""The event is the only contract, so all that counting needs is on it."""

from tests.support import messages as m
from tests.support.conversation import Conversation


def test_the_start_of_a_call_to_an_unknown_name_is_counted_with_its_answer():
    c = Conversation()
    c.exchange(m.call(), m.text_result(), takes=0.25)
    c.exchange(m.call(), m.text_result())
    assert [(e.get("known_tool"), e.get("late_start"), e.get("exchange_ms")) for e in c.events] == [
        (False, None, None),
        (None, True, 250),
        (None, None, None),
        (None, None, 0),
    ]


def test_invented_names_never_push_a_real_tool_out():
    c = Conversation(max_tool_labels=100)
    for number in range(200):
        c.exchange(m.call(f"invented_{number}"), m.tool_failure("Nope"))
        c.exchange(m.call(f"made_up_{number}"), m.error(-32602, "Nope"))
    assert sum("known_tool" not in e for e in c.named("tool.finished", "tool.rejected")) == 5
    c.exchange(m.call("works"), m.text_result())
    assert "known_tool" not in c.events[-1]
    for _ in range(3):
        c.exchange(m.call("always_fails"), m.tool_failure("Nope"))
    assert "known_tool" not in c.events[-1]


def test_once_tools_are_listed_one_failure_does_not_make_a_name_known():
    c = Conversation()
    c.exchange(m.stateless("tools/list"), m.result(tools=[m.tool()]))
    c.exchange(m.call("invented"), m.tool_failure("Nope"))
    assert (c.ending["known_tool"], c.ending["late_start"]) == (False, True)


def test_a_task_event_says_how_long_the_last_status_lasted():
    c = Conversation()
    c.exchange(m.call(), m.task_created("t1"))
    c.wait(3)
    c.exchange(m.stateless("tasks/get", taskId="t1"), m.task_status("t1", "completed"))
    (finished,) = c.named("task.finished")
    assert (finished["previous_status"], finished["previous_status_ms"]) == ("working", 3000)


def test_an_event_names_the_callers_span():
    c = Conversation()
    c.exchange(m.call(), m.text_result(), traceparent="00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
    assert [e["parent_span_id"] for e in c.events] == ["00f067aa0ba902b7"] * 2


def test_the_release_is_the_flag_or_else_the_servers_version():
    for settings, expected in (({}, "4.2"), ({"release": "canary-7"}, "canary-7")):
        c = Conversation(**settings)
        c.exchange(m.initialize(), m.initialized(), new_session="s1")
        c.exchange(m.old_call(), m.text_result(), session_id="s1")
        assert {e["release"] for e in c.events} == {expected}
