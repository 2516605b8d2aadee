"""JSON that servers run but msgspec refuses, and JSON of which only the start is known.

Either is first made into valid JSON, with a bounded amount of work, and msgspec then reads it as usual.
"""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

REFUSED = (ValueError, RecursionError)  # msgspec's errors are ValueErrors

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
)
# Each pattern starts with its word, which is what lets the search skip ahead.
_NOT_FINITE = {
    re.compile(rb"%b(?<=[:,\[\s]%b)(?=\s{0,64}+[,\]}])" % (word, word)): b"0.0".ljust(len(word), b"0")
    for word in (b"NaN", b"Infinity", b"-Infinity")
}
STRING = rb'"(?:[^"\\]++|\\.)*+"'
_UP_TO_BRACKETS = re.compile(rb'(?:[^"\[\]{}]++|%b)*+(?:([\[{]++)|([\]}]++))' % STRING, re.DOTALL)
# A string may lack its end, and then stops before an escape that is cut short.
_TOKEN = re.compile(
    rb'(?P<opening>[\[{])|(?P<closing>[\]}])|(?P<literal>[^\s,:\[\]{}"]++)'
    rb'|"(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+(?:(?P<string>")|(?P<cut_string>))'
)
_COMMA = re.compile(rb"\s*+,")
_CLOSERS = {b"[": b"]", b"{": b"}"}

_MAX_DEPTH = 100
# Bounds the time that one body can hold the event loop.
_MAX_REPAIRS = 30_000
_KNOWN_START_BYTES = 8192
_LONGEST_NUMBER = 1000
_SLICE = 1 << 20  # as text, a body may be four times its size


_decode = msgspec.json.Decoder(float_hook=float).decode  # the hook reads 1e999 as servers do


def decode(data: bytes) -> Any:
    """Builds the whole value, however large. Raises one of `REFUSED`."""
    with contextlib.suppress(ValueError):
        return _decode(data)
    # Nothing points into this copy, so bytes that are not UTF-8 can become what servers make of them.
    data = _with_valid_text(data.decode(errors="replace").encode())
    with contextlib.suppress(ValueError):
        return _decode(data)
    return _decode(_with_finite_numbers(data))


def read_start(raw: Raw, size: int, most_tokens: int = 4096) -> tuple[Any, bool]:
    """The values that begin in the first `size` bytes, and whether those are all.

    A string that is cut short had `size` bytes before the cut. What is nested too deeply to build becomes a zero.
    """
    if len(raw) <= size:
        with contextlib.suppress(*REFUSED):
            return _decode(raw), True
    data = bytes(memoryview(raw)[: 2 * size])
    copy = bytearray(data)
    end = 0
    closers = b""
    for token, closers_after in _value_tokens(data, most_tokens):
        if token.start() >= size:
            break
        end = token.end()
        closers = closers_after
        if token.lastgroup == "literal" and end - token.start() >= _LONGEST_NUMBER:
            copy[token.start() : end] = b"1e999".ljust(end - token.start())
    start = bytes(copy[:end]) + closers
    is_whole = not closers and len(data) == len(raw)
    try:
        try:
            return decode(start), is_whole
        except RecursionError:
            return decode(flattened(start)), is_whole
    except REFUSED:
        return None, False


def completed(start: bytes) -> bytes:
    """The whole members at the start of a cut-off message and of its `params`, closed to make valid JSON."""
    start = start[:_KNOWN_START_BYTES]
    end = 0
    closers = b""
    for token, closers_after in _value_tokens(start, _KNOWN_START_BYTES):
        if len(closers_after) <= 2 and _COMMA.match(start, token.end()):
            end = token.end()
            closers = closers_after
    return start[:end] + closers


def _value_tokens(data: bytes, most_tokens: int) -> Iterator[tuple[re.Match[bytes], bytes]]:
    """Each token of the first value that is not a key, and what closes the value if it is cut after that token."""
    closers = b""
    expects_key = False
    for token in itertools.islice(_TOKEN.finditer(data), most_tokens):
        kind = token.lastgroup
        if kind == "opening":
            closers = _CLOSERS[token[0]] + closers
        elif kind == "closing":
            closers = closers[1:]
        elif expects_key:
            expects_key = False
            continue
        yield token, b'"' + closers if kind == "cut_string" else closers
        if kind == "cut_string" or (not closers and token[0] != _BYTE_ORDER_MARK):
            return
        expects_key = closers.startswith(b"}")


def repaired(body: bytes) -> bytes:
    """A copy with valid JSON for the odd parts. It has the same length, so its offsets hold in `body`."""
    return _with_finite_numbers(_with_valid_text(body))


def _with_valid_text(body: bytes) -> bytes:
    copy = b"   " + body[3:] if body.startswith(_BYTE_ORDER_MARK) else body
    if not copy.isascii():
        slices = (copy[start : start + _SLICE] for start in range(0, len(copy), _SLICE))
        texts = codecs.iterdecode(slices, "utf-8", "surrogateescape")
        copy = b"".join([text.encode(errors="replace") for text in texts])
    if b"\\ud" in copy or b"\\uD" in copy:
        # An escaped backslash starts no escape, so it hides behind a byte that UTF-8 does not have.
        copy = _LONE_SURROGATE.sub(rb"\\ufffd", copy.replace(b"\\\\", b"\xff\xff"), _MAX_REPAIRS)
        copy = copy.replace(b"\xff", b"\\")
    return copy


def _with_finite_numbers(body: bytes) -> bytes:
    for word, zero in _NOT_FINITE.items():
        body = word.sub(zero, body, _MAX_REPAIRS)
    return body


def flattened(body: bytes) -> bytes:
    """A copy of the same length in which whatever is nested too deeply has become a zero."""
    copy = bytearray(body)
    depth = position = too_deep_from = 0
    for _ in range(_MAX_REPAIRS):
        run = _UP_TO_BRACKETS.match(body, position)
        if run is None:
            break
        position = run.end()
        before = depth
        depth = depth + (len(run[1]) if run[1] else -len(run[2]))
        if before <= _MAX_DEPTH < depth:
            too_deep_from = position - (depth - _MAX_DEPTH)
        elif depth <= _MAX_DEPTH < before:
            end = position - (_MAX_DEPTH - depth)
            copy[too_deep_from:end] = b"0".ljust(end - too_deep_from)
    return bytes(copy)
