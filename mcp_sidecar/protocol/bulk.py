"""Finds the large values of a message in one pass over its bytes.

Reading a message view by view passes over its deepest values once for each level. So a large message is shortened
first, by taking out the values that no verdict reads whole.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from mcp_sidecar.protocol.views import ABSENT

KEPT_TEXT = 32768  # of a content block's text; smaller values are left in place
_BLOCKS_SEARCHED = 64
_LONGEST_ESCAPE = len(rb"\ud83d\ude00")
PLACEHOLDER = b'"(too large to be read)"'


class _Block(Struct, gc=False):
    text: Raw = ABSENT
    data: Raw = ABSENT
    resource: Raw = ABSENT


# An array read as a Struct: items past the last field are skipped, and never built.
_FirstBlocks: Any = msgspec.defstruct(
    "_FirstBlocks", [(f"block{index}", _Block | None, None) for index in range(_BLOCKS_SEARCHED)], array_like=True
)


class _ToolResult(Struct, rename="camel"):
    content: _FirstBlocks | None = None
    structured_content: Raw = ABSENT


class _Result(_ToolResult, rename="camel"):
    result: _ToolResult | None = None  # of a task
    contents: Raw = ABSENT  # of a resource
    messages: Raw = ABSENT  # of a prompt


class _Params(Struct):
    arguments: Raw = ABSENT
    data: Raw = ABSENT  # of a log notification


class _Outline(Struct):
    params: _Params | None = None
    result: _Result | None = None


_decode_outline = msgspec.json.Decoder(_Outline).decode


class Bulk(Struct, gc=False):
    """A large value, and the JSON that takes its place."""

    value: Raw
    replacement: bytes = PLACEHOLDER
    is_arguments: bool = False
    is_tool_output: bool = False


def large_values(message: bytes) -> list[Bulk] | None:
    """None for what is not strict JSON."""
    try:
        outline = _decode_outline(message)
    except msgspec.ValidationError:  # a batch, or a member of an unusual type
        return []
    except (ValueError, RecursionError):
        return None
    found: list[Bulk] = []
    if params := outline.params:
        found += (Bulk(params.arguments, is_arguments=True), Bulk(params.data))
    if result := outline.result:
        found += (Bulk(result.contents), Bulk(result.messages), *_tool_output(result))
        if result.result:
            found += _tool_output(result.result)
    return [bulk for bulk in found if len(bulk.value) > KEPT_TEXT]


def _tool_output(result: _ToolResult) -> Iterator[Bulk]:
    yield Bulk(result.structured_content, is_tool_output=True)
    for block in filter(None, msgspec.structs.astuple(result.content) if result.content else ()):
        if len(block.text) > KEPT_TEXT:
            yield Bulk(block.text, _start_of_string(block.text), is_tool_output=True)
        yield Bulk(block.data, is_tool_output=True)
        yield Bulk(block.resource, is_tool_output=True)


def _start_of_string(value: Raw) -> bytes:
    """Steps back from the cut until it splits no escape and no character."""
    start = bytes(memoryview(value)[:KEPT_TEXT])
    for length in range(KEPT_TEXT - 1, KEPT_TEXT - 1 - _LONGEST_ESCAPE, -1):
        candidate = start[:length] + b'"'
        try:
            msgspec.json.decode(candidate, type=str)
        except ValueError:
            continue
        return candidate
    return PLACEHOLDER
