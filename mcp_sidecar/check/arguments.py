"""Arguments made up from a tool's schema: the least that it accepts, and some that it must refuse."""

from collections.abc import Iterator
from typing import Any

from mcp_sidecar.check.replies import Json, mapping, sequence
from mcp_sidecar.protocol.schema_paths import resolve
from mcp_sidecar.protocol.schemas import Schema

_MAX_PARTS = 200
# No URL or host name is made up: the tool would go there.
_BY_FORMAT = {
    None: "check",
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def made_up(schema: Json) -> Json | None:
    """Values for the required arguments, if we can find some that the schema accepts."""
    try:
        arguments = _example(schema, schema, iter(range(_MAX_PARTS)))
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return arguments if isinstance(arguments, dict) and Schema(schema).violations(arguments) == () else None


def spoiled(schema: Json, good: Json) -> Iterator[tuple[str, str, Json]]:
    """An argument's name, what is wrong with it, and the arguments: one lacks a value, one has the wrong type."""
    validator = Schema(schema)
    required = [name for name in sequence(schema.get("required")) if isinstance(name, str)]
    missing = ((name, {key: value for key, value in good.items() if key != name}) for name in required)
    # Many servers coerce "1" to 1, but none can make a string or a number of an object.
    names = (*required, *mapping(schema.get("properties")))
    mistyped = ((name, good | {name: wrong}) for name in names for wrong in ({"wrong": "type"}, True))
    for keyword, what, candidates in (("required", "left out", missing), ("type", "of the wrong type", mistyped)):
        for name, arguments in candidates:
            if any((each.path, each.keyword) == (name, keyword) for each in validator.violations(arguments) or ()):
                yield name, what, arguments
                break


def _example(root: Json, schema: Any, allowance: Iterator[int]) -> Any:
    if next(allowance, None) is None:
        raise ValueError("too large, or recursive")
    schema = mapping(schema)
    if "const" in schema:
        return schema["const"]
    if listed := sequence(schema.get("enum")):
        return listed[0]
    if schema.get("default") is not None:
        return schema["default"]
    if "$ref" in schema:
        return _example(root, resolve(root, schema["$ref"]), allowance)
    branches = sequence(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"))
    if branches and "type" not in schema:
        return _example(root, branches[0], allowance)
    match (sequence(schema.get("type")) or [schema.get("type")])[0]:
        case "object":
            properties = mapping(schema.get("properties"))
            return {name: _example(root, properties.get(name), allowance) for name in schema.get("required", ())}
        case "array":
            return [_example(root, schema.get("items"), allowance) for _ in range(schema.get("minItems", 0))]
        case "integer" | "number":
            least = schema["exclusiveMinimum"] + 1 if "exclusiveMinimum" in schema else schema.get("minimum", 1)
            return min(max(least, 1), schema.get("maximum", max(least, 1)))
        case "boolean":
            return False
        case "null":
            return None
    text = _BY_FORMAT[schema.get("format")].ljust(min(schema.get("minLength", 0), _MAX_PARTS), "x")
    return text[: schema.get("maxLength")]
