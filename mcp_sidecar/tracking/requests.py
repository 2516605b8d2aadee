"""Gathers what is known of a request, from the message, its transport and its session."""

from typing import Final

from msgspec import Raw

from mcp_sidecar.model.entry import Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.messages import Request, id_key, id_text, text
from mcp_sidecar.protocol.peers import capability_names, name_and_version
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.views import ABSENT, NO_META, Params
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.continuations import TASK_METHODS
from mcp_sidecar.tracking.exchange import Arrival, Exchange, Origin
from mcp_sidecar.tracking.origins import Origins
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.sessions import Session

_NO_ARGUMENTS: Final = Raw(b"{}")


class Requests:
    def __init__(self, publisher: Publisher, catalog: Catalog, origins: Origins) -> None:
        self._publisher = publisher
        self._catalog = catalog
        self._origins = origins

    def describe(self, arrival: Arrival, origin: Origin, session: Session | None, now: float) -> Exchange:
        request = arrival.request
        method = request.method
        params = request.params
        meta = request.meta
        context = arrival.context
        identity = origin.identity
        payload = Payload(identity.credentials)

        event = self._publisher.new_event(now)
        event.method = method or None
        event.unread = request.unread
        event.transport = origin.transport
        event.trace_id = context.trace_id
        event.span_id = context.span_id
        event.parent_span_id = context.parent_id if context.has_remote_parent else None
        event.request_id = origin.request_id
        key = None
        if request.id:
            key = id_key(request.id)
            event.rpc_id = id_text(key)
        if identity.basis:
            event.subject = identity.subject
            event.tenant = identity.tenant
            event.scopes = identity.scopes
            event.identity = identity.basis

        is_handshake = method == "initialize"
        version = params.protocol_version if is_handshake else meta.version
        client_info = params.client_info if is_handshake else meta.client_info
        declared = params.capabilities if is_handshake else meta.capabilities
        capabilities = capability_names(declared) if declared else None
        event.protocol_version = version if type(version) is str else origin.version
        if client_info:
            event.client, event.client_version = name_and_version(client_info)
        if session and origin.session_id:
            event.session_ref = session.scope
            payload.credentials += (origin.session_id,)
            if session.handshake and version is None:
                capabilities = session.capabilities
                event.protocol_version = session.handshake.protocol_version
                event.client = session.handshake.client
                event.client_version = session.handshake.client_version
        self._origins.name_run_and_client(event, request, origin)

        if method == "tools/call":
            event.tool = text(params.name)
            payload.arguments = None if request.unread else params.arguments or _NO_ARGUMENTS
            if tool := self._catalog.tools.get(event.tool or ""):
                payload.input_schema = tool.input_schema
        else:
            self._name_target(request, event, payload)
        if type(params.request_state) is str:
            payload.credentials += (params.request_state,)
        if arrival.call:
            _join_call(event, arrival.call)
        return Exchange(request, context, origin, now, arrival.size, key, event, payload, capabilities, arrival.call)

    def _name_target(self, request: Request, event: Event, payload: Payload) -> None:
        """Names the task, prompt or resource that a request is about."""
        params = request.params
        if request.method in TASK_METHODS and (task_id := text(params.task_id)):
            event.task_ref = ref_of(task_id)
            event.correlated = False
            payload.credentials += (task_id,)
            return
        if request.method == "completion/complete" and type(params.ref) is dict:
            event.prompt = text(params.ref.get("name"))
            event.resource = text(params.ref.get("uri"))
        else:
            event.prompt = text(params.name) if request.method == "prompts/get" else None
            event.resource = text(params.uri)
        if event.resource:
            payload.listed_resource = self._catalog.listed_resource(event.resource)


def _join_call(event: Event, call: Call) -> None:
    first = call.first_event
    if event.trace_id != first.trace_id:
        event.exchange_trace_id = event.trace_id
    event.trace_id = first.trace_id
    event.call_id = call.id
    event.tool = first.tool
    event.task_ref = first.task_ref
    event.run_id = event.run_id or first.run_id
    event.correlated = first.correlated


def release_body(exchange: Exchange) -> None:
    """Lets go of the request's body, which the views into it keep alive."""
    request = exchange.request
    params = Params(name=text(request.params.name), task_id=text(request.params.task_id))
    exchange.request = Request(request.method, request.id.copy(), ABSENT, params, NO_META, request.unread)
    exchange.payload.arguments = None
