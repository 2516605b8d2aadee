"""Sends each answer from the server where it belongs: to its call, to the catalog, or only into an event."""

from msgspec import Raw

from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.protocol.error_codes import code_of
from mcp_sidecar.protocol.messages import omitted_bytes, read_meta, text
from mcp_sidecar.protocol.peers import capability_names, name_and_version
from mcp_sidecar.protocol.results import (
    error_in,
    read_greeting,
    read_listing,
    read_result,
    strings,
    supported_versions,
    task_in,
)
from mcp_sidecar.protocol.views import Error, Message, Result
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.calls import Calls
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.continuations import TASK_METHODS
from mcp_sidecar.tracking.exchange import Answer, Exchange, Stream
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.rounds import Rounds
from mcp_sidecar.tracking.states import IN_FLIGHT
from mcp_sidecar.tracking.task_replies import TaskReplies
from mcp_sidecar.tracking.task_update import asked_in
from mcp_sidecar.tracking.waiting import WaitingCalls
from mcp_sidecar.verdicts.judge import Judge
from mcp_sidecar.verdicts.records import Asked


class Replies:
    def __init__(
        self,
        calls: Calls,
        rounds: Rounds,
        task_replies: TaskReplies,
        waiting: WaitingCalls,
        catalog: Catalog,
        judge: Judge,
        findings: Findings,
        publisher: Publisher,
    ) -> None:
        self._calls = calls
        self._rounds = rounds
        self._task_replies = task_replies
        self._waiting = waiting
        self._catalog = catalog
        self._judge = judge
        self._findings = findings
        self._publisher = publisher

    def arrived(self, exchange: Exchange, message: Message, answer: Answer, stream: Stream) -> None:
        if message.error and (error := error_in(message)):
            self._error(exchange, error, answer, stream)
            return
        raw = message.result
        answer.omitted_bytes = omitted_bytes(message)
        result = read_result(raw)
        if result.meta and (server_info := read_meta(result.meta).server_info):
            self._note_server(server_info, answer)
        call = exchange.call
        if call is None or exchange.request.method != "tools/call":
            self._other_result(exchange, result, raw, answer)
            return
        if (result.result_type not in (None, "complete") or result.task) and self._goes_on(
            call, exchange, result, raw, answer
        ):
            return
        answer.result = raw
        self._calls.judge_result(call, result, answer)
        if answer.reason != "ok":
            self.failed(exchange, answer)
        else:
            self._end(call, exchange, answer)
        self._findings.in_tool_result(exchange, call.first_event.tool, result, answer)

    def failed(self, exchange: Exchange, answer: Answer) -> None:
        """The exchange is over, with `answer.reason` settled."""
        call = exchange.call
        if call is None or exchange.request.method != "tools/call":
            self._publisher.exchange_ended(exchange, answer)
        elif not self._rounds.awaits_resend(call, exchange, answer):
            self._end(call, exchange, answer)
            # After `not_inspected` only we lack the outcome. The client has it.
            if VERDICTS[answer.reason].outcome == "unknown" and answer.reason != "not_inspected":
                self._findings.outcome_unknown(exchange, answer.at)
            elif answer.reason == "unknown_tool":
                self._catalog.tool_not_found(call.first_event.tool, exchange, answer.at)

    def _end(self, call: Call, exchange: Exchange, answer: Answer) -> None:
        if call.owner is None and call.wait is None:  # it has never waited
            self._calls.end(call, answer, exchange, answer.at)
        else:
            self._waiting.end(call, answer, exchange, answer.at)

    def _goes_on(self, call: Call, exchange: Exchange, result: Result, raw: Raw, answer: Answer) -> bool:
        """Whether the result leaves the call open, for input or as a task."""
        task = task_in(result, raw)
        if task is None and result.result_type != "input_required":
            return False
        if call.state not in IN_FLIGHT:  # another replica has taken the call over
            self._publisher.exchange_ended(exchange, answer)
        elif task and result.result_type != "input_required":
            self._task_replies.created(call, exchange, task, answer)
        else:
            asked = asked_in(result.input_requests)
            self._rounds.input_required(call, exchange, answer, result.request_state, asked)
            self._findings.in_input_request(exchange, asked.values(), answer.at)
        return True

    def _error(self, exchange: Exchange, error: Error, answer: Answer, stream: Stream) -> None:
        call = exchange.call
        request = exchange.request
        if call and request.method == "tools/call":
            self._calls.judge_error(call, error, stream.http_reply(), answer)
        else:
            asked = Asked(request.method, arguments=request.params.arguments, uri=text(request.params.uri))
            answer.rpc_code = code_of(error)
            answer.take(self._judge.error(asked, error, stream.http_reply()))
        stream.body_text = answer.error_text
        if exchange.is_cancelling:
            answer.reason = "client_cancelled"
        if answer.reason == "unsupported_version" and call is None:
            self._publisher.exchange_ended(exchange, answer, supported_versions=supported_versions(error))
        else:
            self.failed(exchange, answer)
        self._findings.in_error(exchange, error, answer.at)
        if call and request.method in TASK_METHODS:
            self._task_replies.failed(call, exchange, error, answer)

    def _other_result(self, exchange: Exchange, result: Result, raw: Raw, answer: Answer) -> None:
        method = exchange.request.method
        if method in TASK_METHODS:
            self._task_replies.succeeded(exchange, result, raw, answer)
        elif method in ("initialize", "server/discover"):
            self._greeting(exchange, raw, answer)
        elif result.result_type == "input_required":
            self._publisher.exchange_ended(exchange, answer, status="input_required")
            self._findings.in_input_request(exchange, asked_in(result.input_requests).values(), answer.at)
        else:
            self._publisher.exchange_ended(exchange, answer)
            if method == "tools/list":
                self._catalog.learn_tools(read_listing(raw), exchange, answer.at)
            elif method in ("resources/list", "resources/templates/list"):
                self._catalog.learn_resources(read_listing(raw))

    def _greeting(self, exchange: Exchange, raw: Raw, answer: Answer) -> None:
        greeting = read_greeting(raw)
        if greeting.server_info:
            self._note_server(greeting.server_info, answer)
        is_handshake = exchange.request.method == "initialize"
        requested = exchange.event.protocol_version
        if is_handshake:
            exchange.event.protocol_version = text(greeting.protocol_version)
        # The session will remember this event, so it takes the redacted one.
        exchange.event = self._publisher.exchange_ended(
            exchange,
            answer,
            "protocol.initialized" if is_handshake else "server.discover",
            requested_version=requested if is_handshake else None,
            supported_versions=strings(greeting.supported_versions),
            capabilities=exchange.capabilities,
            server_capabilities=capability_names(greeting.capabilities),
        )

    def _note_server(self, server_info: Raw, answer: Answer) -> None:
        answer.server_version = name_and_version(server_info)[1]
        self._publisher.note_server_version(answer.server_version)
