"""Requests that have no answer yet: how long each may wait, and what becomes of it when its stream or session ends."""

import math

from mcp_sidecar.model.revisions import is_stateless
from mcp_sidecar.protocol.messages import Request, id_key
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.deadlines import EXPIRIES_AT_ONCE, Deadlines
from mcp_sidecar.tracking.exchange import Answer, Exchange, Origin, Stream
from mcp_sidecar.tracking.publisher import Publisher, milliseconds
from mcp_sidecar.tracking.replies import Replies
from mcp_sidecar.tracking.requests import release_body
from mcp_sidecar.tracking.rounds import Rounds
from mcp_sidecar.tracking.sessions import Session, Sessions, scope_of
from mcp_sidecar.tracking.states import ASKING
from mcp_sidecar.tracking.tasks import Tasks
from mcp_sidecar.tracking.waiting import (
    DEFAULT_TIMEOUT,
    MAX_CALLS_WITH_ARGUMENTS,
    MAX_HELD_BYTES,
    WaitingCalls,
    without_large_shape,
)
from mcp_sidecar.verdicts.judge import judge_status

INPUT_METHODS = frozenset({"elicitation/create", "sampling/createMessage", "roots/list"})
# A client that closes a stream it cannot resume may yet say why, on another connection.
_CANCEL_GRACE = 1.0
_OUR_REFUSALS = frozenset({"too_large", "overloaded", "connect_refused", "connect_failed", "sidecar_restarted"})
# What `session.ended` repeats of the handshake.
_SESSION_FIELDS = (
    *("trace_id", "session_ref", "server_version", "release", "protocol_version", "transport"),
    *("client", "client_version", "subject", "tenant", "identity"),
)


class Unanswered:
    def __init__(
        self,
        settings: Settings,
        sessions: Sessions,
        replies: Replies,
        rounds: Rounds,
        tasks: Tasks,
        waiting: WaitingCalls,
        publisher: Publisher,
    ) -> None:
        self._settings = settings
        self._sessions = sessions
        self._replies = replies
        self._rounds = rounds
        self._tasks = tasks
        self._waiting = waiting
        self._publisher = publisher
        self._detached = Deadlines[Exchange]()  # exchanges that no connection holds

    # Opening one

    def open_in_session(self, exchange: Exchange, session: Session) -> None:
        exchange.scope = session.scope
        if exchange.id is not None:
            session.from_client.add(exchange)
        elif exchange.request.method == "notifications/cancelled":
            for cancelled in self._cancelled_by(exchange):
                cancelled.is_cancelling = True

    def open_question(self, question: Exchange, deadline: float) -> None:
        if (call := question.call) and question.request.method in INPUT_METHODS:
            (self._tasks if call.task else self._rounds).question_asked(call, question)
        self._detach(question, "no_answer", deadline)

    # Ending one

    def close(self, exchange: Exchange) -> None:
        exchange.is_open = False
        if exchange.fallback_reason:
            self._detached.discard(exchange)
        if exchange.request.method == "tasks/result" and exchange.call:
            self._waiting.count_waiting_client(exchange.call, -1)
        if exchange.scope and (session := self._sessions.get(exchange.scope)):
            (session.from_server if exchange.event.initiator else session.from_client).remove(exchange)
            self._sessions.release(session)

    def _fail(self, exchange: Exchange, answer: Answer) -> None:
        self.close(exchange)
        self._replies.failed(exchange, answer)

    def close_question(self, question: Exchange, answer: Answer, *, is_answered: bool) -> None:
        self.close(question)
        self._publisher.exchange_ended(question, answer)
        if (call := question.call) and question.request.method in INPUT_METHODS:
            (self._tasks if call.task else self._rounds).question_closed(call, answer.at, is_answered=is_answered)

    def _give_up(self, exchange: Exchange, reason: str, now: float) -> None:
        call = exchange.call
        if exchange.event.initiator:
            self.close_question(exchange, Answer(now, reason), is_answered=False)
        elif reason == "stream_closed" and call and call.state == ASKING:
            self._fail(exchange, Answer(now, "no_input"))
        else:  # our own wait for a resumption is not the server's time
            self._fail(exchange, Answer(max(exchange.broke_at or now, call.since if call else 0), reason))

    # When its stream ends

    def stream_closed(self, exchange: Exchange, stream: Stream, failure: str | None, now: float) -> None:
        origin = stream.origin
        window = self._settings.resume_window
        judgement = judge_status(stream.http_reply(), stream.body_text) if failure not in _OUR_REFUSALS else None
        refusal = judgement.reason if judgement else None
        answer = Answer(now, refusal or failure or "no_answer", 0, stream.status, error_text=stream.body_text)
        answer.judgement = judgement
        if exchange.id is None:
            answer.reason = refusal or failure or "ok"
            self._fail(exchange, answer)
            if exchange.request.method == "notifications/cancelled":
                self._cancel_for(exchange, answer)
        elif exchange.is_cancelling:
            answer.reason = "client_cancelled"
            self._fail(exchange, answer)
        elif (
            refusal
            or failure not in (None, "upstream_reset", "client_disconnected")
            or exchange.scope is None
            or (origin.transport == "http" and is_stateless(exchange.event.protocol_version))
        ):
            self._fail(exchange, answer)
        elif failure is None and stream.status in (None, 202) and origin.session_id:
            # The answer comes on the session's own stream, for as long as there is one.
            if self._sessions.get(exchange.scope) is None:
                self._fail(exchange, answer)
            else:
                self._detach(exchange, "no_answer", now + window if origin.transport == "http" else math.inf)
        elif stream.is_resumable or failure == "client_disconnected":
            # Before 2026-07-28 a closed stream cancels nothing: the tool may run on, and its result be fetched.
            exchange.broke_at = now
            reason = "stream_closed" if failure == "client_disconnected" else answer.reason
            self._detach(exchange, reason, now + (window if stream.is_resumable else _CANCEL_GRACE))
        else:
            self._fail(exchange, answer)

    def _detach(self, exchange: Exchange, reason: str, deadline: float) -> None:
        """Its answer can now come only by way of the session. It ends with `reason` if none does."""
        exchange.fallback_reason = reason
        if exchange.origin.transport != "stdio" and (
            exchange.size > MAX_HELD_BYTES or len(self._detached) > MAX_CALLS_WITH_ARGUMENTS
        ):
            release_body(exchange)
        if (
            len(self._detached) > MAX_CALLS_WITH_ARGUMENTS
            and (call := exchange.call)
            and call.first_event is exchange.event
        ):
            call.first_event = exchange.event = without_large_shape(call.first_event)
        self._detached.set(exchange, deadline)
        if len(self._detached) > self._settings.max_tracked:
            self._give_up(self._detached.pop_longest_silent(), "evicted", exchange.started)

    # When it is cancelled

    def _cancelled_by(self, notice: Exchange) -> list[Exchange]:
        session = self._sessions.get(notice.scope)
        named = session.from_client.get(id_key(notice.request.params.request_id), []) if session else []
        # Without a session, callers who look alike may use the same id, and then we cannot tell whose it is.
        return named[:1] if len(named) == 1 or notice.origin.session_id else []

    def _cancel_for(self, notice: Exchange, answer: Answer) -> None:
        for cancelled in self._cancelled_by(notice):
            cancelled.is_cancelling = answer.reason == "ok"
            # Without a session it may be a stranger's request, so its own stream has the last word.
            if cancelled.is_cancelling and (notice.origin.session_id or cancelled.fallback_reason):
                self._fail(cancelled, Answer(answer.at, "client_cancelled"))

    def cancelled_by_server(self, notice: Request, origin: Origin, now: float) -> None:
        session = self._sessions.get(scope_of(origin))
        if session is None:
            return
        key = id_key(notice.params.request_id)
        if questions := session.from_server.get(key):
            self.close_question(questions[0], Answer(now, "server_cancelled"), is_answered=False)
        elif (own := session.from_client.get(key)) and own[0].request.method == "subscriptions/listen":
            self._fail(own[0], Answer(now, "server_cancelled"))

    # When its session ends

    def accept_session(self, session: Session, now: float) -> None:
        self._sessions.accept(session)
        if len(self._sessions) > self._settings.max_tracked and (oldest := self._sessions.oldest()):
            self.end_session(oldest, "evicted", "evicted", now)

    def end_session(self, session: Session, why: str, unanswered: str | None, now: float) -> None:
        self._sessions.drop(session)
        for exchange in session.from_client.all() + session.from_server.all():
            if exchange.fallback_reason and exchange.is_open:
                self._give_up(exchange, unanswered or exchange.fallback_reason, now)
        if session.handshake and session.started is not None:
            repeated = {name: getattr(session.handshake, name) for name in _SESSION_FIELDS}
            took = milliseconds((session.seen if why in ("idle", "evicted") else now) - session.started)
            event = self._publisher.new_event(now)
            self._publisher.note(event, "session.ended", now, None, reason=why, duration_ms=took, **repeated)

    # When its time is up

    def expire(self, now: float) -> None:
        for _ in range(EXPIRIES_AT_ONCE):
            if exchange := self._detached.pop_due(now):
                self._overdue(exchange, now)
            elif (session := self._sessions.oldest()) and session.seen < now - self._settings.session_idle:
                if session.listeners or session.from_client:
                    self._sessions.touch(session.scope, now)
                else:
                    self.end_session(session, "idle", None, now)
            else:
                return

    def _overdue(self, exchange: Exchange, now: float) -> None:
        session = self._sessions.get(exchange.scope)
        is_question = exchange.event.initiator is not None
        call = exchange.call
        if is_question and call and self._waiting.is_open_here(call):
            self._detached.set(exchange, now + DEFAULT_TIMEOUT)  # its call is still open, and a call has no deadline
        elif (
            not is_question and session and session.resumptions and now < exchange.started + self._settings.session_idle
        ):
            exchange.broke_at = now  # it was carried on until now, at least
            self._detached.set(exchange, now + self._settings.resume_window)
        else:
            self._give_up(exchange, exchange.fallback_reason or "no_answer", now)

    def shut_down(self, now: float) -> None:
        for exchange in self._detached:
            if exchange.is_open:
                self._give_up(
                    exchange,
                    "stream_closed" if exchange.fallback_reason == "stream_closed" else "sidecar_restarted",
                    now,
                )
