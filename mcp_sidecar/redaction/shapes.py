"""The shape of a call's arguments: names, types and sizes, and never a value."""

import itertools
from collections.abc import Sequence
from typing import Any, Final

from msgspec import Raw

from mcp_sidecar.protocol.lenient_json import read_start
from mcp_sidecar.redaction.arguments import MOST_NAMES, SMALL
from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.names import Names
from mcp_sidecar.redaction.prose import is_argument_name
from mcp_sidecar.redaction.schemas import Place

UNNAMED: Final = "*"
_DEEPEST: Final = 3
_MOST_REMEMBERED: Final = 4096
# A name that is or holds a secret costs far more than another, and no honest call has many that its schema lacks.
_MOST_SUSPECT_NAMES: Final = 8
_SIZED: Final[dict[type, str]] = {str: "string", list: "array", dict: "object"}
_UNSIZED: Final = {int: "integer", float: "number", bool: "boolean", type(None): "null"}
_BY_FIRST_BYTE: Final = {ord('"'): "string", ord("["): "array", ord("{"): "object"}


class Shapes:
    def __init__(self, names: Names, keys: SecretKeys) -> None:
        self._names = names
        self._keys = keys
        # Names that need no masking and hold no secret, and whether a schema declares them.
        self._ordinary: dict[Place, dict[str, bool]] = {}
        self._remembered = 0

    def of_value(self, arguments: Any, place: Place, credentials: Sequence[str]) -> dict[str, Any]:
        if type(arguments) is not dict:
            return {} if arguments is None else {UNNAMED: _describe(arguments)}
        return self._object(arguments, place, credentials, 0, MOST_NAMES)

    def of_bytes(self, raw: Raw, place: Place, credentials: Sequence[str]) -> dict[str, Any]:
        """For arguments that `read_arguments` refuses."""
        arguments, complete = read_start(raw, SMALL)
        if complete:
            return self.of_value(arguments, place, credentials)
        if type(arguments) is not dict or not arguments:
            return {UNNAMED: _describe(raw)}
        arguments.popitem()  # its size is not known
        return self.of_value(arguments, place, credentials) | {UNNAMED: _describe(raw)}

    def _object(
        self, members: dict[str, Any], place: Place, credentials: Sequence[str], depth: int, most: int
    ) -> dict[str, Any]:
        shape: dict[str, Any] = {}
        ordinary = self._ordinary.get(place) or {}
        suspects = 0
        for name, value in members.items() if len(members) <= most else itertools.islice(members.items(), most):
            shown = name
            secret = False
            declared = ordinary.get(name)
            if not declared and (declared is None or (credentials and _holds_any(name, credentials))):
                declared = name in place.declared
                if not declared and (place.free_form or suspects >= _MOST_SUSPECT_NAMES or not is_argument_name(name)):
                    continue
                shown, secret = self._learn(name, place, credentials)
                suspects += not declared and (secret or shown != name)
            kind = type(value)
            if secret:  # even its length would help to guess it
                shape[shown] = _describe(value).partition("(")[0]
            elif kind is str:
                shape[shown] = f"string({len(value)})"
            elif kind is dict and value and depth < _DEEPEST and (inner := place.member(name)).declared:
                share = max(most // len(members), most // 4)
                shape[shown] = self._object(value, inner, credentials, depth + 1, share)
            else:
                shape[shown] = _UNSIZED.get(kind) or _describe(value)
        if len(shape) < len(members):
            shape[UNNAMED] = f"keys({len(members) - len(shape)})"
        return shape

    def _learn(self, name: str, place: Place, credentials: Sequence[str]) -> tuple[str, bool]:
        """The name as it is shown, and whether its value is a secret."""
        declared = name in place.declared
        shown = self._names.mask(name, () if declared else credentials)
        secret = self._keys.is_secret(name) or place.member(name).secret
        if shown == name and not secret:
            if self._remembered >= _MOST_REMEMBERED:
                self._ordinary = {}
                self._remembered = 0
            self._ordinary.setdefault(place, {})[name] = declared
            self._remembered += 1
        return shown, secret


def has_secret(shape: dict[str, Any]) -> bool:
    """Whether a shape shows a secret, which is the only value that has a type and no size."""
    return any(has_secret(part) if isinstance(part, dict) else part in _SIZED.values() for part in shape.values())


def _holds_any(name: str, credentials: Sequence[str]) -> bool:
    for credential in credentials:  # noqa: SIM110 (a generator costs more than the search)
        if credential in name:
            return True
    return False


def _describe(value: Any) -> str:
    kind = type(value)
    if kind is Raw:
        return f"{_BY_FIRST_BYTE.get(memoryview(value)[0], 'number')}({len(value)} bytes)"
    return _UNSIZED.get(kind) or f"{_SIZED[kind]}({len(value)})"
