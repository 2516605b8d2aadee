"""What a collector receives. Expected names and values are literals from the conventions."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from mcp_sidecar.export.otlp.logs import encode_logs
from mcp_sidecar.export.otlp.spans import encode_spans
from mcp_sidecar.model.event import Violation
from mcp_sidecar.model.trace import Parent


@pytest.fixture
def span_of(export, collector, entry):
    def only_span(**fields):
        export(collector.env, entry(**fields))
        [span] = collector.spans()
        return span

    return only_span


def test_a_call_is_a_server_span(span_of):
    assert span_of(
        rpc_id="7",
        call_id="c-1",
        run_id="run-9",
        request_id="r-2",
        session_ref="5e55",
        task_ref="7a5c",
        protocol_version="2025-11-25",
        client="agent",
        subject="zoë",
        tenant="acme",
        identity="verified",
    ) == {
        "name": "tools/call search",
        "kind": "SERVER",
        "trace_id": "4bf92f3577b34da6a3ce929d0e0e4736",
        "span_id": "53995c3f42cd8ad8",
        "parent_id": "00f067aa0ba902b7",
        "trace_state": "",
        "flags": 1,
        "start_ns": 1785585600_000_000_000,
        "end_ns": pytest.approx(1785585600_250_000_000, abs=500),
        "status": "UNSET",
        "status_message": "",
        "links": [],
        "scope": "mcp-sidecar",
        "resource": {"service.name": "orders", "service.instance.id": "pod-1", "mcp_sidecar.server": "orders"},
        "attributes": {
            "mcp.method.name": "tools/call",
            "gen_ai.tool.name": "search",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.conversation.id": "run-9",
            "jsonrpc.request.id": "7",
            "mcp.protocol.version": "2025-11-25",
            "mcp.session.id": "5e55",
            "network.transport": "tcp",
            "client.address": "10.1.2.3",
            "http.response.status_code": 200,
            "enduser.id": "zoë",
            "mcp_sidecar.event": "tool.finished",
            "mcp_sidecar.call_id": "c-1",
            "mcp_sidecar.request_id": "r-2",
            "mcp_sidecar.task_ref": "7a5c",
            "mcp_sidecar.client": "agent",
            "mcp_sidecar.tenant": "acme",
            "mcp_sidecar.identity": "verified",
            "mcp_sidecar.outcome": "success",
            "mcp_sidecar.reason": "ok",
        },
    }


def test_a_request_from_the_server_is_a_client_span(span_of):
    span = span_of(method="elicitation/create", initiator="server", transport="stdio", context={"parent_id": None})
    assert (span["name"], span["kind"], span["parent_id"]) == ("elicitation/create", "CLIENT", None)
    assert span["attributes"]["network.transport"] == "pipe"
    assert not {"client.address", "gen_ai.operation.name"} & span["attributes"].keys()


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"tool": "invented", "known_tool": False}, "tools/call"),
        ({"method": "tasks/get"}, "tasks/get"),
        ({"method": "resources/read", "tool": None, "resource": "file:///a"}, "resources/read"),
        ({"method": "prompts/get", "tool": None, "prompt": "triage"}, "prompts/get triage"),
        ({"method": "prompts/get", "tool": None, "prompt": "invented", "outcome": "invalid_input"}, "prompts/get"),
        ({"method": "in/vented", "outcome": "protocol_error", "reason": "unknown_method"}, "mcp"),
    ],
)
def test_span_names_hold_only_what_the_server_knows(span_of, fields, name):
    assert span_of(**fields)["name"] == name


@pytest.mark.parametrize(
    ("outcome", "reason", "fields", "error_type"),
    [
        ("tool_error", "is_error", {}, "tool_error"),
        ("invalid_input", "invalid_arguments", {}, "tool_error"),
        ("declined", "not_found", {}, "tool_error"),
        ("declined", "not_found", {"rpc_code": -32002}, None),
        ("invalid_input", "invalid_arguments", {"rpc_code": -32602}, None),
        ("protocol_error", "unknown_method", {"rpc_code": -32601, "http_status": 404}, None),
        ("protocol_error", "unknown_method", {"rpc_code": -32601, "initiator": "server"}, "-32601"),
        ("protocol_error", "unsupported_version", {"rpc_code": -32022, "http_status": 400}, "-32022"),
        ("tool_error", "invalid_output", {"rpc_code": -32602}, "-32602"),
        ("tool_error", "internal_error", {"rpc_code": -32603}, "-32603"),
        ("tool_error", "internal_error", {"http_status": 500}, "internal_error"),
        ("denied", "unauthenticated", {"http_status": 401}, "unauthenticated"),
        ("unavailable", "connect_refused", {"http_status": 502}, "connect_refused"),
        ("cancelled", "client_cancelled", {}, None),
        (None, None, {"event": "tool.input_required"}, None),
    ],
)
def test_errors(span_of, outcome, reason, fields, error_type):
    span = span_of(outcome=outcome, reason=reason, **fields)
    assert span["attributes"].get("error.type") == error_type
    assert (span["status"], span["status_message"]) == (("ERROR", reason) if error_type else ("UNSET", ""))
    code = fields.get("rpc_code")
    assert span["attributes"].get("rpc.status_code") == (code and str(code))
    assert span["attributes"].get("rpc.response.status_code") == (code and str(code))


def test_links_and_captured_values(span_of):
    span = span_of(
        context={"links": (Parent("ab" * 16, "cd" * 8, True),)},
        wait_ms=12.5,
        violations=(Violation("/limit", "type"),),
        argument_values={"limit": "ten"},
        result={"isError": True},
        error_text="not a number",
    )
    assert span["links"] == [{"trace_id": "ab" * 16, "span_id": "cd" * 8}]
    assert {
        "mcp_sidecar.wait_ms": 12.5,
        "mcp_sidecar.violations": '[{"path":"/limit","keyword":"type"}]',
        "gen_ai.tool.call.arguments": '{"limit":"ten"}',
        "gen_ai.tool.call.result": '{"isError":true}',
        "mcp_sidecar.error_text": "not a number",
    }.items() <= span["attributes"].items()


def test_tracestate_is_kept(span_of):
    assert span_of(context={"tracestate": "ot=th:c,rojo=1"})["trace_state"] == "ot=th:c,rojo=1"


def test_sampling_thins_spans_but_not_logs(export, collector, entry):
    export(collector.env, entry(spanned=False), entry(context={"sampled": False}), entry(rpc_id="kept"))
    assert [span["attributes"]["jsonrpc.request.id"] for span in collector.spans()] == ["kept"]
    assert len(collector.logs()) == 3


def test_an_event_is_a_log_record_tied_to_its_span(export, collector, entry):
    rejected = entry(event="tool.rejected", outcome="invalid_input", reason="unknown_tool", call_id="c-1")
    export(collector.env, rejected)
    [span] = collector.spans()
    assert collector.logs() == [
        {
            "event_name": "tool.rejected",
            "body": rejected.line.decode(),
            "trace_id": span["trace_id"],
            "span_id": span["span_id"],
            "time_ns": 1785585600_250_001_000,
            "observed_ns": 1785585600_250_001_000,
            "severity": "WARN",
            "severity_number": 13,
            "scope": "mcp-sidecar",
            "resource": span["resource"],
            "attributes": {
                "mcp.method.name": "tools/call",
                "gen_ai.tool.name": "search",
                "mcp_sidecar.event": "tool.rejected",
                "mcp_sidecar.outcome": "invalid_input",
                "mcp_sidecar.reason": "unknown_tool",
                "mcp_sidecar.call_id": "c-1",
            },
        }
    ]


def test_a_log_record_follows_its_span_into_a_later_trace(export, collector, entry):
    export(collector.env, entry(exchange_trace_id="ab" * 16), entry(trace_id=None, span_id=None, spanned=False))
    later, untraced = collector.logs()
    assert later["trace_id"] == "ab" * 16
    assert json.loads(later["body"])["trace_id"] == "4bf92f3577b34da6a3ce929d0e0e4736"
    assert (untraced["trace_id"], untraced["span_id"], untraced["severity"]) == (None, None, "INFO")


# Padded to sizes on both sides of each point where a length takes one more byte.
texts = st.builds(
    lambda text, padding: text + "x" * padding,
    st.text(max_size=8),
    st.integers(0, 140) | st.integers(16_100, 16_400) | st.just(2**21),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(ids=st.lists(texts, min_size=1, max_size=3))
def test_protobuf_reads_back_any_text(entry, ids):
    entries = [entry(rpc_id=text) for text in ids]
    spans = ScopeSpans.FromString(b"".join(encode_spans(entries))).spans
    assert [a.value.string_value for span in spans for a in span.attributes if a.key == "jsonrpc.request.id"] == ids
    records = ScopeLogs.FromString(b"".join(encode_logs(entries))).log_records
    assert [json.loads(record.body.string_value)["rpc_id"] for record in records] == ids
