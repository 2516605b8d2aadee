"""Reads what servers answer: results, errors and tasks, in every revision."""

from typing import Final

import msgspec
from msgspec import Raw

from mcp_sidecar.protocol.messages import read_items, read_members, read_value, reader, text
from mcp_sidecar.protocol.views import (
    ABSENT,
    Block,
    Error,
    Greeting,
    Listing,
    Message,
    Result,
    Task,
)

TERMINAL_TASK_STATES: Final = frozenset({"completed", "failed", "cancelled"})
_MAX_BLOCKS: Final = 32
_SMALL_CONTENT: Final = 65536
_COPIED_FREELY: Final = 4096
_MAY_BE_UNFINISHED: Final = b"\\u0123456789abcdefABCDEF" + bytes(range(128, 256))


read_result: Final = reader(Result, Result())
read_listing: Final = reader(Listing, Listing())
read_greeting: Final = reader(Greeting, Greeting())
read_task: Final = reader(Task, Task())
read_error: Final = reader(Error, Error())
_read_block: Final = reader(Block, Block())
_decode_blocks: Final = msgspec.json.Decoder(list[Block]).decode


def error_in(message: Message | Task) -> Error | None:
    # JSON-RPC 1.0 habits live on: `"error": null` beside a result.
    return read_error(message.error) if message.error and bytes(message.error) != b"null" else None


def content_blocks(result: Result) -> list[Block]:
    if len(result.content) <= _SMALL_CONTENT:
        try:  # in one pass, unless something in it is odd
            return _decode_blocks(result.content)[:_MAX_BLOCKS]
        except (ValueError, RecursionError):
            pass
    return [_read_block(item) for item in read_items(result.content)[:_MAX_BLOCKS]]


def content_types(blocks: list[Block]) -> tuple[str, ...] | None:
    return tuple([block.type for block in blocks if type(block.type) is str]) or None


def result_bytes(result: Result) -> int:
    """The size of what can enter the model's context, as JSON."""
    return len(result.content) + len(result.structured_content)


def first_text(blocks: list[Block]) -> str | None:
    return next((text(read_value(block.text)) for block in blocks if block.type == "text"), None)


def raw_start(raw: Raw, size: int) -> bytes:
    return bytes(raw)[:size] if len(raw) <= _COPIED_FREELY else memoryview(raw)[:size].tobytes()


def text_start(raw: Raw, size: int) -> str:
    """The text in about the first `size` bytes of a JSON string. Any other value is given as its JSON."""
    start = raw_start(raw, size)
    if not start.startswith(b'"'):
        return "" if start == b"null" else start.decode(errors="replace")
    if len(raw) > size:
        # The cut may fall inside an escape or a character, so it moves back to a place where neither can be open.
        start = start.rstrip(_MAY_BE_UNFINISHED) + b'"'
    return text(read_value(Raw(start))) or ""


def challenge_in(result: Result) -> str | None:
    """A server may put `WWW-Authenticate` in a result, as one string or a list, to make the client sign in."""
    challenge = read_value(read_members(result.meta).get("mcp/www_authenticate", ABSENT))
    return text(challenge) or ", ".join(strings(challenge) or ()) or None


def task_in(result: Result, raw: Raw) -> Task | None:
    """The task that a `tools/call` was answered with, if any."""
    if result.result_type != "task" and (not result.task or result.content):
        return None
    task = read_task(result.task or raw)
    return task if type(task.task_id) is str else None


def input_methods(input_requests: Raw) -> dict[str, str]:
    """By key, the method of each request for input."""
    return {
        key: text(read_value(read_members(request).get("method", ABSENT))) or ""
        for key, request in read_members(input_requests).items()
    }


def supported_versions(error: Error) -> tuple[str, ...] | None:
    return strings(read_value(read_members(error.data).get("supported", ABSENT)))


def strings(value: object) -> tuple[str, ...] | None:
    return tuple(item for item in value[:_MAX_BLOCKS] if type(item) is str) or None if type(value) is list else None
