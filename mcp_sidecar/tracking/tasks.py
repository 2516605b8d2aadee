"""The life cycle of a call that has become a task.

    RUNNING ── task.created ──► TASK_WORKING ── task.finished ──► TASK_FINISHED ── result ──► ENDED
                                 │        ▲
                          task.input    task.resumed
                                 ▼        │
                          TASK_INPUT ──► TASK_ANSWERED

An acknowledged answer or cancellation ends the wait for input. It does not prove that the task has moved on, so
`task.resumed` and `task.finished` come only when a poll or a notification shows that.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from mcp_sidecar.model.entry import Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.results import TERMINAL_TASK_STATES
from mcp_sidecar.tracking.call import NO_KEYS, Call, Task, Wait
from mcp_sidecar.tracking.calls import Calls
from mcp_sidecar.tracking.continuations import task_key
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.tracking.publisher import milliseconds
from mcp_sidecar.tracking.states import (
    ENDED,
    TASK_ANSWERED,
    TASK_CANCELLING,
    TASK_FINISHED,
    TASK_INPUT,
    TASK_WORKING,
)
from mcp_sidecar.tracking.task_update import TaskUpdate
from mcp_sidecar.tracking.waiting import MAX_CALLS_WITH_ARGUMENTS, MAX_HELD_BYTES, WaitingCalls, last_known_time

# How long a client gets to fetch the result of a task: after the poll that showed its end, and after a notification,
# which it may ignore until its next poll.
_FETCH_AFTER_POLL_SECONDS = 2.0
_FETCH_AFTER_NOTIFICATION_SECONDS = 60.0
# Where the server does not say when a status changed, at most this much of the time between two polls goes to the old
# status.
_MAX_UNSEEN_SECONDS = 10.0
_BLOCKED_SECONDS = 1.0  # a poll that took this long was waiting for the change that it reports
_MAX_INPUT_KEYS = 256
_MAX_HELD_ID_LENGTH = 1024
_OVER = (TASK_FINISHED, ENDED)


class Tasks:
    def __init__(self, calls: Calls, waiting: WaitingCalls) -> None:
        self._calls = calls
        self._waiting = waiting

    # Starting

    def created(self, call: Call, exchange: Exchange, answer: Answer, task_id: str, update: TaskUpdate) -> None:
        # The arguments are kept to explain a failure. The id is masked in them, as it may be made from one.
        can_hold = exchange.size <= MAX_HELD_BYTES and len(self._waiting) < MAX_CALLS_WITH_ARGUMENTS
        call.payload = exchange.payload.copy() if can_hold else Payload()
        if len(task_id) <= _MAX_HELD_ID_LENGTH:
            call.payload.credentials += (task_id,)
        call.response_bytes += answer.size
        call.first_event = replace(call.first_event, task_ref=ref_of(task_id))
        call.open_questions = 0
        call.unanswered = NO_KEYS
        call.task = Task(_caller_of(exchange), "working", answer.at, ttl=update.ttl)
        if update.updated:
            call.task.clock_skew = answer.at - update.updated
        call.wait = Wait(task_key(task_id), answer.at, answer.at)
        call.enter(TASK_WORKING, answer.at)
        self._waiting.own(call)
        self._calls.publish_step(
            call, self._calls.step_event(call, "task.created", answer.at, exchange), exchange, answer
        )
        self.updated(call, update, None)

    def adopt(self, poll: Exchange, reported: Event, task_id: str) -> Call:
        """The server knows a task whose creation we never saw. It is followed here, and never saved.

        `reported` is the poll's own event. It is redacted, so the call holds nothing of unbounded size.
        """
        known = [name for name in Event.__struct_fields__ if getattr(poll.event, name) is not None]
        event = replace(poll.event, **{name: getattr(reported, name) for name in known})
        event.method = "tools/call"
        event.rpc_id = None
        event.call_id = poll.context.span_id
        call = Call(event.call_id, event, poll.started, poll.context.sampled, is_known_tool=False)
        call.task = Task(_caller_of(poll), "working", poll.started)
        call.enter(TASK_WORKING, poll.started)
        self._waiting.wait(call, Wait(task_key(task_id), poll.started, poll.started + self._waiting.timeout(None)))
        return call

    # What the client does

    def answered(self, call: Call, keys: frozenset[str], at: float) -> None:
        if call.task and call.state == TASK_INPUT and not keys.isdisjoint(call.unanswered):
            call.unanswered -= keys
            call.task.answered_at = at
            if not (call.unanswered or call.open_questions):
                call.enter(TASK_ANSWERED, at)
        self._heard(call, at)

    def cancel_acknowledged(self, call: Call, at: float) -> None:
        if call.wait and call.state not in _OVER:
            call.enter(TASK_CANCELLING, at)
            call.wait = replace(call.wait, fallback_reason="client_cancelled")  # the client need never poll again
            self._heard(call, at)

    def _heard(self, call: Call, at: float) -> None:
        if call.task and call.wait and call.state not in _OVER:
            at = max(at, call.wait.last_heard)
            deadline = at + self._waiting.timeout(call.task.ttl)
            self._waiting.wait(call, replace(call.wait, last_heard=at, deadline=deadline))

    # What the server says

    def lost(self, call: Call, poll: Exchange, answer: Answer) -> None:
        """The server does not know the task. It tells other callers that too, so only its creator's poll counts."""
        if call.task and call.task.caller == _caller_of(poll) and call.state not in _OVER:
            ending = Answer(answer.at, "task_lost", rpc_code=answer.rpc_code)
            self._waiting.end(call, ending, poll, last_known_time(call, answer.at))

    def updated(self, call: Call, update: TaskUpdate, poll: Exchange | None) -> None:
        task = call.task
        if task is None or call.wait is None or call.state == ENDED:
            return
        task.ttl = update.ttl or task.ttl
        changed_at = _time_of_change(task, call.wait, update, poll)
        if update.status in TERMINAL_TASK_STATES:
            self._finished(call, task, update, changed_at, poll)
            return
        is_stale = 0 < update.updated < task.updated or (poll is not None and poll.started < task.status_since)
        if not is_stale and call.state != TASK_FINISHED:
            task.updated = update.updated
            if update.status == "input_required":
                self._input_required(call, task, update, changed_at, poll)
            elif not call.open_questions:
                task.reports_input = False
                self._resume(call, task, update.at, changed_at, poll)
        self._heard(call, update.at)

    def _input_required(
        self, call: Call, task: Task, update: TaskUpdate, changed_at: float, poll: Exchange | None
    ) -> None:
        new = {key: method for key, method in update.asked.items() if key not in task.asked}
        # In 2025-11-25 the questions travel apart from the status, so there a change of status is a new wait.
        if not new and (update.asked or call.open_questions or task.reports_input):
            if call.state == TASK_WORKING and not call.unanswered.isdisjoint(update.asked):
                call.enter(TASK_INPUT, changed_at)
            return
        # A poll can report `input_required` before it lists the questions. Count that wait once.
        is_counted = call.state == TASK_INPUT and not call.unanswered and task.answered_at is None
        if not is_counted and task.asked.isdisjoint(update.asked):
            self._resume(call, task, update.at, changed_at, poll)
        task.reports_input = True
        task.answered_at = None
        task.asked = frozenset(update.asked) | (task.asked if len(task.asked) < _MAX_INPUT_KEYS else NO_KEYS)
        call.unanswered = call.unanswered.intersection(update.asked).union(new)
        call.enter(TASK_INPUT, changed_at)
        if not is_counted:
            call.rounds += 1
            self._publish(call, task, "task.input", "input_required", update.at, changed_at, poll, new.values())

    def _resume(self, call: Call, task: Task, seen_at: float, changed_at: float, poll: Exchange | None) -> None:
        if call.state not in (TASK_INPUT, TASK_ANSWERED) or call.open_questions:
            return
        if task.answered_at is not None:
            changed_at = task.answered_at
            task.answered_at = None
            call.unanswered = NO_KEYS
        call.enter(TASK_WORKING, changed_at)
        self._publish(call, task, "task.resumed", "working", seen_at, changed_at, poll)

    def _finished(self, call: Call, task: Task, update: TaskUpdate, changed_at: float, poll: Exchange | None) -> None:
        wait = call.wait
        assert wait is not None and update.status is not None
        deadline = update.at + (_FETCH_AFTER_POLL_SECONDS if poll else _FETCH_AFTER_NOTIFICATION_SECONDS)
        if call.state == TASK_FINISHED:
            deadline = min(deadline, wait.deadline)
        else:
            # A task may also fail, or be cancelled, while it still waits.
            if task.answered_at is not None and (update.status == "completed" or not call.unanswered):
                self._resume(call, task, update.at, changed_at, poll)
            call.enter(TASK_FINISHED, changed_at)
            self._publish(call, task, "task.finished", update.status, update.at, changed_at, poll)
        if answer := update.answer:
            if answer.reason == "server_cancelled" and wait.fallback_reason == "client_cancelled":
                answer.reason = "client_cancelled"
            call.payload = call.payload or Payload()
            call.payload.credentials += update.credentials
            self._waiting.end(call, answer, poll, call.since)
        else:
            # In 2025-11-25 the result comes apart from the status, and only the result tells whose fault it was.
            reason = "ok" if task.status == "completed" else "is_error"
            self._waiting.wait(call, Wait(wait.key, update.at, deadline, reason))

    # Before 2026-07-28, a task asks by requests from the server

    def question_asked(self, call: Call, question: Exchange) -> None:
        task = call.task
        if task is None or call.state in _OVER:
            return
        # A poll may have shown this wait before its question arrived.
        is_counted = call.state == TASK_INPUT and not call.open_questions
        call.open_questions += 1
        if is_counted:
            return
        at = question.started
        call.rounds += 1
        task.reports_input = True
        task.answered_at = None
        call.enter(TASK_INPUT, at)
        self._publish(call, task, "task.input", "input_required", at, at, None, [question.request.method])
        self._heard(call, at)

    def question_closed(self, call: Call, at: float, *, is_answered: bool) -> None:
        task = call.task
        if task is None or call.state in _OVER or not call.open_questions:
            return
        call.open_questions -= 1
        if call.state == TASK_INPUT and not call.open_questions:
            call.enter(TASK_WORKING, at)
        if is_answered:
            self._publish(call, task, "task.resumed", task.status if call.open_questions else "working", at, at, None)
            self._heard(call, at)
        else:
            self._waiting.save(call)

    def _publish(
        self,
        call: Call,
        task: Task,
        name: str,
        status: str,
        seen_at: float,
        changed_at: float,
        poll: Exchange | None,
        input_methods: Iterable[str] = (),
    ) -> None:
        event = self._calls.step_event(call, name, seen_at, poll, input_methods)
        if status != task.status:
            event.previous_status = task.status
            event.previous_status_ms = milliseconds(changed_at - task.status_since)
            task.status = status
            task.status_since = changed_at
        if name == "task.finished":
            event.status = status
        self._calls.publish_step(call, event, poll)


def _time_of_change(task: Task, wait: Wait, update: TaskUpdate, poll: Exchange | None) -> float:
    """When the task took on the status that `update` shows, if that is new. A poll may come long after."""
    if task.clock_skew is not None and update.updated > task.updated:
        return min(update.at, max(wait.last_heard, update.updated + task.clock_skew))
    if poll is None or update.at - poll.started >= _BLOCKED_SECONDS:
        return update.at
    return min(update.at, wait.last_heard + _MAX_UNSEEN_SECONDS)


def _caller_of(exchange: Exchange) -> str:
    return ref_of(exchange.origin.identity.caller_key)
