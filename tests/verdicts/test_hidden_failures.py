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
        ({"message": "Internal Server Error"}, "dependency_failed"),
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
        ("Please provide a valid date.", "invalid_arguments"),
        ("At least one field must be provided for update", "invalid_arguments"),
        ("No query provided", "invalid_arguments"),
        ("Syntax error near q7", "invalid_arguments"),
        ("You must specify a project", "invalid_arguments"),
        ("The limit must not exceed 100", "invalid_arguments"),
        ("Search query is too short", "invalid_arguments"),
        ("Too many ids: at most 10", "invalid_arguments"),
        ("Bad input: q7", "invalid_arguments"),
        ("Input validation failed\n\n- query: Required", "invalid_arguments"),
        ('{"status":"failure","reason":"invalid date"}', "invalid_arguments"),
        ('{"Error Message":"Invalid API call."}', "invalid_arguments"),
        ('{"errcode":40001,"errmsg":"invalid parameter"}', "invalid_arguments"),
        ('{"isError":true,"content":[{"type":"text","text":"Invalid date"}]}', "invalid_arguments"),
        ('{"content":[{"type":"text","text":"Error: Invalid date"}]}', "invalid_arguments"),
        ('[{"type":"text","text":"Error: Invalid date"}]', "invalid_arguments"),
        ('["Error: Invalid date"]', "invalid_arguments"),
        ('"Error: Invalid date"', "invalid_arguments"),
        ('{"detail":[{"loc":["body","x"],"msg":"field required","type":"value_error.missing"}]}', "invalid_arguments"),
        ('{"success":false,"result":"Invalid date"}', "invalid_arguments"),
        ('{"status":false,"message":"Invalid date"}', "invalid_arguments"),
        ('{"error":"Invalid format","valid_formats":["a","b"]}', "invalid_arguments"),
        ('{"error":"Invalid format","supported_formats":["a","b"],"provided":"x"}', "invalid_arguments"),
        ('{"jsonrpc":"2.0","error":{"code":-32602,"message":"Invalid params."},"id":1}', "invalid_arguments"),
        ("There is no board with id q7", "not_found"),
        ("Board q7 already exists", "conflict"),
        ("ENOENT: no such file or directory, open 'q7'", "not_found"),
        ("[Errno 2] No such file or directory: 'q7'", "not_found"),
        ('{"error":"Not found","id":"q7"}', "not_found"),
        ('{"id":"q7","error":"Board not found"}', "not_found"),
        ('{"success":false,"id":null,"error":"Board not found","state":"error"}', "not_found"),
        ("## Error fetching board\n\nBoard not found", "not_found"),
        ("Status: error\nMessage: Board not found", "not_found"),
        ("Tool execution failed\n\nBoard not found", "not_found"),
        ("Exception occurred: Board not found", "not_found"),
        ("Exception while fetching: Board not found", "not_found"),
        ("Problem loading board: not found", "not_found"),
        ("ERR no such key", "not_found"),
        ("Write operations are disabled. Set X=1 to enable them.\nAsk your admin.", "forbidden"),
        ("Query rejected: write operations are forbidden", "forbidden"),
        ('{"status":"denied","reason":"write access is disabled"}', "forbidden"),
        ("API rate limit exceeded", "rate_limited"),
        ("You have exceeded your quota", "rate_limited"),
        ("Client error '429 Too Many Requests' for url 'http://x'", "rate_limited"),
        ("API returned 429", "rate_limited"),
        ("Jira API returned status 429: slow", "rate_limited"),
        ("connect ECONNREFUSED 127.0.0.1:80", "dependency_failed"),
        ("The request timed out after 30 seconds", "dependency_timeout"),
        (
            "Server error '502 Bad Gateway' for url 'http://x'\nFor more information check: https://x",
            "dependency_failed",
        ),
        ("HTTP Error 500", "dependency_failed"),
        ("Unexpected status code: 503", "dependency_failed"),
        ("<html><head><title>502 Bad Gateway</title></head><body></body></html>", "dependency_failed"),
        ('{"success":false,"status":503}', "dependency_failed"),
        ("Error occurred", "is_error"),
        ("Operation failed", "is_error"),
        ("No Apex class found with name: q7", "not_found"),
        ("No thread found for id q7", "not_found"),
        ('{"message":"Not Found","documentation_url":"http://a","status":"404"}', "not_found"),
        ('[{"error":"Board not found","query":"q7"}]', "not_found"),
        ('[{"success":false,"error":"Board not found"}]', "not_found"),
        ('{\n  "error": "Board not found"\n}\n\nHint: list the boards first.', "not_found"),
        ("Error fetching board q7 (404)", "not_found"),
        ("Failure: Board not found", "not_found"),
        ("Result: Error: Board not found", "not_found"),
        ("Command blocked by security policy: q7", "forbidden"),
        ("Refusing to run a destructive statement", "forbidden"),
        ("Server error (500). Try again later.", "dependency_failed"),
        ("Unexpected server response (503).", "dependency_failed"),
        ("Timeout: no answer in 30s", "dependency_timeout"),
        ("Timed out waiting for the backend", "dependency_timeout"),
        ("Paragraph index 9 is out of range (0-2)", "invalid_arguments"),
        ("Unrecognized option q7", "invalid_arguments"),
        ("Incorrect date format", "invalid_arguments"),
        ("Malformed query", "invalid_arguments"),
        ("Illegal character in q7", "invalid_arguments"),
        ("Parameter 'limit' should be a positive integer", "invalid_arguments"),
        ("Expected a number for limit", "invalid_arguments"),
        ("limit has to be positive", "invalid_arguments"),
        ("Empty query", "invalid_arguments"),
        ("Status q7 isn't supported", "invalid_arguments"),
        ("No fields to update", "invalid_arguments"),
        ('{"ok":false,"code":"INVALID_INPUT"}', "invalid_arguments"),
        ('{"text":"Error: Invalid date"}', "invalid_arguments"),
        ('{"data":"Error: Invalid date"}', "invalid_arguments"),
        ('{"content":"Error: Invalid date"}', "invalid_arguments"),
        ('[{"text":"Error executing X: Invalid date"}]', "invalid_arguments"),
        ("Error executing orders - invalid date", "invalid_arguments"),
        ("ERROR invalid date", "invalid_arguments"),
        ("Error invalid date", "invalid_arguments"),
        ("Oops! Invalid date", "invalid_arguments"),
        ("Oops, something went wrong: invalid date", "invalid_arguments"),
        ("### Validation Error\nInvalid date", "invalid_arguments"),
        ("**Search failed**: invalid date", "invalid_arguments"),
        ("Search was unsuccessful: invalid date", "invalid_arguments"),
        ("Query could not be executed: syntax error", "invalid_arguments"),
        ("The note was not created: title is required", "invalid_arguments"),
        ('(sqlite3.OperationalError) near "x": syntax error', "invalid_arguments"),
        ('sqlite3.OperationalError: near "x": syntax error', "invalid_arguments"),
        ('near "x": syntax error', "invalid_arguments"),
        ("INVALID_ARGUMENT: limit", "invalid_arguments"),
        ("<result><error>invalid date</error></result>", "invalid_arguments"),
        ("Didn't find a note called q7", "not_found"),
        ("q7: No such file or directory", "not_found"),
        ("cat: q7: No such file or directory", "not_found"),
        ("Unknown note q7", "not_found"),
        ("Access to q7 is denied", "forbidden"),
        ("🔒 Authentication required\n\nRun login first.", "unauthenticated"),
        ("The API rate limit has been exceeded", "rate_limited"),
        ("Request was throttled", "rate_limited"),
        ("Internal Server Error", "dependency_failed"),
        ("Request to http://x failed with status 502", "dependency_failed"),
        ("Request to the API failed: 502", "dependency_failed"),
        ("GET /a failed (502)", "dependency_failed"),
        ("The API request returned 503", "dependency_failed"),
        ("Got status 500: oops", "dependency_failed"),
        ("Timeout", "dependency_timeout"),
        ("Request timeout", "dependency_timeout"),
        ('{"status_code":502,"text":"<html>"}', "dependency_failed"),
        (
            '{"error":true,"message":"fetch failed","name":"TypeError","timestamp":"x","duration":3}',
            "dependency_failed",
        ),
        ('{"error":"not found","tool_name":"orders","arguments":{"query":"q7"},"parameters":{"a":1}}', "not_found"),
        ('{"errorCode":"NOT_FOUND","errorSummary":"Not found: x"}', "not_found"),
        ("Command failed: git show q7\nfatal: bad object q7", "not_found"),
        ("Tool 'orders' failed: Page not found", "not_found"),
        ("[orders] Error: Page not found", "not_found"),
        ("Confluence responded 404", "not_found"),
        ('{"stdout":"","stderr":"cat: a: No such file or directory","exitCode":1}', "not_found"),
        ('{"deleteResult":{"succeeded":false,"message":"You are not authorized"}}', "forbidden"),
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
        ("orders", "- Error: a\n+ Error: b"),
        ("notes_read", "Error: permission denied\n\nThe role was missing."),
        ("orders", "Exception: NullPointerException\nOccurrences: 40\nFirst seen: Monday\nStatus: unresolved"),
        ("orders", "TypeError: Cannot read properties of undefined\nEvents: 12\nUsers: 3\nStatus: unresolved"),
        ("orders", "Failed to log in on Safari (#12)\nState: open\nAuthor: ada"),
        ("orders", "Cannot log in after upgrade\n\nStatus: Open\nAssignee: ada\nPriority: High"),
        ("orders", "Invalid entries: 0"),
        ("orders", "Missing values: 3"),
        ("orders", "Missing values per column:\na 0\nb 2"),
        ("orders", "Unauthorized attempts: 4"),
        ("orders", "Only 3 of 10 rows are shown, because the limit must be respected"),
        ("orders", "Cannot Stop (song) is a 2003 single by a band. It reached number 5."),
        ("orders", "Can't Buy Me Love is a song by the Beatles. It was released in 1964."),
        ("orders", "An error occurred is a common message. It means little."),
        ("orders", "Standard error: 0.12"),
        ("orders", "Mean squared error: 0.12"),
        ("orders", "Relative error: 1e-5"),
        ("orders", "Forbidden City is a palace complex in Beijing."),
        ("orders", "HTTP 404 is a status code that means not found. It is common."),
        ("orders", '{"status":"error","name":"nightly","duration":4,"error":"timeout"}'),
        ("orders", '{"name":"sync","status":"failed","error":"timeout","duration":12}'),
        ("orders", '{"error":"none","value":3}'),
        ("orders", '{"error":0.02,"estimate":3}'),
        ("orders", '{"count":2,"errors":[{"line":1,"message":"missing semicolon"}]}'),
        ("orders", '{"errors":[{"id":1,"title":"TypeError","count":4}]}'),
        ("orders", '{"errors":[{"id":1,"title":"TypeError","count":4}],"total":1}'),
        ("list_errors", '{"errors":[{"message":"TypeError: x","count":4}]}'),
        ("lint", '{"errors":[{"line":1,"message":"missing semicolon"}]}'),
        ("get_issue", "Error: timeout on login\n\nStatus: Open\nAssignee: ada"),
        ("chat", "I cannot tell from this log. It may be a timeout."),
        ("ask_model", "Unable to say, sorry."),
        ("execute_query", "error\ntimeout\nrefused"),
        ("execute_query", "error\n-----\ntimeout"),
        ("get_secret", "Invalid password"),
        ("orders", "Backup failed: disk full\nCreated: Monday\nAuthor: cron"),
        ("orders", "Permission denied errors: 4"),
        ("orders", "Connection refused errors rose by 4%"),
        ("orders", "Access Denied page updated"),
        ("orders", "Rate limit exceeded alerts: none"),
        ("orders", 'level=error msg="connection refused"'),
        ("orders", "E0101 10:00:00.000 1 main.go:1] connection refused"),
        ("orders", "ERROR: db timeout\nERROR: db timeout\nERROR: retry failed"),
        ("get_stacktrace", "TypeError: x is not a function\n    at a (b.js:1)"),
        ("get_latest_event", "TypeError: x is not a function\n    at a (b.js:1)"),
        ("get_error", "Error: connect ECONNREFUSED\n    at a (b.js:1)"),
        ("disconnect", "Connection closed"),
        ("block_user", '{"message":"User blocked"}'),
        ("orders", "Query returned 404 rows"),
        ("orders", "No description provided"),
        ("orders", "Directory already exists, using it"),
        ("orders", "Users must have a role"),
        ("orders", '{"status":"blocked","reason":"waiting for permission"}'),
        ("get_job", '{"id":"q7","error":"timeout"}'),
        ("orders", "Invalid tokens were purged"),
        ("orders", 'Task "Fix 404 not found" created'),
        ("orders", "Permission denied on login\n\nSteps to reproduce: open the page."),
        ("get_page", "Error: connection refused is what you see when nothing listens. Start the service first."),
        ("fetch_txt", "Error: 404 Not Found means the page is gone."),
        ("fetch_markdown", "Access denied\n=====\n\nThis article explains the error."),
        ("get_issue", "Error: timeout on login\n\nIt happens each morning.\n\nComments: 3"),
        ("get_data", "Connection refused"),
        ("get_commit", "Failed to parse dates: fix the format\n\ndiff --git a b"),
        ("get_query_status", '{"query_status":"FAILED","error_message":"timeout"}'),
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


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("cat: notes: No such file or directory\n", "not_found"),
        ("Error: Command timed out after 5 seconds", "dependency_timeout"),
        ("Security violation: that program is not allowed", "forbidden"),
        ("make: notes: No such file or directory\n", "ok"),
        ("Error: disk full\n", "ok"),
    ],
)
def test_a_command_that_failed_is_told_from_one_that_printed_an_error(text, reason):
    assert unflagged(text, {"query": "cat notes"}, tool="run_command")["reason"] == reason


def test_a_tool_that_changes_something_has_no_stored_record_to_show():
    reply = {"status": "not_found", "message": "Text not found", "risks": ["short text"], "totals": {"lines": 3}}
    assert [unflagged(reply, tool=tool)["reason"] for tool in ("edit_note", "get_report")] == ["not_found", "ok"]


def test_a_tool_may_name_its_own_action_as_what_failed():
    text = "Geocoding failed: ZERO"
    assert [unflagged(text, tool=tool)["reason"] for tool in ("geocode", "get_title")] == ["is_error", "ok"]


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
