"""What an answer means: for a call, for its task, for the catalog, or only for its own exchange."""

from collections.abc import Callable
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.model.report import Payload
from mcp_sidecar.protocol.error_codes import code_of
from mcp_sidecar.protocol.messages import Message, read_meta, text
from mcp_sidecar.protocol.peers import capability_names, name_and_version
from mcp_sidecar.protocol.results import (
    TERMINAL_TASK_STATES,
    Error,
    Result,
    Task,
    content_blocks,
    content_types,
    error_in,
    read_greeting,
    read_listing,
    read_result,
    read_task,
    result_bytes,
    strings,
    supported_versions,
    task_in,
)
from mcp_sidecar.tracking.call import ENDED, Call
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.continuations import (
    TASK_METHODS,
    answered_keys,
    continuation_key,
    redirect_key,
    request_key,
    task_key,
)
from mcp_sidecar.tracking.exchange import Answer, Exchange, Origin, Stream
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.holding import MAX_HELD_BYTES, MAX_HOLDERS
from mcp_sidecar.tracking.keeper import Keeper
from mcp_sidecar.tracking.lifecycle import RESEND_GRACE, Lifecycle
from mcp_sidecar.tracking.reporter import Reporter
from mcp_sidecar.tracking.task_news import TaskNews, asked_in, news_of
from mcp_sidecar.verdicts.judge import Judge
from mcp_sidecar.verdicts.records import Asked

_TASK_FAILURES = ("internal_error", "crashed", "dependency_failed", "dependency_timeout")


class Answers:
    def __init__(
        self,
        lifecycle: Lifecycle,
        reporter: Reporter,
        catalog: Catalog,
        judge: Judge,
        findings: Findings,
        keeper: Keeper,
    ) -> None:
        self._lifecycle, self._reporter, self._catalog = lifecycle, reporter, catalog
        self._judge, self._findings, self._keeper = judge, findings, keeper
        self.server_version: str | None = None
        self.redirects_until = 0.0  # until then, an ordinary call may be the second sending of a redirected one

    def arrived(self, exchange: Exchange, message: Message, answer: Answer, stream: Stream) -> None:
        if error := error_in(message):
            self._error(exchange, error, answer, stream)
            return
        result, method = read_result(message.result), exchange.request.method
        if result.meta and (server_info := read_meta(result.meta).server_info):
            answer.server_version = self.server_version = name_and_version(server_info)[1]
        if method == "tools/call" and exchange.call:
            self._tool_result(exchange.call, exchange, result, message.result, answer)
        elif method in TASK_METHODS:
            self._task_result(exchange, result, message.result, answer)
        elif method in ("initialize", "server/discover"):
            self._greeting(exchange, message.result, answer)
        elif result.result_type == "input_required":
            self._reporter.exchange_ended(exchange, answer, status="input_required")
            self._findings.in_input_request(exchange, asked_in(result.input_requests).values(), answer.at)
        else:
            self._reporter.exchange_ended(exchange, answer)
            if method == "tools/list":
                self._catalog.learn(read_listing(message.result), exchange, answer.at)
            elif method in ("resources/list", "resources/templates/list"):
                self._catalog.resources.learn(read_listing(message.result))

    def failed(self, exchange: Exchange, answer: Answer) -> None:
        """The exchange is over, with `answer.reason` settled."""
        call, request, origin = exchange.call, exchange.request, exchange.origin
        if call is None or request.method != "tools/call":
            self._reporter.exchange_ended(exchange, answer)
            return
        retry_key = continuation_key(request, origin)
        if answer.http_status in (307, 308):
            self.redirects_until = answer.at + RESEND_GRACE
            self._lifecycle.turn_away(call, exchange, answer, retry_key or redirect_key(request, origin))
        elif retry_key and answer.reason in ("unauthenticated", "insufficient_scope"):
            self._lifecycle.turn_away(call, exchange, answer, retry_key)  # tokens expire while people think
        else:
            self._lifecycle.end(call, answer, exchange)
            if VERDICTS[answer.reason].outcome == "unknown" and answer.reason != "not_inspected":  # the client knows
                self._findings.outcome_unknown(exchange, answer.at)
            elif answer.reason == "unknown_tool":
                self._catalog.disowned(call.facts.tool, exchange, answer.at)

    def _asked(self, call: Call) -> Asked:
        name = call.facts.tool
        tool = self._catalog.tools.get(name or "")
        return Asked(
            "tools/call",
            name,
            call.payload.arguments if call.payload else None,
            tool.input if tool else None,
            tool is None and self._catalog.is_unlisted(name),
            call.rounds > 0,
            call.task_status is not None,
            call.holder is not None or call.facts.correlated is False,
        )

    def _judge_error(self, answer: Answer, error: Error, stream: Stream | None, asked: Asked) -> None:
        answer.rpc_code = code_of(error)
        answer.take(self._judge.error(asked, error, stream.http_reply() if stream else None))
        if stream:
            stream.body_text = answer.error_text

    def _judge_result(self, answer: Answer, result: Result, call: Call) -> None:
        blocks = content_blocks(result)
        answer.content_types = content_types(blocks)
        answer.result_bytes = result_bytes(result)
        if judgement := self._judge.result(self._asked(call), result, blocks):
            answer.take(judgement)

    def _error(self, exchange: Exchange, error: Error, answer: Answer, stream: Stream) -> None:
        call, method = exchange.call, exchange.request.method
        params = exchange.request.params
        if call and method == "tools/call":
            asked = self._asked(call)
        else:
            asked = Asked(method, arguments=params.arguments, uri=text(params.uri))
        self._judge_error(answer, error, stream, asked)
        if exchange.is_cancelling:
            answer.reason = "client_cancelled"
        is_task_unknown = method in TASK_METHODS and answer.reason == "not_found"
        if answer.reason == "unsupported_version" and call is None:
            self._reporter.exchange_ended(exchange, answer, supported_versions=supported_versions(error))
        else:
            self.failed(exchange, answer)
        self._findings.in_error(exchange, error, answer.at)
        if call and method == "tasks/get" and is_task_unknown:
            self._keeper.exclusively(call, partial(self._lifecycle.task_lost, call, exchange, answer))
        elif call and method == "tasks/result" and _is_the_tasks_error(call, answer):
            ending = Answer(answer.at, size=answer.size)
            self._judge_error(ending, error, None, self._asked(call))
            task_id = exchange.request.params.task_id
            news = TaskNews(task_id, answer.at, "failed", {}, answer=ending)
            self._while_open(call, partial(self._lifecycle.task_seen, call, news, exchange))

    def _tool_result(self, call: Call, exchange: Exchange, result: Result, raw: Raw, answer: Answer) -> None:
        if result.result_type == "input_required":
            asked = asked_in(result.input_requests)
            key = request_key(exchange.request, exchange.origin, result.request_state)
            self._lifecycle.send_back(call, exchange, answer, key, asked)
            self._findings.in_input_request(exchange, asked.values(), answer.at)
        elif task := task_in(result, raw):
            # Its arguments are kept for its end, to explain a failure.
            can_hold = exchange.size <= MAX_HELD_BYTES and self._lifecycle.waiting_count < MAX_HOLDERS
            call.payload = replace(exchange.payload) if can_hold else Payload()
            call.payload.credentials += (task.task_id,)  # the server may have made it from an argument
            news = self._news(call, task, task.task_id, answer.at, exchange)
            self._lifecycle.create_task(call, exchange, answer, task_key(task.task_id), news)
            self._findings.in_task_creation(exchange, answer.at)
        else:
            name, answer.result = call.facts.tool, raw
            self._judge_result(answer, result, call)
            if answer.reason != "ok":
                self.failed(exchange, answer)
            else:
                self._lifecycle.end(call, answer, exchange)
            self._findings.in_tool_result(exchange, name, result, answer)

    def _task_result(self, poll: Exchange, result: Result, raw: Raw, answer: Answer) -> None:
        task, method, task_id = read_task(raw), poll.request.method, text(poll.request.params.task_id)
        has_status = method != "tasks/result" and type(task.status) is str
        self._reporter.exchange_ended(poll, answer, status=task.status if has_status else None)
        if task_id is None:
            return
        call = poll.call or self._lifecycle.waiting.of_task(task_id, poll.origin)
        if call is None:
            call = self._lifecycle.adopt_task(poll, task_key(task_id))
        if method == "tasks/result":
            self._while_open(call, partial(self._result_fetched, call, poll, task_id, result, raw, answer))
            return
        if method == "tasks/update":
            step = partial(self._lifecycle.task_answered, call, answered_keys(poll.request), poll.started)
            self._keeper.exclusively(call, step)
        elif method == "tasks/cancel":
            self._keeper.exclusively(call, partial(self._lifecycle.task_cancel_acknowledged, call, answer.at))
        if has_status:
            self._while_open(call, partial(self._task_seen, call, task, task_id, answer.at, poll))

    def task_notified(self, call: Call, task: Task, origin: Origin, at: float) -> None:
        credentials = (*origin.identity.credentials, *filter(None, [origin.session_id]))
        self._while_open(call, partial(self._task_seen, call, task, task.task_id, at, None, credentials))

    def _while_open(self, call: Call, step: Callable[[], None]) -> None:
        """Findings belong in `step` too: only there is it known what another replica has told already."""
        if call.state != ENDED:
            self._keeper.exclusively(call, lambda: step() if call.state != ENDED else None)

    def _task_seen(
        self, call: Call, task: Task, task_id: str, at: float, poll: Exchange | None, credentials: tuple[str, ...] = ()
    ) -> None:
        news = self._news(call, task, task_id, at, poll)
        news.credentials = credentials
        self._lifecycle.task_seen(call, news, poll)

    def _result_fetched(
        self, call: Call, poll: Exchange, task_id: str, result: Result, raw: Raw, answer: Answer
    ) -> None:
        ending = Answer(answer.at, size=answer.size, result=raw)
        self._judge_result(ending, result, call)
        if call.task_status == "failed" and ending.reason == "ok":
            ending.reason = "internal_error"
        # The Python SDK answers for a failed task with an empty result, which tells nothing by itself.
        if result.content or result.structured_content or call.task_status in TERMINAL_TASK_STATES:
            status = "failed" if result.is_error else "completed"
            self._lifecycle.task_seen(call, TaskNews(task_id, answer.at, status, {}, answer=ending), poll)
            self._findings.in_tool_result(poll, call.facts.tool, result, ending)

    def _news(self, call: Call, task: Task, task_id: str, at: float, poll: Exchange | None) -> TaskNews:
        news = news_of(task, task_id, at)
        if poll and not news.asked.keys() <= call.asked:
            self._findings.in_input_request(poll, news.asked.values(), at)
        if news.status not in TERMINAL_TASK_STATES:
            return news
        name, ending = call.facts.tool, Answer(at, size=len(task.result) + len(task.error))
        if news.status == "cancelled":
            ending.reason = "server_cancelled"
        elif error := error_in(task):
            self._judge_error(ending, error, None, self._asked(call))
        elif task.result:
            result, ending.result = read_result(task.result), task.result
            self._judge_result(ending, result, call)
            if news.status == "failed" and ending.reason == "ok":
                ending.reason = "internal_error"
            if poll:
                self._findings.in_tool_result(poll, name, result, ending)
        else:
            return news
        news.answer = ending
        return news

    def _greeting(self, exchange: Exchange, raw: Raw, answer: Answer) -> None:
        greeting, facts = read_greeting(raw), exchange.facts
        if greeting.server_info:
            answer.server_version = self.server_version = name_and_version(greeting.server_info)[1]
        is_handshake, requested = exchange.request.method == "initialize", facts.protocol_version
        if is_handshake:
            facts.protocol_version = text(greeting.protocol_version)
        exchange.facts = self._reporter.exchange_ended(
            exchange,
            answer,
            "protocol.initialized" if is_handshake else "server.discover",
            requested_version=requested if is_handshake else None,
            supported_versions=strings(greeting.supported_versions),
            capabilities=exchange.capabilities,
            server_capabilities=capability_names(greeting.capabilities),
        )


def _is_the_tasks_error(call: Call, answer: Answer) -> bool:
    """`tasks/result` waits for the task's end, and then repeats its error. Other errors are about the request."""
    if answer.http_status not in (None, 200):
        return False
    return call.task_status == "failed" or (answer.reason in _TASK_FAILURES and call.parting is None)
