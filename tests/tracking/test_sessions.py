"""The revisions that shake hands."""

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation

S = {"session_id": "session-1"}
RELATED = {"io.modelcontextprotocol/related-task": {"taskId": "task-1"}}


@pytest.fixture
def talk():
    talk = Conversation()
    talk.exchange(m.initialize("2099-01-01"), m.initialized(), new_session="session-1")
    return talk


def test_the_handshake_is_remembered_for_each_event(talk):
    talk.exchange(m.old_call(), m.text_result(), **S)
    assert talk.events[0]["requested_version"] == "2099-01-01"
    for event in talk.events:
        assert (event["protocol_version"], event["client"], event["server_version"]) == (
            "2025-11-25",
            "old-client",
            "4.2",
        )
        assert event["session_ref"] == "84097828fc31a8c8"  # sha256sum of the id


@pytest.mark.parametrize("method", ["elicitation/create", "sampling/createMessage", "roots/list"])
def test_a_request_from_the_server_is_a_round_and_a_child_span(talk, method):
    stream = talk.send(m.old_call(), **S)
    talk.reply(stream, m.request(method, 1))  # the same id as the call's, which is another id space
    talk.wait(7200)
    talk.exchange(m.result(1, action="accept"), status=202, **S)
    talk.reply(stream, m.text_result())
    assert talk.story == ["tool.started", "tool.input_required", "tool.resumed", "tool.finished"]
    assert talk.ending["wait_ms"] == 7_200_000
    _, question, call = (entry for entry in talk.entries if entry.span)
    assert (question.event.initiator, question.span.context.parent_id) == ("server", call.span.context.span_id)


def test_a_question_on_a_shared_channel_is_not_pinned_on_a_guess(talk):
    talk.send(m.old_call(id=1), **S)
    talk.send(m.old_call(id=2), **S)
    talk.reply(talk.send(b"", **S), m.request("elicitation/create", 9))
    assert talk.story == ["tool.started", "tool.started"]


def test_a_closed_stream_is_no_cancellation(talk):
    talk.close(talk.send(m.old_call(), **S), "client_disconnected")
    talk.wait(2)
    assert talk.verdict == ("tool.finished", "unknown", "stream_closed")


def test_a_cancellation_counts_only_if_the_server_takes_it(talk):
    stream = talk.send(m.old_call(), **S)
    talk.exchange(m.notification("notifications/cancelled", requestId=1), status=401, **S)
    talk.exchange(m.notification("notifications/cancelled", requestId="1"), status=202, **S)
    assert talk.story == ["tool.started"]
    talk.exchange(m.notification("notifications/cancelled", requestId=1), status=202, **S)
    talk.reply(stream, m.error(0, "Request cancelled"))
    assert talk.verdict == ("tool.finished", "cancelled", "client_cancelled")


def test_a_batch_is_as_many_calls(talk):
    batch = [m.old_call("a", 1), m.notification("notifications/initialized"), m.old_call("b", 2)]
    talk.exchange(batch, [m.tool_failure("Unknown tool: b", 2), m.text_result(id=1)], **S)
    ends = talk.named("tool.finished", "tool.rejected")
    assert [(event["tool"], event["reason"]) for event in ends] == [("b", "unknown_tool"), ("a", "ok")]


def test_a_reused_id_belongs_to_its_own_exchange(talk):
    first, second = talk.send(m.old_call("a"), **S), talk.send(m.old_call("b"), **S)
    talk.reply(second, m.tool_failure("boom"))
    talk.reply(first, m.text_result())
    assert [(e["tool"], e["outcome"]) for e in talk.named("tool.finished")] == [("b", "tool_error"), ("a", "success")]


def test_a_2025_task_with_input(talk):
    def poll(status):
        talk.wait(1)
        talk.exchange(m.request("tasks/get", taskId="task-1"), m.result(taskId="task-1", status=status), **S)

    talk.exchange(m.old_call(task={"ttl": 60000}), m.result(task={"taskId": "task-1", "status": "working"}), **S)
    poll("input_required")
    poll("input_required")
    stream = talk.send(m.request("tasks/result", 5, taskId="task-1"), **S)
    talk.reply(stream, m.request("elicitation/create", "q", _meta=RELATED))
    talk.exchange(m.result("q", action="accept"), status=202, **S)
    poll("input_required")
    talk.reply(stream, m.notification("notifications/tasks/status", taskId="task-1", status="completed"))
    talk.reply(stream, m.tool_failure("boom", 5))
    assert talk.story == [
        "tool.started",
        "task.created",
        "task.input",
        "task.resumed",
        "task.finished",
        "tool.finished",
    ]
    assert talk.verdict == ("tool.finished", "tool_error", "is_error")
    assert len({event["trace_id"] for event in talk.events[1:]}) == 1
    assert talk.findings == []


def test_an_expired_session_is_forgotten(talk):
    talk.wait(60)
    talk.exchange(m.old_call(), b"", 404, **S)
    assert [(event["reason"], event["duration_ms"]) for event in talk.named("session.ended")] == [("expired", 60000)]
    assert talk.tracker.snapshot(talk.now).sessions == 0


def test_sessions_that_are_never_closed_stay_bounded():
    talk = Conversation(max_tracked=100)
    for number in range(3000):
        talk.exchange(m.initialize(), m.initialized(), new_session=f"session-{number}")
        talk.events.clear(), talk.entries.clear()
    assert talk.tracker.snapshot(talk.now).sessions == 100
    for _ in range(3):
        talk.wait(86401)
    assert talk.tracker.snapshot(talk.now).sessions == 0


@pytest.fixture
def tasked(talk):
    created = m.result(task={"taskId": "task-1", "status": "working", "ttl": 60000})
    talk.exchange(m.old_call(task={"ttl": 60000}), created, **S)
    return talk


def test_a_client_that_waits_for_a_tasks_result_has_not_abandoned_it(tasked):
    stream = tasked.send(m.request("tasks/result", 5, taskId="task-1"), **S)
    for _ in range(3):
        tasked.wait(61)
    tasked.reply(stream, m.text_result(id=5))
    assert tasked.verdict == ("tool.finished", "success", "ok")


def test_a_client_that_stops_waiting_for_it_has(tasked):
    tasked.close(tasked.send(m.request("tasks/result", 5, taskId="task-1"), **S), "client_disconnected")
    for _ in range(3):
        tasked.wait(61)
    assert tasked.verdict == ("tool.abandoned", "abandoned", "no_poll")


def test_the_error_of_a_task_that_was_never_polled_ends_it(tasked):
    tasked.exchange(m.request("tasks/result", 5, taskId="task-1"), m.error(-32603, "boom", 5), **S)
    assert tasked.verdict == ("tool.finished", "tool_error", "internal_error")


def test_a_notified_end_waits_for_the_result_that_follows_the_next_poll(tasked):
    tasked.reply(
        tasked.send(b"", **S), m.notification("notifications/tasks/status", taskId="task-1", status="completed")
    )
    tasked.wait(5)
    tasked.exchange(m.request("tasks/get", taskId="task-1"), m.result(taskId="task-1", status="completed"), **S)
    tasked.exchange(m.request("tasks/result", 5, taskId="task-1"), m.tool_failure("boom", 5), **S)
    assert tasked.verdict == ("tool.finished", "tool_error", "is_error")


def test_a_2025_task_is_working_again_once_it_is_answered(tasked):
    stream = tasked.send(m.request("tasks/result", 5, taskId="task-1"), **S)
    tasked.reply(stream, m.request("ping", "p", _meta=RELATED))
    tasked.reply(stream, m.request("elicitation/create", "q", _meta=RELATED))
    tasked.wait(3)
    tasked.exchange(m.result("q", action="accept"), status=202, **S)
    tasked.wait(20)
    tasked.reply(stream, m.text_result(id=5))
    assert tasked.statuses_left[1:] == [("input_required", 3), ("working", 20)]
    assert tasked.ending["rounds"] == 1


def test_a_tool_that_has_asked_a_question_was_not_rejected(talk):
    stream = talk.send(m.old_call(), **S)
    talk.reply(stream, m.request("elicitation/create", "q"))
    talk.exchange(m.result("q", action="accept"), status=202, **S)
    talk.reply(stream, m.error(-32602, "The answer does not match the requested schema"))
    assert talk.verdict == ("tool.finished", "tool_error", "internal_error")


def test_a_late_answer_to_a_cancelled_call_is_not_its_neighbours(talk):
    stream = talk.send([m.old_call("a", 1), m.old_call("b", 2)], **S)
    talk.exchange(m.notification("notifications/cancelled", requestId=1), status=202, **S)
    talk.reply(stream, m.error(0, "Request cancelled", 1))
    talk.reply(stream, m.text_result(id=2))
    assert [event["reason"] for event in talk.named("tool.finished")] == ["client_cancelled", "ok"]


@pytest.mark.parametrize(("answer", "reason"), [(m.text_result(), "ok"), (b"", "client_cancelled")])
def test_without_a_session_a_cancellation_may_be_a_strangers(answer, reason):
    talk = Conversation()
    stream = talk.send(m.old_call())
    talk.exchange(m.notification("notifications/cancelled", requestId=1), status=202)
    talk.reply(stream, answer)
    talk.close(stream)
    assert talk.ending["reason"] == reason


def test_a_request_without_a_version_is_not_cancelled_by_a_closed_stream():
    talk = Conversation()
    talk.close(talk.send(m.old_call()), "client_disconnected")
    talk.wait(2)
    assert talk.verdict == ("tool.finished", "unknown", "stream_closed")


def test_waiting_for_a_resumption_is_not_the_servers_time(talk):
    stream = talk.send(m.old_call(), **S)
    talk.wait(2)
    stream.is_resumable = True
    talk.close(stream, "client_disconnected")
    talk.wait(3600)
    assert talk.ending["server_ms"] == 2000


def test_a_call_ends_if_its_sse_stream_closes_before_its_post_is_acknowledged():
    talk = Conversation()
    stream = talk.send(m.old_call(), transport="sse", **S)
    talk.tracker.end_session(stream.origin, "closed", talk.now, "stream_closed")
    talk.reply(stream, b"", 202)
    talk.close(stream)
    assert talk.verdict == ("tool.finished", "unknown", "no_answer")


def test_a_question_left_open_does_not_keep_a_call_that_was_sent_back(talk):
    stream = talk.send(m.old_call(), **S)
    talk.reply(stream, m.request("elicitation/create", "q"))
    talk.reply(stream, m.input_required())
    talk.exchange(m.result("q", action="accept"), status=202, **S)
    talk.wait(3601)
    assert talk.verdict == ("tool.abandoned", "abandoned", "no_input")
