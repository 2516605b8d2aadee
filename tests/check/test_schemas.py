import http.server
import json
import subprocess
import sys
import threading
from typing import Literal

import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.protocol.schemas import Schema
from tests.check.strategies import json_values, odd_schemas


class Filter(pydantic.BaseModel, extra="forbid"):
    since: int = pydantic.Field(ge=0)


class Item(pydantic.BaseModel):
    name: str


class Search(pydantic.BaseModel, extra="forbid"):
    query: str
    filter: Filter | None = None
    items: list[Item] = []
    labels: dict[str, Item] = {}
    limit: int | None = pydantic.Field(None, le=100)
    order: Literal["asc", "desc"] | None = None
    pair: tuple[int, str] = (0, "")


def found(schema, instance):
    violations = Schema(schema).violations(instance)
    return violations if violations is None else [(each.path, each.keyword) for each in violations]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, []),
        ({"query": 1}, [("query", "type")]),
        ({"filter": {}}, [("filter.since", "required")]),
        ({"filter": {"since": -1}}, [("filter.since", "minimum")]),
        ({"filter": {"since": 1, "alice": 1}}, [("filter.*", "additionalProperties")]),
        ({"filter": "today"}, [("filter", "type")]),
        ({"items": [{"name": 1}, {"name": 2}, {}]}, [("items[].name", "type"), ("items[].name", "required")]),
        ({"labels": {"name": {"name": 1}}}, [("labels.*.name", "type")]),
        ({"limit": 101}, [("limit", "maximum")]),
        ({"order": "up"}, [("order", "enum")]),
        ({"pair": [1, 2]}, [("pair[]", "type")]),
        ({"page_size": 1}, [("page_size", "additionalProperties")]),
        ({"alice@example.com": 1}, [("*", "additionalProperties")]),
    ],
)
def test_a_pydantic_schema(arguments, expected):
    assert found(Search.model_json_schema(), {"query": "q"} | arguments) == expected


@pytest.mark.parametrize(
    ("schema", "instance", "expected"),
    [
        ({"required": ["region"]}, {}, [("region", "required")]),
        ({"type": "object"}, [], [("$", "type")]),
        ({"properties": {"items": {"properties": {"type": False}}}}, {"items": {"type": 1}}, [("items.type", "not")]),
        ({"patternProperties": {"^a": {"const": 1}}}, {"alice": 2}, [("*", "const")]),
        ({"propertyNames": {"maxLength": 1}}, {"alice": 2}, [("$", "propertyNames")]),
        ({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}, [("$", "anyOf")]),
        ({"oneOf": [{}, {}]}, {}, [("$", "oneOf")]),
        ({"oneOf": [{"type": "null"}, {"minimum": 1}]}, 0, [("$", "minimum")]),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "format": "email"}, "x", []),
        ({"properties": {"to": {"pattern": r"^(?!\.)\S+@"}}}, {"to": ".a@b"}, [("to", "pattern")]),
        ({"properties": {"to": {"pattern": r"^(?!\.)\S+@"}}}, {"to": "a@b"}, []),
        ({"properties": {"next": {"$ref": "#"}}, "required": ["a"]}, {"a": 1, "next": {}}, [("next.a", "required")]),
        ({"type": "text"}, 1, None),
        ({"$ref": "#/$defs/absent"}, 1, None),
        ({"minLength": 2}, "\ud800", None),
    ],
)
def test_other_schemas(schema, instance, expected):
    assert found(schema, instance) == expected


def test_references_are_never_fetched(tmp_path):
    fetched = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    (tmp_path / "string.json").write_text('{"type": "string"}')
    assert found({"$ref": (tmp_path / "string.json").as_uri()}, 1) is None
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        results = [found({key: f"http://127.0.0.1:{server.server_port}/s"}, 1) for key in ("$ref", "$schema")]
        server.shutdown()
    assert (results, fetched) == ([None, None], [])


def test_work_that_would_never_end_is_not_begun():
    doubling = {str(level): {"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(60)}
    assert found({"$ref": "#/$defs/0", "$defs": doubling | {"60": False}}, 1) is None

    nested = 1
    for _ in range(60):
        nested = [nested]
    assert found({"anyOf": [{"type": "array", "items": {"$ref": "#"}}] * 2}, nested) is None

    assert found({"pattern": "^(a+)+$"}, "a" * 200 + "b") == [("$", "pattern")]
    assert found({"pattern": r"^(?=a)(a|aa)+\1$"}, "a" * 1_000_000 + "b") == []


def test_a_long_chain_of_references_does_not_overflow_the_stack():
    chain = {str(level): {"$ref": f"#/$defs/{level + 1}"} for level in range(9000)}
    assert found({"$ref": "#/$defs/0", "$defs": chain | {"9000": False}}, 1) is None


def test_a_large_value_is_found_valid_but_is_not_explained():
    assert found({"items": {"type": "integer"}}, [1] * 100_000) == []
    assert found({"items": {"type": "string"}}, [1] * 100_000) is None


def test_errors_that_would_copy_too_much_are_not_made():
    assert found({"required": [f"a{number}" for number in range(2000)]}, {"x": [1] * 1000}) is None
    assert found({"items": {"enum": list(range(5000))}}, ["z"] * 1000) is None


def test_a_pattern_too_large_to_compile_is_passed_over():
    schema = {"properties": {"a": {"pattern": r"^[\p{L}\w]{1,500}x.*$"}}, "required": ["b"]}
    assert found(schema, {"a": "!"}) == [("b", "required")]


def test_the_count_is_bounded():
    assert len(found({"required": [f"a{number}" for number in range(500)]}, {})) == 10


def test_the_validator_is_imported_on_first_use():
    program = "import sys, mcp_sidecar.protocol.schemas as s; s.Schema({}); sys.exit('jsonschema_rs' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@given(st.dictionaries(st.sampled_from(list(Search.model_fields)), json_values(text=st.just("s3cret"))))
def test_agrees_with_another_validator_and_shows_no_data(arguments):
    schema = Search.model_json_schema()
    violations = found(schema, arguments)
    assert (not violations) == jsonschema.Draft202012Validator(schema).is_valid(arguments)
    assert "s3cret" not in json.dumps(violations)


@given(odd_schemas, json_values())
def test_odd_schemas_never_raise(schema, instance):
    assert len(found(schema, instance) or ()) <= 10
