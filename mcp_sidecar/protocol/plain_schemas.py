"""Checks a value against the common keywords of JSON Schema.

The full validator adds about 8 MiB to the process for good, and any caller can cause a rejection. Most input schemas
need no more than this. A property test holds the two equal.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

from mcp_sidecar.model.event import Violation
from mcp_sidecar.protocol.schema_paths import MAX_PATH, ROOT, child_path, resolve, stray_path

_MAX_DEPTH = 40
_OTHER_KEYWORDS = re.compile(
    r"allOf|oneOf|not|if|\$(?:id|dynamicRef|recursiveRef)|dependen.+|unevaluated.+|patternProperties|propertyNames"
    r"|(?:min|max)Properties|prefixItems|contains|uniqueItems|multipleOf"
)
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_KNOWN_TYPES = frozenset({"null", *_TYPE_NAMES.values()})
_LIMITS: dict[type, tuple[tuple[str, Callable[[Any, Any], bool]], ...]] = {
    str: (("minLength", operator.ge), ("maxLength", operator.le)),
    list: (("minItems", operator.ge), ("maxItems", operator.le)),
    float: (
        ("minimum", operator.ge),
        ("maximum", operator.le),
        ("exclusiveMinimum", operator.gt),
        ("exclusiveMaximum", operator.lt),
    ),
}


class NotPlain(Exception):
    """The value meets a keyword that is not checked here, or the check would take too many steps."""


class PlainCheck:
    def __init__(self, root: dict[str, Any], steps: int) -> None:
        self._root = root
        self._steps = steps

    def violations(self, value: Any) -> list[Violation]:
        try:
            found = self._check(self._root, value, "", 0)
        except (LookupError, TypeError):  # a reference that leads nowhere, or a keyword of the wrong type
            raise NotPlain from None
        return [Violation(path[:MAX_PATH] or ROOT, keyword) for path, keyword in found]

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise NotPlain

    def _check(self, schema: Any, value: Any, path: str, depth: int) -> list[tuple[str, str]]:
        self._spend(1)
        if schema is True:
            return []
        if type(schema) is not dict or depth > _MAX_DEPTH or any(map(_OTHER_KEYWORDS.fullmatch, schema)):
            raise NotPlain
        found = [(path, keyword) for keyword in self._broken_keywords(schema, value)]
        if "$ref" in schema:
            found += self._check(resolve(self._root, schema["$ref"]), value, path, depth + 1)
        if "anyOf" in schema:
            found += self._check_union(schema["anyOf"], value, path, depth + 1)
        if type(value) is dict:
            found += self._check_members(schema, value, path, depth + 1)
        elif type(value) is list and "items" in schema:
            for item in value:
                found += self._check(schema["items"], item, child_path(path, "[]"), depth + 1)
        return found

    def _broken_keywords(self, schema: dict[str, Any], value: Any) -> list[str]:
        if "pattern" in schema and type(value) is str:
            raise NotPlain
        broken = [] if "type" not in schema or _has_type(value, schema["type"]) else ["type"]
        if "enum" in schema and not self._is_among(value, schema["enum"]):
            broken.append("enum")
        if "const" in schema and not self._is_among(value, [schema["const"]]):
            broken.append("const")
        for keyword, holds in _LIMITS.get(float if type(value) is int else type(value), ()):
            limit = schema.get(keyword)
            if type(limit) in (int, float) and not holds(len(value) if type(value) in (str, list) else value, limit):
                broken.append(keyword)
        return broken

    def _is_among(self, value: Any, choices: list[Any]) -> bool:
        self._spend(len(choices) // 8)
        if type(value) in (list, dict) and any(type(choice) is type(value) for choice in choices):
            raise NotPlain
        return any(choice == value and (type(choice) is bool) == (type(value) is bool) for choice in choices)

    def _check_union(self, branches: list[Any], value: Any, path: str, depth: int) -> list[tuple[str, str]]:
        results = [self._check(branch, value, path, depth) for branch in branches]
        if not all(results):
            return []
        # A branch for another type, such as the null of an optional, is not the one that the caller meant.
        meant = [found for found in results if (path, "type") not in found]
        return meant[0] if len(meant) == 1 else [(path, "anyOf" if meant else "type")]

    def _check_members(
        self, schema: dict[str, Any], value: dict[str, Any], path: str, depth: int
    ) -> list[tuple[str, str]]:
        declared = schema.get("properties", {})
        required = schema.get("required", [])
        others = schema.get("additionalProperties", True)
        if type(declared) is not dict or type(required) is not list:
            raise NotPlain
        self._spend(len(value) + len(required))
        found = []
        for name, member in value.items():
            if name in declared:
                found += self._check(declared[name], member, child_path(path, name), depth)
            elif others is False:
                found.append((stray_path(path, name), "additionalProperties"))
            else:
                found += self._check(others, member, child_path(path, "*"), depth)
        return found + [(child_path(path, str(name)), "required") for name in required if name not in value]


def _has_type(value: Any, wanted: Any) -> bool:
    names = wanted if type(wanted) is list else [wanted]
    if not _KNOWN_TYPES.issuperset(names):
        raise NotPlain
    name = "integer" if type(value) is float and value.is_integer() else _TYPE_NAMES.get(type(value), "null")
    return name in names or (name == "integer" and "number" in names)
