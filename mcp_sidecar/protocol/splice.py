"""Edits a message by replacing bytes in place, so that everything else arrives exactly as it was sent."""

import ctypes
from typing import Final

import msgspec
from msgspec import Raw

from mcp_sidecar.protocol.messages import Request, read_members
from mcp_sidecar.protocol.views import NO_META, NO_PARAMS

# Replace the bytes from the first offset up to the second.
Edit = tuple[int, int, bytes | memoryview]

_get_buffer: Final = ctypes.pythonapi["PyObject_GetBuffer"]
_get_buffer.argtypes = (ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_release_buffer: Final = ctypes.pythonapi["PyBuffer_Release"]
_release_buffer.restype = None
# Room for a Py_buffer, whose first member is the address of the data. Only the event loop uses it.
_buffer: Final = (ctypes.c_void_p * 16)()
_buffer_address: Final = ctypes.c_void_p(ctypes.addressof(_buffer))


def _address(data: bytes | Raw) -> int:
    _get_buffer(data, _buffer_address, 0)
    address = _buffer[0] or 0
    _release_buffer(_buffer_address)
    return address


# In CPython an id is an address, and the data of a bytes object follows its header.
_SAMPLE: Final = b"any"
_BYTES_HEADER: Final = _address(_SAMPLE) - id(_SAMPLE)


def offset_of(value: Raw, source: bytes) -> int | None:
    """Where a view starts in its source. Searching for its bytes would find decoys; its address cannot."""
    offset = _address(value) - id(source) - _BYTES_HEADER
    return offset if 0 <= offset <= len(source) - len(value) else None


def replacing(value: Raw, source: bytes, replacement: bytes) -> list[Edit]:
    offset = offset_of(value, source) if value else None
    return [] if offset is None else [(offset, offset + len(value), replacement)]


def _prepending(members: bytes, target: Raw, source: bytes) -> list[Edit]:
    offset = offset_of(target, source) if target else None
    if offset is None or source[offset] != ord("{"):
        return []
    is_empty = source.find(b'"', offset, offset + len(target)) < 0
    return [(offset + 1, offset + 1, members if is_empty else members + b",")]


def trace_context_edits(
    request: Request, source: bytes, traceparent: str, tracestate: str | None, baggage: str | None
) -> list[Edit]:
    """Sets `traceparent` in `params._meta`, and the other two where they are absent. Never creates `params`."""
    meta = request.meta
    value = b'"%b"' % traceparent.encode()
    edits = replacing(meta.traceparent, source, value) if meta.traceparent else []
    members = [] if meta.traceparent else [b'"traceparent":' + value]
    # A member that is null is there all the same, and a second one would be a duplicate key.
    if tracestate and meta.tracestate is None and "tracestate" not in read_members(request.params.meta):
        members.append(b'"tracestate":' + msgspec.json.encode(tracestate))
    if baggage and meta.baggage is None and "baggage" not in read_members(request.params.meta):
        members.append(b'"baggage":' + msgspec.json.encode(baggage))
    if not members or request.params is NO_PARAMS:
        return edits
    if not request.params.meta:
        return _prepending(b'"_meta":{%b}' % b",".join(members), request.raw_params, source)
    if meta is NO_META:
        return []
    return _prepending(b",".join(members), request.params.meta, source) + edits


def spliced(body: bytes, edits: list[Edit]) -> bytes:
    if not edits:
        return body
    view = memoryview(body)
    position = 0
    parts: list[bytes | memoryview] = []
    for start, end, replacement in sorted(edits):
        parts += (view[position:start], replacement)
        position = end
    parts.append(view[position:])
    return b"".join(parts)
