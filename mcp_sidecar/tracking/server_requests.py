"""Requests from the server to the client, as revisions before 2026-07-28 have them."""

from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.protocol.error_codes import code_of
from mcp_sidecar.protocol.messages import Request, id_key, read_value, text
from mcp_sidecar.protocol.random_ids import new_span_id
from mcp_sidecar.protocol.results import error_in
from mcp_sidecar.protocol.trace_context import parse_traceparent
from mcp_sidecar.protocol.views import ABSENT, NO_META, NO_PARAMS, Message
from mcp_sidecar.tracking.exchange import Answer, Arrival, Exchange, Origin, Stream
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.requests import Requests, release_body
from mcp_sidecar.tracking.sessions import Session, Sessions, scope_of
from mcp_sidecar.tracking.tracing import Tracer
from mcp_sidecar.tracking.unanswered import INPUT_METHODS, Unanswered
from mcp_sidecar.tracking.waiting import WaitingCalls
from mcp_sidecar.verdicts.judge import Judge
from mcp_sidecar.verdicts.records import Asked


class ServerRequests:
    def __init__(
        self,
        sessions: Sessions,
        requests: Requests,
        unanswered: Unanswered,
        waiting: WaitingCalls,
        tracer: Tracer,
        judge: Judge,
        findings: Findings,
        publisher: Publisher,
    ) -> None:
        self._sessions = sessions
        self._requests = requests
        self._unanswered = unanswered
        self._waiting = waiting
        self._tracer = tracer
        self._judge = judge
        self._findings = findings
        self._publisher = publisher

    def asked(self, stream: Stream, request: Request, size: int, now: float) -> None:
        origin = stream.origin
        session = self._sessions.touch(scope_of(origin), now)
        cause = _cause_of(request, stream, session) if request.method in INPUT_METHODS else None
        related = request.meta.related_task
        task_id = text(related.get("taskId")) if type(related) is dict else None
        call = self._waiting.find_task(task_id, origin) or (cause.call if cause else None)
        if cause and cause.call is call:
            parent = cause.context
            context = TraceContext(parent.trace_id, new_span_id(), parent.span_id, parent.sampled)
        else:
            context = self._tracer.context_for(request.meta, origin, call)
        question = self._requests.describe(Arrival(request, context, size, call), origin, session, now)
        question.event.initiator = "server"
        question.scope = session.scope
        if task_id := task_id or text(cause and cause.request.params.task_id):
            question.payload.credentials += (task_id,)  # the Python SDK makes it part of the request's id
        self._findings.in_request(question)
        self._findings.in_input_request(question, [request.method], now)
        release_body(question)
        session.from_server.add(question)
        self._unanswered.open_question(question, now + self._waiting.timeout(None))

    def answered(self, message: Message, origin: Origin, now: float) -> None:
        session = self._sessions.get(scope_of(origin))
        answer = Answer(now, size=len(message.result) + len(message.error))
        questions = session.from_server.get(id_key(message.id)) if session else None
        if error := error_in(message):
            answer.rpc_code = code_of(error)
            answer.take(self._judge.error(Asked(questions[0].request.method if questions else ""), error, None))
        if questions:
            self._unanswered.close_question(questions[0], answer, is_answered=True)
        else:
            self._publish_unmatched(message, origin, session, answer)

    def _publish_unmatched(self, message: Message, origin: Origin, session: Session | None, answer: Answer) -> None:
        """Every message that reaches the server leaves an event, even an answer to a request that we never saw."""
        request = Request("", message.id, ABSENT, NO_PARAMS, NO_META)
        arrival = Arrival(request, self._tracer.context_for(NO_META, origin, None), 0)
        exchange = self._requests.describe(arrival, origin, session, answer.at)
        self._publisher.exchange_ended(exchange, answer, initiator="server", correlated=False)


def _cause_of(request: Request, stream: Stream, session: Session) -> Exchange | None:
    """The request that a question is part of. On a shared channel that can be known only sometimes."""
    own = [exchange for exchange in stream.exchanges if exchange.is_open and exchange.id is not None]
    candidates = own or session.from_client.all()
    if len(candidates) > 1 and (parent := parse_traceparent(read_value(request.meta.traceparent))):
        candidates = [exchange for exchange in candidates if exchange.context.trace_id == parent.trace_id]
    if len(candidates) > 1:
        candidates = [exchange for exchange in candidates if exchange.request.method == "tools/call"]
    return candidates[0] if len(candidates) == 1 else None
