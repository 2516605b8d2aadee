"""Whether a breach of a tool's schema is the cause of a failure. Many servers accept what their schema forbids."""

import re
from collections import deque
from typing import Any

from msgspec import Raw

from mcp_sidecar.model.event import Violation
from mcp_sidecar.protocol.messages import read_value
from mcp_sidecar.protocol.schemas import Schema
from mcp_sidecar.verdicts.records import Asked

_MAX_CHECKED_BYTES = 262144
_MAX_KEPT_BYTES = 2048
_SUCCESSES_KEPT = 256
_SUCCESSES_CHECKED_AT_ONCE = 32
_MAX_ACCEPTED = 256
_MAX_SCHEMAS = 256
_CONVERTIBLE = re.compile(r"-?\d{1,20}(?:\.\d{1,20})?|true|false")

# A violation's path and keyword, and whether it is one that servers commonly let pass.
Breach = tuple[str, str, bool]


class Breaches:
    def __init__(self) -> None:
        # Validating every success would be dear. The latest are kept, and validated only when a failure needs it.
        self._successes: deque[tuple[Schema, bytes]] = deque(maxlen=_SUCCESSES_KEPT)
        self._accepted: dict[Schema, set[Breach]] = {}

    def note_success(self, asked: Asked) -> None:
        if asked.schema is not None and asked.arguments is not None and len(asked.arguments) <= _MAX_KEPT_BYTES:
            self._successes.append((asked.schema, bytes(asked.arguments)))

    def is_cause(self, schema: Schema, arguments: Any, violations: tuple[Violation, ...], *, only_grave: bool) -> bool:
        """Whether any violation is of a kind that this tool has not been seen to accept."""
        breaches = {_breach(violation, arguments) for violation in violations}
        if only_grave:
            breaches = {breach for breach in breaches if not breach[2]}
        return bool(breaches and breaches - self._accepted_by(schema))

    def _accepted_by(self, schema: Schema) -> set[Breach]:
        accepted = self._accepted.setdefault(schema, set())
        if len(self._accepted) > _MAX_SCHEMAS:
            del self._accepted[next(iter(self._accepted))]
        unchecked = list(dict.fromkeys(raw for each, raw in self._successes if each is schema))
        checked = set(unchecked[:_SUCCESSES_CHECKED_AT_ONCE])
        for raw in checked:
            arguments = read_value(Raw(raw)) or {}
            violations = schema.argument_violations(arguments) or ()
            if len(accepted) < _MAX_ACCEPTED:
                accepted.update(_breach(violation, arguments) for violation in violations)
        if checked:
            rest = [(each, raw) for each, raw in self._successes if each is not schema or raw not in checked]
            self._successes = deque(rest, maxlen=_SUCCESSES_KEPT)
        return accepted


def violations_in(asked: Asked, arguments: Any) -> tuple[Violation, ...] | None:
    if asked.schema is None or not asked.arguments or len(asked.arguments) > _MAX_CHECKED_BYTES:
        return None
    return asked.schema.argument_violations({} if arguments is None else arguments) or None


def _breach(violation: Violation, arguments: Any) -> Breach:
    if violation.keyword in ("additionalProperties", "unevaluatedProperties"):
        return "*", violation.keyword, True
    return violation.path, violation.keyword, violation.keyword == "type" and _is_convertible(violation.path, arguments)


def _is_convertible(path: str, value: Any) -> bool:
    """As with "5" for an integer, 7 for a string, or null for an optional argument."""
    for name in path.split("."):
        if type(value) is not dict or name not in value:
            return False
        value = value[name]
    return value is None or type(value) in (int, float) or (type(value) is str and bool(_CONVERTIBLE.fullmatch(value)))
