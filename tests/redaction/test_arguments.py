"""Shapes, and the values that `--capture` adds."""

import json
import re
import tracemalloc

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.redaction.echoes import echoes_of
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
        (b'{"a\\ud800": "\\udc00x"}', {"*": "keys(1)"}),
        (b'{"a": "\\udc00x"}', {"a": "string(2)"}),
        (b'{"a": "\xff"}', {"a": "string(1)"}),
        (b'{"a": ' + b"9" * 5000 + b"}", {"a": "number"}),
        (b'{"a": ' + b"[" * 1500 + b"]" * 1500 + b', "b": 1}', {"a": "array(1)", "b": "integer"}),
        (b'{"b": 1, "a": ' + b"[" * 500_000 + b"]" * 500_000 + b"}", {"b": "integer", "*": "object(1000015 bytes)"}),
        (b'{"a": "' + b"x" * 99_998 + b'", "b": "c"}', {"a": "string(100000 bytes)", "b": "string(1)"}),
        (b'"text"', {"*": "string(4)"}),
        (b"null", {}),
    ],
    ids=range(10),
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
    assert event.arguments and event.argument_values
    assert bool(event.result) == (form == b'{"a":"%s"}')  # the others could hold a secret that the result echoes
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


def ref(desk, raw):
    return desk.redact(payload=desk.payload(raw)).arguments_ref


def test_equal_arguments_have_one_ref_however_they_are_written(desk, make_desk):
    first = ref(desk, b'{"a":{"x":1,"y":"\xc3\xa9"},"b":[1,2]}')
    assert re.fullmatch("[0-9a-f]{16}", first)
    assert first == ref(desk, b'{ "b": [1, 2], "a": {"y": "\\u00e9", "x": 1} }')
    assert first != ref(desk, b'{"a":{"x":1,"y":"\xc3\xa9"},"b":[2,1]}')
    assert first != ref(make_desk(b"other key"), b'{"a":{"x":1,"y":"\xc3\xa9"},"b":[1,2]}')
    assert ref(desk, b'{"a":NaN}') == ref(desk, b'{"a":NaN}') != ref(desk, b'{"b":NaN}')


def test_large_arguments_are_hashed_whole_or_not_at_all(desk):
    def with_middle(middle, half):
        return b'"' + b"x" * half + middle + b"x" * half + b'"'

    large = with_middle(b"a", 500_000)
    assert ref(desk, b'{"t":%s,"n":1}' % large) == ref(desk, b'{"n": 1, "t": %s}' % large)
    assert ref(desk, b'{"t":%s}' % large) != ref(desk, b'{"t":%s}' % with_middle(b"b", 500_000))
    assert ref(desk, b'{"t":%s}' % with_middle(b"a", 3_000_000)) is None


@pytest.mark.parametrize("prose", ["Ada has diabetes", "tell_ada_that_her_test_came_back_positive_today", "病" * 20])
def test_prose_in_place_of_a_name_is_not_recorded(desk, prose):
    assert desk.shape({prose: 1, "filter[a].b": 1}) == {"filter[a].b": "integer", "*": "keys(1)"}
    assert desk.shape({prose: 1}, {"properties": {prose: {}}}) == {prose: "integer"}


def test_a_call_has_few_undeclared_names_that_look_like_secrets(desk):
    shape = desk.shape({f"password_{n}": "x" for n in range(64)})
    assert (len(shape), shape["*"]) == (9, "keys(56)")


def test_a_password_after_a_long_text_is_masked_where_it_is_echoed(capturing):
    event = capturing.finish({"text": "x " * 100_000, "password": "hunter22"}, error_text="bad login hunter22")
    assert event.error_text == "bad login [redacted:credential]"


@pytest.mark.parametrize(
    "arguments",
    [
        {"job": {"text": "x " * 100_000, "password": "hunter22"}},
        {"a": [0] * 9000, "b": {"c": {"password": "hunter22"}}},
        {f"k{n}": "x" * 500 for n in range(100)} | {"password": "hunter22"},
        b'{"a":' + b"[" * 1500 + b'{"password":"hunter22"}' + b"]" * 1500 + b"}",
    ],
    ids=["nested", "many values", "many members", "too deep to build"],
)
def test_an_answer_is_dropped_if_a_password_may_lie_past_what_was_read(capturing, arguments):
    event = capturing.finish(arguments, error_text="bad login hunter22", result={"text": "hunter22"})
    assert "hunter22" not in repr(event)
    assert event.argument_values


def test_an_answer_is_dropped_if_the_password_is_no_longer_held(capturing):
    started = capturing.redact(payload=capturing.payload({"password": "hunter22"}))
    ended = capturing.again(started, capturing.payload(error_text="bad login hunter22"), event="tool.finished")
    assert ended.error_text is None


TRICKY = st.sampled_from(
    [TOKEN, "ada@example.org", "4111111111111111", "password", "=", ": ", "--token ", "%3D", "\\", '"', " ", "hunter22"]
)
TEXTS = st.lists(TRICKY | st.text(max_size=3), max_size=4).map("".join)


@given(st.lists(TEXTS, max_size=4))
def test_one_scan_of_many_texts_misses_nothing_that_masking_each_finds(tight, texts):
    scanner, echoes = tight.redactor.scanner, echoes_of(("hunter22",))
    if scanner.is_clean(texts, echoes):
        assert [scanner.mask(text, 4096, echoes) for text in texts] == texts
