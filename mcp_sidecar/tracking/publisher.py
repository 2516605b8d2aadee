"""Builds events and publishes them. It decides nothing about calls."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from mcp_sidecar.model.entry import Entry, Payload, Publish, Span
from mcp_sidecar.model.event import SCHEMA_VERSION, Event
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.verdicts.judge import add_verdict


def milliseconds(seconds: float) -> float:
    return int(seconds * 1e6 + 0.5) / 1000 if seconds > 0 else 0.0


class Publisher:
    def __init__(self, server: str, instance: str, release: str | None, publish: Publish) -> None:
        self.publish = publish
        self.clock_offset = 0.0  # the wall clock minus the tracker's
        self._server = server
        self._instance = instance
        self._release = release
        self._server_version: str | None = None
        self._second = 0
        self._start_of_second = datetime.fromtimestamp(0, UTC)

    def note_server_version(self, version: str | None) -> None:
        self._server_version = version

    def new_event(self, at: float) -> Event:
        version = self._server_version
        return Event(
            SCHEMA_VERSION, "", self._time(at), self._server, self._instance, version, self._release or version
        )

    def copy(self, earlier: Event, name: str, at: float) -> Event:
        """An event with the ids and the caller of an earlier one."""
        event = replace(earlier)
        event.event = name
        event.time = self._time(at)
        event.capabilities = None
        event.seq = None
        event.mac = None
        return event

    def _time(self, at: float) -> datetime:
        """Converting a timestamp is dear, so it is done once a second."""
        microseconds = int((at + self.clock_offset) * 1e6 + 0.5)
        second = microseconds // 1_000_000
        if second != self._second:
            self._second = second
            self._start_of_second = datetime.fromtimestamp(second, UTC)
        return self._start_of_second.replace(microsecond=microseconds % 1_000_000)

    def add_answer(self, event: Event, answer: Answer, payload: Payload) -> None:
        add_verdict(event, answer.reason, answer.judgement)
        event.http_status = answer.http_status
        event.rpc_code = answer.rpc_code
        event.content_types = answer.content_types
        event.result_bytes = answer.result_bytes
        if answer.server_version:
            event.server_version = answer.server_version
            event.release = self._release or answer.server_version
        payload.result = answer.result
        payload.error_text = answer.error_text

    def publish_with_span(self, event: Event, exchange: Exchange, at: float, payload: Payload) -> None:
        """Publishes the one event that ends an exchange."""
        took = at - exchange.started if at > exchange.started else 0.0
        start = exchange.started + self.clock_offset
        event.exchange_ms = milliseconds(took)
        self.publish(Entry(event, Span(exchange.context, start, start + took, exchange.origin.peer)), payload)

    def exchange_ended(
        self, exchange: Exchange, answer: Answer, name: str = "request.finished", **fields: Any
    ) -> Event:
        """Publishes an exchange that is no step of a call. Returns the event, which is now redacted."""
        event = self.copy(exchange.event, name, answer.at)
        self.add_answer(event, answer, exchange.payload)
        event.duration_ms = milliseconds(answer.at - exchange.started)
        event.request_bytes = exchange.size
        event.response_bytes = answer.size
        if event.tool is not None or event.method == "tools/call":
            event.known_tool = None if exchange.call and exchange.call.is_known_tool else False
        for field, value in fields.items():
            setattr(event, field, value)
        self.publish_with_span(event, exchange, answer.at, exchange.payload)
        return event

    def note(self, earlier: Event, name: str, at: float, payload: Payload | None, **fields: Any) -> None:
        """Publishes an event that ends nothing and holds no arguments."""
        event = replace(self.copy(earlier, name, at), arguments=None, argument_values=None, **fields)
        payload = Payload(payload.credentials, input_schema=payload.input_schema) if payload else Payload()
        self.publish(Entry(event), payload)
