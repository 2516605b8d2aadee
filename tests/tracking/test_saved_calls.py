"""Calls that another process saved go on here. The JSON file is what version 0.1 wrote."""

import json
from pathlib import Path

import pytest

from mcp_sidecar.tracking.call_store import CallStore
from mcp_sidecar.tracking.saved import dump, load
from tests.support import messages as m
from tests.support.conversation import Conversation

SAVED = json.loads(Path(__file__).with_name("saved_by_0.1.json").read_text())


class Store(CallStore):
    def attach(self, calls):
        self.calls = calls

    def save(self, call):
        self.saved = dump(call, 0)


def restored(state):
    store = Store()
    talk = Conversation(store=store)
    store.calls.inherit(load(state, 0))
    talk.now += 10
    return talk


def test_a_round_saved_by_the_last_version_goes_on():
    talk = restored(json.dumps(SAVED["awaiting_input"]).encode())
    talk.exchange(m.call(id=2, requestState="opaque-state", inputResponses=m.answers("name")), m.text_result(id=2))
    assert talk.story == ["tool.resumed", "tool.finished"]
    assert talk.ending["call_id"] == SAVED["awaiting_input"]["id"]
    assert (talk.ending["server_ms"], talk.ending["wait_ms"]) == (1000, 9000)


@pytest.mark.parametrize(
    ("name", "story", "wait_ms"),
    [("task_working", [], 0), ("task_input", [], 7000), ("task_answered", ["task.resumed"], 3000)],
)
def test_a_task_saved_by_the_last_version_goes_on(name, story, wait_ms):
    talk = restored(json.dumps(SAVED[name]).encode())
    talk.exchange(m.stateless("tasks/get", taskId="task-1"), m.task_status("task-1", "completed"))
    assert talk.story == [*story, "task.finished", "tool.finished"]
    assert (talk.ending["call_id"], talk.ending["duration_ms"]) == (SAVED[name]["id"], 10_000)
    assert talk.ending["wait_ms"] == wait_ms


def test_each_state_of_a_task_survives_saving_under_a_clock_that_has_jumped():
    store = Store()
    talk = Conversation(store=store)
    states = []
    for request, answer in [
        (m.call(), m.task_created("t", lastUpdatedAt="2027-01-01T00:00:00Z")),
        (m.stateless("tasks/get", taskId="t"), m.task_status("t", "input_required", asks=["k"])),
        (m.stateless("tasks/update", taskId="t", inputResponses=m.answers("k")), m.result()),
        (m.stateless("tasks/cancel", taskId="t"), m.result()),
        (m.stateless("tasks/get", taskId="t"), m.task_status("t", "failed")),
    ]:
        talk.exchange(request, answer, takes=1)
        (call,) = store.calls.owned()
        copy = load(dump(call, 7200), 7200)
        assert (copy.state, copy.since, copy.wait, copy.task) == (call.state, call.since, call.wait, call.task)
        states.append(copy.state)
    assert states == ["task_working", "task_input", "task_answered", "task_cancelling", "task_finished"]


@pytest.mark.parametrize("state", [None, b"", b"{", b"[]", b'{"id":"\xff"}'])
def test_a_damaged_state_is_no_call(state):
    assert load(state, 0) is None
