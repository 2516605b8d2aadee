"""The life cycle of a call. Every transition is here.

    tool.started ─► RUNNING ─── answer, or none to come ──────────────────────────────► ENDED
                     │  ▲                                                                 ▲
                     │  └─ tool.resumed ─ INPUT_REQUIRED, BETWEEN_ROUNDS ─── silence ─────┤
                     ├─ tool.input_required ─┘                                            │
                     └─ task.created ─► TASK_WORKING ─── task.finished, or silence ───────┘
                                         │        ▲
                                  task.input    task.resumed
                                         ▼        │
                                        INPUT_REQUIRED

The rules:
- A call that started ends exactly once; whatever is heard of it later changes nothing.
- Its start is counted once, under the label that its end will have.
- A call whose start we never saw is reported the same way, marked uncorrelated, and is never abandoned.
- An acknowledgement proves nothing. A task has moved on when a later look at it says so.
"""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.model.report import Payload, Report
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.results import TERMINAL_TASK_STATES
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.call import BETWEEN_ROUNDS, ENDED, INPUT_REQUIRED, RUNNING, TASK_WORKING, Call
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.continuations import WaitingCalls
from mcp_sidecar.tracking.deadlines import Deadlines
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.tracking.holding import MAX_HOLDERS, lightened
from mcp_sidecar.tracking.keeper import Keeper
from mcp_sidecar.tracking.reporter import Reporter, add_totals, span_of
from mcp_sidecar.tracking.task_news import TaskNews

DEFAULT_PATIENCE = 3600.0
# How long a client gets to follow a redirect, to come back with a fresh token, or to fetch a finished task's result.
RESEND_GRACE = 5.0
RESULT_GRACE = 2.0
_NEXT_POLL_GRACE = 60.0  # a client may pay no heed to a notification, and learn of the end from its next poll
# How long a finished task is remembered, so that late polls still join its chain.
_AFTERLIFE = 600.0
_MAX_INPUT_KEYS = 256
_EXPIRIES_AT_ONCE = 500


class Lifecycle:
    def __init__(self, settings: Settings, instance: str, reporter: Reporter, catalog: Catalog, keeper: Keeper) -> None:
        self._settings, self._instance = settings, instance
        self._reporter, self._catalog, self._keeper = reporter, catalog, keeper
        self.calls: dict[str, Call] = {}  # the open ones, and tasks that have just ended
        self.waiting = WaitingCalls()
        self.fetches = Counter[str]()  # by call, the `tasks/result` requests that are waiting for its end
        self._deadlines = Deadlines[Call]()
        self._afterlives = Deadlines[Call]()  # apart, so that ended tasks never crowd out open calls

    # Starting

    def start(self, exchange: Exchange, is_vouched: bool) -> Call:
        call = self._new_call(exchange)
        call.vouched = is_vouched or None
        call.request_bytes = exchange.size
        call.facts.event, call.facts.capabilities = "tool.started", exchange.capabilities
        self._reporter.publish(Report(call.facts, None, is_vouched, is_vouched), exchange.payload)
        return call

    def start_uncorrelated(self, exchange: Exchange) -> Call:
        """A retry of a call that we never saw."""
        exchange.facts.correlated = False
        call = self._new_call(exchange)
        call.vouched, call.request_bytes, call.facts.event = False, exchange.size, "tool.resumed"
        self._reporter.publish(Report(call.facts), exchange.payload)
        return call

    def adopt_task(self, poll: Exchange, key: str) -> Call:
        """The server knows a task whose creation we never saw. Its facts are not redacted, so it is never kept."""
        facts = replace(poll.facts, method="tools/call", rpc_id=None, call_id=poll.context.span_id)
        call = Call(poll.context.span_id, facts, poll.started, poll.context.sampled, False, TASK_WORKING)
        call.task_status, call.task_status_since, call.caller = "working", poll.started, self._caller(poll)
        call.payload = Payload(poll.payload.credentials)
        self.calls[call.id] = call
        self._wait(call, key, poll.started + self._patience(call))
        return call

    def _new_call(self, exchange: Exchange) -> Call:
        context = exchange.context
        exchange.facts.call_id = context.span_id
        call = exchange.call = Call(context.span_id, exchange.facts, exchange.started, context.sampled)
        call.payload = exchange.payload
        self.calls[call.id] = call
        return call

    # Rounds: the client is told to send the request again

    def send_back(self, call: Call, exchange: Exchange, answer: Answer, key: str, asked: dict[str, str]) -> None:
        """A multi round-trip result. `asked` has the method for each hashed key; without any, nobody is waited for."""
        call.response_bytes += answer.size
        call.payload, call.holder, call.open_questions = None, self._instance, 0
        call.unanswered = frozenset(asked)
        self._enter(call, INPUT_REQUIRED if asked else BETWEEN_ROUNDS, answer.at)
        if asked:
            call.rounds += 1
            self._tell(call, "tool.input_required", answer.at, exchange, ends=answer, methods=asked.values())
        else:
            self._reporter.exchange_ended(exchange, answer, status="input_required")
        self._wait(call, key, answer.at + self._patience(call))

    def turn_away(self, call: Call, exchange: Exchange, answer: Answer, key: str) -> None:
        """A refusal that clients cure at once by sending again. It is the call's end only if they do not."""
        call.payload, call.parting, call.parting_status = None, answer.reason, answer.http_status
        call.open_questions = 0
        self._enter(call, BETWEEN_ROUNDS, answer.at)
        self._reporter.exchange_ended(exchange, answer)
        self._wait(call, key, answer.at + RESEND_GRACE)

    def claim(self, call: Call) -> None:
        """A retry has arrived: no other may take this call, and it is no longer silent."""
        self.waiting.remove(call)
        self._deadlines.discard(call)

    def resume(self, call: Call, exchange: Exchange) -> None:
        had_asked = call.state == INPUT_REQUIRED
        self.claim(call)
        self.calls[call.id] = call
        call.key = call.parting = call.parting_status = None
        call.request_bytes += exchange.size
        call.payload = exchange.payload
        self._enter(call, RUNNING, exchange.started)
        if had_asked:
            self._tell(call, "tool.resumed", exchange.started, exchange)
        self._keep(call)

    # Questions: before 2026-07-28 the server sends requests of its own

    def question_asked(self, call: Call, question: Exchange) -> None:
        if call.state == ENDED or call.task_status in TERMINAL_TASK_STATES:
            return
        # A poll may have shown this wait before its question arrived.
        is_known = call.task_status is not None and call.state == INPUT_REQUIRED and not call.open_questions
        call.open_questions += 1
        if is_known:
            return
        call.rounds, call.says_input = call.rounds + 1, bool(call.task_status)
        self._enter(call, INPUT_REQUIRED, question.started)
        name, method = "task.input" if call.task_status else "tool.input_required", question.request.method
        self._tell(
            call, name, question.started, None, methods=[method], task_status=call.task_status and INPUT_REQUIRED
        )
        self._keep(call)

    def question_closed(self, call: Call, at: float, *, answered: bool) -> None:
        if call.state == ENDED or call.task_status in TERMINAL_TASK_STATES or not call.open_questions:
            return
        call.open_questions -= 1
        status = "working" if call.task_status and not call.open_questions else None
        if not call.open_questions:
            self._enter(call, TASK_WORKING if call.task_status else RUNNING, at)
        if answered:
            self._tell(call, "task.resumed" if call.task_status else "tool.resumed", at, None, task_status=status)
        self._keep(call)

    # Tasks

    def create_task(self, call: Call, exchange: Exchange, answer: Answer, key: str, news: TaskNews) -> None:
        call.response_bytes += answer.size
        call.facts = replace(call.facts, task_ref=ref_of(news.task_id))
        call.caller, call.holder, call.open_questions = self._caller(exchange), self._instance, 0
        call.task_status, call.task_status_since, call.key = "working", answer.at, key
        call.unanswered = frozenset()
        self._enter(call, TASK_WORKING, answer.at)
        self._tell(call, "task.created", answer.at, exchange, ends=answer)
        self.task_seen(call, news, None)

    def task_answered(self, call: Call, keys: frozenset[str], at: float) -> None:
        if call.state == INPUT_REQUIRED and not keys.isdisjoint(call.unanswered):
            call.unanswered -= keys
            call.answered_at = at
        self.task_touched(call, at)

    def task_cancel_acknowledged(self, call: Call, at: float) -> None:
        if call.state != ENDED and call.task_status not in TERMINAL_TASK_STATES:
            call.parting = "client_cancelled"  # the client need never look again
        self.task_touched(call, at)

    def task_touched(self, call: Call, at: float) -> None:
        if call.key and call.state != ENDED and call.task_status not in TERMINAL_TASK_STATES:
            call.task_seen = at
            self._wait(call, call.key, at + self._patience(call))

    def task_lost(self, call: Call, poll: Exchange, answer: Answer) -> None:
        """The server denies the task. It denies it to strangers too, so only the owner's poll counts."""
        if call.caller == self._caller(poll) and call.task_status not in TERMINAL_TASK_STATES:
            self.end(call, Answer(answer.at, "task_lost", rpc_code=answer.rpc_code), poll)

    def task_seen(self, call: Call, news: TaskNews, poll: Exchange | None) -> None:
        if call.state == ENDED or call.key is None:
            return
        call.ttl = news.ttl or call.ttl
        if news.status in TERMINAL_TASK_STATES:
            self._finish_task(call, news, poll)
            return
        is_stale = 0 < news.updated < call.task_updated or (poll is not None and poll.started < call.task_status_since)
        if not is_stale and call.task_status not in TERMINAL_TASK_STATES:
            call.task_updated = news.updated
            if news.status == INPUT_REQUIRED:
                self._task_asks(call, news, poll)
            elif not call.open_questions:
                call.says_input = False
                self._task_moves_on(call, news.at, poll)
                self._note_task_status(call, "working", news.at)
        self.task_touched(call, news.at)

    def _task_asks(self, call: Call, news: TaskNews, poll: Exchange | None) -> None:
        new = {key: method for key, method in news.asked.items() if key not in call.asked}
        # Where the questions travel apart from the status, as in 2025-11-25, a new status is all there is to see.
        if not new and (news.asked or call.open_questions or call.says_input):
            if not call.unanswered.isdisjoint(news.asked):
                self._enter(call, INPUT_REQUIRED, news.at)
            return
        # A wait that was announced without its questions is not a second one when they come.
        is_known = call.state == INPUT_REQUIRED and not call.unanswered and call.answered_at is None
        if not is_known and call.asked.isdisjoint(news.asked):
            self._task_moves_on(call, news.at, poll)
        call.says_input = True
        call.asked = frozenset(news.asked) | (call.asked if len(call.asked) < _MAX_INPUT_KEYS else frozenset())
        call.unanswered = call.unanswered.intersection(news.asked).union(new)
        self._enter(call, INPUT_REQUIRED, news.at)
        if not is_known:
            call.rounds += 1
            self._tell(call, "task.input", news.at, poll, methods=new.values(), task_status=INPUT_REQUIRED)

    def _task_moves_on(self, call: Call, at: float, poll: Exchange | None) -> None:
        if call.state != INPUT_REQUIRED or call.open_questions:
            return
        answered_at, call.answered_at = call.answered_at, None
        if answered_at is not None:
            call.unanswered = frozenset()
        self._enter(call, TASK_WORKING, answered_at or at)
        self._tell(call, "task.resumed", at, poll, task_status="working", status_at=answered_at)

    def _finish_task(self, call: Call, news: TaskNews, poll: Exchange | None) -> None:
        if call.task_status not in TERMINAL_TASK_STATES:
            # A task may fail, or be cancelled, while it still waits.
            if call.answered_at is not None and (news.status == "completed" or not call.unanswered):
                self._task_moves_on(call, news.at, poll)
            self._enter(call, BETWEEN_ROUNDS, news.at)
            self._tell(call, "task.finished", news.at, poll, task_status=news.status)
        if news.answer is not None:
            if news.answer.reason == "server_cancelled" and call.parting == "client_cancelled":
                news.answer.reason = call.parting
            self.end(call, news.answer, poll, (news.task_id, *news.credentials))
        elif call.key:
            # In 2025-11-25 the result comes apart from the status, and only the result tells whose fault it was.
            latest = call.deadline if call.parting in ("ok", "is_error") else math.inf
            call.parting = "ok" if call.task_status == "completed" else "is_error"
            self._wait(call, call.key, min(latest, news.at + (RESULT_GRACE if poll else _NEXT_POLL_GRACE)))

    def _note_task_status(self, call: Call, status: str, at: float) -> tuple[str, float] | None:
        """Returns the state that the task has left, and how long it lasted."""
        if status == call.task_status:
            return None
        left = (call.task_status or "", max(0.0, at - call.task_status_since))
        call.task_status, call.task_status_since = status, at
        return left

    # Ending

    def end(self, call: Call, answer: Answer, exchange: Exchange | None, secrets: tuple[str, ...] = ()) -> None:
        """`exchange` brought the news. If it is a poll, it has ended by a report of its own."""
        if call.state == ENDED:
            return
        if call.state != RUNNING:
            self._enter(call, RUNNING, answer.at)
        call.state = ENDED
        event = self._reporter.call_event(call, VERDICTS[answer.reason].event, answer.at, exchange)
        payload = call.payload or Payload()
        if exchange is not None and exchange.payload is not payload:
            secrets += exchange.payload.credentials
        if secrets:
            payload.credentials += secrets
        self._reporter.add_answer(event, answer, payload)
        if (call.task_status or call.rounds) and event.event != "tool.rejected":
            event.decision = "allow"
        if answer.reason != "sidecar_restarted" or exchange is not None:  # else we cannot know when it ended
            add_totals(event, call, answer)
        counts_start = call.vouched is None
        if counts_start:
            call.vouched = self._catalog.vouch(event.tool, answer.reason)
        span = span_of(exchange, answer.at) if exchange is not None and not call.task_status else None
        call.payload = None
        if call.task_status and call.key:
            self._wait(call, call.key, answer.at + _AFTERLIFE)
        elif call.key or call.holder:
            self.forget(call)
            self._keep(call)
        else:
            self.calls.pop(call.id, None)
        self._reporter.publish(Report(event, span, bool(call.vouched), counts_start), payload)

    def expire(self, now: float) -> None:
        for _ in range(_EXPIRIES_AT_ONCE):
            if call := self._deadlines.pop_due(now):
                self._give_up(call, now, None)
            elif call := self._afterlives.pop_due(now):
                self.forget(call)
            else:
                return

    def abandon_all(self, now: float, reason: str | None) -> None:
        """Nothing will remember the calls that wait, so they end here."""
        for call in self._deadlines:
            self._end_silent(call, now, reason)

    def end_brief_waits(self, now: float) -> None:
        """At shutdown: calls that only a redirect was keeping open are stored nowhere."""
        for call in self._deadlines:
            if call.holder is None:
                self._end_silent(call, now, None)

    def _give_up(self, call: Call, now: float, reason: str | None) -> None:
        deadline = call.deadline

        def step() -> None:
            if call.deadline != deadline or call.state in (RUNNING, ENDED):
                return
            if call.key and call.id in self.fetches and not reason:  # a client that is waiting has not left
                call.task_seen, has_ended = now, call.task_status in TERMINAL_TASK_STATES
                self._wait(call, call.key, now + (RESULT_GRACE if has_ended else self._patience(call)))
            else:
                self._end_silent(call, now, reason)

        self._keeper.exclusively(call, step)

    def _end_silent(self, call: Call, now: float, reason: str | None) -> None:
        if call.facts.correlated is False:
            self.forget(call)
            return
        if call.state == TASK_WORKING:
            self._enter(call, BETWEEN_ROUNDS, call.task_seen)  # nobody knows how long the server went on
        if call.parting:
            at = call.since if call.state == BETWEEN_ROUNDS else now
            self.end(call, Answer(at, call.parting, http_status=call.parting_status), None)
        else:
            self.end(call, Answer(now, reason or self._reason_for_silence(call)), None)
        if reason:
            self.forget(call)

    def _reason_for_silence(self, call: Call) -> str:
        stays_here = self._settings.only_replica or call.facts.session_ref
        if not (stays_here or self._keeper.saw_everything_since(max(call.since, call.task_seen))):
            return "unobserved"
        return "no_poll" if call.task_status and call.state != INPUT_REQUIRED else "no_input"

    # Calls that come from, or leave for, the store or another replica

    def restore(self, call: Call) -> None:
        call.facts.instance = self._instance
        self._watch(call)

    def inherit(self, call: Call) -> None:
        """From a dead process, whose open questions died with it."""
        call.open_questions = 0
        self.restore(call)

    def _watch(self, call: Call) -> None:
        self.calls[call.id] = call
        if call.key and call.state != RUNNING:
            if call.state == ENDED or len(self._deadlines) > MAX_HOLDERS:
                call.facts = lightened(call.facts)
            self.waiting.add(call, call.key)
            (self._afterlives if call.state == ENDED else self._deadlines).set(call, call.deadline)

    def forget(self, call: Call) -> None:
        self.claim(call)
        self._afterlives.discard(call)
        self.calls.pop(call.id, None)

    @property
    def waiting_count(self) -> int:
        return len(self._deadlines)

    # Book-keeping

    def _enter(self, call: Call, state: str, at: float) -> None:
        if state == call.state:
            return
        if call.state == INPUT_REQUIRED:
            call.waited += max(0.0, at - call.since)
        elif call.state == BETWEEN_ROUNDS:
            call.idled += max(0.0, at - call.since)
        call.state, call.since = state, at

    def _wait(self, call: Call, key: str, deadline: float) -> None:
        self.claim(call)
        call.key, call.deadline = key, deadline
        self._watch(call)
        self._keep(call)
        if len(self._afterlives) * 10 > self._settings.max_tracked and (oldest := self._afterlives.pop_due(math.inf)):
            self.forget(oldest)
        if len(self._deadlines) > self._settings.max_tracked:
            self._give_up(self._deadlines.pop_longest_silent(), call.since, "evicted")

    def _keep(self, call: Call) -> None:
        if call.holder:
            call.holder = self._instance
            self._keeper.changed(call)

    def _patience(self, call: Call) -> float:
        return self._settings.abandon_after or call.ttl or DEFAULT_PATIENCE

    @staticmethod
    def _caller(exchange: Exchange) -> str:
        return ref_of(exchange.origin.identity.caller_key)

    def _tell(
        self,
        call: Call,
        name: str,
        at: float,
        exchange: Exchange | None,
        *,
        ends: Answer | None = None,
        methods: Iterable[str] = (),
        task_status: str | None = None,
        status_at: float | None = None,
    ) -> None:
        """Report a step of the call. `ends` is the answer that ends `exchange`, if this step does."""
        event = self._reporter.call_event(call, name, at, exchange)
        event.input_methods = tuple(sorted(set(filter(None, methods)))[:8]) or None
        report = Report(event, counts_start=call.vouched is None)
        if report.counts_start:
            call.vouched = self._catalog.vouch(event.tool, "ok")
        report.vouched = bool(call.vouched)
        if task_status:
            report.task_state = self._note_task_status(call, task_status, status_at or at)
        if name == "task.finished":
            event.status = task_status
        if ends and exchange:
            report.span, event.http_status = span_of(exchange, at), ends.http_status
        held = (payload.credentials for payload in (call.payload, exchange and exchange.payload) if payload)
        self._reporter.publish(report, Payload(sum(held, ())))
