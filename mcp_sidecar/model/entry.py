"""What the tracker hands on: an event, the span it ends, and the traffic that only redaction may read."""

from collections.abc import Callable
from typing import Any, NewType

from msgspec import Raw, Struct

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.trace import TraceContext


class Identity(Struct, frozen=True, gc=False):
    """Who sent a request, as far as its headers tell."""

    subject: str | None = None
    tenant: str | None = None
    scopes: tuple[str, ...] | None = None
    basis: str | None = None  # the event's `identity`: verified, claimed or header
    # Tells callers apart when a retry is matched. The same on every replica, and never recorded.
    caller_key: str = ""
    # The request's own secrets, to be masked wherever they are echoed.
    credentials: tuple[str, ...] = ()


class Span:
    """One JSON-RPC exchange. Its attributes come from the event it is reported with."""

    def __init__(self, context: TraceContext, start: float, end: float, peer: str | None = None) -> None:
        self.context = context
        self.start = start  # seconds since the epoch
        self.end = end
        self.peer = peer


class Entry:
    """An event on its way to the sinks. Every exchange ends with exactly one entry that has a span."""

    def __init__(self, event: Event, span: Span | None = None, line: bytes = b"", is_sampled: bool = False) -> None:
        self.event = event
        self.span = span
        # The event as sealed JSON with no newline, set after redaction.
        self.line = line
        # Set where a call ends without a span: whether its trace is sampled.
        self.is_sampled = is_sampled


# An entry that has been through `Redactor.redact`.
Redacted = NewType("Redacted", Entry)


class Payload:
    """Unredacted traffic behind an entry. It never reaches a sink."""

    def __init__(
        self,
        credentials: tuple[str, ...] = (),
        arguments: Raw | None = None,
        input_schema: dict[str, Any] | None = None,
        listed_resource: str | None = None,
        result: Raw | None = None,
        error_text: str | None = None,
    ) -> None:
        self.credentials = credentials  # also the session id and task id
        self.arguments = arguments  # comes with `tool.started`, and again with the terminal event
        self.input_schema = input_schema  # set when the server has listed the tool
        self.listed_resource = listed_resource  # the listed URI or template that `event.resource` matches
        self.result = result
        self.error_text = error_text

    def copy(self) -> "Payload":
        return Payload(
            self.credentials, self.arguments, self.input_schema, self.listed_resource, self.result, self.error_text
        )


# Redacts the event in place. A call remembers only its first event, so its state is safe to store and share.
Publish = Callable[[Entry, Payload], None]


class Snapshot(Struct):
    """What is open right now. A tool is its redacted name, or None where it is not a known tool."""

    open_calls: dict[tuple[str | None, str], int]  # by tool and state: running, input_required or task_working
    oldest_wait: dict[str | None, float]  # by tool, the seconds that the oldest call has waited for input
    sessions: int
