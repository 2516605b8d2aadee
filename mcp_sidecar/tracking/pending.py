"""Requests that have no answer yet: how long each may wait, and what becomes of it when its stream or session ends."""

import math

from msgspec.structs import replace

from mcp_sidecar.protocol.messages import id_key
from mcp_sidecar.protocol.peers import is_stateless
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.answers import Answers
from mcp_sidecar.tracking.call import ENDED, INPUT_REQUIRED
from mcp_sidecar.tracking.deadlines import Deadlines
from mcp_sidecar.tracking.exchange import Answer, Exchange, Stream
from mcp_sidecar.tracking.facts import Facts, slim_down
from mcp_sidecar.tracking.holding import MAX_HELD_BYTES, MAX_HOLDERS, lightened
from mcp_sidecar.tracking.lifecycle import DEFAULT_PATIENCE, Lifecycle
from mcp_sidecar.tracking.reporter import Reporter, milliseconds
from mcp_sidecar.tracking.sessions import Session, Sessions
from mcp_sidecar.verdicts.judge import judge_status

INPUT_METHODS = frozenset({"elicitation/create", "sampling/createMessage", "roots/list"})
# A client that closes a stream it cannot resume may yet say why, on another connection.
_CANCEL_GRACE = 1.0
_EXPIRIES_AT_ONCE = 500
_OUR_REFUSALS = frozenset({"too_large", "overloaded", "connect_refused", "connect_failed", "sidecar_restarted"})


class Pending:
    def __init__(
        self,
        settings: Settings,
        sessions: Sessions,
        lifecycle: Lifecycle,
        answers: Answers,
        reporter: Reporter,
        facts: Facts,
    ) -> None:
        self._settings, self._sessions, self._lifecycle = settings, sessions, lifecycle
        self._answers, self._reporter, self._facts = answers, reporter, facts
        self._detached = Deadlines[Exchange]()  # exchanges that no connection holds

    # Ending one

    def close(self, exchange: Exchange) -> None:
        exchange.is_open = False
        if exchange.parting:
            self._detached.discard(exchange)
        if exchange.request.method == "tasks/result" and (call := exchange.call):
            self._lifecycle.fetches[call.id] -= 1
            if self._lifecycle.fetches[call.id] <= 0:
                del self._lifecycle.fetches[call.id]
        if exchange.scope and (session := self._sessions.get(exchange.scope)):
            (session.from_server if exchange.facts.initiator else session.from_client).remove(exchange)
            self._sessions.release(session)

    def fail(self, exchange: Exchange, answer: Answer) -> None:
        self.close(exchange)
        self._answers.failed(exchange, answer)

    def close_question(self, question: Exchange, answer: Answer, *, answered: bool) -> None:
        self.close(question)
        self._reporter.exchange_ended(question, answer)
        if question.call and question.request.method in INPUT_METHODS:
            self._lifecycle.question_closed(question.call, answer.at, answered=answered)

    def _give_up(self, exchange: Exchange, reason: str, now: float) -> None:
        call = exchange.call
        if exchange.facts.initiator:
            self.close_question(exchange, Answer(now, reason), answered=False)
        elif reason == "stream_closed" and call and call.state == INPUT_REQUIRED and not call.task_status:
            self.fail(exchange, Answer(now, "no_input"))
        else:  # our own wait for a resumption is not the server's time
            self.fail(exchange, Answer(max(exchange.broke_at or now, call.since if call else 0), reason))

    # When its stream ends

    def unanswered(self, exchange: Exchange, stream: Stream, failure: str | None, now: float) -> None:
        origin, window = stream.origin, self._settings.resume_window
        judgement = judge_status(stream.http_reply(), stream.body_text) if failure not in _OUR_REFUSALS else None
        refusal = judgement.reason if judgement else None
        answer = Answer(now, refusal or failure or "no_answer", 0, stream.status, error_text=stream.body_text)
        answer.judgement = judgement
        if exchange.id is None:
            answer.reason = refusal or failure or "ok"
            self.fail(exchange, answer)
            if exchange.request.method == "notifications/cancelled":
                self._cancel_for(exchange, answer)
        elif exchange.is_cancelling:
            self.fail(exchange, replace(answer, reason="client_cancelled"))
        elif (
            refusal
            or failure not in (None, "upstream_reset", "client_disconnected")
            or exchange.scope is None
            or (origin.transport == "http" and is_stateless(exchange.facts.protocol_version))
        ):
            self.fail(exchange, answer)
        elif failure is None and stream.status in (None, 202) and origin.session_id:
            # The answer comes on the session's own stream, for as long as there is one.
            if self._sessions.get(exchange.scope) is None:
                self.fail(exchange, answer)
            else:
                self.detach(exchange, "no_answer", now + window if origin.transport == "http" else math.inf)
        elif stream.is_resumable or failure == "client_disconnected":
            # Before 2026-07-28 a closed stream cancels nothing: the tool may run on, and its result be fetched.
            exchange.broke_at = now
            reason = "stream_closed" if failure == "client_disconnected" else answer.reason
            self.detach(exchange, reason, now + (window if stream.is_resumable else _CANCEL_GRACE))
        else:
            self.fail(exchange, answer)

    def detach(self, exchange: Exchange, reason: str, deadline: float) -> None:
        """Its answer can now come only by way of the session. It ends with `reason` if none does."""
        exchange.parting = reason
        if exchange.origin.transport != "stdio" and (
            exchange.size > MAX_HELD_BYTES or len(self._detached) > MAX_HOLDERS
        ):
            slim_down(exchange)
        if len(self._detached) > MAX_HOLDERS and (call := exchange.call) and call.facts is exchange.facts:
            call.facts = exchange.facts = lightened(call.facts)
        self._detached.set(exchange, deadline)
        if len(self._detached) > self._settings.max_tracked:
            self._give_up(self._detached.pop_longest_silent(), "evicted", exchange.started)

    # When the client cancels it

    def cancelled_by(self, notice: Exchange) -> list[Exchange]:
        session = self._sessions.get(notice.scope)
        named = session.from_client.get(id_key(notice.request.params.request_id), []) if session else []
        # Without a session, callers who look alike may use the same id, and then we cannot tell whose it is.
        return named[:1] if len(named) == 1 or notice.origin.session_id else []

    def _cancel_for(self, notice: Exchange, answer: Answer) -> None:
        for cancelled in self.cancelled_by(notice):
            cancelled.is_cancelling = answer.reason == "ok"
            # Without a session it may be a stranger's request, so its own stream has the last word.
            if cancelled.is_cancelling and (notice.origin.session_id or cancelled.parting):
                self.fail(cancelled, Answer(answer.at, "client_cancelled"))

    # When its session ends

    def accept_session(self, session: Session, now: float) -> None:
        self._sessions.accept(session)
        if len(self._sessions) > self._settings.max_tracked and (oldest := self._sessions.oldest()):
            self.end_session(oldest, "evicted", "evicted", now)

    def end_session(self, session: Session, why: str, unanswered: str | None, now: float) -> None:
        self._sessions.drop(session)
        for exchange in session.from_client.all() + session.from_server.all():
            if exchange.parting and exchange.is_open:
                self._give_up(exchange, unanswered or exchange.parting, now)
        if session.facts and session.started is not None:
            facts = self._facts.of_session(session.facts, now)
            took = milliseconds((session.seen if why in ("idle", "evicted") else now) - session.started)
            self._reporter.note(facts, "session.ended", now, None, False, reason=why, duration_ms=took)

    # When its time is up

    def expire(self, now: float) -> None:
        for _ in range(_EXPIRIES_AT_ONCE):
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
        is_question = exchange.facts.initiator is not None
        call = exchange.call
        if is_question and call and call.state != ENDED and call.id in self._lifecycle.calls:
            self._detached.set(exchange, now + DEFAULT_PATIENCE)  # its call is still open, and a call has no deadline
        elif (
            not is_question and session and session.resumptions and now < exchange.started + self._settings.session_idle
        ):
            exchange.broke_at = now  # it was carried on until now, at least
            self._detached.set(exchange, now + self._settings.resume_window)
        else:
            self._give_up(exchange, exchange.parting or "no_answer", now)

    def shut_down(self, now: float) -> None:
        for exchange in self._detached:
            if exchange.is_open:
                self._give_up(
                    exchange, "stream_closed" if exchange.parting == "stream_closed" else "sidecar_restarted", now
                )
