"""Redacted copies of arguments and results, for `--capture errors` and `all`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from mcp_sidecar.redaction.echoes import echoes_of
from mcp_sidecar.redaction.reading import read_start
from mcp_sidecar.redaction.scanner import ELLIPSIS, LOOKAHEAD, Scanner, shorten
from mcp_sidecar.redaction.schemas import NOWHERE, Place

_DEEPEST = 16
_MOST_SECRETS = 128
_MOST_SEARCHED = 8192
_LONGEST_ESCAPE = 6
_SMALLEST_VALUE = 24
_ROOM_FOR_A_SIBLING = 64
_LABELS = ("name", "key", "Name", "Key", "header", "field")


class TooManySecrets(Exception):
    """Echoes cannot be ruled out at a bounded cost."""


class Capture:
    """The values of one event. What the arguments hold under a secret key is masked wherever it is echoed, too."""

    def __init__(
        self, scanner: Scanner, size: int, arguments: Raw | None, place: Place, credentials: Sequence[str]
    ) -> None:
        self._scanner, self._size, self._place = scanner, size, place
        # So large that a string which the reader cuts short still has its lookahead.
        self._window = _LONGEST_ESCAPE * (size + LOOKAHEAD)
        self._arguments, self._complete = read_start(arguments or Raw(b"null"), self._window)
        secrets = tuple(dict.fromkeys([*credentials, *self._secrets_in(self._arguments)]))
        if len(secrets) > _MOST_SECRETS:
            raise TooManySecrets
        self._echoes = echoes_of(secrets)

    def arguments(self) -> Any:
        return self._document(self._arguments, self._complete, self._place)

    def result(self, raw: Raw) -> Any:
        return self._document(*read_start(raw, self._window), NOWHERE)

    def text(self, text: str) -> str:
        return self._scanner.mask(text, self._size, self._echoes)

    def _document(self, value: Any, complete: bool, place: Place) -> Any:
        copy = self._copy(value, place, self._size - _SMALLEST_VALUE, 0)
        return copy | {ELLIPSIS: ELLIPSIS} if not complete and isinstance(copy, dict) else copy

    def _members(self, value: Any, place: Place) -> Iterator[tuple[str | None, Any, Place, str | None]]:
        """A container's members: the key if there is one, the value, its place, and the rule that hides it."""
        is_secret = self._scanner.keys.is_secret
        if isinstance(value, dict):
            # As in {"name": "DB_PASSWORD", "value": "…"}
            labelled = any(isinstance(label := value.get(key), str) and is_secret(label) for key in _LABELS)
            for key, item in value.items():
                inner = place.member(key)
                by_key = is_secret(key) or (labelled and key in ("value", "Value", "values"))
                yield key, item, inner, "key" if by_key else "schema" if inner.secret else None
        else:
            for before, item in itertools.pairwise(itertools.chain([""], value)):
                # As in ["--token", "…"] and ["Authorization", "…"]
                names_it = isinstance(before, str) and (before.startswith("--") or len(value) == 2)
                by_key = names_it and before.strip("-").replace("-", "_").isidentifier() and is_secret(before)
                yield None, item, place.item, "key" if by_key else "schema" if place.item.secret else None

    def _secrets_in(self, arguments: Any) -> Iterator[str]:
        pending = [(arguments, self._place, False)]
        for value, place, hidden in itertools.islice(pending, _MOST_SEARCHED):  # breadth first: the list grows
            if isinstance(value, dict | list):
                members = itertools.islice(self._members(value, place), max(_MOST_SEARCHED - len(pending), 0))
                pending += [(item, inner, hidden or rule is not None) for _, item, inner, rule in members]
            elif hidden and type(value) in (str, int):
                yield str(value)

    def _copy(self, value: Any, place: Place, room: int, depth: int) -> Any:
        """A masked copy that takes at most `room` bytes as JSON."""
        if isinstance(value, str):
            return self._string(value, room)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            masked = self._string(str(value), room)
            return value if masked == str(value) and abs(value) < 2**63 and math.isfinite(value) else masked
        if depth >= _DEEPEST:
            return ELLIPSIS
        keys: list[str] = []
        items: list[Any] = []
        room -= len('{"…":"…"}'.encode())
        for key, item, inner, rule in self._members(value, place):
            if room < _SMALLEST_VALUE * (1 if key is None else 2) + _SMALLEST_VALUE // 2:
                keys.append(ELLIPSIS)
                items.append(ELLIPSIS)
                break
            if key is not None:
                keys.append(self._string(key, room // 3))
                room -= _json_size(keys[-1]) + 1
            if rule and item is not None and not isinstance(item, bool):
                items.append(self._scanner.marker(rule))
            else:  # a large value leaves room for those after it
                kept_back = min(_ROOM_FOR_A_SIBLING * (len(value) - len(items) - 1), room // 2)
                items.append(self._copy(item, inner, room - kept_back - 1, depth + 1))
            room -= _json_size(items[-1]) + 1
        return dict(zip(keys, items, strict=True)) if isinstance(value, dict) else items

    def _string(self, text: str, room: int) -> str:
        size = max(room - 2, 0)
        masked = self._scanner.mask(text, size, self._echoes)
        while size and (taken := _json_size(masked)) > room:  # escapes take room too
            size = min(size - 1, size * room // taken)
            masked = shorten(masked, size)
        return masked


def _json_size(value: Any) -> int:
    return len(msgspec.json.encode(value))
