"""Whatever happens, in whatever order: started = finished + rejected + abandoned + open."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import messages as m
from tests.support.conversation import Conversation

ids, tasks = st.sampled_from([1, 2]), st.sampled_from(["task-1", "task-2"])
keys = st.lists(st.sampled_from(["a", "b"]), max_size=2)
statuses = st.sampled_from(["working", "input_required", "completed", "failed", "cancelled"])
related = tasks.map(lambda task: {"io.modelcontextprotocol/related-task": {"taskId": task}})

from_client = st.one_of(
    st.builds(m.call, st.sampled_from(["a", "b"]), ids),
    st.builds(m.old_call, id=ids),
    st.builds(lambda id: m.call("a", id, requestState="opaque-state"), ids),
    st.builds(lambda id: [m.old_call(id=id), m.old_call(id=2)], ids),
    st.builds(
        lambda method, id, task, keys: m.stateless(method, id, taskId=task, inputResponses=m.answers(*keys)),
        *(st.sampled_from(["tasks/get", "tasks/update", "tasks/cancel", "tasks/result"]), ids, tasks, keys),
    ),
    st.builds(lambda id: m.notification("notifications/cancelled", requestId=id), ids),
    st.builds(m.result, ids),
    st.just(b""),
)
from_server = st.one_of(
    st.builds(m.text_result, id=ids),
    st.builds(m.tool_failure, st.sampled_from(["boom", "Unknown tool: a"]), ids),
    st.builds(m.error, st.sampled_from([-32602, -32603]), id=ids | st.none()),
    st.builds(m.input_required, ids, keys=keys),
    st.builds(lambda task, id, status: m.task_created(task, id, status=status), tasks, ids, statuses),
    st.builds(m.task_status, tasks, statuses, ids, keys),
    st.builds(lambda id, meta: m.request("elicitation/create", id, _meta=meta), ids, related | st.just({})),
    st.builds(lambda task, status: m.notification("notifications/tasks", taskId=task, status=status), tasks, statuses),
    st.just(b""),
)
which = st.integers(0, 3)
steps = st.one_of(
    st.tuples(st.just("send"), from_client, st.sampled_from([None, "session-1"])),
    st.tuples(st.just("exchange"), from_client, from_server),
    st.tuples(st.just("reply"), which, from_server, st.sampled_from([200, 200, 200, 202, 307, 401, 404])),
    st.tuples(st.just("close"), which, st.sampled_from([None, "client_disconnected", "upstream_reset"]), st.booleans()),
    st.tuples(st.just("wait"), st.sampled_from([0.1, 3, 100, 4000])),
)


def tally(talk):
    counted = [event for event in talk.events if event.get("correlated", True)]
    started = Counter(event["call_id"] for event in counted if event["event"] == "tool.started")
    ended = Counter(e["call_id"] for e in counted if e["event"] in ("tool.finished", "tool.rejected", "tool.abandoned"))
    return started, ended, sum(talk.tracker.snapshot(talk.now).open_calls.values())


@settings(max_examples=300)
@given(st.lists(steps, min_size=10, max_size=40), st.sampled_from([2, 100]))
def test_every_call_ends_exactly_once(script, max_tracked):
    talk, streams = Conversation(max_tracked=max_tracked), []
    for action, *arguments in script:
        if action == "send":
            streams.append(talk.send(arguments[0], session_id=arguments[1]))
        elif action == "exchange":
            talk.exchange(*arguments)
        elif action == "wait":
            talk.wait(*arguments)
        elif streams and action == "reply":
            talk.reply(streams[arguments[0] % len(streams)], *arguments[1:])
        elif streams:
            stream = streams.pop(arguments[0] % len(streams))
            stream.is_resumable = arguments[2]
            talk.close(stream, arguments[1])
        started, ended, still_open = tally(talk)
        assert started.total() == ended.total() + still_open

    for stream in streams:
        talk.close(stream)
    for _ in range(3):
        talk.wait(100_000)
    started, ended, still_open = tally(talk)
    assert (started, still_open) == (ended, 0)
    assert set(started.values()) <= {1}
    for call_id in started:
        events = [entry.event for entry in talk.entries if entry.event.call_id == call_id]
        assert len({event.trace_id for event in events}) == 1
        (counted,) = [e for e in events if e.late_start or (e.event == "tool.started" and e.known_tool is None)]
        (last,) = [e for e in events if e.event in ("tool.finished", "tool.rejected", "tool.abandoned")]
        assert counted.known_tool == last.known_tool
        assert last.server_ms + last.wait_ms <= last.duration_ms + 0.002
    assert all((entry.span is None) == (entry.event.exchange_ms is None) for entry in talk.entries)
    spans = Counter(entry.span.context.span_id for entry in talk.entries if entry.span)
    assert set(spans.values()) <= {1}
