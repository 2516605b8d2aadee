"""The HTTP headers in which 2026-07-28 mirrors fields of the body."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from mcp_sidecar.protocol.messages import Request, read_value
from mcp_sidecar.protocol.views import Message

_ENCODED = re.compile(rb"=\?base64\?(.*)\?=")
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_MAX_DEPTH = 16


def decoded(value: bytes) -> str | None:
    """A header's value, or None if it is malformed."""
    value = value.strip(b" \t")
    try:
        encoded = _ENCODED.fullmatch(value)
        return base64.b64decode(encoded[1], validate=True).decode() if encoded else value.decode("ascii")
    except ValueError:
        return None


def message_from_headers(headers: dict[bytes, bytes], raw_id: Raw) -> Message | None:
    """Stands in for a body that could not be read. Otherwise only the body is trusted."""
    method = decoded(headers.get(b"mcp-method", b""))
    if not method:
        return None
    params = {_NAMED_BY[method]: decoded(headers.get(b"mcp-name", b"")) or None} if method in _NAMED_BY else {}
    return Message(raw_id, method, Raw(msgspec.json.encode(params)))


def mismatch(request: Request, headers: dict[bytes, bytes], input_schema: dict[str, Any] | None) -> str | None:
    """The first header that is missing or disagrees with the body, for when we are the server."""
    expected: list[tuple[str, object]] = [
        ("MCP-Protocol-Version", request.meta.version),
        ("Mcp-Method", request.method),
    ]
    if request.method in _NAMED_BY:
        expected.append(("Mcp-Name", getattr(request.params, _NAMED_BY[request.method])))
    elif request.method in ("tasks/get", "tasks/update", "tasks/cancel") and request.params.task_id is not None:
        expected.append(("Mcp-Name", request.params.task_id))
    if input_schema and request.method == "tools/call" and (paths := list(_mirrored_paths(input_schema, ()))):
        arguments = read_value(request.params.arguments)
        expected += ((f"Mcp-Param-{name}", _at(arguments, path)) for name, path in paths)
    return next((name for name, value in expected if not _agrees(headers.get(name.lower().encode()), value)), None)


def _mirrored_paths(schema: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    properties = schema.get("properties")
    for name, inner in properties.items() if type(properties) is dict and len(path) < _MAX_DEPTH else ():
        if type(inner) is dict:
            if type(inner.get("x-mcp-header")) is str:
                yield inner["x-mcp-header"], (*path, name)
            if "properties" in inner:
                yield from _mirrored_paths(inner, (*path, name))


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name) if type(value) is dict else None
    return value


def _agrees(header: bytes | None, value: object) -> bool:
    if header is None or value is None:
        return header is None and type(value) not in (str, int, float, bool)
    given = decoded(header)
    if type(value) is str or given is None:
        return given == value
    parsed = read_value(Raw(given))
    return bool(parsed == value and (type(parsed) is bool) == (type(value) is bool))
