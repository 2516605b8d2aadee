"""What a tool's input schema says about a place in its arguments."""

from functools import cached_property
from typing import Any
from urllib.parse import unquote

_MOST_BRANCHES = 256


class Place:
    """Every subschema that may apply at one place. Which branch a value takes is not asked: any of them counts."""

    def __init__(self, schemas: list[Any], root: dict[str, Any]) -> None:
        self.root = root
        self._branches: list[dict[str, Any]] = []
        pending = list(schemas)
        seen: set[int] = set()
        while pending and len(seen) < _MOST_BRANCHES:
            schema = pending.pop()
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                self._branches.append(schema)
                pending += [self._resolve(schema.get("$ref")), schema.get("then"), schema.get("else")]
                pending += _mapping(schema, "dependentSchemas").values()
                for keyword in ("allOf", "anyOf", "oneOf"):
                    pending += _sequence(schema, keyword)
        # A branch past the limit might mark the value as secret, so it is treated as one.
        self.secret = bool(pending) or any(
            branch.get("writeOnly") is True or branch.get("format") == "password" for branch in self._branches
        )
        self._members: dict[str, Place] = {}

    @cached_property
    def declared(self) -> frozenset[str]:
        return frozenset(name for branch in self._branches for name in _mapping(branch, "properties"))

    @cached_property
    def free_form(self) -> bool:
        """The schema invites keys that it does not name."""
        return any(
            branch.get(keyword, False) is not False
            for branch in self._branches
            for keyword in ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames")
        )

    @cached_property
    def item(self) -> "Place":
        keywords = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
        return Place([s for branch in self._branches for word in keywords for s in _sequence(branch, word)], self.root)

    def member(self, name: str) -> "Place":
        if name not in self.declared:
            return self._undeclared
        if name not in self._members:
            self._members[name] = Place([_mapping(b, "properties").get(name) for b in self._branches], self.root)
        return self._members[name]

    @cached_property
    def _undeclared(self) -> "Place":
        schemas = []
        for branch in self._branches:
            schemas += [branch.get("additionalProperties"), branch.get("unevaluatedProperties")]
            schemas += _mapping(branch, "patternProperties").values()
        return Place(schemas, self.root) if self._branches else self

    def _resolve(self, reference: object) -> Any:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            return None
        target: Any = self.root
        for step in unquote(reference).split("/")[1:]:
            try:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
            except (LookupError, TypeError, ValueError):
                return None
        return target


def _mapping(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


def _sequence(schema: dict[str, Any], keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else [] if value is None else [value]


NOWHERE = Place([], {})
