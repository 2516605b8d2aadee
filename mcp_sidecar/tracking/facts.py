"""Gathers what is known of a request, from the message, its transport and its session."""

from datetime import UTC, datetime

from msgspec import Raw
from msgspec.structs import replace

from mcp_sidecar.model.event import SCHEMA_VERSION, Event
from mcp_sidecar.model.report import Payload
from mcp_sidecar.protocol.messages import ABSENT, NO_META, Params, Request, id_key, id_text, text
from mcp_sidecar.protocol.peers import capability_names, name_and_version
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.continuations import TASK_METHODS
from mcp_sidecar.tracking.exchange import Arrival, Exchange, Origin
from mcp_sidecar.tracking.sessions import Session

_NO_ARGUMENTS = Raw(b"{}")
_SESSION_FIELDS = (
    *("trace_id", "session_ref", "server_version", "release", "protocol_version", "transport"),
    *("client", "client_version", "subject", "tenant", "identity"),
)


class Facts:
    def __init__(self, server: str, instance: str, release: str | None, catalog: Catalog) -> None:
        self._release = release
        self._server, self._instance, self._catalog = server, instance, catalog

    def blank(self, now: float) -> Event:
        return Event(
            SCHEMA_VERSION, "", datetime.fromtimestamp(now, UTC), self._server, self._instance, None, self._release
        )

    def of_session(self, handshake: Event, now: float) -> Event:
        return replace(self.blank(now), **{name: getattr(handshake, name) for name in _SESSION_FIELDS})

    def exchange(
        self, arrival: Arrival, origin: Origin, session: Session | None, server_version: str | None, now: float
    ) -> Exchange:
        request, context, identity = arrival.request, arrival.context, origin.identity
        params, meta, method = request.params, request.meta, request.method
        facts, payload = self.blank(now), Payload(identity.credentials)
        facts.server_version, facts.transport, facts.method = server_version, origin.transport, method
        facts.trace_id, facts.span_id = context.trace_id, context.span_id
        facts.parent_span_id = context.parent_id
        facts.release = self._release or server_version
        facts.request_id, facts.run_id = origin.request_id, arrival.run_id
        if identity.basis:
            facts.subject, facts.tenant = identity.subject, identity.tenant
            facts.scopes, facts.identity = identity.scopes, identity.basis
        key = None
        if request.id:
            key = id_key(request.id)
            facts.rpc_id = id_text(key)

        version, client_info, declared = meta.version, meta.client_info, meta.capabilities
        if method == "initialize":
            version, client_info, declared = params.protocol_version, params.client_info, params.capabilities
        facts.protocol_version = version if type(version) is str else origin.version
        capabilities = capability_names(declared) if declared else None
        if client_info:
            facts.client, facts.client_version = name_and_version(client_info)
        if session and origin.session_id:
            facts.session_ref = session.scope
            payload.credentials += (origin.session_id,)
            if session.facts and version is None:
                facts.protocol_version, capabilities = session.facts.protocol_version, session.capabilities
                facts.client, facts.client_version = session.facts.client, session.facts.client_version

        if method == "tools/call":
            facts.tool, payload.arguments = text(params.name), params.arguments or _NO_ARGUMENTS
            if tool := self._catalog.tools.get(facts.tool or ""):
                payload.input_schema = tool.input_schema
        else:
            self._name_subject(request, facts, payload)
        if type(params.request_state) is str:
            payload.credentials += (params.request_state,)
        if call := arrival.call:
            first = call.facts
            facts.trace_id, facts.call_id, facts.tool, facts.task_ref = (
                first.trace_id,
                call.id,
                first.tool,
                first.task_ref,
            )
            facts.run_id, facts.correlated = facts.run_id or first.run_id, first.correlated
            if context.trace_id != first.trace_id:
                facts.exchange_trace_id = context.trace_id
        return Exchange(request, context, origin, now, arrival.size, key, facts, payload, capabilities, call)

    def _name_subject(self, request: Request, facts: Event, payload: Payload) -> None:
        params = request.params
        if request.method in TASK_METHODS and (task_id := text(params.task_id)):
            facts.task_ref, facts.correlated = ref_of(task_id), False
            payload.credentials += (task_id,)
            return
        name, uri = params.name if request.method == "prompts/get" else None, params.uri
        if request.method == "completion/complete" and type(params.ref) is dict:
            name, uri = params.ref.get("name"), params.ref.get("uri")
        facts.prompt, facts.resource = text(name), text(uri)
        if facts.resource:
            payload.listed_resource = self._catalog.resources.listed_as(facts.resource)


def slim_down(exchange: Exchange) -> None:
    """Let go of the request's body, which its views keep alive."""
    request = exchange.request
    params = Params(name=text(request.params.name), task_id=text(request.params.task_id))
    exchange.request = Request(request.method, request.id.copy(), ABSENT, params, NO_META)
    exchange.payload.arguments = None
