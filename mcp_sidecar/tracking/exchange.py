"""One JSON-RPC request and its answer, and what the transport knows about them."""

from collections.abc import Hashable

from msgspec import Raw, Struct

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.report import Identity, Payload
from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.protocol.messages import Message, Request
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.verdicts.records import HttpReply, Judgement

NOBODY = Identity()


class Origin(Struct, gc=False):
    """Where a message came from: over HTTP, what its headers say."""

    transport: str
    session_id: str | None = None
    version: str | None = None
    request_id: str | None = None
    run_id: str | None = None  # X-Run-Id
    conversation_id: str | None = None  # from any other header that names a run
    client: str | None = None  # from `--client-header`
    user_agent: str | None = None
    traceparent: str | None = None
    tracestate: str | None = None
    baggage: str | None = None
    other_trace_headers: dict[str, str] | None = None  # those of the other propagators in OTEL_PROPAGATORS
    peer: str | None = None
    identity: Identity = NOBODY


class Arrival(Struct, gc=False):
    """A request as the request path leaves it: placed in a trace, and nothing more."""

    request: Request
    context: TraceContext
    size: int
    call: Call | None = None  # the call that it continues


class Exchange(Struct, eq=False, gc=False):
    request: Request
    context: TraceContext
    origin: Origin
    started: float
    size: int
    id: Hashable  # None for a notification
    event: Event  # what is known of the request; the exchange's events are copies of it
    payload: Payload
    capabilities: tuple[str, ...] | None  # the client's
    call: Call | None
    scope: str | None = None  # the session in which its id can be found
    is_open: bool = True
    is_cancelling: bool = False
    # Set once its answer can come only by way of the session: the reason that it ends with if none does.
    fallback_reason: str | None = None
    broke_at: float | None = None  # when its stream broke, if that is why


class Answer(Struct, gc=False):
    """How an exchange or a call ended."""

    at: float
    reason: str = "ok"
    size: int = 0
    http_status: int | None = None
    rpc_code: int | None = None
    server_version: str | None = None
    content_types: tuple[str, ...] | None = None
    result_bytes: int | None = None
    judgement: Judgement | None = None
    error_text: str | None = None
    result: Raw | None = None
    omitted_bytes: int = 0  # of a large result, which reaches the tracker shortened

    def take(self, judgement: Judgement) -> None:
        self.judgement = judgement
        self.reason = judgement.reason
        self.error_text = judgement.error_text


class Stream(Struct, eq=False, gc=False):
    """What the client sent in one go, and the way back: an HTTP exchange, or a line on stdio."""

    origin: Origin
    opened: float
    arrivals: list[Arrival]
    client_answers: list[Message]
    exchanges: list[Exchange]
    status: int | None = None
    challenge: str | None = None  # WWW-Authenticate
    body_text: str | None = None  # the start of an error body that is not JSON-RPC
    new_session_id: str | None = None
    is_resumable: bool = False

    def http_reply(self) -> HttpReply:
        return HttpReply(self.status, self.challenge, bool(self.origin.session_id))
