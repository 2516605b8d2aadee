"""Masks the names and ids in an event. Masking a result again changes nothing and counts nothing."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from mcp_sidecar.redaction.echoes import Echoes
from mcp_sidecar.redaction.scanner import ELLIPSIS, Scanner, readings

NAME_SIZE = 256
_MOST_ITEMS = 128
_MOST_REMEMBERED = 4096
_PASSES = 4


def searchable(text: str) -> str:
    """Holds every credential that masking could find in `text`, so that one `in` rules a credential out."""
    joined = b"\0".join(readings(text.encode(errors="replace"))).decode(errors="replace")
    return f"{joined}\0{joined.replace('+', ' ')}" if "+" in joined else joined


class Names:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._clean: dict[str, str] = {}  # names that no rule matches, each with its searchable form

    def mask(
        self, text: str, credentials: Sequence[str], size: int = NAME_SIZE, spare: frozenset[str] = frozenset()
    ) -> str:
        if (haystack := self._clean.get(text)) is not None:
            for credential in credentials:
                if credential in haystack:
                    break
            else:
                return text
        echoes = Echoes(credentials, prose=False) if credentials else None
        for _ in range(_PASSES):  # a marker or a cut can complete another pattern
            masked = self._scanner.mask(text, size, echoes, prose=False, spare=spare)
            if masked == text:
                if not spare and len(text.encode()) <= NAME_SIZE:
                    if len(self._clean) >= _MOST_REMEMBERED:
                        self._clean.clear()
                    self._clean[text] = searchable(text)
                return text
            text = masked
        return self._scanner.marker("error")

    def mask_within(self, value: Any, credentials: Sequence[str], size: int, spare: frozenset[str]) -> Any:
        """Masks every string in a field of any type. Raises for a type that it cannot see into."""

        def visit(value: Any) -> Any:
            if isinstance(value, str):
                return self.mask(value, credentials, size, spare)
            if isinstance(value, tuple | list):
                more = [ELLIPSIS] if len(value) > _MOST_ITEMS and isinstance(value[0], str) else []
                return type(value)([*map(visit, value[: _MOST_ITEMS - len(more)]), *more])
            if isinstance(value, dict):
                return {visit(key): visit(item) for key, item in itertools.islice(value.items(), _MOST_ITEMS)}
            if isinstance(value, msgspec.Struct):
                return msgspec.structs.replace(value, **visit_fields(value))
            if value is None or isinstance(value, int) or math.isfinite(value):
                return value
            return None

        def visit_fields(value: msgspec.Struct) -> dict[str, Any]:
            return {name: visit(item) for name, item in msgspec.structs.asdict(value).items()}

        return visit(value)
