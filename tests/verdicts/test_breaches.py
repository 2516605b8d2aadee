"""When a breach of the schema is the cause, and where the arguments break it."""

import subprocess
import sys

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mcp_sidecar.protocol.plain_schemas import NotPlain, PlainCheck
from mcp_sidecar.protocol.schemas import Schema
from tests.verdicts.replies import answered, failure, listed, text_result

OPAQUE = text_result("It did not work", isError=True)


@pytest.mark.parametrize(
    ("text", "arguments", "reason", "evidence"),
    [
        ("It did not work", {"query": "q", "limit": "5"}, "invalid_arguments", "schema"),
        ("HTTP 500", {"limit": "ten"}, "dependency_failed", "text"),
        ("Error executing tool orders: null", {}, "invalid_arguments", "schema"),  # Kotlin validates nothing
        ("Error executing tool orders: null", {"query": "q", "limit": "5"}, "is_error", None),  # Python converts it
        ("Cannot read properties of undefined (reading 'trim')", {}, "invalid_arguments", "schema"),
        ("Cannot read properties of undefined (reading 'rows')", {"query": "q", "limit": "5"}, "crashed", "text"),
    ],
)
def test_a_breach_is_the_cause_only_if_nothing_else_is(text, arguments, reason, evidence):
    event = failure(text, arguments)
    assert (event["reason"], event.get("evidence")) == (reason, evidence)


def test_a_breach_that_the_tool_has_accepted_is_no_cause():
    talk = listed()
    answered(talk, text_result("fine"), {"query": "a", "limit": "5"})
    assert answered(talk, OPAQUE, {"query": "b", "limit": "7"})["reason"] == "is_error"
    for number in range(300):
        answered(talk, text_result("fine"), {"query": str(number)})
    assert answered(talk, OPAQUE, {"query": "b", "limit": "8"})["reason"] == "is_error"
    assert answered(talk, OPAQUE, {"query": "b", "limit": "ten"})["reason"] == "invalid_arguments"


@pytest.mark.parametrize("bad", [{"minimum": 0, "exclusiveMinimum": True}, {"type": "int"}, {"required": True}])
@pytest.mark.parametrize("more", [{}, {"minProperties": 1}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_one_bad_keyword_hides_no_violation(bad, more):
    schema = {"properties": {"limit": bad}, "required": ["query"], **more}
    event = failure("Invalid input", {"limit": 1}, schema=schema)
    assert event["violations"] == [{"path": "query", "keyword": "required"}]


NAMES = st.sampled_from("abc")
SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, 2.5, -3, "", "a", "abc"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner), max_leaves=5)
TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
LIMITS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)
LEAVES = st.one_of(
    st.fixed_dictionaries({"type": TYPES | st.lists(TYPES, min_size=1, max_size=2, unique=True)}),
    st.fixed_dictionaries({"enum": st.lists(SCALARS, min_size=1, max_size=3)}),
    st.fixed_dictionaries({"const": SCALARS}),
    st.dictionaries(st.sampled_from(LIMITS), st.integers(0, 2), max_size=2),
    st.just({"$ref": "#/$defs/word"}),
)


def objects(inner):
    members = {"required": st.lists(NAMES, unique=True), "additionalProperties": st.booleans() | inner}
    return st.fixed_dictionaries({"properties": st.dictionaries(NAMES, inner, min_size=1)}, optional=members)


def containers(inner):
    unions = st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=3)})
    return objects(inner) | unions | st.fixed_dictionaries({"items": inner})


@settings(max_examples=300)
@given(objects(st.recursive(LEAVES, containers, max_leaves=4)), st.dictionaries(NAMES, VALUES))
def test_the_plain_check_equals_the_full_validator(schema, value):
    schema = schema | {"$defs": {"word": {"type": "string"}}}
    try:
        found = set(PlainCheck(schema, 4000).violations(value))
    except NotPlain:
        assume(False)
    assume(len(found) <= 10)
    assert found == set(Schema(schema).violations(value))


def test_a_rejection_does_not_load_the_full_validator():
    program = (
        "import sys; from tests.verdicts.replies import failure;"
        "print(failure('Invalid input', {'limit': 'ten'})['violations'], 'jsonschema_rs' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed == "[{'path': 'limit', 'keyword': 'type'}, {'path': 'query', 'keyword': 'required'}] False\n"
