"""Reads an HTTP body, an SSE event or a stdio line once, with a bounded amount of work, and edits it."""

import random
from typing import Final

from msgspec import Raw
from msgspec.structs import asdict

from mcp_sidecar.protocol.bulk import Bulk, large_values
from mcp_sidecar.protocol.messages import Request, as_request, read_items, read_messages
from mcp_sidecar.protocol.splice import Edit, offset_of, spliced
from mcp_sidecar.protocol.views import ABSENT, NO_PARAMS, Message, ShortenedMessage

LARGE: Final = 65536  # above this, a message is shortened before it is read
# What is left after that is passed over several times, so its work is limited. Work is counted in bytes of plain text.
# Punctuation, digits, escapes and white space take a parser several times as long.
_MOST_WORK: Final = 24 << 20
_MARK_WORK: Final = 7
_MOST_LEFT: Final = 12 << 20
_NOT_MARKS: Final = bytes(set(range(256)) - set(b'[]{},:"\\ \t\r\n0123456789'))
_MOST_REPAIRED: Final = 2 << 20
_MOST_BRACKETS: Final = 16_000_000
_SAMPLE_STEP: Final = 251


class Body:
    def __init__(
        self,
        messages: list[Message],
        data: bytes,
        source: bytes,
        restoring: tuple[Edit, ...] = (),
        arguments: Raw = ABSENT,
        is_too_complex: bool = False,
    ) -> None:
        self.messages = messages
        self.data = data  # the bytes as they were sent, less the large values
        self.source = source  # what the messages are views of: `data`, or a repaired copy of the same length
        self.restoring = restoring  # the edits that put the large values back
        self.arguments = arguments  # if they were taken out
        self.is_too_complex = is_too_complex  # so it was not read

    @property
    def is_batch(self) -> bool:
        return self.source[:1] != b"{" and self.source.lstrip()[:1] == b"["


def read_body(data: bytes, *, keeps_results: bool = False, is_bounded: bool = True) -> Body:
    """With `keeps_results`, a message of up to 2 MiB is not shortened."""
    if len(data) <= LARGE or (keeps_results and len(data) <= _MOST_REPAIRED):
        source, messages = read_messages(data)
        return Body(messages, data, source)
    if is_bounded and _has_too_many_brackets(data):
        return Body([], data, data, is_too_complex=True)
    if (found := large_values(data)) is not None:
        return _shortened(data, data, found, is_bounded)
    if is_bounded and len(data) > _MOST_REPAIRED:
        return Body([], data, data, is_too_complex=True)
    source, messages = read_messages(data)
    if len(messages) == 1 and (found := large_values(source)):
        return _shortened(data, source, found, is_bounded)
    return Body(messages, data, source)


def _has_too_many_brackets(data: bytes) -> bool:
    """Even one pass over these takes too long. Counting them all would too, so a sample is taken at a random offset."""
    if len(data) <= _MOST_BRACKETS:
        return False
    sample = data[random.randrange(_SAMPLE_STEP) :: _SAMPLE_STEP]
    return sum(map(sample.count, b"[]{}")) * _SAMPLE_STEP > _MOST_BRACKETS


def _is_affordable(data: bytes) -> bool:
    if len(data) * (1 + _MARK_WORK) <= _MOST_WORK:
        return True
    return len(data) <= _MOST_LEFT and len(data) + _MARK_WORK * len(data.translate(None, _NOT_MARKS)) <= _MOST_WORK


def _shortened(data: bytes, source: bytes, found: list[Bulk], is_bounded: bool) -> Body:
    cuts: list[Edit] = []
    restoring: list[Edit] = []
    arguments = ABSENT
    removed = removed_output = 0
    for start, bulk in sorted([(offset_of(bulk.value, source) or 0, bulk) for bulk in found], key=lambda at: at[0]):
        end = start + len(bulk.value)
        saved = len(bulk.value) - len(bulk.replacement)
        cuts.append((start, end, bulk.replacement))
        restoring.append((start - removed, start - removed + len(bulk.replacement), memoryview(data)[start:end]))
        removed += saved
        if bulk.is_tool_output:
            removed_output += saved
        if bulk.is_arguments:
            arguments = bulk.value
    short = spliced(data, cuts)
    if is_bounded and not _is_affordable(short):
        return Body([], data, data, is_too_complex=True)
    short_source, messages = read_messages(
        short if source is data else spliced(source, cuts), repairs=len(short) <= _MOST_REPAIRED or not is_bounded
    )
    if removed_output and messages:
        reply = messages[0]
        messages = [ShortenedMessage(**asdict(reply), omitted_bytes=removed_output)]
    return Body(
        messages, short, short_source, tuple(restoring), arguments, not messages and len(short) > _MOST_REPAIRED
    )


def request_in(body: Body, message: Message) -> Request | None:
    """The message as a request with all its arguments, or None if it is an answer."""
    request = as_request(message)
    if request and body.arguments and request.params is not NO_PARAMS:
        request.params.arguments = body.arguments
    return request


def edited(body: Body, edits: list[Edit]) -> bytes:
    """The bytes as they were sent, with edits whose offsets are those of `body.source`."""
    return spliced(body.data, [*edits, *body.restoring] if body.restoring else edits)


def batch_members(body: Body) -> list[Body]:
    """Each message of a batch, as its sender spelled it."""
    members = []
    for item in read_items(Raw(body.source)):
        start = offset_of(item, body.source) or 0
        member = read_body(body.data[start : start + len(item)], is_bounded=False)
        if len(member.messages) == 1 and not member.is_batch:
            members.append(member)
    return members
