"""What the tracker hands on: an event, the span it ends, and the traffic that only redaction may read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NewType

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


class Span(Struct, gc=False):
    """One JSON-RPC exchange. Its attributes come from the event it is reported with."""

    context: TraceContext
    start: float  # seconds since the epoch
    end: float
    peer: str | None = None


class Report(Struct, gc=False):
    """Every exchange ends with exactly one report that has a span."""

    event: Event
    span: Span | None = None
    # The event as sealed JSON with no newline, set after redaction.
    line: bytes = b""
    # Set where a call ends without a span: whether its trace is sampled.
    is_sampled: bool = False


if TYPE_CHECKING:  # mypy 2.5 crashes on a NewType of a Struct

    class Redacted(Report):
        """A report that has been through `Redactor.redact`."""

else:
    Redacted = NewType("Redacted", Report)


class Payload(Struct, gc=False):
    """Unredacted traffic behind a report. It never reaches a sink."""

    credentials: tuple[str, ...] = ()  # also the session id and task id
    arguments: Raw | None = None  # comes with `tool.started`, and again with the terminal event
    input_schema: dict[str, Any] | None = None  # set when the server has listed the tool
    listed_resource: str | None = None  # the listed URI or template that `event.resource` matches
    result: Raw | None = None
    error_text: str | None = None


# Redacts the event in place. A call remembers only its first event, so its state is safe to store and share.
Publish = Callable[[Report, Payload], None]


class Snapshot(Struct):
    """What is open right now. A tool is its redacted name, or None where it is not a known tool."""

    open_calls: dict[tuple[str | None, str], int]  # by tool and state: running, input_required or task_working
    oldest_wait: dict[str | None, float]  # by tool, the seconds that the oldest call has waited for input
    sessions: int
