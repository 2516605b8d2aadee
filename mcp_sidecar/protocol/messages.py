"""Peeks at JSON-RPC without building it. Whatever is large stays `Raw`: a view of the bytes on the wire."""

import re
from collections.abc import Callable, Hashable
from typing import Any, Final, TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from mcp_sidecar.protocol import lenient_json
from mcp_sidecar.protocol.json_limits import SMALL, Decode, field_by_field, with_value_limit
from mcp_sidecar.protocol.views import (
    NO_META,
    NO_PARAMS,
    Message,
    Meta,
    Params,
    ShortenedMessage,
)

MAX_BATCH: Final = 1000
_UNREADABLE: Final = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_ARRAY: Final = re.compile(rb"\s*+\[")

View = TypeVar("View")


class Request:
    """A request or a notification, from either side."""

    def __init__(
        self, method: str, id: Raw, raw_params: Raw, params: Params, meta: Meta, unread: str | None = None
    ) -> None:
        self.method = method
        self.id = id
        self.raw_params = raw_params
        self.params = params
        self.meta = meta
        self.unread = unread  # why we cannot be sure what the server will read; the method is then empty if unknown


def _decoder(kind: Any) -> Decode:
    return msgspec.json.Decoder(kind, float_hook=float).decode  # the hook reads 1e999 as servers do


def reader(kind: type[View], otherwise: View, with_limits: Decode | None = None) -> Callable[[Raw], View]:
    """Reads a view of a value, or gives `otherwise` where the value is absent, of another type or too large to build.

    `with_limits` decodes what is large or odd. A Struct needs none.
    """
    decode: Callable[[Raw], View] = _decoder(kind)
    decode_with_limits: Callable[[Raw | bytes], View] = with_limits or field_by_field(
        cast(type[Struct], kind), read_value
    )

    def read(raw: Raw) -> View:
        size = len(raw)
        if not size:
            return otherwise
        if size <= SMALL:
            try:
                return decode(raw)
            except _UNREADABLE:
                pass
        try:
            return decode_with_limits(raw)
        except msgspec.ValidationError:
            return otherwise
        except _UNREADABLE:
            pass
        try:
            return decode_with_limits(lenient_json.repaired(bytes(raw)))
        except _UNREADABLE:
            return otherwise

    return read


# Each of these builds some tens of megabytes at most.
_decode_items: Final = with_value_limit(_decoder(list[Raw]), b",", 200_000)
read_items: Final = reader(list[Raw], [], _decode_items)
read_members: Final = reader(dict[str, Raw], {}, with_value_limit(_decoder(dict[str, Raw]), b",", 200_000))
read_value: Final[Callable[[Raw], Any]] = reader(Any, None, with_value_limit(_decoder(Any), b",[{", 200_000))

read_meta: Final = reader(Meta, NO_META)
read_params: Final = reader(Params, NO_PARAMS)

_decode_body, _decode_message = _decoder(Message | list[Raw]), field_by_field(Message, read_value)
_read_message: Final = reader(Message, Message(), _decode_message)


def _decode_body_with_limits(body: bytes) -> Any:
    return (_decode_items if _ARRAY.match(body) else _decode_message)(body)


def read_messages(body: bytes, *, repairs: bool = True) -> tuple[bytes, list[Message]]:
    """The JSON-RPC messages in `body`, and the bytes that they are views of: `body`, or a repaired copy."""
    try:
        found = _decode_body(body) if len(body) <= SMALL else _decode_body_with_limits(body)
    except msgspec.ValidationError:
        return body, []
    except _UNREADABLE:
        if not repairs or not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
            return body, []
        body = lenient_json.flattened(lenient_json.repaired(body))
        try:
            found = _decode_body_with_limits(body)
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


def omitted_bytes(message: Message) -> int:
    """How much larger the tool output in a reply is than what its views show."""
    return message.omitted_bytes if type(message) is ShortenedMessage else 0


def is_stray_line(line: bytes, messages: list[Message]) -> bool:
    """Whether a line on a server's stdout, in which we found these messages, is something other than JSON-RPC.

    A line that we cannot read is not stray if it looks like JSON-RPC, since the client's parser may read it.
    """
    if messages or not (stripped := line.lstrip()):
        return False
    return not (stripped.startswith((b"{", b"[")) and b'"jsonrpc"' in line)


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
