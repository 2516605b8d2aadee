"""Shapes, and the values that `--capture` adds."""

import json
import tracemalloc

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.redaction.samples import noise

TOKEN = "ghp_" + noise(36)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters()), inner),
    max_leaves=15,
)


def test_a_shape_has_names_types_and_sizes(desk):
    arguments = {
        "q": "héllo",
        "n": 5,
        "x": 0.5,
        "on": True,
        "no": None,
        "tags": ["a"],
        "map": {"ada": 1},
        "pin": "1234",
    }
    assert desk.shape(arguments) == {
        "q": "string(5)",
        "n": "integer",
        "x": "number",
        "on": "boolean",
        "no": "null",
        "tags": "array(1)",
        "map": "object(1)",
        "pin": "string",
    }


def test_nested_names_come_from_the_schema_and_a_maps_keys_are_data(desk):
    schema = {
        "properties": {
            "filter": {"anyOf": [{"$ref": "#/$defs/Filter"}, {"type": "null"}]},
            "ages": {"type": "object", "additionalProperties": {"type": "integer"}},
        },
        "$defs": {"Filter": {"properties": {"team": {}}, "additionalProperties": True}},
    }
    arguments = {"filter": {"team": "a", "ada": 1}, "ages": {"ada": 36}, "fliter": 1}
    expected = {"filter": {"team": "string(1)", "*": "keys(1)"}, "ages": "object(1)", "fliter": "integer"}
    assert desk.shape(arguments, schema) == desk.shape(arguments, schema) == expected
    assert desk.shape({"ada": 36}, {"additionalProperties": {"type": "integer"}}) == {"*": "keys(1)"}


def test_names_are_masked(desk):
    assert desk.shape({"opensesame": 1}) == {"opensesame": "integer"}
    shape = desk.shape({TOKEN: 1, "opensesame": 1}, credentials=("opensesame",))
    assert list(shape) == ["[redacted:code_host_token]", "[redacted:credential]"]


@pytest.mark.parametrize(
    ("raw", "shape"),
    [
        (b'{"a": NaN, "b": -Infinity, "c": 1e999}', {"a": "number", "b": "number", "c": "number"}),
        (b'{"a\\ud800": "\\udc00x"}', {"a?": "string(2)"}),
        (b'{"a": "\xff"}', {"a": "string(1)"}),
        (b'{"a": ' + b"9" * 5000 + b"}", {"a": "number"}),
        (b'{"a": ' + b"[" * 1500 + b"]" * 1500 + b', "b": 1}', {"a": "array(1)", "b": "integer"}),
        (b'{"b": 1, "a": ' + b"[" * 500_000 + b"]" * 500_000 + b"}", {"b": "integer", "*": "object(1000015 bytes)"}),
        (b'{"a": "' + b"x" * 99_998 + b'", "b": "c"}', {"a": "string(100000 bytes)", "b": "string(1)"}),
        (b'"text"', {"*": "string(4)"}),
        (b"null", {}),
    ],
    ids=range(9),
)
def test_odd_arguments_have_a_shape_and_can_be_captured(capturing, raw, shape):
    assert capturing.finish(raw, result=raw).arguments == shape
    assert not capturing.health.errors


@pytest.mark.parametrize("form", [b'{"a":"%s"}', b'{"a":[%s0]}', b"{%s}"])
def test_huge_arguments_are_not_built(capturing, form):
    filling = b",".join(b'"%d":0' % n for n in range(400_000)) if form == b"{%s}" else b"0," * 2_000_000
    raw = form % filling
    tracemalloc.start()
    event = capturing.finish(raw, result=raw)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(raw) / 4
    assert event.arguments and event.argument_values and event.result
    assert len(msgspec.json.encode(event)) < 12_000


@pytest.mark.parametrize(
    ("settings", "outcome", "captured"),
    [
        ({}, "tool_error", False),
        ({"capture": "errors"}, "success", False),
        ({"capture": "errors"}, "invalid_input", True),
        ({"capture": "all"}, "success", True),
        ({"capture": "all", "capture_tool": (("search", "shape"),)}, "tool_error", False),
        ({"capture_tool": (("search", "errors"),)}, "tool_error", True),
        ({"capture_tool": (("other", "all"),)}, "tool_error", False),
    ],
)
def test_the_mode_decides_whose_values_are_kept(make_desk, settings, outcome, captured):
    event = make_desk(**settings).finish({"q": "disk"}, outcome=outcome, result={"n": 1}, error_text="no")
    values = (event.argument_values, event.result, event.error_text)
    assert values == (({"q": "disk"}, {"n": 1}, "no") if captured else (None, None, None))


def test_a_task_of_an_unknown_tool_gets_the_strictest_mode(make_desk):
    desk = make_desk(capture="all", capture_tool=(("payroll", "shape"),))
    assert desk.redact("task.finished", desk.payload(result={"salary": 1}), task_ref="0a").result is None


@pytest.mark.parametrize(
    "key",
    [
        *(
            "apiKey",
            "APIKey",
            "x-api-key",
            "api_keys",
            "db_password",
            "PGPASSWORD",
            "password2",
            "clientSecret",
            "token",
        ),
        *(
            "refresh_tokens",
            "Authorization",
            "private_key",
            "AWS_SECRET_ACCESS_KEY",
            "sessionId",
            "requestState",
            "taskId",
        ),
    ],
)
def test_a_value_is_masked_by_its_key(capturing, key):
    assert capturing.finish({"a": [{key: {"b": 1}}]}).argument_values == {"a": [{key: "[redacted:key]"}]}


def test_keys_are_matched_by_word(capturing):
    keys = ("max_tokens", "maxTokens", "author", "authority", "token_count", "secretary", "key", "sort_key", "compass")
    assert capturing.finish(dict.fromkeys(keys, "v")).argument_values == dict.fromkeys(keys, "v")


def test_a_value_is_masked_by_its_label(capturing):
    values = capturing.finish({"env": [{"name": "DB_PASSWORD", "value": "a"}], "argv": ["x", "--token", "b", "c"]})
    assert values.argument_values == {
        "env": [{"name": "DB_PASSWORD", "value": "[redacted:key]"}],
        "argv": ["x", "--token", "[redacted:key]", "c"],
    }


def test_a_value_is_masked_by_its_schema(capturing):
    schema = {
        "allOf": [{"properties": {"a": {"writeOnly": True}}}],
        "properties": {
            "b": {"items": {"$ref": "#/$defs/Node"}},
            "c": {"additionalProperties": {"anyOf": [{"format": "password"}, {"type": "null"}]}},
            "loop": {"$ref": "#/properties/loop"},
        },
        "$defs": {"Node": {"properties": {"next": {"$ref": "#/$defs/Node"}, "word": {"format": "password"}}}},
    }
    arguments = {"a": "1", "b": [{"next": {"word": "2", "n": 3}}], "c": {"k": "4"}, "loop": "5"}
    hidden = "[redacted:schema]"
    expected = {"a": hidden, "b": [{"next": {"word": hidden, "n": 3}}], "c": {"k": hidden}, "loop": "5"}
    assert capturing.finish(arguments, schema=schema).argument_values == expected
    assert capturing.counts == {"schema": 3}


def test_a_secret_argument_is_masked_where_it_is_echoed(capturing):
    event = capturing.finish(
        {"note": "try hunter2", "login": {"password": "hunter2", "pin": 90210}},
        result={"content": [{"text": json.dumps({"tried": "hunter2"})}], "n": 90210},
        error_text="input_value='hunter2'",
    )
    assert event.error_text == "input_value='[redacted:credential]'"
    assert "hunter2" not in repr(event) and "90210" not in repr(event)


@pytest.mark.parametrize("padding", range(0, 24, 3))
def test_no_piece_of_a_secret_is_left_in_a_pydantic_error(capturing, padding):
    class Login(pydantic.BaseModel):
        host: str
        n: int

    arguments = {"note": TOKEN, "password": "ZQXJ" * 5, "n": "x" * padding}
    with pytest.raises(pydantic.ValidationError) as raised:
        Login(**arguments)
    text = capturing.finish(arguments, error_text=str(raised.value)).error_text
    assert "ghp" not in text and "XJ" not in text
    assert "host\n  Field required" in text and f"input_value='{'x' * padding}'" in text


def test_keys_and_numbers_are_masked_too(capturing):
    values = capturing.finish({"to": {"ada@example.org": 4111111111111111, "n": 7}}).argument_values
    assert values == {"to": {"[redacted:email]": "[redacted:card]", "n": 7}}


def test_a_large_value_leaves_room_for_the_others(capturing):
    values = capturing.finish({"content": "x " * 10_000, "path": "/tmp/a"}).argument_values
    assert values["content"].endswith("…") and values["path"] == "/tmp/a"


def test_no_cut_shows_the_start_of_a_secret(make_desk):
    desk = make_desk(capture="all", max_capture=200)
    for padding in range(100, 200, 3):
        text = "x" * padding + " " + TOKEN
        assert "ghp" not in repr(desk.finish({"a": text}, error_text=text))
    # A large masked value takes little room, so what lies at the end of the part that is read comes into view.
    for padding in (*range(7280, 7350, 7), *range(14_620, 14_700, 7)):
        assert "ghp" not in repr(desk.finish({"password": "x" * padding, "a": TOKEN}))


def test_values_are_dropped_when_there_are_too_many_secrets_to_look_for(capturing):
    event = capturing.finish({"q": "cookie-9999"}, credentials=tuple(f"cookie-{n}" for n in range(10_000)))
    assert (event.arguments, event.argument_values) == ({"q": "string(11)"}, None)
    assert capturing.counts == {"error": 1}


def test_capturing_again_changes_nothing_and_counts_nothing(capturing):
    payload = capturing.payload({"pin": 1}, result=[TOKEN], error_text=f"bad {TOKEN}")
    first = capturing.redact("tool.finished", payload)
    counts = capturing.counts
    assert (capturing.again(first, payload), capturing.counts) == (first, counts)


@pytest.fixture(scope="module")
def tight(make_desk):
    return make_desk(capture="all", max_capture=256)


@given(JSON)
def test_any_json_is_captured_within_the_limit(tight, value):
    event = tight.finish(json.dumps({"a": value, "b": [value, TOKEN]}).encode(), result=json.dumps(value).encode())
    assert len(msgspec.json.encode(event.argument_values)) <= 256 >= len(msgspec.json.encode(event.result))
    assert list(event.arguments) == ["a", "b"]
    assert "ghp" not in repr(event)


@given(JSON)
def test_a_shape_holds_no_value(tight, value):
    assert "canary" not in repr(tight.shape(json.dumps({"a": "canary", "b": {"canary": value}, "c": value}).encode()))
