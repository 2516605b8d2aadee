"""The tracker: every transport tells it what passed, and it pairs each answer with its request."""

import math

from msgspec.structs import replace

from mcp_sidecar.calls.answers import MAX_HELD_BYTES, MAX_HOLDERS, Answers
from mcp_sidecar.calls.call import ENDED, INPUT_REQUIRED, Call
from mcp_sidecar.calls.catalog import Catalog
from mcp_sidecar.calls.continuations import TASK_METHODS, continuation_key, is_retry, redirect_key, task_key
from mcp_sidecar.calls.deadlines import Deadlines
from mcp_sidecar.calls.exchange import Answer, Arrival, Exchange, Origin, Stream
from mcp_sidecar.calls.facts import Facts, slim_down
from mcp_sidecar.calls.findings import Findings
from mcp_sidecar.calls.history import History, Mask
from mcp_sidecar.calls.judge import Judge, reason_for_status
from mcp_sidecar.calls.keeper import Keeper
from mcp_sidecar.calls.lifecycle import DEFAULT_PATIENCE, Lifecycle
from mcp_sidecar.calls.report import Publish, Snapshot
from mcp_sidecar.calls.reporter import Reporter, milliseconds
from mcp_sidecar.calls.sessions import Session, Sessions, scope_of
from mcp_sidecar.calls.tracing import Sampler, context_for, run_id_of
from mcp_sidecar.protocol.messages import Message, Request, as_request, id_key, read_value, text
from mcp_sidecar.protocol.peers import is_stateless
from mcp_sidecar.protocol.rejections import RejectionRules
from mcp_sidecar.protocol.results import error_in, read_task
from mcp_sidecar.protocol.trace_context import TraceContext, new_span_id, parse_traceparent
from mcp_sidecar.settings import Settings

_INPUT_METHODS = frozenset({"elicitation/create", "sampling/createMessage", "roots/list"})
# A client that closes a stream it cannot resume may yet say why, on another connection.
_CANCEL_GRACE = 1.0
_EXPIRIES_AT_ONCE = 500


class Tracker:
    def __init__(
        self,
        settings: Settings,
        server: str,
        instance: str,
        publish: Publish,
        sample: Sampler,
        keeper: Keeper,
        mask: Mask,
    ) -> None:
        self._settings, self._sample, self._keeper = settings, sample, keeper
        self._reporter = Reporter(publish)
        self.catalog = Catalog(settings.max_tool_labels, self._reporter, History(keeper, mask))
        self.lifecycle = Lifecycle(settings, instance, self._reporter, self.catalog, keeper)
        self.findings = Findings(self._reporter, self.catalog)
        self.facts = Facts(server, instance, self.catalog)
        self._judge = Judge(RejectionRules(settings.rejection_rule), self.catalog)
        self._answers = Answers(self.lifecycle, self._reporter, self.catalog, self._judge, self.findings, keeper)
        self._sessions = Sessions()
        self._detached = Deadlines[Exchange]()  # exchanges that no connection holds

    # On the request path

    def may_continue(self, request: Request, now: float) -> bool:
        """If so, the tracker must be up to date, and the caller known, before `continued_call` is asked."""
        if request.method != "tools/call":
            return request.method in TASK_METHODS
        return is_retry(request) or now < self._answers.redirects_until

    def continued_call(self, request: Request, origin: Origin) -> Call | None:
        key = continuation_key(request, origin) or redirect_key(request, origin)
        call = self.lifecycle.waiting.find(key, request, origin) if request.id else None
        if call and request.method == "tools/call":
            self.lifecycle.claim(call)
        return call

    def place(self, request: Request, origin: Origin, size: int, continued: Call | None) -> Arrival:
        """Give a request its place in a trace."""
        run_id = run_id_of(request.meta, origin)
        return Arrival(
            request, context_for(request.meta, origin, continued, run_id, self._sample), run_id, size, continued
        )

    # From the client

    def received(self, stream: Stream) -> None:
        origin, now = stream.origin, stream.opened
        for arrival in stream.arrivals:
            request, session = arrival.request, None
            if origin.session_id or not is_stateless(text(request.meta.version) or origin.version):
                session = self._sessions.touch(scope_of(origin), now)
            exchange = self.facts.exchange(arrival, origin, session, self._answers.server_version, now)
            stream.exchanges.append(exchange)
            if stream.is_partial:
                exchange.payload.arguments = None
            if session:
                exchange.scope = session.scope
                if request.id:
                    session.from_client.add(exchange)
                elif request.method == "notifications/cancelled":
                    for cancelled in self._cancelled_by(exchange):
                        cancelled.is_cancelling = True
            if request.method == "tools/call" and request.id:
                self._begin_call(exchange)
            self.findings.in_request(exchange)
        for message in stream.client_answers:
            self._client_answered(message, origin, now)

    def _begin_call(self, exchange: Exchange) -> None:
        if exchange.call:
            self.lifecycle.resume(exchange.call, exchange)
        elif is_retry(exchange.request):
            self.lifecycle.start_uncorrelated(exchange)
        else:
            self.lifecycle.start(exchange, exchange.facts.tool in self.catalog.vouched)

    def _cancelled_by(self, notice: Exchange) -> list[Exchange]:
        session = self._sessions.get(notice.scope)
        named = session.from_client.get(id_key(notice.request.params.request_id), []) if session else []
        # Without a session, callers who look alike may use the same id, and then we cannot tell whose it is.
        return named[:1] if len(named) == 1 or notice.origin.session_id else []

    def _client_answered(self, message: Message, origin: Origin, now: float) -> None:
        session = self._sessions.get(scope_of(origin))
        if session and (questions := session.from_server.get(id_key(message.id))):
            answer = Answer(now, size=len(message.result) + len(message.error))
            if error := error_in(message):
                self._judge.error(answer, error, None, of_tool=False)
            self._close_question(questions[0], answer, answered=True)

    # From the server

    def replied(self, stream: Stream, message: Message, size: int, now: float) -> None:
        if message.method is not None and (request := as_request(message)):
            self._server_said(stream, request, size, now)
            return
        for exchange in self._addressees(stream, message):
            self._close(exchange)
            if stream.new_session_id and exchange.request.method == "initialize":
                exchange.facts.session_ref = scope_of(replace(stream.origin, session_id=stream.new_session_id))
                exchange.payload.credentials += (stream.new_session_id,)
            answer = Answer(now, "ok", size, stream.status)
            self._answers.arrived(exchange, message, answer, stream)
            if exchange.request.method == "initialize" and answer.reason == "ok" and exchange.facts.session_ref:
                self._shook_hands(exchange, exchange.facts.session_ref, now)

    def _addressees(self, stream: Stream, message: Message) -> list[Exchange]:
        own = [exchange for exchange in stream.exchanges if exchange.is_open and exchange.id is not None]
        key = id_key(message.id)
        for exchange in own:
            if exchange.id == key:
                return [exchange]
        session = self._sessions.get(scope_of(stream.origin))
        for exchange in session.from_client.get(key, ()) if session else ():
            if exchange.parting or not own:
                return [exchange]
        # An error about the whole request has no id, or one of the server's own making.
        return own if len(own) == 1 or error_in(message) else []

    def _shook_hands(self, exchange: Exchange, scope: str, now: float) -> None:
        session = self._sessions.touch(scope, now)
        session.facts, session.capabilities, session.started = exchange.facts, exchange.capabilities, exchange.started
        self._accept(session, now)

    def _server_said(self, stream: Stream, request: Request, size: int, now: float) -> None:
        if request.id:
            self._server_asked(stream, request, size, now)
        elif request.method in ("notifications/tasks", "notifications/tasks/status"):
            task = read_task(request.raw_params)
            if call := self._task_call(task.task_id, request, stream.origin):
                self._answers.task_notified(call, task, now)
        elif request.method == "notifications/cancelled" and (session := self._sessions.get(scope_of(stream.origin))):
            key = id_key(request.params.request_id)
            if questions := session.from_server.get(key):
                self._close_question(questions[0], Answer(now, "server_cancelled"), answered=False)
            elif (own := session.from_client.get(key)) and own[0].request.method == "subscriptions/listen":
                self._fail(own[0], Answer(now, "server_cancelled"))

    def _task_call(self, task_id: object, request: Request, origin: Origin) -> Call | None:
        if type(task_id) is not str:
            return None
        return self.lifecycle.waiting.find(task_key(task_id), replace(request, method="tasks/get"), origin)

    def _server_asked(self, stream: Stream, request: Request, size: int, now: float) -> None:
        session = self._sessions.touch(scope_of(stream.origin), now)
        cause = self._cause_of(request, stream, session) if request.method in _INPUT_METHODS else None
        related = request.meta.related_task
        task_id = text(related.get("taskId")) if type(related) is dict else None
        call = self._task_call(task_id, request, stream.origin)
        arrival = self.place(request, stream.origin, size, call := call or (cause.call if cause else None))
        if cause and cause.call is call:
            arrival.context = TraceContext(
                cause.context.trace_id, new_span_id(), cause.context.span_id, cause.context.sampled
            )
        question = self.facts.exchange(arrival, stream.origin, session, self._answers.server_version, now)
        question.facts.initiator, question.scope = "server", session.scope
        if task_id:  # the Python SDK makes it part of the request's id
            question.payload.credentials += (task_id,)
        self.findings.in_request(question)
        self.findings.in_input_request(question, [request.method], now)
        slim_down(question)
        session.from_server.add(question)
        self._detach(question, "no_answer", now + (self._settings.abandon_after or DEFAULT_PATIENCE))
        if call:
            self.lifecycle.question_asked(call, question)

    def _cause_of(self, request: Request, stream: Stream, session: Session) -> Exchange | None:
        """The request that a question is part of. On a shared channel that can be known only sometimes."""
        own = [exchange for exchange in stream.exchanges if exchange.is_open and exchange.id is not None]
        candidates = own or session.from_client.all()
        if len(candidates) > 1 and (parent := parse_traceparent(read_value(request.meta.traceparent))):
            candidates = [exchange for exchange in candidates if exchange.context.trace_id == parent.trace_id]
        if len(candidates) > 1:
            candidates = [exchange for exchange in candidates if exchange.request.method == "tools/call"]
        return candidates[0] if len(candidates) == 1 else None

    def _close_question(self, question: Exchange, answer: Answer, *, answered: bool) -> None:
        self._close(question)
        self._reporter.exchange_ended(question, answer)
        if question.call:
            self.lifecycle.question_closed(question.call, answer.at, answered=answered)

    # The end of a stream

    def closed(self, stream: Stream, failure: str | None, now: float) -> None:
        """Nothing more will come on this stream. `failure` is why, if it did not end as it should."""
        status, origin = stream.status, stream.origin
        for exchange in stream.exchanges:
            if exchange.is_open:
                self._unanswered(exchange, stream, failure, now)
        if origin.session_id and status and (session := self._sessions.get(scope_of(origin))):
            if status < 300:
                self._accept(session, now)
            elif status == 404 and stream.exchanges and reason_for_status(stream) == "session_expired":
                self.end_session(origin, "expired", now)

    def _unanswered(self, exchange: Exchange, stream: Stream, failure: str | None, now: float) -> None:
        refusal = reason_for_status(stream) if failure not in _OUR_REFUSALS else None
        answer = Answer(now, refusal or failure or "no_answer", 0, stream.status, error_text=stream.body_text)
        if exchange.id is None:
            answer.reason = refusal or failure or "ok"
            self._fail(exchange, answer)
            if exchange.request.method == "notifications/cancelled":
                self._cancel_for(exchange, answer)
        elif exchange.is_cancelling:
            self._fail(exchange, replace(answer, reason="client_cancelled"))
        elif (
            refusal
            or failure not in (None, "upstream_reset", "client_disconnected")
            or exchange.scope is None
            or not (stream.origin.session_id or exchange.facts.protocol_version or stream.is_resumable)
        ):
            self._fail(exchange, answer)
        elif failure is None and stream.status in (None, 202) and stream.origin.session_id:
            # The answer comes on the session's own stream, for as long as there is one.
            is_by_design = stream.origin.transport != "http"
            self._detach(exchange, "no_answer", math.inf if is_by_design else now + self._settings.resume_window)
        else:
            # Before 2026-07-28 a closed stream cancels nothing: the tool may run on, and its result be fetched.
            reason = "stream_closed" if failure == "client_disconnected" else answer.reason
            if stream.is_resumable or reason == "stream_closed":
                self._detach(
                    exchange, reason, now + (self._settings.resume_window if stream.is_resumable else _CANCEL_GRACE)
                )
            else:
                self._fail(exchange, answer)

    def _cancel_for(self, notice: Exchange, answer: Answer) -> None:
        for cancelled in self._cancelled_by(notice):
            cancelled.is_cancelling = answer.reason == "ok"
            if cancelled.is_cancelling:
                self._fail(cancelled, Answer(answer.at, "client_cancelled"))

    def _detach(self, exchange: Exchange, reason: str, deadline: float) -> None:
        exchange.parting = reason
        if exchange.origin.transport != "stdio" and (
            exchange.size > MAX_HELD_BYTES or len(self._detached) > MAX_HOLDERS
        ):
            slim_down(exchange)
        self._detached.set(exchange, deadline)
        if len(self._detached) > self._settings.max_tracked and (soonest := self._detached.pop_due(math.inf)):
            self._give_up(soonest, "evicted", exchange.started)

    def _give_up(self, exchange: Exchange, reason: str, now: float) -> None:
        if exchange.facts.initiator:
            self._close_question(exchange, Answer(now, reason), answered=False)
        elif reason == "stream_closed" and exchange.call and exchange.call.state == INPUT_REQUIRED:
            self._fail(exchange, Answer(now, "no_input"))
        else:
            self._fail(exchange, Answer(now, reason))

    def _fail(self, exchange: Exchange, answer: Answer) -> None:
        self._close(exchange)
        self._answers.failed(exchange, answer)

    def _close(self, exchange: Exchange) -> None:
        exchange.is_open = False
        if exchange.parting:
            self._detached.discard(exchange)
        if exchange.scope and (session := self._sessions.get(exchange.scope)):
            (session.from_server if exchange.facts.initiator else session.from_client).remove(exchange)
            self._sessions.release(session)

    # Sessions

    def listening(self, origin: Origin, change: int, now: float, *, resumes: bool = False) -> None:
        """A stream on which any answer of the session may come has opened (1) or closed (-1)."""
        session = self._sessions.touch(scope_of(origin), now)
        session.listeners = max(0, session.listeners + change)
        session.resumptions = max(0, session.resumptions + change * resumes)
        if origin.session_id and change > 0:
            self._accept(session, now)
        self._sessions.release(session)

    def awaits_answers(self, origin: Origin) -> bool:
        session = self._sessions.get(scope_of(origin))
        return bool(session and session.from_client)

    def _accept(self, session: Session, now: float) -> None:
        self._sessions.accept(session)
        if len(self._sessions) > self._settings.max_tracked and (oldest := self._sessions.oldest()):
            self._end_session(oldest, "evicted", "evicted", now)

    def end_session(self, origin: Origin, why: str, now: float, unanswered: str | None = None) -> None:
        """`unanswered` is the reason for requests that were waiting on the session, if not their own."""
        if session := self._sessions.get(scope_of(origin)):
            self._end_session(session, why, unanswered, now)

    def _end_session(self, session: Session, why: str, unanswered: str | None, now: float) -> None:
        self._sessions.drop(session)
        for exchange in session.from_client.all() + session.from_server.all():
            if exchange.parting and exchange.is_open:
                self._give_up(exchange, unanswered or exchange.parting, now)
        if session.facts and session.started is not None:
            facts = self.facts.of_session(session.facts, now)
            took = milliseconds((session.seen if why in ("idle", "evicted") else now) - session.started)
            self._reporter.note(facts, "session.ended", now, None, False, reason=why, duration_ms=took)

    # Time

    def expire(self, now: float) -> None:
        self.lifecycle.expire(now)
        for _ in range(_EXPIRIES_AT_ONCE):
            if exchange := self._detached.pop_due(now):
                self._overdue(exchange, now)
            elif (session := self._sessions.oldest()) and session.seen < now - self._settings.session_idle:
                if session.listeners or session.from_client:
                    self._sessions.touch(session.scope, now)
                else:
                    self._end_session(session, "idle", None, now)
            else:
                return

    def _overdue(self, exchange: Exchange, now: float) -> None:
        session = self._sessions.get(exchange.scope)
        is_question = exchange.facts.initiator is not None
        if is_question and exchange.call and exchange.call.state != ENDED:
            self._detached.set(exchange, now + DEFAULT_PATIENCE)  # its call is still open, and a call has no deadline
        elif (
            not is_question and session and session.resumptions and now < exchange.started + self._settings.session_idle
        ):
            self._detached.set(exchange, now + self._settings.resume_window)
        else:
            self._give_up(exchange, exchange.parting or "no_answer", now)

    def shut_down(self, now: float, waits_are_kept: bool) -> None:
        for exchange in self._detached:
            if exchange.is_open:
                self._give_up(
                    exchange, "stream_closed" if exchange.parting == "stream_closed" else "sidecar_restarted", now
                )
        self.lifecycle.end_brief_waits(now)
        if not waits_are_kept:
            self.lifecycle.abandon_all(now, "unobserved")

    def snapshot(self, now: float) -> Snapshot:
        return Snapshot(*self.lifecycle.census(now), self._sessions.accepted)


_OUR_REFUSALS = frozenset({"too_large", "overloaded", "connect_refused", "connect_failed", "sidecar_restarted"})
