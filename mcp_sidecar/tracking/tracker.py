"""The tracker: every transport tells it what passed, and it pairs each answer with its request."""

from msgspec.structs import replace

from mcp_sidecar.model.report import Publish, Snapshot
from mcp_sidecar.protocol.messages import Message, Request, as_request, id_key, text
from mcp_sidecar.protocol.peers import is_stateless
from mcp_sidecar.protocol.results import error_in, read_task
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.answers import Answers
from mcp_sidecar.tracking.call import ENDED, Call
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.census import census
from mcp_sidecar.tracking.continuations import TASK_METHODS, continuation_key, is_retry, redirect_key
from mcp_sidecar.tracking.exchange import Answer, Arrival, Exchange, Origin, Stream
from mcp_sidecar.tracking.facts import Facts
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.history import History, Mask
from mcp_sidecar.tracking.keeper import Keeper
from mcp_sidecar.tracking.lifecycle import Lifecycle
from mcp_sidecar.tracking.pending import Pending
from mcp_sidecar.tracking.questions import Questions
from mcp_sidecar.tracking.reporter import Reporter
from mcp_sidecar.tracking.sessions import Sessions, scope_of
from mcp_sidecar.tracking.tracing import Sampler, context_for, run_id_of
from mcp_sidecar.verdicts.judge import Judge
from mcp_sidecar.verdicts.statuses import reason_for_status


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
        reporter, self._sample, self._sessions = Reporter(publish, settings.release), sample, Sessions()
        self.catalog = Catalog(settings.max_tool_labels, reporter, History(keeper, mask))
        self.lifecycle = Lifecycle(settings, instance, reporter, self.catalog, keeper)
        self.findings = Findings(reporter, self.catalog)
        self.facts = Facts(server, instance, settings.release, self.catalog)
        judge = Judge(settings)
        self._answers = Answers(self.lifecycle, reporter, self.catalog, judge, self.findings, keeper)
        self._pending = Pending(settings, self._sessions, self.lifecycle, self._answers, reporter, self.facts)
        self._questions = Questions(
            settings, self._sessions, self.lifecycle, self._pending, self.facts, self.findings, judge, sample
        )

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
                    for cancelled in self._pending.cancelled_by(exchange):
                        cancelled.is_cancelling = True
            if request.method == "tools/call" and request.id:
                self._begin_call(exchange)
            elif request.method == "tasks/result" and exchange.call:
                self.lifecycle.fetches[exchange.call.id] += 1
            self.findings.in_request(exchange)
        for message in stream.client_answers:
            self._questions.answered(message, origin, now)

    def _begin_call(self, exchange: Exchange) -> None:
        # While another replica was being asked, the call may have ended, or gone on with another retry.
        if (call := exchange.call) and call.key and call.state != ENDED:
            self.lifecycle.resume(call, exchange)
        elif is_retry(exchange.request):
            self.lifecycle.start_uncorrelated(exchange)
        else:
            self.lifecycle.start(exchange, exchange.facts.tool in self.catalog.vouched)

    # From the server

    def replied(self, stream: Stream, message: Message, size: int, now: float) -> None:
        if message.method is not None and (request := as_request(message)):
            self._server_said(stream, request, size, now)
            return
        for exchange in self._addressees(stream, message):
            self._pending.close(exchange)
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
        if any(exchange.id == key for exchange in stream.exchanges):
            return []  # late, as for a request that was cancelled
        session = self._sessions.get(scope_of(stream.origin))
        for exchange in session.from_client.get(key, ()) if session else ():
            if exchange.parting or not own:
                return [exchange]
        # An error about the whole request has no id, or one of the server's own making.
        return own if len(own) == 1 or error_in(message) else []

    def _shook_hands(self, exchange: Exchange, scope: str, now: float) -> None:
        session = self._sessions.touch(scope, now)
        session.facts, session.capabilities, session.started = exchange.facts, exchange.capabilities, exchange.started
        self._pending.accept_session(session, now)

    def _server_said(self, stream: Stream, request: Request, size: int, now: float) -> None:
        if request.id:
            self._questions.asked(stream, request, size, self._answers.server_version, now)
        elif request.method in ("notifications/tasks", "notifications/tasks/status"):
            task = read_task(request.raw_params)
            if call := self.lifecycle.waiting.of_task(text(task.task_id), stream.origin):
                self._answers.task_notified(call, task, stream.origin, now)
        elif request.method == "notifications/cancelled" and (session := self._sessions.get(scope_of(stream.origin))):
            key = id_key(request.params.request_id)
            if questions := session.from_server.get(key):
                self._pending.close_question(questions[0], Answer(now, "server_cancelled"), answered=False)
            elif (own := session.from_client.get(key)) and own[0].request.method == "subscriptions/listen":
                self._pending.fail(own[0], Answer(now, "server_cancelled"))

    # The end of a stream

    def closed(self, stream: Stream, failure: str | None, now: float) -> None:
        """Nothing more will come on this stream. `failure` is why, if it did not end as it should."""
        status, origin = stream.status, stream.origin
        for exchange in stream.exchanges:
            if exchange.is_open:
                self._pending.unanswered(exchange, stream, failure, now)
        if origin.session_id and status and (session := self._sessions.get(scope_of(origin))):
            if status < 300:
                self._pending.accept_session(session, now)
            elif status == 404 and stream.exchanges and _says_session_expired(stream):
                self.end_session(origin, "expired", now)

    # Sessions

    def listening(self, origin: Origin, change: int, now: float, *, resumes: bool = False) -> None:
        """A stream on which any answer of the session may come has opened (1) or closed (-1)."""
        session = self._sessions.touch(scope_of(origin), now)
        session.listeners = max(0, session.listeners + change)
        session.resumptions = max(0, session.resumptions + change * resumes)
        if origin.session_id and change > 0:
            self._pending.accept_session(session, now)
        self._sessions.release(session)

    def awaits_answers(self, origin: Origin) -> bool:
        session = self._sessions.get(scope_of(origin))
        return bool(session and session.from_client)

    def end_session(self, origin: Origin, why: str, now: float, unanswered: str | None = None) -> None:
        """`unanswered` is the reason for requests that were waiting on the session, if not their own."""
        if session := self._sessions.get(scope_of(origin)):
            self._pending.end_session(session, why, unanswered, now)

    # Time

    def expire(self, now: float) -> None:
        self.lifecycle.expire(now)
        self._pending.expire(now)

    def shut_down(self, now: float, waits_are_kept: bool) -> None:
        self._pending.shut_down(now)
        self.lifecycle.end_brief_waits(now)
        if not waits_are_kept:
            self.lifecycle.abandon_all(now, "unobserved")

    def snapshot(self, now: float) -> Snapshot:
        return census(self.lifecycle.calls, self._sessions.accepted, now)


def _says_session_expired(stream: Stream) -> bool:
    return reason_for_status(stream.http_reply(), stream.body_text) == "session_expired"
