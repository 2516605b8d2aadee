"""One call, however many exchanges it takes."""

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation

OTHER_TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
ROUND = ["tool.started", "tool.input_required", "tool.resumed", "tool.finished"]


def ids(events):
    return {(event["trace_id"], event["call_id"]) for event in events}


def retry(id=2, state="opaque-state", keys=("name",), **more):
    return m.call(id=id, **({"requestState": state} if state else {}), inputResponses=m.answers(*keys), **more)


def poll(talk, status, task_id="task-1", **members):
    talk.wait(1)
    talk.exchange(m.stateless("tasks/get", taskId=task_id), m.task_status(task_id, status, **members))


def update(talk, *keys):
    talk.exchange(m.stateless("tasks/update", taskId="task-1", inputResponses=m.answers(*keys)), m.result())


@pytest.fixture
def tasked():
    talk = Conversation()
    talk.exchange(m.call(), m.task_created("task-1"))
    return talk


def test_a_round_keeps_its_ids_and_its_wait_is_not_server_time():
    talk = Conversation()
    talk.exchange(m.call(arguments={"a": 1, "b": 2}), m.input_required(), takes=0.25)
    talk.wait(30)
    talk.exchange(retry(arguments={"b": 2, "a": 1}), m.text_result(id=2), takes=0.5)
    assert talk.story == ROUND
    assert len(ids(talk.events)) == 1
    assert [talk.ending[name] for name in ("duration_ms", "server_ms", "wait_ms", "rounds")] == [30750, 750, 30000, 1]
    first, second = (entry.span.context for entry in talk.entries if entry.span)
    assert (second.trace_id, second.parent_id) == (first.trace_id, first.span_id)


def test_a_retry_under_another_trace_links_back():
    talk = Conversation()
    talk.exchange(m.call(), m.input_required())
    talk.exchange(retry(), m.text_result(id=2), traceparent=OTHER_TRACE)
    assert len(ids(talk.events)) == 1
    assert talk.ending["exchange_trace_id"] == "4bf92f3577b34da6a3ce929d0e0e4736"
    assert [link.trace_id for link in talk.entries[-1].span.context.links] == [talk.ending["trace_id"]]


def test_retries_that_look_alike_are_matched_by_caller_then_keys_then_age():
    talk = Conversation()
    for caller, keys in [("a", ["x"]), ("b", ["x"]), ("b", ["y"]), ("b", ["y"])]:
        talk.exchange(m.call(), m.input_required(state=None, keys=keys), caller=caller, takes=1)
    for caller, keys in [("b", ["y"]), ("b", ["x"]), ("b", ["y"]), ("a", ["x"])]:
        talk.exchange(retry(state=None, keys=keys), m.text_result(id=2), caller=caller)
    started = [event["call_id"] for event in talk.named("tool.started")]
    assert [started.index(event["call_id"]) for event in talk.named("tool.finished")] == [2, 1, 3, 0]


def test_a_round_with_only_state_is_no_wait():
    talk = Conversation()
    talk.exchange(m.call(), m.input_required(keys=()), takes=1)
    talk.wait(5)
    talk.exchange(m.call(id=2, requestState="opaque-state"), m.text_result(id=2))
    assert talk.story == ["tool.started", "tool.finished"]
    assert (talk.ending["wait_ms"], talk.ending["server_ms"], talk.ending["rounds"]) == (0, 1000, 0)


def test_a_token_that_expired_during_the_wait_does_not_split_the_call():
    talk = Conversation()
    talk.exchange(m.call(), m.input_required())
    talk.exchange(retry(), status=401)
    talk.exchange(retry(), m.text_result(id=2))
    assert talk.story == ROUND


def test_a_redirect_that_is_not_followed_ends_the_call():
    talk = Conversation()
    talk.exchange(m.call(), status=307)
    talk.wait(10)
    assert talk.verdict == ("tool.rejected", "protocol_error", "redirected")


def test_a_retry_whose_start_was_never_seen_counts_nothing():
    talk = Conversation()
    talk.exchange(retry(), m.text_result(id=2))
    assert [(e["event"], e["correlated"]) for e in talk.events] == [("tool.resumed", False), ("tool.finished", False)]
    assert not any("late_start" in event for event in talk.events)


@pytest.mark.parametrize(
    ("session_id", "only_replica", "reason"),
    [(None, False, "unobserved"), (None, True, "no_input"), ("session-1", False, "no_input")],
)
def test_a_silent_wait_is_abandoned(session_id, only_replica, reason):
    talk = Conversation(only_replica=only_replica)
    talk.exchange(m.call(), m.input_required(), session_id=session_id)
    talk.wait(3599)
    assert talk.tracker.snapshot(talk.now).oldest_wait == {"search": 3599}
    talk.wait(2)
    assert talk.verdict == ("tool.abandoned", "abandoned", reason)
    assert talk.tracker.snapshot(talk.now).open_calls == {}


def test_a_task_asks_once_however_often_it_is_polled(tasked):
    poll(tasked, "working")
    for _ in range(5):
        poll(tasked, "input_required", asks=["k"])
    update(tasked, "k")
    poll(tasked, "input_required", asks=["k"])  # stale
    poll(tasked, "working")
    poll(tasked, "completed")
    poll(tasked, "completed")
    assert tasked.story == [
        "tool.started",
        "task.created",
        "task.input",
        "task.resumed",
        "task.finished",
        "tool.finished",
    ]
    assert len(ids(tasked.events)) == 1
    assert not any("correlated" in event for event in tasked.events)
    assert (tasked.ending["wait_ms"], tasked.ending["server_ms"]) == (4000, 5000)
    assert tasked.statuses_left == [
        ("working", 2),
        ("input_required", 4),
        ("working", 3),
    ]


def test_a_partial_answer_resumes_nothing_and_new_keys_are_new_input(tasked):
    poll(tasked, "input_required", asks=["a", "b"])
    update(tasked, "a")
    poll(tasked, "input_required", asks=["b"])
    assert tasked.story[2:] == ["task.input"]
    update(tasked, "b")
    poll(tasked, "input_required", asks=["c"])
    assert tasked.story[2:] == ["task.input", "task.resumed", "task.input"]


def test_a_poll_from_a_lagging_replica_changes_nothing(tasked):
    poll(tasked, "input_required", asks=["a"], lastUpdatedAt="2027-01-02T10:00:05Z")
    poll(tasked, "working", lastUpdatedAt="2027-01-02T10:00:01Z")
    assert tasked.story[2:] == ["task.input"]


@pytest.mark.parametrize(
    ("status", "members", "outcome", "reason"),
    [
        ("completed", {"result": {"content": [], "isError": True}}, "tool_error", "is_error"),
        ("failed", {"error": {"code": -32603, "message": "boom"}}, "tool_error", "internal_error"),
        ("failed", {}, "tool_error", "is_error"),
        ("cancelled", {}, "cancelled", "server_cancelled"),
    ],
)
def test_how_a_task_ends(tasked, status, members, outcome, reason):
    poll(tasked, status, **members)
    tasked.wait(5)
    assert tasked.verdict == ("tool.finished", outcome, reason)
    assert [event["status"] for event in tasked.named("task.finished")] == [status]


def test_a_cancelled_task_may_complete(tasked):
    tasked.exchange(m.stateless("tasks/cancel", taskId="task-1"), m.result())
    poll(tasked, "completed")
    assert tasked.verdict == ("tool.finished", "success", "ok")


def test_a_notification_finishes_a_task(tasked):
    stream = tasked.send(m.stateless("subscriptions/listen", notifications={"taskIds": ["task-1"]}))
    tasked.reply(stream, m.notification("notifications/tasks", **m.task_status("task-1", "completed")["result"]))
    assert tasked.verdict == ("tool.finished", "success", "ok")


def test_only_its_owner_can_find_a_task_lost(tasked):
    tasked.exchange(
        m.stateless("tasks/get", taskId="task-1"), m.error(-32602, "Task not found"), 400, caller="stranger"
    )
    assert tasked.story == ["tool.started", "task.created"]
    tasked.exchange(m.stateless("tasks/get", taskId="task-1"), m.error(-32602, "Task not found"), 400)
    assert tasked.verdict == ("tool.finished", "unknown", "task_lost")


def test_polling_keeps_a_task_open_and_silence_ends_it_at_its_ttl(tasked):
    for _ in range(3):
        tasked.wait(50)
        poll(tasked, "working")
    tasked.wait(61)
    assert tasked.verdict == ("tool.abandoned", "abandoned", "unobserved")


def test_past_the_limit_the_oldest_wait_ends():
    talk = Conversation(max_tracked=10)
    for number in range(30):
        talk.exchange(m.call(), m.task_created(f"task-{number}"), takes=1)
    assert [event["reason"] for event in talk.named("tool.abandoned")] == ["evicted"] * 20
    assert sum(talk.tracker.snapshot(talk.now).open_calls.values()) == 10


def test_a_flood_of_patient_tasks_does_not_evict_a_new_brief_one():
    talk = Conversation(max_tracked=10)
    for number in range(10):
        talk.exchange(m.call("flood"), m.task_created(f"task-{number}", ttlMs=3_600_000))
    talk.exchange(m.call("honest"), m.task_created("brief", ttlMs=60_000))
    assert [event["tool"] for event in talk.named("tool.abandoned")] == ["flood"]


def test_a_name_is_a_label_only_once_the_server_shows_that_it_has_the_tool():
    talk = Conversation()
    talk.exchange(m.call("invented"), m.tool_failure("Unknown tool: invented"))
    talk.exchange(m.call("real"), m.text_result())
    talk.exchange(m.call("real"), status=401)
    assert [(e.get("known_tool", True), e.get("late_start", False)) for e in talk.events] == [
        *[(False, False), (False, True)],
        *[(False, False), (True, True)],
        *[(True, False), (True, False)],
    ]


def test_a_task_that_is_born_waiting_asks_once():
    talk = Conversation()
    talk.exchange(m.call(), m.task_created("task-1", status="input_required"))
    poll(talk, "input_required", asks=["k"])
    assert talk.story == ["tool.started", "task.created", "task.input"]


def test_a_task_cancelled_after_a_partial_answer_never_resumed(tasked):
    poll(tasked, "input_required", asks=["a", "b"])
    update(tasked, "a")
    poll(tasked, "cancelled")
    assert tasked.story[2:] == ["task.input", "task.finished", "tool.finished"]


def test_tasks_that_have_ended_do_not_crowd_out_the_arguments_of_a_new_one():
    talk = Conversation()
    talk.exchange(m.stateless("tools/list"), m.result(tools=[m.tool()]))
    for number in range(1001):
        talk.exchange(m.call(), m.task_created(f"old-{number}", status="cancelled"))
    talk.exchange(m.call(arguments={}), m.task_created("task-1"))
    poll(talk, "failed", error={"code": -32602, "message": "no"})
    assert talk.events[-1]["violations"] == [{"path": "query", "keyword": "required"}]


def test_a_refused_retry_is_no_bad_argument_even_if_nobody_was_asked():
    talk = Conversation()
    talk.exchange(m.call(), m.input_required(keys=()))
    talk.exchange(m.call(id=2, requestState="opaque-state"), m.error(-32602, "Invalid params", 2))
    assert talk.verdict == ("tool.rejected", "protocol_error", "invalid_request")


def test_only_so_many_waiting_calls_hold_a_large_shape():
    talk = Conversation()
    for number in range(1100):
        stream = talk.send(m.call())
        talk.entries[-1].event.arguments = dict.fromkeys(map(str, range(64)), "integer")  # as redaction does
        talk.reply(stream, m.task_created(f"task-{number}"))
    talk.tracker.shut_down(talk.now, waits_are_kept=False)
    endings = talk.named("tool.abandoned")
    assert (len(endings), "arguments" in endings[0], "arguments" in endings[-1]) == (1100, True, False)
