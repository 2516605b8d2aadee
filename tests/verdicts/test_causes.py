"""The cause that an error's own message shows."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from mcp_sidecar.protocol.schemas import Schema
from mcp_sidecar.settings.verdict_rules import verdict_rule
from mcp_sidecar.verdicts.causes import cause_in
from mcp_sidecar.verdicts.cues import CUES
from mcp_sidecar.verdicts.cues.requests import COMPLAINT
from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.records import Asked
from mcp_sidecar.verdicts.wording import message_of
from tests.support import messages as m
from tests.support.conversation import Conversation
from tests.verdicts.replies import SCHEMA, answered, failure, listed, text_result, unflagged
from tests.verdicts.samples import SAMPLES


def deciding_cue(text):
    cause = cause_in(message_of(text), Sent(Asked("tools/call", "orders", Raw(b'{"query":"q7"}'), Schema(SCHEMA))))
    return cause and cause.cue and cause.cue.name


def test_every_cue_has_samples_of_both_kinds():
    names = {cue.name for cue in (*CUES, COMPLAINT)}
    assert {name for name, (matching, others) in SAMPLES.items() if matching and others} == names


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cue_decides_its_samples_and_no_lookalike(name):
    matching, others = SAMPLES[name]
    assert {text: deciding_cue(text) for text in matching} == dict.fromkeys(matching, name)
    assert [text for text in others if deciding_cue(text) == name] == []


@pytest.mark.parametrize(
    ("text", "outcome", "reason"),
    [
        ("Request failed with status code 429", "throttled", "rate_limited"),
        ("Client error '404 Not Found' for url 'http://x/500'", "declined", "not_found"),
        ("401 Client Error: Unauthorized for url: http://x", "denied", "unauthenticated"),
        ("HTTP Error 403: nope", "denied", "forbidden"),
        ("403, message='', url='http://x'", "denied", "forbidden"),
        ("ApiException: (409)\nReason: busy", "declined", "conflict"),
        ("GET http://x/a: 422 []", "invalid_input", "invalid_arguments"),
        ("Response status code does not indicate success: 500 (Oops).", "tool_error", "dependency_failed"),
        ("The tracker answered 503", "tool_error", "dependency_failed"),
        ('{"error":{"statusCode":504}}', "tool_error", "dependency_timeout"),
        ("HTTP 500: invalid state, user not found", "tool_error", "dependency_failed"),
        ("HTTP 403: API rate limit exceeded for this address", "throttled", "rate_limited"),
        ("HTTP 400: API key not valid", "denied", "unauthenticated"),
        ("HTTP 400: the table does not exist", "declined", "not_found"),
        ("HTTP 400: the board has no columns", "invalid_input", "invalid_arguments"),
        ("Order 503 not found", "declined", "not_found"),
        ("The title must be at most 500 characters", "invalid_input", "invalid_arguments"),
        ("Invalid state. Valid states: open, forbidden, timeout", "invalid_input", "invalid_arguments"),
        ("Error calling tool 'orders': Error executing tool orders: EPERM", "denied", "forbidden"),
        (
            'Traceback (most recent call last):\n  File "timeout.py", line 403\n    x\nKeyError: 1',
            "tool_error",
            "crashed",
        ),
    ],
)
def test_a_message_gives_the_verdict(text, outcome, reason):
    event = failure(text)
    assert (event["outcome"], event["reason"], event["evidence"]) == (outcome, reason, "text")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "boom",
        "Error executing tool orders",
        "An error occurred invoking 'orders'.",
        "Command failed with exit code 401",
        "The export failed after 500 ms",
        "The export failed. Check your API key, rate limit and network.",
        "Something went wrong. This could be a timeout.",
    ],
)
def test_where_nothing_shows_the_cause_we_say_so(text):
    event = failure(text)
    assert (event["reason"], event.get("evidence")) == ("is_error", None)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("Invalid branch type: {}", "invalid_arguments"),
        ("Board '{}' not found", "not_found"),
        ("no such table: {}", "not_found"),
        ("The export of {} failed", "is_error"),
    ],
)
@pytest.mark.parametrize(
    "value",
    ["permission denied", "429 Too Many Requests", "ECONNREFUSED", "status code 503", "rate_limit", "can't connect"],
)
@pytest.mark.parametrize("spelling", [str, str.upper, lambda value: value.replace(" ", "_")])
def test_a_caller_cannot_choose_the_verdict(template, reason, value, spelling):
    for arguments in ({"query": value}, {"query": f"a, {value}"}, {"query": "q", "more": [{"x": value}]}):
        assert failure(template.format(spelling(value)), arguments)["reason"] == reason


@pytest.mark.parametrize(
    "value",
    [
        "a /b/c timed out /d/e",
        "quota a_b exceeded",
        "a\\nforbidden",
        "a. Check this",
        "one of",
        "z" * 3000,
        "Output validation error",
    ],
    ids=lambda value: value[:24],
)
def test_a_caller_cannot_hide_the_cause_or_slip_one_in(value):
    assert failure(f"{value} was not found", {"query": value})["reason"] == "not_found"


def test_a_long_traceback_is_judged_by_its_end():
    frames = '  File "a.py", line 1, in run\n    run()\n' * 1000
    assert (
        failure(f"Traceback (most recent call last):\n{frames}ConnectionRefusedError")["reason"] == "dependency_failed"
    )


def test_large_arguments_are_not_searched_over_and_over():
    failure("warm up")
    started = time.process_time()
    failure(" ".join(f"a_a{number}" for number in range(200)), {"query": "a_a" * 300_000})
    failure("invalid not found timeout " * 70, {"query": "invali " * 120_000 + "invalid not found timeout"})
    assert time.process_time() - started < 0.3


@pytest.mark.parametrize(
    ("text", "arguments", "reason"),
    [
        ("no such table: forbidden", {"query": "select * from forbidden where 1"}, "not_found"),
        ("no such table: rate_limit_log", {"query": "select * from rate_limit_log"}, "not_found"),
        ('near "access denied": syntax error', {"query": "find access denied rows"}, "invalid_arguments"),
        ("Unknown parameter rate_limit", {"query": "q", "rate_limit": 1}, "invalid_arguments"),
        ("Export failed: 429", {"query": "q", "limit": 429}, "is_error"),
        ("Request failed with status code 500", {"query": "q", "limit": 500}, "dependency_failed"),
        ("Tracker: Permission denied", {"query": "Permission denied on login"}, "forbidden"),
        ("Permission denied", {"query": "denied"}, "forbidden"),
        ("Invalid type: rate limit...", {"query": "rate limit of the shop"}, "invalid_arguments"),
        ("No quota found: exceeded", {"query": "quota", "state": "exceeded"}, "not_found"),
        ("query.trim is not a function", {"query": 5}, "invalid_arguments"),
        ("rows.map is not a function", {"query": 5}, "crashed"),
        ("sh: 1: pandoc: not found", {"query": "q"}, "crashed"),
        ("bash: frob: command not found", {"query": "frob -x"}, "not_found"),
        ("KeyError: 'carts'", {"query": "carts"}, "not_found"),
    ],
)
def test_an_echo_is_told_from_a_coincidence(text, arguments, reason):
    assert failure(text, arguments)["reason"] == reason


@pytest.mark.parametrize(
    ("reply", "reason", "evidence"),
    [
        (m.error(-32603, "connect ECONNREFUSED 10.0.0.1:80"), "dependency_failed", "text"),
        (m.error(-32602, "Board not found"), "not_found", "text"),
        (m.error(-32602, "That will not do"), "invalid_arguments", "code"),
        (m.error(-32600, "The path is outside the allowed directories"), "forbidden", "text"),
        (m.error(-32600, "Invalid Request"), "invalid_request", "code"),
        (m.error(-32603, "Internal error", data={"cause": "Read timed out"}), "dependency_timeout", "text"),
        (m.error(429, "Easy now"), "rate_limited", "text"),
        (text_result("MCP error -32602: that will not do", isError=True), "invalid_arguments", "code"),
        (text_result("No", isError=True, structuredContent={"code": "NOT_FOUND"}), "not_found", "text"),
    ],
)
def test_codes_and_further_parts_of_a_reply(reply, reason, evidence):
    event = answered(listed(), reply)
    assert (event["reason"], event["evidence"]) == (reason, evidence)


@pytest.mark.parametrize(
    ("method", "params", "words", "reason"),
    [
        ("resources/read", {"uri": "db://a"}, "connect ECONNREFUSED 10.0.0.1:80", "dependency_failed"),
        ("resources/read", {"uri": "db://x/forbidden"}, "Error reading forbidden", "internal_error"),
        ("prompts/get", {"name": "p", "arguments": {"a": "b"}}, "Request failed with status code 403", "forbidden"),
    ],
)
def test_resources_and_prompts_are_judged_alike(method, params, words, reason):
    talk = Conversation()
    talk.exchange(m.stateless(method, **params), m.error(-32603, words))
    (event,) = talk.named("request.finished")
    assert event["reason"] == reason
    assert len(event["error_ref"]) == 12


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a ",
        " ",
        "\n",
        "'",
        "' ",
        "no ",
        "error ",
        "404 ",
        "/a",
        "aA",
        "a_",
        "{",
        "only ",
        "a.",
        "<a",
        "\\",
        "连接",
        "无",
        "erro ",
        "a: ",
    ],
)
def test_judging_takes_bounded_time_whatever_the_size(unit):
    failure("warm up")
    unflagged("Error: warm up")
    text = unit * (1_000_000 // len(unit))
    started = time.process_time()
    for arguments in ({"query": unit * 3}, {"query": text[:50_000]}):
        failure(text, arguments)
        unflagged(f"Error: {text}", arguments)
        unflagged(f"not {text[:900]}", arguments)
    assert time.process_time() - started < 1


KEYS = st.sampled_from(["error", "errors", "message", "status", "code", "result", "data", "success", "response", ""])
PHRASES = st.sampled_from(["Error: ", "not found", "404", " ", "\n", "'", "{", "\ud800", "İß", "a_B", "%e9", "<a>\n"])
TEXTS = st.lists(PHRASES | st.text(max_size=3), max_size=6).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.sampled_from([0, 404, 1.5, 10**30]) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(JSON, JSON)
def test_any_reply_gets_a_verdict_that_can_be_written(value, arguments):
    talk = listed(verdict_rule=(verdict_rule("denied text=^never$"),))
    for reply in (
        text_result(value),
        text_result(repr(value)),
        text_result(value, isError=True),
        m.result(content=value, structuredContent=value, isError=True, _meta={"mcp/www_authenticate": value}),
        m.result(content=[{"type": "text", "text": value}]),
        m.error(-32603, value, data=value),
    ):
        event = answered(talk, reply, arguments)
        assert (event["outcome"] == "success") == ("error_ref" not in event)
