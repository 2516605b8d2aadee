"""The model's fault or the tool's? The texts and codes are those that each SDK puts on the wire."""

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation

BAD = ("tool.rejected", "invalid_input", "invalid_arguments")
UNKNOWN = ("tool.rejected", "invalid_input", "unknown_tool")
BROKE = ("tool.finished", "tool_error", "is_error")
BAD_OUTPUT = ("tool.finished", "tool_error", "invalid_output")


def refused(reason, outcome="protocol_error"):
    return ("tool.rejected", outcome, reason)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Error executing tool search: 2 validation errors for searchArguments\nquery\n  Field required", BAD),
        ("Input validation error: 'query' is a required property", BAD),
        ("1 validation error for call[search]\nquery", BAD),
        ("MCP error -32602: Input validation error: Invalid arguments for tool search: []", BAD),
        ('validating "arguments": validating root: required: missing properties', BAD),
        ("Tool (search) input validation failed: required property 'query' not found", BAD),
        ("failed to deserialize parameters: missing field `query`", BAD),
        ("input schema validation failed: x", BAD),
        ("failed to bind arguments: json: cannot unmarshal", BAD),
        ('required argument "query" not found', BAD),
        ("Unknown tool: search", UNKNOWN),
        ("Unknown tool: 'search'", UNKNOWN),
        ("MCP error -32602: Tool search not found", UNKNOWN),
        ("Output validation error: 'n' is a required property", BAD_OUTPUT),
        ("MCP error -32602: Output validation error: Invalid structured content", BAD_OUTPUT),
        ("Error executing tool search: 1 validation error for Incident\nid", BROKE),
        ("Error executing tool search: Error executing tool inner: 1 validation error for innerArguments", BROKE),
        ("The database said: Tool search disabled", BROKE),
        ("An error occurred invoking 'search'.", BROKE),
    ],
)
def test_is_error_inside_http_200(text, verdict):
    talk = Conversation()
    talk.exchange(m.call(), m.tool_failure(text))
    assert talk.verdict == verdict
    assert talk.ending.get("decision") == ("allow" if verdict[0] == "tool.finished" else None)


@pytest.mark.parametrize(
    ("answer", "status", "verdict"),
    [
        (m.error(-32602, "MCP error -32602: Invalid arguments for tool search: []"), 200, BAD),
        (m.error(-32602, "anything else"), 400, BAD),
        (m.error(-32602, "MCP error -32602: Tool search not found"), 200, UNKNOWN),
        (m.error(-32602, "Tool search not found"), 404, UNKNOWN),
        (m.error(-32602, 'unknown tool "search"'), 200, UNKNOWN),
        (m.error(-32602, "tool not found"), 200, UNKNOWN),
        (m.error(-32602, "tool 'search' not found: tool not found"), 200, UNKNOWN),
        (m.error(-32602, "Invalid tools/call result: []"), 200, BAD_OUTPUT),
        (m.error(0, "validating tool output: type"), 200, BAD_OUTPUT),
        (m.error(-32602, "Invalid or expired requestState"), 400, refused("invalid_request_state")),
        (m.error(-32020), 400, refused("header_mismatch")),
        (m.error(-32021), 400, refused("missing_capability")),
        (m.error(-32022, id=None), 400, refused("unsupported_version")),
        (m.error(-32004, data={"supported": ["2026-07-28"]}), 400, refused("unsupported_version")),
        (m.error(-32004, "the ledger jammed"), 200, ("tool.finished", "tool_error", "internal_error")),
        (m.error(-32601), 404, refused("unknown_method")),
        (m.error(-32600, "Session not found", id="server-error"), 404, refused("session_expired")),
        (m.error(-32000, "Bad Request: No valid session ID provided", id=None), 400, refused("session_expired")),
        (m.error(-32000, "Invalid Host header: x", id=None), 403, refused("host_rejected")),
        (m.error(-32603), 500, ("tool.finished", "tool_error", "internal_error")),
        (b"", 401, refused("unauthenticated", "denied")),
        (b"", 403, refused("forbidden", "denied")),
        (b"", 404, refused("session_expired")),
        (b"", 421, refused("host_rejected")),
        (b"", 429, refused("rate_limited", "throttled")),
        (b"", 503, ("tool.finished", "unavailable", "http_503")),
        (b"", 504, ("tool.finished", "unknown", "timeout")),
        (b"", 200, ("tool.finished", "unknown", "no_answer")),
        (m.text_result() | {"error": None}, 200, ("tool.finished", "success", "ok")),
    ],
)
def test_errors_and_statuses(answer, status, verdict):
    talk = Conversation()
    talk.exchange(m.old_call(), answer, status, session_id="session-1")
    assert talk.verdict == verdict


def test_an_operator_adds_a_rule():
    talk = Conversation(rejection_rule=(("invalid_arguments", r"E42\b"),))
    talk.exchange(m.call(), m.tool_failure("E42 bad filter"))
    assert talk.verdict == BAD


@pytest.mark.parametrize(
    ("text", "arguments", "verdict", "inferred"),
    [
        ("An error occurred invoking 'search'.", {"query": "q", "limit": "ten"}, BAD, True),
        ("An error occurred invoking 'search'.", {"query": "q"}, BROKE, None),
        ("Input validation error: no", {"query": "q", "limit": "ten"}, BAD, None),
        ("Error executing tool search: boom", {"query": "q", "limit": "10"}, BROKE, None),  # Python coerced it, and ran
    ],
)
def test_the_listed_schema_explains_a_failure(text, arguments, verdict, inferred):
    talk = Conversation()
    talk.exchange(m.stateless("tools/list"), m.result(tools=[m.tool()]))
    talk.exchange(m.call(arguments=arguments), m.tool_failure(text))
    assert (talk.verdict, talk.ending.get("inferred")) == (verdict, inferred)
    assert talk.ending.get("violations") == ([{"path": "limit", "keyword": "type"}] if verdict == BAD else None)


def test_a_call_without_arguments_lacks_the_required_ones():
    talk = Conversation()
    talk.exchange(m.stateless("tools/list"), m.result(tools=[m.tool()]))
    talk.exchange(m.stateless("tools/call", name="search"), m.tool_failure("Something went wrong"))
    assert talk.ending["violations"] == [{"path": "query", "keyword": "required"}]


@pytest.mark.parametrize(
    ("answer", "verdict"), [(m.tool_failure("boom"), BROKE), (m.error(-32602), refused("invalid_request"))]
)
def test_arguments_that_the_tool_took_are_not_blamed_in_a_later_round(answer, verdict):
    talk = Conversation()
    talk.exchange(m.stateless("tools/list"), m.result(tools=[m.tool()]))
    talk.exchange(m.call(arguments={}), m.input_required())
    talk.exchange(m.call(arguments={}, requestState="opaque-state"), answer)
    assert talk.verdict == verdict


@pytest.mark.parametrize(
    ("method", "code", "words", "reason"),
    [
        ("resources/read", -32602, "Unknown resource: z://a", "not_found"),
        ("resources/read", -32002, "Resource not found", "not_found"),
        ("prompts/get", -32602, "Unknown prompt: a", "not_found"),
        ("prompts/get", -32602, "MCP error -32602: Prompt a not found", "not_found"),
        ("prompts/get", -32602, "Missing required arguments: {'city'}", "invalid_arguments"),
    ],
)
def test_what_does_not_exist_is_no_bad_argument(method, code, words, reason):
    talk = Conversation()
    talk.exchange({"jsonrpc": "2.0", "id": 1, "method": method, "params": {}}, m.error(code, words))
    assert [event["reason"] for event in talk.named("request.finished")] == [reason]
