"""A task's figures: the client's silence, and our own downtime, are neither the server's time nor a wait for input."""

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation


@pytest.fixture
def talk():
    talk = Conversation(only_replica=True)
    talk.exchange(m.call(), m.task_created("t", lastUpdatedAt="2020-05-05T10:00:00Z"))  # its clock is far off ours
    return talk


def poll(talk, after, status, **members):
    talk.wait(after)
    talk.exchange(m.stateless("tasks/get", taskId="t"), m.task_status("t", status, **members))


def figures(talk):
    return [talk.ending[name] / 1000 for name in ("duration_ms", "server_ms", "wait_ms")]


@pytest.mark.parametrize("status", [{"status": "working"}, {"status": "input_required", "asks": ["k"]}])
def test_a_client_answers_polls_once_and_leaves(talk, status):
    poll(talk, 1, "input_required", asks=["k"])
    talk.wait(4)
    talk.exchange(m.stateless("tasks/update", taskId="t", inputResponses=m.answers("k")), m.result())
    assert talk.tracker.snapshot(talk.now).oldest_wait == {}
    poll(talk, 2, **status)
    talk.wait(61)
    assert (talk.ending["reason"], figures(talk)) == ("no_poll", [7, 3, 4])


def test_a_wait_ends_at_a_cancellation(talk):
    poll(talk, 1, "input_required", asks=["k"])
    talk.wait(4)
    talk.exchange(m.stateless("tasks/cancel", taskId="t"), m.result())
    talk.wait(61)
    assert (talk.ending["reason"], figures(talk)) == ("client_cancelled", [5, 1, 4])


def test_a_late_poll_does_not_stretch_the_call(talk):
    poll(talk, 50, "completed", lastUpdatedAt="2020-05-05T10:00:01.5Z")
    assert figures(talk) == [1.5, 1.5, 0]
    assert talk.statuses_left == [("working", 1.5)]


def test_a_server_that_never_updates_its_timestamp_is_given_ten_seconds_of_the_silence(talk):
    poll(talk, 30, "working", lastUpdatedAt="2020-05-05T10:00:00Z")
    poll(talk, 50, "completed", lastUpdatedAt="2020-05-05T10:00:00Z")
    assert figures(talk) == [40, 40, 0]


def test_a_timestamp_cannot_date_the_end_before_a_poll_that_saw_it_working(talk):
    poll(talk, 30, "working")
    poll(talk, 5, "completed", lastUpdatedAt="2020-05-05T10:00:01Z")
    assert figures(talk) == [30, 30, 0]


def test_a_wait_does_not_grow_while_the_sidecar_is_down_past_its_deadline(talk):
    poll(talk, 1, "input_required", asks=["k"])
    talk.wait(5000)
    assert (talk.ending["reason"], figures(talk)) == ("no_input", [61, 1, 60])
