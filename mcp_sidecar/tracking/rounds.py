"""Input rounds of a call that is not a task.

RUNNING ── multi round-trip result ──► AWAITING_INPUT or AWAITING_RESEND ── retry ──► RUNNING
RUNNING ── redirect, or a token refused in a retry ──► AWAITING_RESEND ── retry ──► RUNNING
RUNNING ── request from the server (before 2026-07-28) ──► ASKING ── its answer ──► RUNNING
"""

from mcp_sidecar.model.revisions import is_stateless
from mcp_sidecar.protocol.messages import text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.tracking.call import Call, Wait
from mcp_sidecar.tracking.calls import Calls
from mcp_sidecar.tracking.continuations import is_retry
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.states import ASKING, AWAITING_INPUT, AWAITING_RESEND, IN_FLIGHT, RUNNING
from mcp_sidecar.tracking.waiting import WaitingCalls

_RESEND_SECONDS = 5.0  # how long a client gets to follow a redirect, or to come back with a fresh token
_MAX_ASKING_TOOLS = 10_000


class Rounds:
    def __init__(self, calls: Calls, waiting: WaitingCalls, publisher: Publisher) -> None:
        self._calls = calls
        self._waiting = waiting
        self._publisher = publisher
        self._ask_without_state: set[str] = set()  # the tools that have done so here, by the ref of their name
        self.redirects_until = 0.0  # until then, an ordinary call may be the second sending of a redirected one

    def input_required(
        self, call: Call, exchange: Exchange, answer: Answer, state: object, asked: dict[str, str]
    ) -> None:
        """A multi round-trip result. `asked` has the method of each request for input, by its hashed key."""
        call.response_bytes += answer.size
        call.payload = None
        call.open_questions = 0
        call.unanswered = frozenset(asked)
        if asked:
            call.enter(AWAITING_INPUT, answer.at)
            call.rounds += 1
            if type(state) is not str and len(self._ask_without_state) < _MAX_ASKING_TOOLS:
                self._ask_without_state.add(ref_of(text(exchange.request.params.name) or ""))
            event = self._calls.step_event(call, "tool.input_required", answer.at, exchange, asked.values())
            self._calls.publish_step(call, event, exchange, answer)
        else:
            call.enter(AWAITING_RESEND, answer.at)
            self._publisher.exchange_ended(exchange, answer, status="input_required")
        key = self._waiting.keys.for_retry(exchange.request, exchange.origin, state)
        self._waiting.own(call)
        self._waiting.wait(call, Wait(key, answer.at, answer.at + self._waiting.timeout(None)))

    def awaits_resend(self, call: Call, exchange: Exchange, answer: Answer) -> bool:
        """Clients cure some refusals at once by sending again. Such a refusal ends the call only if they do not."""
        request = exchange.request
        is_redirect = answer.http_status in (307, 308)
        # Tokens expire while people think about their answer.
        has_token_expired = answer.reason in ("unauthenticated", "insufficient_scope") and is_retry(request)
        if call.state not in IN_FLIGHT or not (is_redirect or has_token_expired):
            return False
        deadline = answer.at + _RESEND_SECONDS
        if is_redirect:
            self.redirects_until = deadline
        call.payload = None
        call.open_questions = 0
        call.enter(AWAITING_RESEND, answer.at)
        self._publisher.exchange_ended(exchange, answer)
        key = self._waiting.keys.to_look_up(request, exchange.origin)[0]
        self._waiting.wait(call, Wait(key, answer.at, deadline, answer.reason, answer.http_status))
        return True

    def retry_arrived(self, exchange: Exchange) -> None:
        """A `tools/call` has come that continues a call, or says that it does."""
        call = exchange.call
        # While another replica was being asked, the call may have ended, or gone on with another retry.
        if call and call.state in (AWAITING_INPUT, AWAITING_RESEND):
            self._resume(call, exchange)
        else:
            self._calls.start(exchange, is_uncorrelated=self._may_continue_elsewhere(exchange))

    def _may_continue_elsewhere(self, exchange: Exchange) -> bool:
        """Whether a request that matches no call of ours can be the retry of another replica's."""
        request = exchange.request
        if not is_retry(request) or not is_stateless(exchange.event.protocol_version):
            return False
        # A client must echo the state that it was given. So without one it can answer only a tool that gives none,
        # and the replicas of such a tool soon each see it ask.
        has_state = type(request.params.request_state) is str
        is_plausible = has_state or ref_of(text(request.params.name) or "") in self._ask_without_state
        return is_plausible and self._waiting.may_have_started_elsewhere(exchange)

    def _resume(self, call: Call, exchange: Exchange) -> None:
        brings_input = call.state == AWAITING_INPUT
        self._waiting.stop_waiting(call)
        call.request_bytes += exchange.size
        call.payload = exchange.payload
        call.enter(RUNNING, exchange.started)
        if brings_input:
            event = self._calls.step_event(call, "tool.resumed", exchange.started, exchange)
            self._calls.publish_step(call, event, exchange)
        self._waiting.save(call)

    def question_asked(self, call: Call, question: Exchange) -> None:
        if call.state not in IN_FLIGHT:
            return
        call.open_questions += 1
        call.rounds += 1
        call.enter(ASKING, question.started)
        event = self._calls.step_event(call, "tool.input_required", question.started, None, [question.request.method])
        self._calls.publish_step(call, event, None)
        self._waiting.save(call)

    def question_closed(self, call: Call, at: float, *, is_answered: bool) -> None:
        if call.state != ASKING:
            return
        call.open_questions -= 1
        if call.open_questions <= 0:
            call.enter(RUNNING, at)
        if is_answered:
            self._calls.publish_step(call, self._calls.step_event(call, "tool.resumed", at, None), None)
        self._waiting.save(call)
