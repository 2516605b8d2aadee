"""Reads what the server says about tasks, in answers and notifications, and tells the life cycle."""

from collections.abc import Callable
from functools import partial

from msgspec import Raw

from mcp_sidecar.protocol.messages import text
from mcp_sidecar.protocol.results import TERMINAL_TASK_STATES, error_in, read_result, read_task
from mcp_sidecar.protocol.views import Error, Result, Task
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.call_store import CallStore
from mcp_sidecar.tracking.calls import Calls
from mcp_sidecar.tracking.continuations import answered_keys
from mcp_sidecar.tracking.exchange import Answer, Exchange, Origin
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.states import ENDED, TASK_FINISHED
from mcp_sidecar.tracking.task_update import TaskUpdate, read_update
from mcp_sidecar.tracking.tasks import Tasks
from mcp_sidecar.tracking.waiting import WaitingCalls

_FAILURES_OF_A_TOOL = ("internal_error", "crashed", "dependency_failed", "dependency_timeout")


class TaskReplies:
    def __init__(
        self,
        calls: Calls,
        tasks: Tasks,
        waiting: WaitingCalls,
        publisher: Publisher,
        findings: Findings,
        store: CallStore,
    ) -> None:
        self._calls = calls
        self._tasks = tasks
        self._waiting = waiting
        self._publisher = publisher
        self._findings = findings
        self._store = store

    def created(self, call: Call, exchange: Exchange, task: Task, answer: Answer) -> None:
        self._tasks.created(call, exchange, answer, task.task_id, self._read(call, task, answer, exchange))
        self._findings.in_task_creation(exchange, answer.at)

    def succeeded(self, poll: Exchange, result: Result, raw: Raw, answer: Answer) -> None:
        """A `tasks/*` request has got a result."""
        task = read_task(raw)
        method = poll.request.method
        status = None if method == "tasks/result" else text(task.status)
        reported = self._publisher.exchange_ended(poll, answer, status=status)
        task_id = text(poll.request.params.task_id)
        if task_id is None:
            return
        call = poll.call or self._waiting.find_task(task_id, poll.origin) or self._tasks.adopt(poll, reported, task_id)
        if method == "tasks/result":
            self._while_open(call, partial(self._result_fetched, call, poll, result, raw, answer))
        elif method == "tasks/update":
            self._while_open(call, partial(self._tasks.answered, call, answered_keys(poll.request), poll.started))
        elif method == "tasks/cancel":
            self._while_open(call, partial(self._tasks.cancel_acknowledged, call, answer.at))
        if status is not None:
            self._while_open(call, partial(self._seen, call, task, answer, poll, ()))

    def failed(self, call: Call, poll: Exchange, error: Error, answer: Answer) -> None:
        """A `tasks/*` request has got an error."""
        if poll.request.method == "tasks/get" and answer.reason == "not_found":
            self._while_open(call, partial(self._tasks.lost, call, poll, answer))
        elif poll.request.method == "tasks/result" and _is_the_tasks_error(call, answer):
            ending = Answer(answer.at, size=answer.size)
            self._calls.judge_error(call, error, None, ending)
            update = TaskUpdate(answer.at, "failed", {}, answer=ending)
            self._while_open(call, partial(self._tasks.updated, call, update, poll))

    def notified(self, raw_params: Raw, origin: Origin, at: float) -> None:
        task = read_task(raw_params)
        if call := self._waiting.find_task(text(task.task_id), origin):
            credentials = (*origin.identity.credentials, *filter(None, [origin.session_id]))
            self._while_open(call, partial(self._seen, call, task, Answer(at), None, credentials))

    def _while_open(self, call: Call, step: Callable[[], None]) -> None:
        """Findings belong in `step` too, because only there is it known what another replica has already reported."""
        if call.state != ENDED:
            self._store.exclusively(call, lambda: step() if call.state != ENDED else None)

    def _seen(
        self, call: Call, task: Task, answer: Answer, poll: Exchange | None, credentials: tuple[str, ...]
    ) -> None:
        update = self._read(call, task, answer, poll)
        update.credentials += credentials
        self._tasks.updated(call, update, poll)

    def _result_fetched(self, call: Call, poll: Exchange, result: Result, raw: Raw, answer: Answer) -> None:
        ending = Answer(answer.at, size=answer.size, result=raw, omitted_bytes=answer.omitted_bytes)
        self._judge_result(call, result, call.task.status if call.task else None, ending)
        # The Python SDK answers for a failed task with an empty result, which tells nothing by itself.
        if result.content or result.structured_content or call.state == TASK_FINISHED:
            status = "failed" if result.is_error else "completed"
            self._tasks.updated(call, TaskUpdate(answer.at, status, {}, answer=ending), poll)
            self._findings.in_tool_result(poll, call.first_event.tool, result, ending)

    def _read(self, call: Call, task: Task, answer: Answer, poll: Exchange | None) -> TaskUpdate:
        at = answer.at
        update = read_update(task, at)
        if poll and update.asked and not (call.task and update.asked.keys() <= call.task.asked):
            self._findings.in_input_request(poll, update.asked.values(), at)
        if update.status not in TERMINAL_TASK_STATES:
            return update
        ending = Answer(at, size=len(task.result) + len(task.error) + answer.omitted_bytes)
        ending.omitted_bytes = answer.omitted_bytes
        if update.status == "cancelled":
            ending.reason = "server_cancelled"
        elif error := error_in(task):
            self._calls.judge_error(call, error, None, ending)
        elif task.result:
            result = read_result(task.result)
            ending.result = task.result
            self._judge_result(call, result, update.status, ending)
            if poll:
                self._findings.in_tool_result(poll, call.first_event.tool, result, ending)
        else:
            return update
        update.answer = ending
        update.credentials = (task.task_id,) if text(task.task_id) else ()
        return update

    def _judge_result(self, call: Call, result: Result, status: str | None, ending: Answer) -> None:
        self._calls.judge_result(call, result, ending)
        if status == "failed" and ending.reason == "ok":
            ending.reason = "internal_error"


def _is_the_tasks_error(call: Call, answer: Answer) -> bool:
    """`tasks/result` waits for the task's end, and then repeats its error. Other errors are about the request."""
    if call.task is None or call.wait is None or answer.http_status not in (None, 200):
        return False
    return call.task.status == "failed" or (answer.reason in _FAILURES_OF_A_TOOL and not call.wait.fallback_reason)
