"""Requests and replies within the sidecar's limits that are made to take long to observe."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from benchmarks.messages import records

_CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search",%b}}'
_SMALL_CALL = _CALL % b'"arguments":{}'
_RESULT = b'{"jsonrpc":"2.0","id":1,"result":{%b}}'
_SMALL_RESULT = _RESULT % b'"content":[]'
_MIB = 1 << 20


@dataclass(frozen=True)
class Input:
    request: bytes = _SMALL_CALL
    reply: bytes = _SMALL_RESULT
    headers: dict[str, str] = field(default_factory=dict)
    reply_type: str = "application/json"
    copies: int = 1  # sent at once, each on a connection of its own


def _array(item: bytes, size: int) -> bytes:
    return b"[%b0]" % ((item + b",") * (size // (len(item) + 1)))


def _text(size: int) -> bytes:
    return b'"%b"' % (b"x" * size)


def _arguments(value: bytes) -> bytes:
    return _CALL % (b'"arguments":{"value":%b}' % value)


def _batch_of_secrets() -> Input:
    def call(number: int) -> dict[str, object]:
        arguments = {f"sk-{number:08d}{name:040d}_password": "hunter2" for name in range(64)}
        params = {"name": "search", "arguments": arguments}
        return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}

    answers = [{"jsonrpc": "2.0", "id": number, "result": {"content": []}} for number in range(1000)]
    return Input(msgspec.json.encode(list(map(call, range(1000)))), msgspec.json.encode(answers))


def _tool_list() -> Input:
    schema = {
        "type": "object",
        "properties": {f"field{n}": {"type": "string", "description": "A field."} for n in range(8)},
    }
    tools = [{"name": f"tool{n}", "description": "Finds things. " * 20, "inputSchema": schema} for n in range(3000)]
    request = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}'
    return Input(request, _RESULT % (b'"tools":%b' % msgspec.json.encode(tools)))


def _gzipped(body: bytes) -> Input:
    return Input(gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})


def _events(event: bytes, size: int) -> Input:
    stream = event * (size // len(event)) + b"data: %b\n\n" % _SMALL_RESULT
    return Input(reply=stream, reply_type="text/event-stream")


def inputs(size: int) -> dict[str, Callable[[], Input]]:
    """`size` is that of the largest messages. Others are just below the size at which the sidecar would read less."""
    repaired = min(size, 2 * _MIB - 200)
    dense = min(size, 2_700_000)
    progress = b'data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1}}\n\n'
    return {
        "1,000 calls with 64 secret-like names each": _batch_of_secrets,
        "A list of 3,000 tools": _tool_list,
        "Arguments: one text": lambda: Input(_arguments(_text(size))),
        "Arguments: records": lambda: Input(_arguments(msgspec.json.encode(records(size)))),
        "Arguments: nested empty lists": lambda: Input(_arguments(_array(b"[[[[[]]]]]", size))),
        "Arguments: nested empty lists, 8 at once": lambda: Input(
            _arguments(_array(b"[[[[[]]]]]", size // 8)), copies=8
        ),
        "Arguments: 60 KB of lists, 100 at once": lambda: Input(_arguments(_array(b"[[]]", 60_000)), copies=100),
        "Arguments: 60 KB nested deep, 100 at once": lambda: Input(
            _arguments(b'{"":' * 12_000 + b"0" + b"}" * 12_000), copies=100
        ),
        "Arguments: compressed": lambda: _gzipped(_arguments(msgspec.json.encode(list(range(size // 9))))),
        "Arguments: NaN": lambda: Input(_arguments(_array(b"NaN", repaired))),
        "Arguments: nested deep": lambda: Input(_arguments(b'{"":' * (repaired // 5) + b"0" + b"}" * (repaired // 5))),
        "Other params: one text": lambda: Input(_CALL % (b'"cursor":%b' % _text(size))),
        "Other params: lists, read": lambda: Input(_CALL % (b'"_meta":{"baggage":%b}' % _array(b"[[]]", dense))),
        "Other params: lists, unread": lambda: Input(_CALL % (b'"cursor":%b' % _array(b"[[[[[]]]]]", size))),
        "A batch of lists": lambda: Input(b"[%b]" % _arguments(_array(b"[[]]", dense))),
        "A tool's name": lambda: Input(_SMALL_CALL.replace(b'"search"', _text(size))),
        "A request's id": lambda: Input(_SMALL_CALL.replace(b'"id":1', b'"id":%b' % _text(size))),
        "Result: one text": lambda: Input(reply=_RESULT % (b'"content":[{"type":"text","text":%b}]' % _text(size))),
        "Result: nested empty lists": lambda: Input(
            reply=_RESULT % (b'"structuredContent":%b' % _array(b"[[[[[]]]]]", size))
        ),
        "Result: many blocks": lambda: Input(reply=_RESULT % (b'"content":%b' % _array(b"{}", dense))),
        "Error: one text": lambda: Input(
            reply=b'{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":%b}}' % _text(size)
        ),
        "Stream: notifications": lambda: _events(progress, size // 4),
        "Stream: one-byte events": lambda: _events(b"data:1\n\n", size // 16),
    }
