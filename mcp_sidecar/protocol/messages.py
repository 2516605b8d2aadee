"""Peeks at JSON-RPC without building it. Whatever is large stays `Raw`: a view of the bytes on the wire.

Fields are `Any` or `Raw`, so that a member of the wrong type hides nothing else. An absent `Raw` is empty, so false.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from mcp_sidecar.protocol import odd_json

ABSENT = Raw()
MAX_BATCH = 1000
_UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_MCP = "io.modelcontextprotocol/"

View = TypeVar("View")


class Message(Struct, gc=False):
    id: Raw = ABSENT
    method: Any = None
    params: Raw = ABSENT
    result: Raw = ABSENT
    error: Raw = ABSENT


class Meta(Struct, gc=False):
    traceparent: Raw = ABSENT
    tracestate: Any = None
    baggage: Any = None
    progress_token: Raw = field(default=ABSENT, name="progressToken")
    version: Any = field(default=None, name=_MCP + "protocolVersion")
    client_info: Raw = field(default=ABSENT, name=_MCP + "clientInfo")
    capabilities: Raw = field(default=ABSENT, name=_MCP + "clientCapabilities")
    server_info: Raw = field(default=ABSENT, name=_MCP + "serverInfo")
    log_level: Any = field(default=None, name=_MCP + "logLevel")
    related_task: Any = field(default=None, name=_MCP + "related-task")
    subscription_id: Raw = field(default=ABSENT, name=_MCP + "subscriptionId")


class Params(Struct, gc=False, rename="camel"):
    meta: Raw = field(default=ABSENT, name="_meta")
    name: Any = None
    arguments: Raw = ABSENT
    uri: Any = None
    task_id: Any = None
    task: Raw = ABSENT
    request_state: Any = None
    input_responses: Raw = ABSENT
    request_id: Raw = ABSENT
    progress_token: Raw = ABSENT
    cursor: Any = None
    ref: Any = None
    include_context: Any = None
    protocol_version: Any = None
    client_info: Raw = ABSENT
    capabilities: Raw = ABSENT


class Request(Struct, gc=False):
    """A request or a notification, from either side."""

    method: str
    id: Raw
    raw_params: Raw
    params: Params
    meta: Meta


def reader(kind: type[View], otherwise: View) -> Callable[[Raw], View]:
    """Reads a view of a value, or gives `otherwise` where the value is absent or of another type."""
    decode = msgspec.json.Decoder(kind, float_hook=float).decode  # the hook reads 1e999 as servers do

    def read(raw: Raw) -> View:
        if not raw:
            return otherwise
        try:
            return decode(raw)
        except _UNREADABLE:
            pass
        try:
            return decode(odd_json.readable_twin(bytes(raw)))
        except _UNREADABLE:
            return otherwise

    return read


NO_META, NO_PARAMS = Meta(), Params()
read_meta = reader(Meta, NO_META)
read_params = reader(Params, NO_PARAMS)
read_members = reader(dict[str, Raw], {})
read_items = reader(list[Raw], [])
read_value: Callable[[Raw], Any] = reader(Any, None)

_decode_body = msgspec.json.Decoder(Message | list[Raw], float_hook=float).decode
_read_message = reader(Message, Message())


def read_messages(body: bytes) -> tuple[bytes, list[Message]]:
    """The JSON-RPC messages in `body`, and the bytes that they are views of: `body`, or a twin of the same length."""
    try:
        found = _decode_body(body)
    except msgspec.ValidationError:
        return body, []
    except _UNREADABLE:
        if not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
            return body, []
        body = odd_json.flattened(odd_json.readable_twin(body))
        try:
            found = _decode_body(body)
        except _UNREADABLE:
            return body, []
    if isinstance(found, Message):
        return body, [found] if _is_json_rpc(found) else []
    return body, list(filter(_is_json_rpc, map(_read_message, found))) if len(found) <= MAX_BATCH else []


def _is_json_rpc(message: Message) -> bool:
    return type(message.method) is str or bool(message.id and (message.result or message.error)) or _is_error(message)


def _is_error(message: Message) -> bool:
    """An error may lack its id, but then only its shape tells it from any other JSON with an `error` member."""
    return "code" in read_members(message.error)


def as_request(message: Message) -> Request | None:
    if type(message.method) is not str:
        return None
    params = read_params(message.params)
    return Request(message.method, message.id, message.params, params, read_meta(params.meta))


def id_key(raw_id: Raw) -> Hashable:
    """Equal for ids that JSON calls equal, however they are spelled. The number 1 is not the string "1"."""
    value = read_value(raw_id)
    return value if type(value) in (str, int, float) else bytes(raw_id)


def id_text(key: Hashable) -> str:
    return key.decode(errors="replace") if type(key) is bytes else str(key)


def text(value: object) -> str | None:
    return value if type(value) is str else None


def error_message(raw_id: Raw | None, code: int, message: str) -> bytes:
    error = {"code": code, "message": message}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": raw_id or None, "error": error})
