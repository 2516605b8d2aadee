"""A quick proof that a request has no second reading: what we have read of it leaves no room for another member.

`ambiguity` decides for the requests that fail this test.
"""

from typing import Final

from msgspec import Raw

from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.protocol.views import Message

# The shortest members that could change what is run.
_SHORTEST_IN_MESSAGE: Final = len('"method":0,')
_SHORTEST_IN_PARAMS: Final = len('"uri":0,')
_PUNCTUATION: Final = len('"":,')


def has_no_room_for_more(source: bytes, message: Message, request: Request) -> bool:
    """`request` must have been read from `source` alone, with no value put back that was taken out."""
    in_message = (
        _raw_member("jsonrpc", message.jsonrpc)
        + _raw_member("id", request.id)
        + _text_member("method", request.method)
        + _raw_member("params", request.raw_params)
    )
    params = request.params
    in_params = (
        _text_member("name", params.name)
        + _raw_member("arguments", params.arguments)
        + _raw_member("_meta", params.meta)
    )
    if request.method != "tools/call":
        in_params += _text_member("uri", params.uri) + _text_member("taskId", params.task_id)
    return (
        _slack(len(source), in_message) < _SHORTEST_IN_MESSAGE
        and _slack(len(request.raw_params), in_params) < _SHORTEST_IN_PARAMS
    )


def _slack(object_size: int, members_size: int) -> int:
    """An object has two braces, and one comma fewer than members."""
    return object_size - members_size - 1


def _raw_member(key: str, value: Raw) -> int:
    size = len(value)
    return len(key) + _PUNCTUATION + size if size else 0


def _text_member(key: str, value: object) -> int:
    """The least that it can take, which is a byte a character."""
    return len(key) + _PUNCTUATION + len(value) + 2 if type(value) is str else 0
