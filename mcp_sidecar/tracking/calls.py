"""The start and the end of a call, which is all that a plain call has."""

from collections.abc import Iterable
from typing import Final

from mcp_sidecar.model.entry import Entry, Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.protocol.error_codes import code_of
from mcp_sidecar.protocol.results import content_blocks, content_types, result_bytes
from mcp_sidecar.protocol.views import Error, Result
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.tracking.publisher import Publisher, milliseconds
from mcp_sidecar.tracking.states import ENDED, RUNNING
from mcp_sidecar.verdicts.judge import Judge
from mcp_sidecar.verdicts.records import Asked, HttpReply

_MAX_INPUT_METHODS: Final = 8


class Calls:
    def __init__(self, publisher: Publisher, catalog: Catalog, judge: Judge) -> None:
        self.open: dict[str, Call] = {}
        self._publisher = publisher
        self._catalog = catalog
        self._judge = judge

    def start(self, exchange: Exchange, *, is_uncorrelated: bool = False) -> None:
        """Opens the call and publishes its start. An uncorrelated one may have begun at another replica."""
        event = exchange.event
        context = exchange.context
        call = Call(context.span_id, event, exchange.started, context.sampled, None, exchange.size, exchange.payload)
        event.call_id = context.span_id
        if is_uncorrelated:
            event.event = "tool.resumed"
            event.correlated = False
            call.is_known_tool = False
        else:
            event.event = "tool.started"
            event.capabilities = exchange.capabilities
            call.is_known_tool = event.tool in self._catalog.known_names or None
        event.known_tool = None if call.is_known_tool else False
        exchange.call = call
        self.open[context.span_id] = call
        self._publisher.publish(Entry(event), exchange.payload)

    def judge_result(self, call: Call, result: Result, answer: Answer) -> None:
        blocks = content_blocks(result)
        answer.content_types = content_types(blocks)
        answer.result_bytes = result_bytes(result) + answer.omitted_bytes
        if judgement := self._judge.result(self._asked(call), result, blocks):
            answer.take(judgement)

    def judge_error(self, call: Call, error: Error, http: HttpReply | None, answer: Answer) -> None:
        answer.rpc_code = code_of(error)
        answer.take(self._judge.error(self._asked(call), error, http))

    def _asked(self, call: Call) -> Asked:
        first = call.first_event
        name = first.tool
        payload = call.payload
        tool = self._catalog.tools.get(name or "")
        return Asked(
            "tools/call",
            name,
            payload.arguments if payload else None,
            tool.input if tool else None,
            tool is None and self._catalog.is_unlisted(name),
            call.rounds > 0,
            call.task is not None,
            call.owner is not None or first.correlated is False,
        )

    def end(self, call: Call, answer: Answer, exchange: Exchange | None, until: float | None) -> None:
        """Publishes the terminal event.

        `exchange` brought the answer. `until` is when the call ended, which may be before we heard of it, or unknown.
        """
        if call.state != RUNNING:
            if call.state == ENDED:
                return
            call.enter(ENDED, until or answer.at)
        call.state = ENDED
        self.open.pop(call.id, None)

        event = self._event(call, VERDICTS[answer.reason].event, answer.at, exchange, answer.reason)
        payload = call.payload or Payload()
        call.payload = None
        if exchange is not None and exchange.payload is not payload:
            payload.credentials += exchange.payload.credentials
        self._publisher.add_answer(event, answer, payload)
        if (call.rounds or call.task) and event.event != "tool.rejected":
            event.decision = "allow"  # the tool has run
        if until is not None:
            event.duration_ms = event.server_ms = milliseconds(until - call.started)
            event.wait_ms = 0.0
            if call.input_seconds or call.idle_seconds:
                event.server_ms = milliseconds(until - call.started - call.input_seconds - call.idle_seconds)
                event.wait_ms = milliseconds(call.input_seconds)
            event.rounds = call.rounds
            event.request_bytes = call.request_bytes
            event.response_bytes = call.response_bytes + answer.size
        if exchange is not None and exchange.request.method == "tools/call" and call.task is None:
            self._publisher.publish_with_span(event, exchange, answer.at, payload)
        else:
            self._publisher.publish(Entry(event, is_sampled=call.sampled), payload)

    def step_event(
        self, call: Call, name: str, at: float, exchange: Exchange | None, input_methods: Iterable[str] = ()
    ) -> Event:
        """An event between the call's start and its end, for `publish_step`."""
        event = self._event(call, name, at, exchange, "ok")
        event.input_methods = tuple(sorted(set(filter(None, input_methods)))[:_MAX_INPUT_METHODS]) or None
        return event

    def publish_step(self, call: Call, event: Event, exchange: Exchange | None, answer: Answer | None = None) -> None:
        """`answer` is given where this step ends the exchange."""
        payload = Payload(call.payload.credentials if call.payload else ())
        if exchange:
            payload.credentials += exchange.payload.credentials
        if exchange and answer:
            event.http_status = answer.http_status
            self._publisher.publish_with_span(event, exchange, answer.at, payload)
        else:
            self._publisher.publish(Entry(event), payload)

    def _event(self, call: Call, name: str, at: float, exchange: Exchange | None, reason: str) -> Event:
        event = self._publisher.copy(call.first_event, name, at)
        if call.is_known_tool is None:
            call.is_known_tool = self._catalog.learn_from_answer(event.tool, reason)
            event.late_start = True
        event.known_tool = None if call.is_known_tool else False
        if exchange is not None and exchange.event is not call.first_event:
            later = exchange.event
            event.span_id = later.span_id
            event.parent_span_id = later.parent_span_id
            event.exchange_trace_id = later.exchange_trace_id
            event.request_id = later.request_id or event.request_id
            if later.method == "tools/call":
                event.rpc_id = later.rpc_id
        return event
