"""Builds the reports of calls and exchanges. It decides nothing about them."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.report import Payload, Publish, Report, Span
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.verdicts.judge import add_verdict

_NO_PAYLOAD = Payload()


def milliseconds(seconds: float) -> float:
    return int(seconds * 1e6 + 0.5) / 1000 if seconds > 0 else 0.0


def event_from(facts: Event, name: str, at: float) -> Event:
    return replace(facts, event=name, time=datetime.fromtimestamp(at, UTC), capabilities=None, seq=None, mac=None)


def span_of(exchange: Exchange, at: float) -> Span:
    return Span(
        exchange.context, exchange.started, at if at > exchange.started else exchange.started, exchange.origin.peer
    )


def add_totals(event: Event, call: Call, answer: Answer) -> None:
    took = answer.at - call.started
    event.duration_ms = event.server_ms = milliseconds(took)
    event.wait_ms, event.rounds = 0.0, call.rounds
    if call.waited or call.idled:
        event.server_ms, event.wait_ms = milliseconds(took - call.waited - call.idled), milliseconds(call.waited)
    event.request_bytes, event.response_bytes = call.request_bytes, call.response_bytes + answer.size


class Reporter:
    def __init__(self, publish: Publish, release: str | None) -> None:
        self._publish = publish
        self._release = release

    def publish(self, report: Report, payload: Payload) -> None:
        event = report.event
        is_about_a_tool = event.tool is not None or event.method == "tools/call"
        event.known_tool = False if is_about_a_tool and not report.vouched else None
        if report.counts_start and event.event != "tool.started":
            event.late_start = True
        if span := report.span:
            event.exchange_ms = milliseconds(span.end - span.start)
        if report.task_state:
            event.previous_status = report.task_state[0]
            event.previous_status_ms = milliseconds(report.task_state[1])
        self._publish(report, payload)

    def add_answer(self, event: Event, answer: Answer, payload: Payload) -> None:
        add_verdict(event, answer.reason, answer.judgement)
        event.http_status, event.rpc_code = answer.http_status, answer.rpc_code
        event.content_types = answer.content_types
        event.result_bytes = answer.result_bytes
        if answer.server_version:
            event.server_version = answer.server_version
            event.release = self._release or answer.server_version
        payload.result, payload.error_text = answer.result, answer.error_text

    def call_event(self, call: Call, name: str, at: float, exchange: Exchange | None) -> Event:
        """An event of the call, with the ids of the exchange that caused it."""
        event = event_from(call.facts, name, at)
        if exchange is not None and exchange.facts is not call.facts:
            facts = exchange.facts
            event.span_id, event.exchange_trace_id = facts.span_id, facts.exchange_trace_id
            event.parent_span_id = facts.parent_span_id
            event.request_id = facts.request_id or event.request_id
            if exchange.request.method == "tools/call":
                event.rpc_id = facts.rpc_id
        return event

    def exchange_ended(
        self, exchange: Exchange, answer: Answer, name: str = "request.finished", **fields: Any
    ) -> Event:
        event = event_from(exchange.facts, name, answer.at)
        self.add_answer(event, answer, exchange.payload)
        event.duration_ms = milliseconds(answer.at - exchange.started)
        event.request_bytes, event.response_bytes = exchange.size, answer.size
        for field, value in fields.items():
            setattr(event, field, value)
        vouched = bool(exchange.call and exchange.call.vouched)
        self.publish(Report(event, span_of(exchange, answer.at), vouched), exchange.payload)
        return event

    def note(self, facts: Event, name: str, at: float, payload: Payload | None, vouched: bool, **fields: Any) -> None:
        """An event that ends nothing and holds no arguments."""
        event = replace(event_from(facts, name, at), arguments=None, argument_values=None, **fields)
        payload = Payload(payload.credentials, input_schema=payload.input_schema) if payload else _NO_PAYLOAD
        self.publish(Report(event, None, vouched), payload)
