"""What changed between two definitions of a tool, and whether it breaks callers.

Arguments break callers when they accept less than before; results, when they promise less. An argument's path is
written as in a violation (`filter.since`, `items[].name`), and a result's starts with `result`.
"""

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any

from mcp_sidecar.model.event import Change
from mcp_sidecar.protocol.schema_paths import ROOT, child_path, resolve

MAX_CHANGES = 50

_MAX_STEPS = 5000
_MAX_DEPTH = 32
_MAX_TEXT = 200
_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains")
# Two values of these cannot be ordered, so any new one counts as narrower.
_CONSTRAINTS = (
    *("pattern", "format", "multipleOf", "uniqueItems", "prefixItems", "contains", "propertyNames", "$ref"),
    *("patternProperties", "dependentRequired", "dependentSchemas", "dependencies", "not", "if", "then", "else"),
    *("unevaluatedProperties", "unevaluatedItems", "x-mcp-header"),
)
# The value on which a client may skip a confirmation or retry, and the default.
_SAFE_HINTS = {"readOnlyHint": (True, False), "idempotentHint": (True, False), "destructiveHint": (False, True)}

Flat = dict[str, Any]  # a schema without unions or local references at its top


def definition_hash(tool: dict[str, Any]) -> str:
    return hashlib.sha256(_canonical(tool).encode()).hexdigest()[:16]


def compare_definitions(before: dict[str, Any], after: dict[str, Any]) -> tuple[Change, ...]:
    """The differences, breaking ones first. Empty only if the two have the same hash."""
    changes: list[Change] = []
    for field in sorted(before.keys() | after.keys()):
        old, new = before.get(field), after.get(field)
        if field not in before or field not in after or _canonical(old) != _canonical(new):
            changes += list(_compare_field(field, old, new)) or [Change(field, "rewritten", False)]
    return tuple(sorted(dict.fromkeys(changes), key=lambda change: not change.breaking)[:MAX_CHANGES])


def _compare_field(field: str, old: Any, new: Any) -> Iterator[Change]:
    if field == "outputSchema" and (old is None) != (new is None):
        yield Change("result", "schema_added" if old is None else "schema_removed", new is None)
    elif field in ("inputSchema", "outputSchema"):
        yield from _Comparison(old, new, is_result=field == "outputSchema").changes()
    elif field == "annotations":
        old, new = _mapping(old), _mapping(new)
        for hint in sorted(old.keys() | new.keys()):
            if old.get(hint) != new.get(hint):
                breaking = hint in _SAFE_HINTS and _promises(old, hint) and not _promises(new, hint)
                yield _change(f"annotations.{hint}", "annotation_changed", breaking, old.get(hint), new.get(hint))
    elif field in ("description", "title"):
        yield _change(field, f"{field}_changed", False, old, new)
    elif field == "execution":
        was, now = (_mapping(execution).get("taskSupport", "forbidden") for execution in (old, new))
        yield _change("execution.taskSupport", "execution_changed", now not in (was, "optional"), was, now)
    else:
        yield Change(field[:_MAX_TEXT], "metadata_changed", False)


def _promises(annotations: dict[str, Any], hint: str) -> bool:
    safe, default = _SAFE_HINTS[hint]
    return annotations.get("readOnlyHint") is True or annotations.get(hint, default) is safe


class _TooComplex(Exception):
    pass


class _Comparison:
    def __init__(self, old_root: Any, new_root: Any, is_result: bool) -> None:
        self._old_root, self._new_root, self._is_result = old_root, new_root, is_result
        self._steps = 0
        self._open: list[tuple[int, int]] = []

    def changes(self) -> Iterator[Change]:
        path = "result" if self._is_result else ""
        try:
            yield from self._schemas(path, self._old_root, self._new_root)
        except (_TooComplex, RecursionError):
            yield Change(path or ROOT, "not_compared", True)  # a release gate must not pass what it did not read

    def _spend(self, steps: int, depth: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS or depth > _MAX_DEPTH:
            raise _TooComplex

    def _shift(self, path: str, what: str, lost: bool, gained: bool, old: Any, new: Any) -> Iterator[Change]:
        """`lost`: some value is no longer valid. `gained`: some value has become valid."""
        if lost or gained:
            how = "changed" if lost and gained else "narrowed" if lost else "widened"
            yield _change(path, f"{what}_{how}", gained if self._is_result else lost, old, new)

    def _alternatives(self, root: Any, schema: Any, depth: int = 0) -> list[Flat]:
        """The schema as a union of flat ones, however it was written."""
        self._spend(1, depth)
        if not isinstance(schema, dict):
            return [] if schema is False else [{}]
        own = {keyword: value for keyword, value in schema.items() if keyword not in ("allOf", "anyOf", "oneOf")}
        unions = [[part] for part in _sequence(schema.get("allOf"))]
        unions += filter(None, (_sequence(schema.get("anyOf")), _sequence(schema.get("oneOf"))))
        try:
            unions.append([resolve(root, own["$ref"])])
            del own["$ref"]
        except LookupError:
            pass  # none, or one that can only be compared as text
        flats = [own]
        for union in unions:
            branches = [flat for branch in union for flat in self._alternatives(root, branch, depth + 1)]
            self._spend(len(flats) * len(branches), depth)
            flats = [_merged(branch, flat) for flat in flats for branch in branches]
        return flats

    def _schemas(self, path: str, old: Any, new: Any) -> Iterator[Change]:
        pair = (id(old), id(new))
        if pair in self._open or (old == new and '"$ref"' not in _canonical(old)):
            return  # a recursive schema has come round, or nothing differs
        self._open.append(pair)
        self._spend(1, len(self._open))
        olds, news = self._alternatives(self._old_root, old), self._alternatives(self._new_root, new)
        was, now = (frozenset().union(*map(_types, flats)) for flats in (olds, news))
        yield from self._shift(path, "type", bool(was - now), bool(now - was), _type_names(was), _type_names(now))
        for kind in sorted(was & now):
            if kind != "null" and not (kind == "integer" and "number" in was & now):
                yield from self._unions(path, _of_type(olds, kind), _of_type(news, kind))
        self._open.pop()

    def _unions(self, path: str, olds: list[Flat], news: list[Flat]) -> Iterator[Change]:
        was, now = _choices(olds), _choices(news)
        if was is not None or now is not None:
            lost = now is not None and (was is None or bool(was.keys() - now.keys()))
            gained = was is not None and (now is None or bool(now.keys() - was.keys()))
            yield from self._shift(path, "enum", lost, gained, *(each and list(each.values()) for each in (was, now)))
            olds, news = olds[:1], news[:1]
        self._spend(len(olds) * len(news), 0)
        unmatched, gone = list(news), []
        for old in olds:  # a branch that only moved is matched first, and the rest in order
            twin = next((new for new in unmatched if _same_branch(old, new)), None)
            if twin is None:
                gone.append(old)
            else:
                unmatched.remove(twin)
                yield from self._flats(path, old, twin)
        for old, new in zip(gone, unmatched, strict=False):
            yield from self._flats(path, old, new)
        yield from self._shift(path, "union", len(olds) > len(news), len(olds) < len(news), len(olds), len(news))

    def _flats(self, path: str, old: Flat, new: Flat) -> Iterator[Change]:
        for keyword in sorted(old.keys() | new.keys()):
            was, now = old.get(keyword), new.get(keyword)
            if was == now:
                continue
            shown = [None if value is None else f"{keyword} {_text(value)}" for value in (was, now)]
            if keyword in _LOWER_BOUNDS or keyword in _UPPER_BOUNDS:
                before, after = _strictness(keyword, was), _strictness(keyword, now)
                yield from self._shift(path, "bound", after > before, after < before, *shown)
            elif keyword in _CONSTRAINTS:
                was, now = (_restricts(keyword, value) for value in (was, now))
                yield from self._shift(path, "constraint", now, was, *shown)
            elif keyword in ("description", "title", "default"):
                yield _change(path, f"{keyword}_changed", False, was, now)
        yield from self._properties(path, old, new)
        yield from self._schemas(child_path(path, "[]"), old.get("items", True), new.get("items", True))
        was, now = old.get("additionalProperties", True), new.get("additionalProperties", True)
        if (was is False) == (now is False):
            yield from self._schemas(child_path(path, "*"), was, now)
        else:  # more fields in a result break nobody
            kind = "extras_refused" if now is False else "extras_allowed"
            yield _change(child_path(path, "*"), kind, now is False and not self._is_result)

    def _properties(self, path: str, old: Flat, new: Flat) -> Iterator[Change]:
        olds, news = _mapping(old.get("properties")), _mapping(new.get("properties"))
        was_required, now_required = _required(old), _required(new)
        noun = "field" if self._is_result else "argument"
        for name in sorted(olds.keys() | news.keys() | was_required | now_required):
            where = child_path(path, name)
            if name in olds and name not in news:
                yield _change(where, f"{noun}_removed", True)
            elif name in now_required and name not in was_required:
                yield _change(where, "required_added", not self._is_result)
            elif name in was_required and name not in now_required:
                yield _change(where, "required_removed", self._is_result)
            elif name in news and name not in olds:
                yield _change(where, f"{noun}_added", False)
            if name in olds and name in news:
                yield from self._schemas(where, olds[name], news[name])


def _merged(inner: Flat, outer: Flat) -> Flat:
    merged = inner | outer
    if "properties" in inner and "properties" in outer:
        first, second = _mapping(inner["properties"]), _mapping(outer["properties"])
        both = {name: {"allOf": [first[name], second[name]]} for name in first.keys() & second.keys()}
        merged["properties"] = first | second | both
    if "required" in inner and "required" in outer:
        merged["required"] = sorted(_required(inner) | _required(outer))
    return merged


def _same_branch(old: Flat, new: Flat) -> bool:
    """Equal, or tagged alike, as the branches of a discriminated union are."""
    old_tags, new_tags = (
        {name: _choices([_mapping(schema)]) for name, schema in _mapping(flat.get("properties")).items()}
        for flat in (old, new)
    )
    return old == new or any(tag and len(tag) == 1 and tag == new_tags.get(name) for name, tag in old_tags.items())


def _types(flat: Flat) -> frozenset[str]:
    declared = flat.get("type")
    names = _TYPES.intersection(map(str, declared if isinstance(declared, list) else [declared])) or _TYPES
    return names | {"integer"} if "number" in names else names


def _of_type(flats: list[Flat], kind: str) -> list[Flat]:
    return [flat for flat in flats if kind in _types(flat)]


def _type_names(types: frozenset[str]) -> str:
    shown = types - {"integer"} if "number" in types else types
    return "any" if types == _TYPES else " or ".join(sorted(shown)) or "nothing"


def _choices(flats: list[Flat]) -> dict[str, Any] | None:
    """The only values allowed, by their JSON; None if they are not listed."""
    lists: list[Any] = [[flat["const"]] if "const" in flat else flat.get("enum") for flat in flats]
    if not all(isinstance(values, list) for values in lists):
        return None
    return {_canonical(value): value for values in lists for value in values}


def _strictness(keyword: str, bound: Any) -> float:
    if not isinstance(bound, int | float) or (bound == 0 and keyword in ("minLength", "minItems", "minProperties")):
        return -math.inf
    return bound if keyword in _LOWER_BOUNDS else -bound


def _restricts(keyword: str, value: Any) -> bool:
    return value is True if keyword == "uniqueItems" else value is not None


def _required(flat: Flat) -> set[str]:
    return {name for name in _sequence(flat.get("required")) if isinstance(name, str)}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _canonical(value: Any) -> str:
    try:
        return json.dumps(value, sort_keys=True, separators=(",", ":"))
    except RecursionError:
        return "too deep"


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else _canonical(value)
    if len(text) <= _MAX_TEXT:
        return text
    # Cut between words: half of a secret would no longer match the pattern that redacts it.
    return text[: max(text.rfind(" ", 0, _MAX_TEXT), text.rfind(",", 0, _MAX_TEXT), 0)] + "…"


def _change(path: str, kind: str, breaking: bool, before: Any = None, after: Any = None) -> Change:
    shown = [None if value is None else _text(value) for value in (before, after)]
    return Change(path[:_MAX_TEXT] or ROOT, kind, breaking, *shown)
