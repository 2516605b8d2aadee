"""Error groups: a summary holds no value, and errors that differ only in their values share a ref."""

import hashlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.verdicts.vocabulary import vocabulary
from tests.support import messages as m
from tests.support.conversation import Conversation
from tests.verdicts.replies import answered, failure, text_result

TEMPLATES = st.sampled_from(
    [
        "Board {} not found",
        "Invalid sort order: {}",
        "permission denied for table '{}'",
        'Error executing tool orders: relation "{}" does not exist',
        "HTTP 503: could not load {} after retrying",
    ]
)
# No word of the vocabulary has a q that no u follows, or a digit.
PRIVATE_WORDS = st.from_regex(r"[A-Za-zé]{0,6}(qz|[0-9]{4})[a-z0-9]{0,6}", fullmatch=True)
PRIVATE_VALUES = st.builds(str.join, st.sampled_from(" -_./@"), st.lists(PRIVATE_WORDS, min_size=1, max_size=4))
ORDINARY_WORDS = st.sampled_from(["password", "account", "secret", "positive", "credit", "Terminated", "ECONNRESET"])
ANY_VALUES = PRIVATE_VALUES | st.builds(" ".join, st.lists(ORDINARY_WORDS | PRIVATE_WORDS, min_size=1, max_size=4))


def words(text):
    return set(re.findall(r"[^\W_]+", re.sub(r"<[a-z]+>", "", text).lower()))


@given(TEMPLATES, ANY_VALUES, st.sampled_from([str, str.upper, json.dumps, lambda value: value.split()[-1]]))
def test_no_word_of_an_argument_reaches_the_summary(template, value, spelling):
    for arguments in ({"query": value}, {"query": "q", "filter": [{value: 1}]}):
        assert not words(failure(template.format(spelling(value)), arguments)["error_summary"]) & words(value)


@given(st.lists(PRIVATE_VALUES | st.text(max_size=12), max_size=8), st.booleans())
def test_a_summary_holds_only_the_vocabulary_whatever_the_result_holds(parts, as_json):
    text = "Error: " + " ".join(parts)
    summary = failure(json.dumps({"error": text}) if as_json else text)["error_summary"]
    assert {word for word in words(summary) - vocabulary() if not re.fullmatch(r"[45]\d\d|\w*n|t", word)} == set()
    assert "qz" not in summary.lower()
    assert not re.search(r"\d{4}", summary)


@given(TEMPLATES, ANY_VALUES, ANY_VALUES)
def test_errors_that_differ_only_in_an_argument_share_a_ref(template, one, other):
    assert len({failure(template.format(value), {"query": value})["error_ref"] for value in (one, other)}) == 1


@given(TEMPLATES, PRIVATE_VALUES, PRIVATE_VALUES)
def test_errors_that_differ_only_in_the_servers_own_values_share_a_ref(template, one, other):
    assert failure(template.format(one))["error_ref"] == failure(template.format(other))["error_ref"]


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("connect ECONNREFUSED 10.1.2.3:5432", "connect ECONNREFUSED <address>"),
        ("Error executing tool orders: limit must be at most 50", "limit must be at most <number>"),
        ("ENOENT: no such file or directory, open /home/ada/cv.pdf", "ENOENT: no such file or directory, open <path>"),
        ("Request failed with status code 503", "Request failed with status code 503"),
        ("The account 'credit limit' of Ada is locked", "The account <value> of <text> is locked"),
        ({"error": {"code": "NOT_FOUND", "message": "No such user", "hint": "Try again"}}, "NOT_FOUND; No such user"),
        (
            "Error executing tool orders: 1 validation error for ordersArguments\nlimit\n  Input should be a valid"
            " integer [type=int_parsing, input_value='x', input_type=str]\n    For further information visit https://x",
            "Validation failed for limit: Input should be a valid integer",
        ),
        ("limit should be 'few' or 'many'", "limit should be <value>"),
        ("Key (state)=(terminated) already exists.", "Key state <value> already exists"),
        ("Failing row contains (3, positive, terminated).", "Failing row contains <value>"),
        ({"error": "Not found", "test": "positive", "contract": "terminated"}, "Not found"),
        ("Error executing tool orders", "error without a message"),
    ],
)
def test_summaries(text, summary):
    assert failure(text)["error_summary"] == summary


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "s\u00e9cret"},
        {"query": "\uff53ecret"},
        {"query": "topSecret"},
        {"query": "a" * 70_000 + " s%65cret"},
        {"query": "q", "secret": 1},
    ],
)
def test_a_word_of_the_request_stays_out_though_the_server_respells_it(arguments):
    assert failure("Invalid secret", arguments)["error_summary"] == "Invalid <value>"


def test_different_errors_of_one_tool_are_different_groups():
    texts = ["HTTP 500", "HTTP 503", "Read timed out", "Board not found", "File not found", "stderr: 'bad object x'"]
    assert len({failure(text)["error_ref"] for text in texts}) == len(texts)


def test_a_ref_is_the_same_on_a_replica_that_has_not_seen_the_schema():
    schema = {"properties": {"start_date": {}, "end_date": {}}}
    arguments = {"start_date": "x1", "end_date": "x2"}
    refs = []
    for text in ("Invalid start_date", "Invalid end_date"):
        informed = failure(text, arguments, schema=schema)
        assert informed["error_summary"] == text
        assert (
            answered(Conversation(), text_result(text, isError=True), arguments)["error_ref"] == informed["error_ref"]
        )
        refs.append(informed["error_ref"])
    assert refs[0] != refs[1]


def test_refs_stay_the_same_from_release_to_release():
    """Operators' rules name refs. If this fails, the release notes must say that groups have moved."""
    assert failure("connect ECONNREFUSED 10.1.2.3:5432")["error_ref"] == "a20482482baa"
    assert hashlib.sha256(" ".join(sorted(vocabulary())).encode()).hexdigest()[:12] == "0e225b16054a"


def test_arguments_that_are_too_large_to_read_leave_no_word():
    event = failure("Invalid password", {"query": "x" * 2_000_000 + " password"})
    assert (event["reason"], event["error_summary"]) == ("is_error", "<value>")


@pytest.mark.parametrize(("status", "summary"), [(503, "HTTP 503 from the server"), (200, "no answer")])
def test_a_failure_without_a_message_has_a_group_too(status, summary):
    talk = Conversation()
    talk.exchange(m.call(), b"", status)
    assert (talk.ending["error_summary"], len(talk.ending["error_ref"])) == (summary, 12)


def test_a_name_from_inside_a_query_does_not_split_a_group():
    events = [
        failure(f"permission denied for table {name}", {"query": f"select 1 from {name}"}) for name in ("users", "pay")
    ]
    assert events[0]["error_ref"] == events[1]["error_ref"]
