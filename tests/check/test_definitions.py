import pytest
from hypothesis import given

from mcp_sidecar.model.event import Change
from mcp_sidecar.protocol.definitions import compare_definitions, definition_hash
from tests.check.strategies import odd_schemas

TEXT, WHOLE, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def tagged(tag, **properties):
    return record(kind={"const": tag}, **properties)


def changes(before, after, field="inputSchema"):
    return [(each.path, each.kind, each.breaking) for each in compare_definitions({field: before}, {field: after})]


def test_the_hash_ignores_the_order_of_keys_and_nothing_else():
    tool = {"name": "a", "inputSchema": record(x=TEXT, y=WHOLE)}
    assert definition_hash(tool) == definition_hash({"inputSchema": record(y=WHOLE, x=TEXT), "name": "a"})
    assert definition_hash(tool) != definition_hash(tool | {"description": "\ud800"})


@pytest.mark.parametrize(
    ("before", "after", "path", "kind", "breaking"),
    [
        (record(), record("a", a=TEXT), "x.a", "required_added", True),
        (record(a=TEXT), record("a", a=TEXT), "x.a", "required_added", True),
        (record("a", a=TEXT), record(a=TEXT), "x.a", "required_removed", False),
        (record(), record(a=TEXT), "x.a", "argument_added", False),
        (record(a=TEXT), record(), "x.a", "argument_removed", True),
        ({"type": "number"}, WHOLE, "x", "type_narrowed", True),
        (WHOLE, {"type": "number"}, "x", "type_widened", False),
        (WHOLE, TEXT, "x", "type_changed", True),
        ({"anyOf": [TEXT, NULL]}, TEXT, "x", "type_narrowed", True),
        (TEXT, {"type": ["string", "null"]}, "x", "type_widened", False),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, "x", "enum_narrowed", True),
        ({"const": "a"}, {"enum": ["a", "b"]}, "x", "enum_widened", False),
        (TEXT, TEXT | {"enum": ["a"]}, "x", "enum_narrowed", True),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, {"oneOf": [{"const": 2}]}, "x", "enum_narrowed", True),
        (WHOLE | {"maximum": 9}, WHOLE | {"maximum": 5}, "x", "bound_narrowed", True),
        (WHOLE | {"minimum": 1}, WHOLE, "x", "bound_widened", False),
        ({"anyOf": [TEXT, NULL]}, {"anyOf": [TEXT | {"minLength": 1}, NULL]}, "x", "bound_narrowed", True),
        (TEXT, TEXT | {"pattern": "^a"}, "x", "constraint_narrowed", True),
        (TEXT | {"pattern": "^a"}, TEXT, "x", "constraint_widened", False),
        (record(), record() | {"additionalProperties": False}, "x.*", "extras_refused", True),
        ({"additionalProperties": TEXT}, {"additionalProperties": WHOLE}, "x.*", "type_changed", True),
        ({"items": record(a=TEXT)}, {"items": record(a=WHOLE)}, "x[].a", "type_changed", True),
        ({"allOf": [record(a=TEXT), record()]}, record("a", a=TEXT), "x.a", "required_added", True),
        ({"oneOf": [tagged("a"), tagged("b")]}, {"oneOf": [tagged("b")]}, "x", "union_narrowed", True),
        (
            {"oneOf": [tagged("a"), tagged("b")]},
            {"oneOf": [tagged("b", c=TEXT), tagged("a")]},
            "x.c",
            "argument_added",
            False,
        ),
        (TEXT, TEXT | {"description": "A name"}, "x", "description_changed", False),
        (WHOLE | {"default": 1}, WHOLE | {"default": 2}, "x", "default_changed", False),
        ({"anyOf": [TEXT, NULL]}, {"type": ["null", "string"]}, "inputSchema", "rewritten", False),
        (TEXT, TEXT | {"minLength": 0}, "inputSchema", "rewritten", False),
    ],
)
def test_arguments(before, after, path, kind, breaking):
    assert changes(record(x=before), record(x=after)) == [(path, kind, breaking)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (record(), record("a", a=TEXT), ("result.a", "required_added", False)),
        (record("a", a=TEXT), record(a=TEXT), ("result.a", "required_removed", True)),
        (record(a=TEXT), record(), ("result.a", "field_removed", True)),
        (record(a=TEXT), record(a={"anyOf": [TEXT, NULL]}), ("result.a", "type_widened", True)),
        (record(a={"type": "number"}), record(a=WHOLE), ("result.a", "type_narrowed", False)),
        (record(), None, ("result", "schema_removed", True)),
        (None, record(), ("result", "schema_added", False)),
    ],
)
def test_results_break_the_other_way(before, after, expected):
    assert changes(before, after, "outputSchema") == [expected]


@pytest.mark.parametrize(
    ("field", "before", "after", "breaking"),
    [
        ("description", "Finds", "Searches", False),
        ("title", None, "Search", False),
        ("annotations", {"readOnlyHint": True}, None, True),
        ("annotations", {}, {"readOnlyHint": True}, False),
        ("annotations", {"destructiveHint": False}, {"destructiveHint": True}, True),
        ("annotations", {}, {"destructiveHint": True}, False),
        ("execution", None, {"taskSupport": "required"}, True),
        ("execution", None, {"taskSupport": "optional"}, False),
        ("icons", [], [{"src": "data:,"}], False),
    ],
)
def test_other_fields(field, before, after, breaking):
    assert [change[2] for change in changes(before, after, field)] == [breaking]


def test_a_change_shows_both_sides():
    before, after = ({"inputSchema": record(limit=WHOLE | {"maximum": most})} for most in (100, 50))
    assert compare_definitions(before, after) == (Change("limit", "bound_narrowed", True, "maximum 100", "maximum 50"),)


def test_references_are_followed_and_recursion_ends():
    def tree(*required):
        node = record(*required, name=TEXT, children={"type": "array", "items": {"$ref": "#/$defs/Node"}})
        return record(root={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": node}}

    assert ("root.name", "required_added", True) in changes(tree(), tree("name"))
    assert changes(tree(), tree() | {"description": "A tree"}) == [("$", "description_changed", False)]


def test_breaking_changes_survive_the_cap():
    many = {f"a{number}": TEXT for number in range(200)}
    found = changes(record(), record("z", z=TEXT, **many))
    assert (len(found), found[0]) == (50, ("z", "required_added", True))


def test_what_is_too_complex_to_compare_counts_as_breaking():
    def doubling(leaf):
        levels = {str(n): record(**dict.fromkeys("ab", {"$ref": f"#/$defs/{n + 1}"})) for n in range(60)}  # noqa: RUF024
        return {"$ref": "#/$defs/0", "$defs": levels | {"60": leaf}}

    assert changes(doubling(TEXT), doubling(WHOLE)) == [("$", "not_compared", True)]


@given(odd_schemas, odd_schemas)
def test_odd_schemas_never_raise_and_every_difference_is_reported(before, after):
    old, new = ({"inputSchema": odd, "outputSchema": odd, "annotations": odd} for odd in (before, after))
    assert bool(compare_definitions(old, new)) == (definition_hash(old) != definition_hash(new))
