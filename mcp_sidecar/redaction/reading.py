"""Reads JSON of any size and oddity with a bounded amount of work."""

import itertools
import json
import re
from typing import Any

import msgspec
from msgspec import Raw

SMALL = 16 * 1024
REFUSED = (ValueError, RecursionError)  # msgspec's errors are ValueErrors
decode = msgspec.json.Decoder().decode

_TOKEN = re.compile(r'([\[{])|([\]}])|("(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)"?|([^\s,:\[\]{}"]++)')
_LONGEST_NUMBER = 1000


def read_start(raw: Raw, size: int, most_tokens: int = 4096) -> tuple[Any, bool]:
    """The values that begin in the first `size` characters, and whether those are all.

    Accepts what servers accept and msgspec does not. A string that is cut short had `size` bytes before the cut.
    """
    if len(raw) <= size:
        try:
            return decode(raw), True
        except REFUSED:
            pass
    data = bytes(memoryview(raw)[: 2 * size])
    text = data.decode(errors="replace")
    horizon = len(data[:size].decode(errors="replace"))
    document: list[Any] = []
    open_containers: list[Any] = [document]
    key = None
    for token in itertools.islice(_TOKEN.finditer(text), most_tokens):
        opening, closing, string, literal = token.groups()
        if token.start() >= horizon:
            break
        if closing:
            open_containers.pop()
        else:
            value = _value(opening, string, literal)
            parent = open_containers[-1]
            if isinstance(parent, list):
                parent.append(value)
            elif key is None:
                key = str(value)
            else:
                parent[key] = value
                key = None
            if opening:
                open_containers.append(value)
        if len(open_containers) == 1:
            return document[0], len(data) == len(raw)
    return document[0], False


def _value(opening: str | None, string: str | None, literal: str) -> Any:
    if opening:
        return {} if opening == "{" else []
    if string:
        return json.loads(string + '"', strict=False) if "\\" in string else string[1:]
    return json.loads(literal) if len(literal) < _LONGEST_NUMBER else float("inf")


class _Key(str):
    """Makes msgspec call us for each key."""


def read_members(raw: Raw, most: int) -> dict[str, Raw]:
    """An object's members, skipped over and not built. Raises one of `REFUSED` at the first member too many."""
    seen = itertools.count(1)

    def admit(_: type, key: str) -> _Key:
        if next(seen) > most:
            raise ValueError("too many members")
        return _Key(key)

    members = msgspec.json.decode(raw, type=dict[_Key, Raw], dec_hook=admit)
    return {str(key): value for key, value in members.items()}
