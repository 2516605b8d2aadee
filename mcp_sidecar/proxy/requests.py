"""Reads what a client sent. What cannot be read for sure becomes a request marked `unread`, so it leaves an event."""

from typing import Final

from msgspec import Raw

from mcp_sidecar.net.http_message import Headers
from mcp_sidecar.protocol import lenient_json
from mcp_sidecar.protocol.ambiguity import is_ambiguous
from mcp_sidecar.protocol.bodies import Body, request_in
from mcp_sidecar.protocol.messages import Request, as_request, read_items, read_members, read_messages
from mcp_sidecar.protocol.mirrored import message_from_headers
from mcp_sidecar.protocol.slack import has_no_room_for_more
from mcp_sidecar.protocol.views import ABSENT, NO_META, Message, Params

# With these reasons we have read the start of the body as the server will, so what it names is likely right.
_ONLY_THE_START: Final = frozenset({"too_large", "not_buffered", "too_complex"})
_UNKNOWN_ID: Final = Raw(b"null")


class Sent:
    """What a client sent in one HTTP request or one stdio line."""

    def __init__(
        self, requests: list[Request], answers: list[Message], body: Body | None = None, unread: str | None = None
    ) -> None:
        self.requests = requests  # notifications too
        self.answers = answers
        self.body = body  # set if it was read for sure, and is the bytes on the wire
        self.unread = unread  # why it could not be read for sure

    @property
    def is_unknown(self) -> bool:
        """Whether even the method is unknown, in which case no answer can tell us how it ended."""
        return self.unread is not None and not self.requests[0].method


def messages_in(body: Body, doubt: str | None = None) -> Sent:
    """`body` has messages. `doubt` is the transport's reason, if any, to think that the server reads it differently."""
    requests = []
    answers = []
    for message in body.messages:
        if request := request_in(body, message):
            requests.append(request)
        else:
            answers.append(message)
    if doubt is None and not _has_other_reading(body, requests):
        return Sent(requests, answers, body)
    why = doubt or "ambiguous"
    return Sent([_marked(request, why) for request in requests] or [_unknown(why)], [], None, why)


def _has_other_reading(body: Body, requests: list[Request]) -> bool:
    if body.is_batch:
        items = read_items(Raw(body.source))
        # A member that is no message to us may be one to the server.
        return len(items) != len(body.messages) or any(map(is_ambiguous, items))
    if requests and not body.restoring and has_no_room_for_more(body.source, body.messages[0], requests[0]):
        return False
    return is_ambiguous(body.source)


def unread(why: str, start: bytes, headers: Headers) -> Sent:
    """What can be told of a message from its first bytes and its headers."""
    messages = read_messages(lenient_json.completed(start))[1]
    message = messages[0] if messages and messages[0].method else None
    if not (message and message.id and "name" in read_members(message.params)):
        message = message_from_headers(headers, message.id if message else ABSENT) or message
    request = as_request(message) if message else None
    if request is None:
        return Sent([_unknown(why)], [], None, why)
    if not request.id and not request.method.startswith("notifications/"):
        request.id = _UNKNOWN_ID  # it may come later in the body
    return Sent([_marked(request, why)], [], None, why)


def _marked(request: Request, why: str) -> Request:
    """A name that the server may not have read is left out, since it would put the call on another tool's record."""
    params = Params(name=request.params.name, uri=request.params.uri) if why in _ONLY_THE_START else Params()
    return Request(request.method, request.id, ABSENT, params, request.meta, why)


def _unknown(why: str) -> Request:
    return Request("", ABSENT, ABSENT, Params(), NO_META, why)
