"""Edits a message by replacing bytes in place, so that everything else arrives exactly as it was sent."""

import ctypes
from typing import Any, Final

import msgspec
from msgspec import Raw

from mcp_sidecar.protocol.messages import Request, read_members
from mcp_sidecar.protocol.views import NO_META, NO_PARAMS

# Replace the bytes from the first offset up to the second.
Edit = tuple[int, int, bytes | memoryview]

# Part of the stable ABI. Unlike PyObject_GetBuffer it leaves nothing to release, and each call through ctypes is dear.
_find_buffer: Final = ctypes.pythonapi["PyObject_AsReadBuffer"]
# Its arguments are made once. Only the event loop uses them.
_subject: Final[Any] = ctypes.py_object(None)
_found: Final = ctypes.c_size_t()
_found_pointer: Final = ctypes.byref(_found)
_size_pointer: Final = ctypes.byref(ctypes.c_ssize_t())
_SAMPLE: Final = b"any"
_COPIED_FREELY: Final = 4096


def _address(data: bytes | Raw) -> int:
    _subject.value = data
    _find_buffer(_subject, _found_pointer, _size_pointer)
    _subject.value = _SAMPLE  # or it would keep a large body alive
    return _found.value


# In CPython an id is an address, and the data of a bytes object follows its header.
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
    is_empty = source[offset + 1] != ord('"') and source.find(b'"', offset, offset + len(target)) < 0
    return [(offset + 1, offset + 1, members if is_empty else members + b",")]


def trace_context_edits(
    request: Request, source: bytes, traceparent: str, tracestate: str | None, baggage: str | None
) -> list[Edit]:
    """Sets `traceparent` in `params._meta`, and the other two where they are absent. Never creates `params`."""
    meta = request.meta
    value = b'"%b"' % traceparent.encode()
    raw_meta = request.params.meta
    edits = []
    members = []
    if existing := meta.traceparent:
        edits = replacing(existing, source, value)
    else:
        members.append(b'"traceparent":' + value)
    # A member that is null is there all the same, and a second one would be a duplicate key.
    if tracestate and meta.tracestate is None and "tracestate" not in read_members(raw_meta):
        members.append(b'"tracestate":' + msgspec.json.encode(tracestate))
    if baggage and meta.baggage is None and "baggage" not in read_members(raw_meta):
        members.append(b'"baggage":' + msgspec.json.encode(baggage))
    if not members or request.params is NO_PARAMS:
        return edits
    if not raw_meta:
        return _prepending(b'"_meta":{%b}' % b",".join(members), request.raw_params, source)
    if meta is NO_META:
        return []
    return _prepending(b",".join(members), raw_meta, source) + edits


def spliced(body: bytes, edits: list[Edit]) -> bytes:
    if not edits:
        return body
    if len(edits) == 1 and len(body) <= _COPIED_FREELY:
        start, end, replacement = edits[0]
        return b"%b%b%b" % (body[:start], bytes(replacement), body[end:])
    view = memoryview(body)
    position = 0
    parts: list[bytes | memoryview] = []
    for start, end, replacement in sorted(edits):
        parts += (view[position:start], replacement)
        position = end
    parts.append(view[position:])
    return b"".join(parts)
