"""The tracker: every transport tells it what passed, and it pairs each answer with its request."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from mcp_sidecar.model.entry import Publish, Snapshot
from mcp_sidecar.model.revisions import is_stateless
from mcp_sidecar.protocol.messages import Request, as_request, id_key, text
from mcp_sidecar.protocol.results import error_in
from mcp_sidecar.protocol.trace_context import Propagators
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.call_store import CallStore
from mcp_sidecar.tracking.calls import Calls
from mcp_sidecar.tracking.catalog import Catalog, Defer
from mcp_sidecar.tracking.continuations import TASK_METHODS, ContinuationKeys, is_retry
from mcp_sidecar.tracking.exchange import Answer, Arrival, Exchange, Origin, Stream
from mcp_sidecar.tracking.findings import Findings
from mcp_sidecar.tracking.history import History, Mask
from mcp_sidecar.tracking.origins import Origins
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.replies import Replies
from mcp_sidecar.tracking.requests import Requests
from mcp_sidecar.tracking.rounds import Rounds
from mcp_sidecar.tracking.server_requests import ServerRequests
from mcp_sidecar.tracking.sessions import Sessions, scope_of
from mcp_sidecar.tracking.states import WAITS_FOR_INPUT
from mcp_sidecar.tracking.task_replies import TaskReplies
from mcp_sidecar.tracking.tasks import Tasks
from mcp_sidecar.tracking.tracing import Sampler, Tracer
from mcp_sidecar.tracking.unanswered import Unanswered
from mcp_sidecar.tracking.waiting import WaitingCalls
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
        store: CallStore,
        mask: Mask,
        secret: bytes | None = None,
        defer: Defer | None = None,
    ) -> None:
        """`secret` keys the hashes by which retries are found. `defer` runs a step of a long job a moment later."""
        propagators = Propagators()
        judge = Judge(settings)
        publisher = Publisher(server, instance, settings.release, publish)
        catalog = Catalog(settings.max_tool_labels, publisher, History(store, mask), defer)
        findings = Findings(publisher, catalog)
        calls = Calls(publisher, catalog, judge)
        waiting = WaitingCalls(settings, instance, calls, ContinuationKeys(secret), store)
        rounds = Rounds(calls, waiting, publisher)
        tasks = Tasks(calls, waiting)

        self._publisher = publisher
        self._catalog = catalog
        self._findings = findings
        self._calls = calls
        self._waiting = waiting
        self._rounds = rounds
        self._sessions = Sessions()
        self._origins = Origins(settings, propagators)
        self._tracer = Tracer(sample, propagators, self._origins)
        self._requests = Requests(publisher, catalog, self._origins)
        self._task_replies = TaskReplies(calls, tasks, waiting, publisher, findings, store)
        self._replies = Replies(calls, rounds, self._task_replies, waiting, catalog, judge, findings, publisher)
        self._unanswered = Unanswered(settings, self._sessions, self._replies, rounds, tasks, waiting, publisher)
        self._server_requests = ServerRequests(
            self._sessions, self._requests, self._unanswered, waiting, self._tracer, judge, findings, publisher
        )
        store.attach(waiting)

    # On the request path

    def origin_of(self, headers: dict[bytes, bytes], peer: str | None) -> Origin:
        return self._origins.from_headers(headers, peer)

    def may_continue(self, request: Request, now: float) -> bool:
        """If so, the tracker must be up to date, and the caller known, before `continued_call` is asked."""
        if request.unread or not request.id:
            return False
        if request.method != "tools/call":
            return request.method in TASK_METHODS
        has_retry_fields = request.params.request_state is not None or bool(request.params.input_responses)
        return (has_retry_fields and is_retry(request)) or now < self._rounds.redirects_until

    def continued_call(self, request: Request, origin: Origin) -> Call | None:
        return self._waiting.take(request, origin)

    def place(self, request: Request, origin: Origin, size: int, continued: Call | None) -> Arrival:
        """Gives a request its place in a trace."""
        return Arrival(request, self._tracer.context_for(request.meta, origin, continued), size, continued)

    # From the client

    def received(self, stream: Stream) -> None:
        origin = stream.origin
        now = stream.opened
        for arrival in stream.arrivals:
            request = arrival.request
            session = None
            if origin.session_id or not is_stateless(text(request.meta.version) or origin.version):
                session = self._sessions.touch(scope_of(origin), now)
            exchange = self._requests.describe(arrival, origin, session, now)
            stream.exchanges.append(exchange)
            if session:
                self._unanswered.open_in_session(exchange, session)
            if request.method == "tools/call" and request.id:
                if exchange.call or request.params.request_state is not None or request.params.input_responses:
                    self._rounds.retry_arrived(exchange)
                else:
                    self._calls.start(exchange)
            elif request.method == "tasks/result" and exchange.call:
                self._waiting.count_waiting_client(exchange.call, 1)
            self._findings.in_request(exchange)
        for message in stream.client_answers:
            self._server_requests.answered(message, origin, now)

    # From the server

    def replied(self, stream: Stream, message: Message, size: int, now: float) -> None:
        if message.method is not None and (request := as_request(message)):
            self._server_said(stream, request, size, now)
            return
        answered = stream.exchanges
        # Nearly always the stream has one request, and the answer spells its id the same way.
        if not (len(answered) == 1 and answered[0].is_open and message.id and message.id == answered[0].request.id):
            answered = self._answered_by(message, stream)
        for exchange in answered:
            exchange.is_open = False
            if exchange.scope or exchange.request.method == "tasks/result":
                self._unanswered.close(exchange)
            answer = Answer(now, "ok", size, stream.status)
            if exchange.request.method == "initialize":
                self._handshake_answered(exchange, message, answer, stream)
            else:
                self._replies.arrived(exchange, message, answer, stream)

    def edit_refused(self, stream: Stream, message: Message | None, size: int, now: float) -> None:
        """In place of `replied`: the server refused the trace context that we had added, so nobody else is at fault."""
        for exchange in self._answered_by(message, stream) if message else stream.exchanges:
            if exchange.is_open:
                exchange.is_open = False
                self._unanswered.close(exchange)
                self._replies.failed(exchange, Answer(now, "trace_context_refused", size, stream.status))

    def _answered_by(self, message: Message, stream: Stream) -> list[Exchange]:
        key = id_key(message.id)
        own = [exchange for exchange in stream.exchanges if exchange.is_open and exchange.id is not None]
        if any(exchange.id == key for exchange in stream.exchanges):
            # If that request is closed, as after a cancellation, its answer is late and nobody else's.
            return [exchange for exchange in own if exchange.id == key][:1]
        session = self._sessions.get(scope_of(stream.origin))
        for exchange in session.from_client.get(key, ()) if session else ():
            if exchange.fallback_reason or not own:
                return [exchange]
        # An error about the whole request has no id, or one of the server's own making.
        return own if len(own) == 1 or error_in(message) else []

    def _handshake_answered(self, exchange: Exchange, message: Message, answer: Answer, stream: Stream) -> None:
        if stream.new_session_id:
            exchange.event.session_ref = scope_of(Origin(stream.origin.transport, stream.new_session_id))
            exchange.payload.credentials += (stream.new_session_id,)
        self._replies.arrived(exchange, message, answer, stream)
        if answer.reason == "ok" and exchange.event.session_ref:
            session = self._sessions.touch(exchange.event.session_ref, answer.at)
            session.handshake = exchange.event
            session.capabilities = exchange.capabilities
            session.started = exchange.started
            self._unanswered.accept_session(session, answer.at)

    def _server_said(self, stream: Stream, request: Request, size: int, now: float) -> None:
        if request.id:
            self._server_requests.asked(stream, request, size, now)
        elif request.method in ("notifications/tasks", "notifications/tasks/status"):
            self._task_replies.notified(request.raw_params, stream.origin, now)
        elif request.method == "notifications/tools/list_changed":
            self._catalog.list_changed()
        elif request.method == "notifications/cancelled":
            self._unanswered.cancelled_by_server(request, stream.origin, now)

    def resource_metadata_seen(self, resource: str, hosts_used: Iterable[str], now: float) -> None:
        self._findings.in_resource_metadata(resource, hosts_used, now)

    def closed(self, stream: Stream, failure: str | None, now: float) -> None:
        """Nothing more will come on this stream. `failure` is why, if it did not end as it should."""
        origin = stream.origin
        for exchange in stream.exchanges:
            if exchange.is_open:
                self._unanswered.stream_closed(exchange, stream, failure, now)
        if origin.session_id and stream.status and (session := self._sessions.get(scope_of(origin))):
            if stream.status < 300:
                self._unanswered.accept_session(session, now)
            elif stream.status == 404 and stream.exchanges and _says_session_expired(stream):
                self.end_session(origin, "expired", now)

    # Sessions

    def listening(self, origin: Origin, change: int, now: float, *, resumes: bool = False) -> None:
        """A stream on which any answer of the session may come has opened (1) or closed (-1)."""
        session = self._sessions.touch(scope_of(origin), now)
        session.listeners = max(0, session.listeners + change)
        session.resumptions = max(0, session.resumptions + change * resumes)
        if origin.session_id and change > 0:
            self._unanswered.accept_session(session, now)
        self._sessions.release(session)

    def awaits_answers(self, origin: Origin) -> bool:
        session = self._sessions.get(scope_of(origin))
        return bool(session and session.from_client)

    def end_session(self, origin: Origin, why: str, now: float, unanswered: str | None = None) -> None:
        """`unanswered` is the reason for requests that were waiting on the session, if not their own."""
        if session := self._sessions.get(scope_of(origin)):
            self._unanswered.end_session(session, why, unanswered, now)

    # Time

    def expire(self, now: float, clock_offset: float = 0.0) -> None:
        """Call this a few times a second. `clock_offset` is the wall clock minus the clock that `now` is from."""
        self._publisher.clock_offset = clock_offset
        self._waiting.expire(now)
        self._unanswered.expire(now)

    def shut_down(self, now: float, waits_are_kept: bool) -> None:
        self._catalog.finish_learning()
        self._unanswered.shut_down(now)
        self._waiting.shut_down(now, waits_are_kept)

    # Questions from outside

    def input_schema_of(self, tool_name: str | None) -> dict[str, Any] | None:
        tool = self._catalog.tools.get(tool_name or "")
        return tool.input_schema if tool else None

    def snapshot(self, now: float) -> Snapshot:
        """Counts what is open, for the gauges. Any thread may call this."""
        open_calls = Counter[tuple[str | None, str]]()
        oldest_wait: dict[str | None, float] = {}
        for call in list(self._calls.open.values()):
            if call.first_event.correlated is False:
                continue
            tool = call.first_event.tool if call.is_known_tool else None
            if call.state in WAITS_FOR_INPUT:
                open_calls[tool, "input_required"] += 1
                oldest_wait[tool] = max(oldest_wait.get(tool, 0), now - call.since)
            else:
                open_calls[tool, "task_working" if call.task else "running"] += 1
        return Snapshot(open_calls, oldest_wait, self._sessions.accepted)


def _says_session_expired(stream: Stream) -> bool:
    return reason_for_status(stream.http_reply(), stream.body_text) == "session_expired"
