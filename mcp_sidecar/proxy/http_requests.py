"""Reads the body of an HTTP request, and tells MCP from the server's other traffic, such as OAuth."""

import asyncio
import functools
import re
from typing import Final
from urllib.parse import unquote_to_bytes

from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.http_message import HttpRequest
from mcp_sidecar.protocol.ambiguity import is_ambiguous
from mcp_sidecar.protocol.bodies import LARGE, read_body
from mcp_sidecar.protocol.codings import Decoder, Undecodable
from mcp_sidecar.proxy.requests import Sent, messages_in, unread
from mcp_sidecar.settings import Settings

# A compressed body may grow by this factor, so that a few bytes on the wire cannot cause much work.
MAX_RATIO: Final = 100
_DECODED_ALLOWANCE: Final = 1 << 20  # it may always grow by this much, whatever its size
_DECODED_IN_PLACE: Final = 16384  # a larger body goes to a thread, where the libraries release the GIL

_CHARSET: Final = re.compile(rb"""charset([^;,]*)""")
_UTF8: Final = frozenset({b"utf-8", b"utf8"})
_ASCII_SUPERSETS: Final = _UTF8 | {b"us-ascii", b"iso-8859-1", b"latin1", b"windows-1252"}
# The start of a JSON object or array in UTF-8, UTF-16 or UTF-32, or nothing but what may come before one.
_JSON_START: Final = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]{0,4096}+[\s\0\xef\xbb\xbf\xfe\xff{\[]")
_USUAL_ENDPOINTS: Final = frozenset({b"mcp", b"sse", b"message", b"messages"})
_MCP_HEADERS: Final = frozenset({b"mcp-session-id", b"mcp-method", b"mcp-name"})


class RequestReader:
    def __init__(self, settings: Settings, budget: Budget) -> None:
        self._max_inspect = settings.max_inspect
        self._budget = budget
        self._endpoint = _normal_path(settings.upstream.path.encode()) if settings.upstream else b""

    async def decode(self, request: HttpRequest, data: bytes) -> bytes | None:
        """The body without its Content-Encoding, or None."""
        limit = min(self._max_inspect, self._budget.room(), _DECODED_ALLOWANCE + MAX_RATIO * len(data))
        try:
            decoder = Decoder(request.headers[b"content-encoding"])
            if len(data) <= _DECODED_IN_PLACE:
                return decoder.decode(data, limit)
            return await asyncio.to_thread(decoder.decode, data, limit)
        except Undecodable:
            return None

    def read(self, request: HttpRequest, data: bytes, decoded: bytes | None) -> Sent:
        """`data` is as much of the body as has arrived, and `decoded` is what `decode` made of it."""
        headers = request.headers
        if not data and request.is_complete and not (request.method == b"POST" and b"mcp-method" in headers):
            return Sent([], [])
        doubt = None
        text = data
        if b"content-encoding" in headers and decoded is not data:  # `identity` leaves it as it is
            # The messages will be views of the decoded bytes, so those count against the budget.
            if decoded is None or not self._budget.take(len(decoded), 0):
                return self._unread("undecodable" if request.is_complete else "not_buffered", request, data)
            request.held += len(decoded)
            text = decoded
            if _JSON_START.match(data):  # a server that ignores the header may find another message
                doubt = "ambiguous"
        if len(text) > self._max_inspect:
            return self._unread("too_large", request, text)
        if not request.is_complete:
            return self._unread("not_buffered", request, text)
        content_type = headers.get(b"content-type", b"")
        if content_type != b"application/json" and not _reads_as_utf8(content_type, text):
            doubt = "charset"
        body = read_body(text)
        if not body.messages:
            return self._unread(doubt or ("too_complex" if body.is_too_complex else "malformed"), request, text)
        sent = messages_in(body, doubt)
        if text is not data:
            sent.body = None
        return sent

    def _unread(self, why: str, request: HttpRequest, text: bytes) -> Sent:
        if self._is_at_endpoint(request) or _may_be_message(why, request, text):
            return unread(why, text, request.headers)
        return Sent([], [])

    def _is_at_endpoint(self, request: HttpRequest) -> bool:
        path = _normal_path(request.target)
        return (
            bool(path and path == self._endpoint)
            or path.rpartition(b"/")[2] in _USUAL_ENDPOINTS
            or not _MCP_HEADERS.isdisjoint(request.headers)
        )


def _may_be_message(why: str, request: HttpRequest, text: bytes) -> bool:
    """A server may serve MCP at any path, so a body counts unless it is surely something else."""
    if why == "charset" or b"content-encoding" in request.headers:
        return True
    if not _JSON_START.match(text):
        return b"json" in request.headers.get(b"content-type", b"").lower()
    # Strict JSON that is no message to us, with no key that another parser could take for `method`.
    return why != "malformed" or len(text) > LARGE or is_ambiguous(text)


def _normal_path(target: bytes) -> bytes:
    return unquote_to_bytes(target.partition(b"?")[0]).lower().rstrip(b"/")


def _reads_as_utf8(content_type: bytes, text: bytes) -> bool:
    charsets = _charsets(content_type)
    return charsets <= _UTF8 or (charsets <= _ASCII_SUPERSETS and text.isascii())


@functools.lru_cache(maxsize=16)
def _charsets(content_type: bytes) -> frozenset[bytes]:
    return frozenset(value.strip(b"= \t\"'") for value in _CHARSET.findall(content_type.lower()))
