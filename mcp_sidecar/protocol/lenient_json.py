"""JSON that servers run but msgspec refuses, and JSON of which only the start is known."""

import codecs
import re
from typing import Any

import msgspec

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
_UP_TO_PUNCTUATION = re.compile(rb'(?:[^"\[\]{},]++|%b)*+([\[\]{},])' % STRING, re.DOTALL)

_MAX_DEPTH = 100
# Bounds the time that one body can hold the event loop.
_MAX_REPAIRS = 30_000
_KNOWN_START_BYTES = 8192
_SLICE = 1 << 20  # as text, a body may be four times its size


_decode = msgspec.json.Decoder(float_hook=float).decode  # the hook reads 1e999 as servers do


def decode(data: bytes) -> Any:
    """Builds the whole value, however large. Raises ValueError or RecursionError."""
    try:
        return _decode(data)
    except ValueError:
        return _decode(repaired(data))


def repaired(body: bytes) -> bytes:
    """A copy with valid JSON for the odd parts. It has the same length, so its offsets hold in `body`."""
    copy = b"   " + body[3:] if body.startswith(_BYTE_ORDER_MARK) else body
    if not copy.isascii():
        slices = (copy[start : start + _SLICE] for start in range(0, len(copy), _SLICE))
        texts = codecs.iterdecode(slices, "utf-8", "surrogateescape")
        copy = b"".join([text.encode(errors="replace") for text in texts])
    if b"\\ud" in copy or b"\\uD" in copy:
        # An escaped backslash starts no escape, so it hides behind a byte that UTF-8 does not have.
        copy = _LONE_SURROGATE.sub(rb"\\ufffd", copy.replace(b"\\\\", b"\xff\xff"), _MAX_REPAIRS)
        copy = copy.replace(b"\xff", b"\\")
    for word, zero in _NOT_FINITE.items():
        copy = word.sub(zero, copy, _MAX_REPAIRS)
    return copy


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


def completed(start: bytes) -> bytes:
    """The whole members at the start of a cut-off message and of its `params`, closed to make valid JSON."""
    start = start[:_KNOWN_START_BYTES]
    closers = b""
    best = b""
    position = 0
    while found := _UP_TO_PUNCTUATION.match(start, position):
        position = found.end()
        if found[1] in b"[{":
            closers = (b"]" if found[1] == b"[" else b"}") + closers
        elif found[1] != b",":
            closers = closers[1:]
        elif len(closers) <= 2:
            best = start[: position - 1] + closers
    return best
