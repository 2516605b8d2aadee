"""Requests from the server to the client, as revisions before 2026-07-28 have them."""

from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.protocol.error_codes import code_of
from mcp_sidecar.protocol.messages import Message, Request, id_key, read_value, text
from mcp_sidecar.protocol.results import error_in
from mcp_sidecar.protocol.trace_context import new_span_id, parse_traceparent
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Answer, Arrival, Exchange, Origin, Stream
from mcp_sidecar.tracking.facts import Facts, slim_down
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.lifecycle import DEFAULT_PATIENCE, Lifecycle
from mcp_sidecar.tracking.pending import INPUT_METHODS, Pending
from mcp_sidecar.tracking.sessions import Session, Sessions, scope_of
from mcp_sidecar.tracking.tracing import Sampler, context_for, run_id_of
from mcp_sidecar.verdicts.judge import Judge
from mcp_sidecar.verdicts.records import Asked


class Questions:
    def __init__(
        self,
        settings: Settings,
        sessions: Sessions,
        lifecycle: Lifecycle,
        pending: Pending,
        facts: Facts,
        findings: Findings,
        judge: Judge,
        sample: Sampler,
    ) -> None:
        self._patience = settings.abandon_after or DEFAULT_PATIENCE
        self._sessions, self._lifecycle, self._pending = sessions, lifecycle, pending
        self._facts, self._findings, self._judge, self._sample = facts, findings, judge, sample

    def asked(self, stream: Stream, request: Request, size: int, server_version: str | None, now: float) -> None:
        origin, related = stream.origin, request.meta.related_task
        session = self._sessions.touch(scope_of(origin), now)
        cause = _cause_of(request, stream, session) if request.method in INPUT_METHODS else None
        task_id = text(related.get("taskId")) if type(related) is dict else None
        call = self._lifecycle.waiting.of_task(task_id, origin) or (cause.call if cause else None)
        run_id = run_id_of(request.meta, origin)
        if cause and cause.call is call:
            context = TraceContext(cause.context.trace_id, new_span_id(), cause.context.span_id, cause.context.sampled)
        else:
            context = context_for(request.meta, origin, call, run_id, self._sample)
        arrival = Arrival(request, context, run_id, size, call)
        question = self._facts.exchange(arrival, origin, session, server_version, now)
        question.facts.initiator, question.scope = "server", session.scope
        if task_id := task_id or text(cause and cause.request.params.task_id):
            question.payload.credentials += (task_id,)  # the Python SDK makes it part of the request's id
        self._findings.in_request(question)
        self._findings.in_input_request(question, [request.method], now)
        slim_down(question)
        session.from_server.add(question)
        if call and request.method in INPUT_METHODS:
            self._lifecycle.question_asked(call, question)
        self._pending.detach(question, "no_answer", now + self._patience)

    def answered(self, message: Message, origin: Origin, now: float) -> None:
        session = self._sessions.get(scope_of(origin))
        if session and (questions := session.from_server.get(id_key(message.id))):
            answer = Answer(now, size=len(message.result) + len(message.error))
            if error := error_in(message):
                answer.rpc_code = code_of(error)
                answer.take(self._judge.error(Asked(questions[0].request.method), error, None))
            self._pending.close_question(questions[0], answer, answered=True)


def _cause_of(request: Request, stream: Stream, session: Session) -> Exchange | None:
    """The request that a question is part of. On a shared channel that can be known only sometimes."""
    own = [exchange for exchange in stream.exchanges if exchange.is_open and exchange.id is not None]
    candidates = own or session.from_client.all()
    if len(candidates) > 1 and (parent := parse_traceparent(read_value(request.meta.traceparent))):
        candidates = [exchange for exchange in candidates if exchange.context.trace_id == parent.trace_id]
    if len(candidates) > 1:
        candidates = [exchange for exchange in candidates if exchange.request.method == "tools/call"]
    return candidates[0] if len(candidates) == 1 else None
