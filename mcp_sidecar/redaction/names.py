"""Masks the names and ids in an event. Masking a result again changes nothing and counts nothing."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from mcp_sidecar.redaction.echoes import echoes_of
from mcp_sidecar.redaction.escapes import readings
from mcp_sidecar.redaction.scanner import ELLIPSIS, Scanner

NAME_SIZE = 256
_MOST_KEYS = 128
_ITEMS_A_FIELD = 16  # a list has room for so many items of the largest size, or for eight times as many short ones
_MOST_REMEMBERED = 4096
_PASSES = 4


def searchable(text: str) -> str:
    """`text` in each form that masking reads it in. A credential that is not `in` this would not be masked."""
    joined = b"\0".join(readings(text.encode(errors="replace"))).decode(errors="replace")
    return f"{joined}\0{joined.replace('+', ' ')}" if "+" in joined else joined


class Names:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._clean: dict[str, str] = {}  # names that no rule matches, each with its searchable form

    def mask(
        self, text: str, credentials: Sequence[str], size: int = NAME_SIZE, spare: frozenset[str] = frozenset()
    ) -> str:
        if (searched := self._clean.get(text)) is not None:
            for credential in credentials:
                if credential in searched:
                    break
            else:
                return text
        echoes = echoes_of(tuple(credentials), prose=False)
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

    def prose_marker(self) -> str:
        return self._scanner.marker("prose")

    def mask_within(self, value: Any, credentials: Sequence[str], size: int) -> Any:
        """Masks every string in a field of any type. Raises for a type that it cannot see into."""

        def visit(value: Any) -> Any:
            if isinstance(value, str):
                return self.mask(value, credentials, size)
            if isinstance(value, tuple | list):
                return type(value)(visit_items(value))
            if isinstance(value, dict):
                return {visit(key): visit(item) for key, item in itertools.islice(value.items(), _MOST_KEYS)}
            if isinstance(value, msgspec.Struct):
                fields = msgspec.structs.asdict(value)
                return msgspec.structs.replace(value, **{name: visit(item) for name, item in fields.items()})
            if value is None or isinstance(value, int) or math.isfinite(value):
                return value
            return None

        def visit_items(items: Sequence[Any]) -> Iterator[Any]:
            room = _ITEMS_A_FIELD * size
            for item in items:
                if room <= 0:
                    yield from [ELLIPSIS] if isinstance(item, str) else []
                    return
                masked = visit(item)
                read = min(len(item), size) if isinstance(item, str) else 0
                room -= max(len(msgspec.json.encode(masked)), read, size // 8)
                yield masked

        return visit(value)
