"""One JSON-RPC request and its answer, and what the transport knows about them."""

from collections.abc import Hashable
from typing import Final

from msgspec import Raw

from mcp_sidecar.model.entry import Identity, Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.verdicts.records import HttpReply, Judgement

NOBODY: Final = Identity()


class Origin:
    """Where a message came from: over HTTP, what its headers say."""

    def __init__(
        self, transport: str, session_id: str | None = None, peer: str | None = None, identity: Identity = NOBODY
    ) -> None:
        self.transport = transport
        self.session_id = session_id
        self.version: str | None = None
        self.request_id: str | None = None
        self.run_id: str | None = None  # X-Run-Id
        self.conversation_id: str | None = None  # from any other header that names a run
        self.client: str | None = None  # from `--client-header`
        self.user_agent: str | None = None
        self.traceparent: str | None = None
        self.tracestate: str | None = None
        self.baggage: str | None = None
        self.other_trace_headers: dict[str, str] | None = None  # those of the other propagators in OTEL_PROPAGATORS
        self.peer = peer
        self.identity = identity


class Arrival:
    """A request as the request path leaves it: placed in a trace, and nothing more."""

    def __init__(self, request: Request, context: TraceContext, size: int, call: Call | None = None) -> None:
        self.request = request
        self.context = context
        self.size = size
        self.call = call  # the call that it continues


class Exchange:
    def __init__(
        self,
        request: Request,
        context: TraceContext,
        origin: Origin,
        started: float,
        size: int,
        id: Hashable,
        event: Event,
        payload: Payload,
        capabilities: tuple[str, ...] | None,
        call: Call | None,
    ) -> None:
        self.request = request
        self.context = context
        self.origin = origin
        self.started = started
        self.size = size
        self.id = id  # None for a notification
        self.event = event  # what is known of the request; the exchange's events are copies of it
        self.payload = payload
        self.capabilities = capabilities  # the client's
        self.call = call
        self.scope: str | None = None  # the session in which its id can be found
        self.is_open = True
        self.is_cancelling = False
        # Set once its answer can come only by way of the session: the reason that it ends with if none does.
        self.fallback_reason: str | None = None
        self.broke_at: float | None = None  # when its stream broke, if that is why


class Answer:
    """How an exchange or a call ended."""

    def __init__(
        self,
        at: float,
        reason: str = "ok",
        size: int = 0,
        http_status: int | None = None,
        rpc_code: int | None = None,
        error_text: str | None = None,
        result: Raw | None = None,
        omitted_bytes: int = 0,
    ) -> None:
        self.at = at
        self.reason = reason
        self.size = size
        self.http_status = http_status
        self.rpc_code = rpc_code
        self.server_version: str | None = None
        self.content_types: tuple[str, ...] | None = None
        self.result_bytes: int | None = None
        self.judgement: Judgement | None = None
        self.error_text = error_text
        self.result = result
        self.omitted_bytes = omitted_bytes  # of a large result, which reaches the tracker shortened

    def take(self, judgement: Judgement) -> None:
        self.judgement = judgement
        self.reason = judgement.reason
        self.error_text = judgement.error_text


class Stream:
    """What the client sent in one go, and the way back: an HTTP exchange, or a line on stdio."""

    def __init__(
        self,
        origin: Origin,
        opened: float,
        arrivals: list[Arrival],
        client_answers: list[Message],
        exchanges: list[Exchange],
    ) -> None:
        self.origin = origin
        self.opened = opened
        self.arrivals = arrivals
        self.client_answers = client_answers
        self.exchanges = exchanges
        self.status: int | None = None
        self.challenge: str | None = None  # WWW-Authenticate
        self.body_text: str | None = None  # the start of an error body that is not JSON-RPC
        self.new_session_id: str | None = None
        self.is_resumable = False

    def part(self, arrivals: list[Arrival], client_answers: list[Message], exchanges: list[Exchange]) -> "Stream":
        """The same stream with only some of a batch's messages."""
        part = Stream(self.origin, self.opened, arrivals, client_answers, exchanges)
        part.status = self.status
        part.challenge = self.challenge
        part.body_text = self.body_text
        part.new_session_id = self.new_session_id
        part.is_resumable = self.is_resumable
        return part

    def http_reply(self) -> HttpReply:
        return HttpReply(self.status, self.challenge, bool(self.origin.session_id))
