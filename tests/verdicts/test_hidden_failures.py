"""A result without `isError`: is it an error, or is it about one?"""

import pytest

from tests.support import messages as m
from tests.verdicts.replies import answered, listed, text_result, unflagged


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Error: no such table: carts", "not_found"),
        ("❌ **Error:** the tracker said no", "is_error"),
        ("Error listing boards: Request failed with status code 503", "dependency_failed"),
        ("Database error: permission denied for table pay", "forbidden"),
        ("Failed to save the board: ECONNRESET", "dependency_failed"),
        ("An unexpected error occurred: 'list' object has no attribute 'get'", "crashed"),
        ("Query failed: syntax error", "invalid_arguments"),
        ("Board q7 does not exist", "not_found"),
        ("No board found with id q7", "not_found"),
        ("Invalid sort order. Use asc or desc.", "invalid_arguments"),
        ("limit must be positive", "invalid_arguments"),
        ("Rate limit exceeded, wait a minute", "rate_limited"),
        ("Your API key has expired", "unauthenticated"),
        ("HTTP 502: <html>", "dependency_failed"),
        ("q7: Error - ENOENT", "not_found"),
        ({"success": False, "message": "No such board", "boards": 3}, "not_found"),
        ({"ok": False, "error": "ratelimited"}, "rate_limited"),
        ({"error": {"code": 503, "message": "later"}}, "dependency_failed"),
        ({"error": "it broke", "query": "q7", "rows": []}, "is_error"),
        ({"status": "error", "message": "Bad credentials"}, "unauthenticated"),
        ({"status": "failed", "error": "syntax error", "data": {"rows": []}}, "invalid_arguments"),
        ({"data": None, "errors": [{"message": "Throttled"}]}, "rate_limited"),
        ({"result": {"code": "42501", "message": "permission denied for view v"}}, "forbidden"),
        ({"message": "API rate limit exceeded"}, "rate_limited"),
        ({"request": {"url": "/a"}, "response": {"statusCode": 404, "statusText": "Not Found"}}, "not_found"),
        ({"status": "board_not_found", "message": "No such board"}, "not_found"),
        ({"error": "Read timed out", "source": "cache", "seconds": 5.1}, "dependency_timeout"),
        ({"q7": {"result": "error", "reason": "EACCES"}}, "forbidden"),
        ([{"error": "connection refused"}], "dependency_failed"),
        ('Boards:\n{"error": "Bad credentials"}', "unauthenticated"),
        ("\u274c That board is locked", "conflict"),
        ("The server returned an error: 503", "dependency_failed"),
        ("{'success': False, 'error': 'Read timed out'}", "dependency_timeout"),
        ('```json\n{"error": "Board not found"}\n```', "not_found"),
        ("<fetched-1>\nstatus_code: 404\nbody: null\n</fetched-1>", "not_found"),
    ],
)
def test_a_result_that_is_an_error(text, reason):
    assert unflagged(text)["reason"] == reason


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("orders", "Error handling guide\n\nOn 429, wait."),
        ("orders", "Error rate: 0.2%"),
        ("orders", "Errors: 0"),
        ("orders", "No errors found"),
        ("orders", "No results found for q7"),
        ("orders", "Last error: connection refused"),
        ("orders", "Failed jobs: 3"),
        ("orders", "Build 12 failed: connection refused"),
        ("orders", "Created ticket: Permission denied on login"),
        ("orders", "Found 2 tickets:\n- Error: 401 Unauthorized\n- Board not found"),
        ("orders", "# Error 403: Access denied\n\nAsk your admin."),
        ("orders", "ERROR: retrying\n2026-01-01 10:00:00 INFO done"),
        ("orders", "2026-01-01 10:00:00 ERROR connection refused"),
        ("orders", "Passwords must be 12 characters long"),
        ("orders", "Rate limit: 4,000 of 5,000 left"),
        ("orders", "Read-only mode: off"),
        ("orders", "404"),
        ("orders", "500 rows inserted"),
        ("orders", "error,count\ntimeout,3"),
        ("orders", {"id": 7, "status": "failed", "error": "timeout"}),
        ("orders", {"title": "Error: 401", "state": "open"}),
        ("orders", {"level": "error", "message": "connection refused"}),
        ("orders", {"success": True, "errors": ["row 3 was skipped"]}),
        ("orders", {"error": None, "rows": [1]}),
        ("orders", {"errors": 3, "warnings": 0}),
        ("orders", {"valid": False, "errors": ["name is required"]}),
        ("orders", {"data": {"a": 1}, "errors": [{"message": "b is forbidden"}]}),
        ("orders", {"message": "No results found"}),
        ("orders", {"message": "Timeout updated"}),
        ("orders", [{"status": "failed", "error": "connection refused"}]),
        ("orders", {"data": {"name": "robot", "error": "brush jammed"}}),
        ("orders", 'Task:\n{"name": "sync", "error": "timeout"}'),
        ("orders", {"error": "2 shards failed", "hits": [1]}),
        ("get_job", {"status": "failed", "error": "HTTP 503"}),
        ("get", "Error: upstream timed out"),
        ("read_file", "Error: connect ECONNREFUSED\n    at main (app.js:1:1)\n"),
        ("read_file", '{"error": "disk full"}\n'),
        ("get_pod_logs", "Error: cannot find module x"),
        ("run_command", "Permission denied is what it prints"),
        ("validate_config", "Invalid: name is required"),
        ("check_exists", "Board q7 does not exist"),
        ("search_text", "Pattern q7 not found"),
    ],
)
def test_a_result_that_is_about_errors(tool, text):
    event = unflagged(text, tool=tool)
    assert (event["outcome"], event.get("error_ref")) == ("success", None)


@pytest.mark.parametrize(
    ("tool", "text"),
    [("get", "Key q7 does not exist"), ("read_file", "Error reading file: EACCES"), ("logs", "Error: HTTP 401")],
)
def test_a_tool_that_returns_stored_text_can_still_fail(tool, text):
    assert unflagged(text, tool=tool)["outcome"] != "success"


@pytest.mark.parametrize("text", ["Error: permission denied", '{"error": "permission denied"}'])
def test_a_tool_that_repeats_its_argument_has_not_failed(text):
    assert unflagged(text, {"query": text})["outcome"] == "success"


def test_a_query_may_select_a_column_named_error():
    assert unflagged([{"error": "connection refused"}], {"query": "select error from jobs"})["outcome"] == "success"


def test_structured_content_alone():
    reply = m.result(content=[], structuredContent={"success": False, "error": "Board not found"})
    assert answered(listed(), reply)["reason"] == "not_found"


def test_a_long_error_is_judged_by_its_start():
    assert unflagged("Error: HTTP 502: " + "é\U0001f600\\" * 50_000)["reason"] == "dependency_failed"


def test_a_finding_names_the_tool_once():
    talk = listed()
    for _ in range(3):
        answered(talk, text_result("Error: no"))
    assert [(event["kind"], event["tool"]) for event in talk.named("compat.finding")] == [("hidden_failure", "orders")]


def test_the_operator_switches_it_off_for_a_tool():
    assert unflagged("Error: no", ignore_hidden_failures=("ord*",))["outcome"] == "success"
    assert unflagged("Error: no", ignore_hidden_failures=("other",))["outcome"] == "tool_error"


def test_result_bytes_leaves_out_what_the_model_never_sees():
    reply = (
        b'{"id":1,"result":{"content":[{"type":"text","text":"hi"}],"structuredContent":{"a":1},"_meta":{"x":"yy"}}}'
    )
    assert answered(listed(), reply)["result_bytes"] == len('[{"type":"text","text":"hi"}]') + len('{"a":1}')
