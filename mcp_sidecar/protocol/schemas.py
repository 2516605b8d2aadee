"""Finds where a value breaks a tool's JSON Schema. A violation never holds the value.

This runs on the event loop, and the validator cannot be interrupted. Unions and references can multiply its work
without limit, so the work is counted first, and a value that would cost too much gets no verdict.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import islice
from operator import getitem
from typing import TYPE_CHECKING, Any

import msgspec

from mcp_sidecar.model.event import Violation
from mcp_sidecar.protocol.plain_schemas import NotPlain, PlainCheck
from mcp_sidecar.protocol.schema_paths import MAX_PATH, ROOT, child_path, resolve, stray_path

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_VIOLATIONS = 10

_MAX_SCHEMA_VALUES = 20_000
_COST_PER_PATTERN = 200  # compiling a pattern takes as long as compiling this many other values
_MAX_PATTERN_BYTES = 100_000
_MAX_NAME = 64
_MAX_NAMES = 500
_MAX_REPAIRS = 16
_MAX_BACKTRACKED_TEXT = 256
_CHARACTERS_PER_STEP = 1024
_COPIES_PER_STEP = 8

# Keywords that hold subschemas, by what they apply them to.
_ON_SELF = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else"})
_ON_ITEMS = frozenset({"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"})
_ON_ANY_KEY = frozenset({"additionalProperties", "unevaluatedProperties", "propertyNames"})
_BY_NAME_ON_SELF = frozenset({"dependentSchemas", "dependencies"})
_KEYWORDS = {"falseSchema": "not", "oneOfNotValid": "oneOf", "oneOfMultipleValid": "oneOf", "constant": "const"}


class Schema:
    """`budget` caps the times that a subschema is applied to a value; the default takes a few milliseconds."""

    def __init__(self, definition: dict[str, Any], budget: int = 4000) -> None:
        self._definition = definition
        self._budget = budget

    def violations(self, instance: Any) -> tuple[Violation, ...] | None:
        """Empty for a valid value. None if the schema is unusable, or explaining this value would cost too much."""
        try:
            if self._validator is None:
                return None
            if self._is_linear and self._validator.is_valid(instance):
                return ()
            if not _within(self._budget, _applications(self._definition, instance)):
                return None
            found = dict.fromkeys(_explain(self._validator.iter_errors(instance)))
        except (ValueError, LookupError, TypeError, RecursionError):  # a lone surrogate, or an odd reference
            return None
        return tuple(islice(found, MAX_VIOLATIONS))

    def argument_violations(self, arguments: Any) -> tuple[Violation, ...] | None:
        """The same, without loading the validator where the schema is plain. That is slower, so it is for failures."""
        try:
            found = PlainCheck(self._definition, self._budget).violations(arguments)
        except NotPlain:
            return self.violations(arguments)
        return tuple(islice(dict.fromkeys(found), MAX_VIOLATIONS))

    @cached_property
    def names(self) -> frozenset[str]:
        """The properties that it declares, at any depth."""
        parts = islice(_containers(self._definition), _MAX_SCHEMA_VALUES)
        declared = (part.get("properties") for part in parts if isinstance(part, dict))
        names = (name for properties in declared if isinstance(properties, dict) for name in properties)
        return frozenset(islice((name for name in names if 0 < len(name) <= _MAX_NAME), _MAX_NAMES))

    @cached_property
    def _validator(self) -> "Validator | None":
        if not _within(_MAX_SCHEMA_VALUES, map(_compiling_cost, _containers(self._definition))):
            return None
        # Linear-time patterns have no lookaround, which zod uses for e-mail addresses.
        validator = _compile(self._definition) or _compile(self._definition, pattern=_BacktrackingPattern)
        if validator is None and (repaired := _without_bad_keywords(self._definition)):
            self._definition = repaired
            validator = _compile(repaired) or _compile(repaired, pattern=_BacktrackingPattern)
        return validator

    @cached_property
    def _is_linear(self) -> bool:
        """Whether the schema is small even with its references expanded. Then `is_valid` is as cheap as parsing."""
        return _within(self._budget // 4, _expansion(self._definition))


def _compile(definition: dict[str, Any], **keywords: Any) -> "Validator | None":
    import jsonschema_rs

    linear = jsonschema_rs.RegexOptions(size_limit=_MAX_PATTERN_BYTES)
    try:
        # Formats are annotations: servers differ on them, so they explain no rejection.
        return jsonschema_rs.validator_for(
            definition, offline=True, validate_formats=False, mask="", pattern_options=linear, keywords=keywords
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _without_bad_keywords(definition: dict[str, Any]) -> dict[str, Any] | None:
    """A copy without the keywords that its draft forbids, such as draft 4's `"exclusiveMinimum": true` in 2020-12."""
    import jsonschema_rs

    repaired: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(definition))
    repaired.pop("$schema", None)  # it could name a document to fetch, and other drafts locate their errors less well
    for _ in range(_MAX_REPAIRS):
        try:
            jsonschema_rs.meta.validate(repaired)
        except jsonschema_rs.ValidationError as error:
            path = list(error.instance_path)
            while path and not isinstance(path[-1], str):
                path.pop()
            del reduce(getitem, path[:-1], repaired)[path[-1]]  # type: ignore[arg-type]
        else:
            return repaired
    return None


class _BacktrackingPattern:
    """`pattern`, with a cap on backtracking, for short text only. What it cannot decide passes."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        import jsonschema_rs

        capped = jsonschema_rs.FancyRegexOptions(backtrack_limit=1000, size_limit=_MAX_PATTERN_BYTES)
        try:
            self._pattern = jsonschema_rs.validator_for({"pattern": value}, pattern_options=capped)
        except ValueError:
            self._pattern = jsonschema_rs.validator_for(True)

    def validate(self, instance: Any) -> None:
        short = isinstance(instance, str) and len(instance) <= _MAX_BACKTRACKED_TEXT
        if short and any(hasattr(error.kind, "pattern") for error in self._pattern.iter_errors(instance)):
            raise ValueError("no match")


def _within(budget: int, costs: Iterable[int]) -> bool:
    return all((budget := budget - cost) >= 0 for cost in costs)


def _containers(document: Any) -> Iterator[dict[str, Any] | list[Any]]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            yield value
            pending.extend(value.values() if isinstance(value, dict) else value)


def _compiling_cost(part: dict[str, Any] | list[Any]) -> int:
    if isinstance(part, list):
        return len(part)
    keyed = part.get("patternProperties")
    patterns = isinstance(part.get("pattern"), str) + (len(keyed) if isinstance(keyed, dict) else 0)
    return len(part) + patterns * _COST_PER_PATTERN


def _copying_cost(schema: Any, value: Any) -> Iterator[int]:
    """An error holds a copy of the enum that it is about, and each missing key a copy of the whole object."""
    if not isinstance(schema, dict):
        return
    yield len(schema.get("enum", ())) // _COPIES_PER_STEP
    if isinstance(value, dict) and (missing := sum(name not in value for name in schema.get("required", ()))):
        yield missing
        for part in _containers(value):
            members = part.values() if isinstance(part, dict) else part
            yield len(part) + missing * len(part) // _COPIES_PER_STEP
            yield missing * sum(len(each) for each in members if isinstance(each, str)) // _CHARACTERS_PER_STEP


def _subschemas(root: dict[str, Any], schema: Any) -> tuple[list[Any], list[Any], list[Any], dict[str, Any]]:
    """Those that may apply to the value itself, to any item, to any member, and to a member by name."""
    on_self: list[Any] = []
    on_items: list[Any] = []
    on_members: list[Any] = []
    if not isinstance(schema, dict):
        return on_self, on_items, on_members, {}
    for keyword, value in schema.items():
        if keyword == "$ref":
            on_self.append(resolve(root, value))
        elif keyword in ("$dynamicRef", "$recursiveRef") or (keyword == "$id" and schema is not root):
            raise LookupError(keyword)  # these change where references lead, so the work cannot be counted
        elif keyword in _ON_SELF or keyword in _ON_ITEMS:
            (on_self if keyword in _ON_SELF else on_items).extend(value if isinstance(value, list) else [value])
        elif keyword in _ON_ANY_KEY:
            on_members.append(value)
        elif isinstance(value, dict) and (keyword in _BY_NAME_ON_SELF or keyword == "patternProperties"):
            (on_self if keyword in _BY_NAME_ON_SELF else on_members).extend(value.values())
    named = schema.get("properties")
    return on_self, on_items, on_members, named if isinstance(named, dict) else {}


def _expansion(root: dict[str, Any]) -> Iterator[int]:
    pending: list[Any] = [root]
    while pending:
        on_self, on_items, on_members, named = _subschemas(root, pending.pop())
        children = [*on_self, *on_items, *on_members, *named.values()]
        yield len(children)
        pending += children


def _applications(root: dict[str, Any], instance: Any) -> Iterator[int]:
    """Counts each subschema against each value that it may be applied to. Errors copy values, so all of them count."""
    pending: list[tuple[Any, Any]] = [(root, instance)]
    while pending:
        schema, value = pending.pop()
        on_self, on_items, on_members, named = _subschemas(root, schema)
        yield len(on_self)
        yield from _copying_cost(schema, value)
        pending += [(subschema, value) for subschema in on_self]
        if isinstance(value, str):
            yield len(value) // _CHARACTERS_PER_STEP
        elif isinstance(value, list):
            yield len(value) * (len(on_items) or 1)
            pending += [(subschema, item) for subschema in on_items or [True] for item in value]
        elif isinstance(value, dict):
            yield len(named) + len(value) * (len(on_members) + 1)
            pending += [(subschema, member) for subschema in on_members for member in value.values()]
            pending += [(named.get(key), member) for key, member in value.items() if key in named or not on_members]


def _explain(errors: Iterable["ValidationError"]) -> Iterator[Violation]:
    for error in islice(errors, 10 * MAX_VIOLATIONS):
        keyword, details = _KEYWORDS.get(error.kind.name, error.kind.name), error.kind.as_dict()
        path = _path_of(error)
        paths = [path]
        if keyword == "required":
            paths = [child_path(path, str(details["property"]))]
        elif keyword in ("additionalProperties", "unevaluatedProperties"):
            names = details["unexpected"][:MAX_VIOLATIONS]
            paths = [stray_path(path, name) for name in names]
        elif keyword in ("anyOf", "oneOf") and all(details["context"]):
            # A branch for another type, such as the null of an optional, is not the one that the caller meant.
            meant = [branch for branch in details["context"] if not _is_for_another_type(branch, error)]
            if len(meant) == 1:
                yield from _explain(meant[0])
                continue
            keyword = keyword if meant else "type"
        yield from (Violation(each[:MAX_PATH] or ROOT, keyword) for each in paths)


def _is_for_another_type(branch: list["ValidationError"], union: "ValidationError") -> bool:
    return any(error.kind.name == "type" and error.instance_path == union.instance_path for error in branch)


def _path_of(error: "ValidationError") -> str:
    """The path is built from the schema's keywords, so that no key of the value can get into it."""
    path, depth = "", len(error.instance_path)
    steps = iter(error.evaluation_path)
    for step in steps:
        takes_name = step in ("properties", "patternProperties") or step in _BY_NAME_ON_SELF
        name = str(next(steps, "")) if takes_name else ""
        if depth and (step in ("properties", "patternProperties") or step in _ON_ITEMS or step in _ON_ANY_KEY):
            path = child_path(path, name if step == "properties" else "[]" if step in _ON_ITEMS else "*")
            depth -= 1
    return path
