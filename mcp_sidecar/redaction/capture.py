"""Redacted copies of arguments and results, for the `--capture` modes that record values or error texts."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from mcp_sidecar.protocol.lenient_json import REFUSED, read_start
from mcp_sidecar.redaction.arguments import read_arguments
from mcp_sidecar.redaction.echoes import echoes_of
from mcp_sidecar.redaction.scanner import ELLIPSIS, LOOKAHEAD, Scanner, shorten
from mcp_sidecar.redaction.schemas import NOWHERE, Place

_DEEPEST = 16
_MOST_SECRETS = 128
_MOST_SEARCHED = 8192
_SURELY_READ_DEPTH = 64  # the JSON reader may have put a zero in place of what lay deeper
_LONGEST_ESCAPE = 6
_SMALLEST_VALUE = 24
_ROOM_FOR_A_SIBLING = 64
_ROOM_FOR_A_CUT = len('{"…":"…"}'.encode())
_BYTES_A_TOKEN = 4  # in a copy that is worth reading
_LABELS = ("name", "key", "Name", "Key", "header", "field")
_LABELLED = frozenset({"value", "Value", "values"})

_encode = msgspec.json.Encoder().encode


class TooManySecrets(Exception):
    """Echoes cannot be ruled out at a bounded cost."""


class Capture:
    """The values of one event. What the arguments hold under a secret key is masked wherever it is echoed, too."""

    def __init__(
        self, scanner: Scanner, size: int, arguments: Raw | None, place: Place, credentials: Sequence[str]
    ) -> None:
        self._scanner = scanner
        self._size = size
        self._place = place
        # So large that a string which the reader cuts short still has its lookahead.
        self._window = _LONGEST_ESCAPE * (size + LOOKAHEAD)
        self._raw = arguments or Raw(b"null")
        self._arguments, self._complete = read_start(self._raw, self._window)
        self._argument_texts = self._plain_texts(self._arguments, self._raw, place) if self._complete else None
        # False if the arguments may hold a secret that was not found, and that a result or an error could echo.
        self.knows_all_secrets = True
        secrets = tuple(credentials)
        if self._argument_texts is None:
            secrets = tuple(dict.fromkeys([*secrets, *self._secrets_in(self._searchable_arguments())]))
        if len(secrets) > _MOST_SECRETS:
            raise TooManySecrets
        self._echoes = echoes_of(secrets)
        self._clean: set[str] = set()  # a list of records repeats its keys, and many of its values

    def arguments(self) -> Any:
        return self._document(self._arguments, self._complete, self._place, self._argument_texts)

    def result(self, raw: Raw) -> Any:
        value, complete = read_start(raw, self._window, most_tokens=self._size // _BYTES_A_TOKEN)
        return self._document(value, complete, NOWHERE, self._plain_texts(value, raw, NOWHERE) if complete else None)

    def text(self, text: str) -> str:
        return self._scanner.mask(text, self._size, self._echoes)

    def _document(self, value: Any, complete: bool, place: Place, texts: list[str] | None) -> Any:
        # Most documents are small and hold nothing to mask, which one scan of all their text shows.
        if texts is not None and self._scanner.is_clean(texts, self._echoes) and len(_encode(value)) <= self._size:
            return value
        copy = self._copy(value, place, self._size - _SMALLEST_VALUE, 0)
        return copy | {ELLIPSIS: ELLIPSIS} if not complete and isinstance(copy, dict) else copy

    def _plain_texts(self, value: Any, raw: Raw, place: Place) -> list[str] | None:
        """Every key, string and number of a small document. None if a key or the schema may hide one of them."""
        texts: list[str] = []
        return texts if len(raw) <= self._size and self._add_texts(value, place, texts, 0) else None

    def _add_texts(self, value: Any, place: Place, texts: list[str], depth: int) -> bool:
        kind = type(value)
        if kind is str:
            texts.append(value)
        elif kind is dict or kind is list:
            if depth >= _DEEPEST:
                return False
            for key, item, inner, rule in self._members(value, place):
                if rule or not self._add_texts(item, inner, texts, depth + 1):
                    return False
                if key is not None:
                    texts.append(key)
        elif kind is int or kind is float:
            texts.append(str(value))
            return _is_portable(value)
        return True

    def _members(self, value: Any, place: Place) -> Iterator[tuple[str | None, Any, Place, str | None]]:
        """A container's members: the key if there is one, the value, its place, and the rule that hides it."""
        is_secret = self._scanner.keys.is_secret
        if isinstance(value, dict):
            for key, item in value.items():
                inner = place if place is NOWHERE else place.member(key)
                by_key = is_secret(key) or (key in _LABELLED and self._has_secret_label(value))
                yield key, item, inner, "key" if by_key else "schema" if inner.secret else None
        else:
            inner = place if place is NOWHERE else place.item
            before = None
            for item in value:
                by_key = isinstance(before, str) and self._names_a_secret(before, len(value))
                yield None, item, inner, "key" if by_key else "schema" if inner.secret else None
                before = item

    def _has_secret_label(self, members: dict[str, Any]) -> bool:
        """As in {"name": "DB_PASSWORD", "value": "…"}"""
        labels = (members.get(key) for key in _LABELS)
        return any(isinstance(label, str) and self._scanner.keys.is_secret(label) for label in labels)

    def _names_a_secret(self, item: str, length_of_list: int) -> bool:
        """As in ["--token", "…"] and ["Authorization", "…"]"""
        if not (item.startswith("--") or length_of_list == 2):
            return False
        return item.strip("-").replace("-", "_").isidentifier() and self._scanner.keys.is_secret(item)

    def _searchable_arguments(self) -> list[Any]:
        """Large arguments are usually a long text beside a few short members, and those can still all be read."""
        if self._complete:
            return [self._arguments]
        try:
            return [self._arguments, read_arguments(self._raw)]
        except REFUSED:
            self.knows_all_secrets = False
            return [self._arguments]

    def _secrets_in(self, documents: list[Any]) -> Iterator[str]:
        pending = [(document, self._place, False, 0) for document in documents]
        for value, place, hidden, depth in pending:  # breadth first: the list grows
            if isinstance(value, dict | list):
                room = _MOST_SEARCHED - len(pending)
                self.knows_all_secrets &= len(value) <= room and depth < _SURELY_READ_DEPTH
                members = itertools.islice(self._members(value, place), room)
                pending += [(item, inner, hidden or rule is not None, depth + 1) for _, item, inner, rule in members]
            elif type(value) is Raw:
                self.knows_all_secrets &= not hidden and memoryview(value)[0] == ord('"')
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
            return value if masked == str(value) and _is_portable(value) else masked
        if depth >= _DEEPEST:
            return ELLIPSIS
        keys: list[str] = []
        items: list[Any] = []
        room -= _ROOM_FOR_A_CUT
        for key, item, inner, rule in self._members(value, place):
            if room < _SMALLEST_VALUE * (1 if key is None else 2) + _SMALLEST_VALUE // 2:
                keys.append(ELLIPSIS)
                items.append(ELLIPSIS)
                break
            if key is not None:
                keys.append(self._string(key, room // 3))
                room -= len(_encode(keys[-1])) + 1
            if rule and item is not None and not isinstance(item, bool):
                items.append(self._scanner.marker(rule))
            else:  # a large value leaves room for those after it
                kept_back = min(_ROOM_FOR_A_SIBLING * (len(value) - len(items) - 1), room // 2)
                items.append(self._copy(item, inner, room - kept_back - 1, depth + 1))
            room -= len(_encode(items[-1])) + 1
        return dict(zip(keys, items, strict=True)) if isinstance(value, dict) else items

    def _string(self, text: str, room: int) -> str:
        if text in self._clean and len(_encode(text)) <= room:
            return text
        size = max(room - 2, 0)
        masked = self._scanner.mask(text, size, self._echoes)
        if masked == text:
            self._clean.add(text)
        while size and (taken := len(_encode(masked))) > room:  # escapes take room too
            size = min(size - 1, size * room // taken)
            masked = shorten(masked, size)
        return masked


def _is_portable(number: float) -> bool:
    """Whether JSON and OTLP can both hold it as a number."""
    return abs(number) < 2**63 and math.isfinite(number)
