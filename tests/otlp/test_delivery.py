"""The standard variables, and collectors that misbehave, over both protocols."""

import subprocess
import sys
import time

import pytest
import trustme
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.trace.export import SpanExportResult

from mcp_sidecar.export.otlp import otlp_sinks
from mcp_sidecar.export.otlp.environment import Environment
from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import clean_environment, eventually

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}  # only ever parsed
ONLY_SPANS = {"OTEL_LOGS_EXPORTER": "none"}


@pytest.fixture(params=["http/protobuf", "grpc"])
def protocol(request):
    return request.param


@pytest.fixture
def receiver(protocol):
    with OtlpReceiver(protocol) as running:
        yield running


@pytest.mark.parametrize("compression", ["none", "gzip", "deflate"])
def test_both_signals_arrive(export, receiver, entry, health, compression):
    export(receiver.env | {"OTEL_EXPORTER_OTLP_COMPRESSION": compression}, entry(), entry())
    assert (len(receiver.spans()), len(receiver.logs())) == (2, 2)
    assert dict(health.dropped) == {"otlp_traces": 0, "otlp_logs": 0}
    if receiver.protocol != "grpc":
        assert {sent.headers.get("content-encoding", "none") for sent in receiver.exports} == {compression}


def test_a_signals_own_headers_replace_the_common_ones(export, receiver, entry):
    headers = {
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic YQ==, x-team=a%2Cb",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "x-team=traces",
    }
    export(receiver.env | headers, entry())
    assert {sent.path: (sent.headers.get("authorization"), sent.headers["x-team"]) for sent in receiver.exports} == {
        "/v1/traces": (None, "traces"),
        "/v1/logs": ("Basic YQ==", "a,b"),
    }


def test_each_signal_can_have_its_own_collector(export, collector, entry):
    with OtlpReceiver("grpc") as other:
        variables = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/as/given",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"127.0.0.1:{other.port}",
            "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "grpc",
            "OTEL_EXPORTER_OTLP_LOGS_INSECURE": "TRUE",
        }
        export(variables, entry())
    assert [sent.path for sent in collector.exports + other.exports] == ["/as/given", "/v1/logs"]


@pytest.mark.parametrize("trusted", [True, False])
def test_mutual_tls(export, entry, health, protocol, trusted, tmp_path):
    authority = trustme.CA()
    client = authority.issue_cert("sidecar.test")
    files = {
        "CERTIFICATE": (authority if trusted else trustme.CA()).cert_pem,
        "CLIENT_CERTIFICATE": client.cert_chain_pems[0],
        "CLIENT_KEY": client.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    variables = {f"OTEL_EXPORTER_OTLP_{name}": tmp_path / name for name in files}
    variables["REQUESTS_CA_BUNDLE"] = tmp_path / "CLIENT_CERTIFICATE"  # must not win
    variables["OTEL_EXPORTER_OTLP_TIMEOUT"] = 10_000 if trusted else 500
    with OtlpReceiver(protocol, tls=authority) as receiver:
        export(receiver.env | variables | ONLY_SPANS, entry())
    assert (len(receiver.spans()), health.dropped["otlp_traces"]) == ((1, 0) if trusted else (0, 1))


def test_a_proxy_is_used(export, collector, entry):
    with OtlpReceiver() as proxy:
        export(collector.env | ONLY_SPANS | {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}, entry())
    assert ([sent.path for sent in proxy.exports], collector.exports) == ([f"{collector.url}/v1/traces"], [])


def test_resource_attributes(export, collector, entry):
    variables = {"OTEL_RESOURCE_ATTRIBUTES": "service.name=a, team=on%20call", "OTEL_SERVICE_NAME": "b"}
    export(collector.env | variables, entry())
    assert {"service.name": "b", "team": "on call"}.items() <= collector.spans()[0]["resource"].items()


def test_a_busy_collector_gets_the_batch_again(export, receiver, entry, health):
    receiver.refusals.append(503)
    export(receiver.env | ONLY_SPANS, entry())
    assert (len(receiver.spans()), health.dropped["otlp_traces"]) == (1, 0)


def test_a_collector_without_logs_is_explained_once(export, receiver, entry, health, caplog):
    receiver.refusals.append(404)
    export(receiver.env | {"OTEL_TRACES_EXPORTER": "none"}, entry(), entry())
    assert health.dropped["otlp_logs"] == 2
    [complaint] = [message for message in caplog.messages if not message.startswith("stopping")]
    assert f"127.0.0.1:{receiver.port}" in complaint and "OTEL_LOGS_EXPORTER=none" in complaint


def test_a_redirect_is_not_a_delivery(export, collector, entry, health):
    collector.refusals.append(308)
    export(collector.env | ONLY_SPANS, entry())
    assert health.dropped["otlp_traces"] == 1


def test_records_that_the_collector_rejects_are_counted(export, receiver, entry, health, caplog):
    partial = {"rejected_log_records": 2, "error_message": "too old"}
    receiver.reply = ExportLogsServiceResponse(partial_success=partial).SerializeToString()
    export(receiver.env | {"OTEL_TRACES_EXPORTER": "none"}, entry(), entry(), entry())
    assert health.dropped["otlp_logs"] == 2
    assert "too old" in caplog.text


def test_a_reply_in_json_is_a_delivery(export, collector, entry, health):
    collector.reply = b'{"partialSuccess":{}}'
    export(collector.env, entry())
    assert health.dropped.total() == 0


def test_a_failure_names_its_cause_but_no_credential(export, entry, health, caplog):
    with OtlpReceiver() as gone:
        endpoint = f"http://user:hunter2@127.0.0.1:{gone.port}/v1/traces?key=hunter2"
    export({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": 500}, entry())
    assert health.dropped["otlp_traces"] == 1
    assert "Connection refused" in caplog.text and "hunter2" not in caplog.text


def test_behind_a_stalled_collector_each_span_is_delivered_or_counted(environment, receiver, entry, health):
    receiver.answering.clear()
    environment(receiver.env | ONLY_SPANS | {"OTEL_EXPORTER_OTLP_TIMEOUT": 60_000})
    [sink] = otlp_sinks("orders", "pod-1", health)
    large = [entry(rpc_id="x" * 10_000)] * 10
    for _ in range(120):
        sink.accept(large)
    assert health.dropped["otlp_traces"] >= 400  # 12 MB were offered; 4 MB may be in flight, and 4 MB queued
    receiver.answering.set()
    eventually(lambda: len(receiver.spans()) + health.dropped["otlp_traces"] == 1200)
    dropped = health.dropped["otlp_traces"]
    sink.accept([entry(rpc_id="after")])
    sink.close(30)
    assert (len(receiver.spans()), health.dropped["otlp_traces"]) == (1201 - dropped, dropped)


def test_closing_gives_up_on_a_stalled_collector_and_says_so(environment, receiver, entry, health, caplog):
    receiver.answering.clear()
    environment(receiver.env | ONLY_SPANS | {"OTEL_EXPORTER_OTLP_TIMEOUT": 1000})
    [sink] = otlp_sinks("orders", "pod-1", health)
    sink.accept([entry(), entry()])
    sink.close(0.05)
    assert "stopping with 2 otlp_traces records" in caplog.text


@pytest.mark.parametrize(
    ("variables", "signals"),
    [
        ({}, []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": " ", "OTEL_TRACES_EXPORTER": "console"}, []),
        (ENDPOINT, ["traces", "logs"]),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "True"}, []),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, ["logs"]),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "zipkin"}, ["logs"]),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:4318/v1/traces"}, ["traces"]),
    ],
)
def test_which_signals_are_on(environment, variables, signals):
    environment(variables)
    assert [signal for signal in ("traces", "logs") if Environment().destination(signal)] == signals


@pytest.mark.parametrize("path", ["/otlp", "/otlp/", "/otlp/v1/traces"])
def test_the_signals_path_is_added_to_the_common_endpoint(export, collector, entry, path):
    export({"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url + path}, entry())
    assert {sent.path for sent in collector.exports} == {"/otlp/v1/traces", "/otlp/v1/logs"}


@pytest.mark.parametrize(("text", "seconds"), [("10000", 10), ("250", 0.25), ("10", 10), ("2.5", 2.5)])
def test_the_timeout_is_in_milliseconds_unless_it_is_plainly_seconds(environment, text, seconds):
    environment(ENDPOINT | {"OTEL_EXPORTER_OTLP_TIMEOUT": text})
    assert Environment().destination("traces").timeout == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4318"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", '"http://127.0.0.1:4318"'),
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "http://user:hunter2@127.0.0.1:port"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer hunter2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Basic hunter2=="),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "a=hunter2%0Ab"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", __file__),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", __file__),
    ],
)
def test_a_wrong_address_or_credential_stops_the_export_and_is_named_but_not_repeated(environment, caplog, name, value):
    environment(ENDPOINT | {name: value})
    assert Environment().destination("logs" if "LOGS" in name else "traces") is None
    [warning] = caplog.messages
    assert warning.startswith(f"{name}: ") and warning.endswith("are exported")
    assert "hunter2" not in warning


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_BSP_SCHEDULE_DELAY", "-1"),
        ("OTEL_TRACES_EXPORTER", "console, otlp"),
        ("OTEL_SDK_DISABLED", "perhaps"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
    ],
)
def test_any_other_unusable_value_gets_one_warning_and_the_export_goes_on(export, receiver, entry, caplog, name, value):
    export(receiver.env | {name: value}, entry())
    assert (len(receiver.spans()), len(receiver.logs())) == (1, 1)
    [warning] = caplog.messages
    assert warning.startswith(f"{name}: ")


def test_protobuf_is_sent_where_json_was_asked_for(export, collector, entry, caplog):
    export(collector.env | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, entry())
    assert len(collector.spans()) == 1
    assert "OTEL_EXPORTER_OTLP_PROTOCOL" in caplog.text


def test_a_pause_longer_than_the_timeout_is_honoured_and_loses_nothing(environment, receiver, entry, health, caplog):
    receiver.refusals.append(503)
    receiver.explanation = "over quota"
    receiver.retry_after = 2
    environment(receiver.env | ONLY_SPANS | {"OTEL_EXPORTER_OTLP_TIMEOUT": 700})
    [sink] = otlp_sinks("orders", "pod-1", health)
    began = time.monotonic()
    sink.accept([entry()])
    eventually(lambda: "waits 2 s" in caplog.text)
    sink.accept([entry()])
    receiver.wait_for_spans(1)
    assert time.monotonic() - began >= 2
    sink.close(30)
    assert (len(receiver.spans()), health.dropped["otlp_traces"]) == (2, 0)
    assert "over quota" in caplog.text


def test_closing_does_not_wait_for_a_pause_to_end(environment, collector, entry, health, caplog):
    collector.refusals.append(429)
    collector.retry_after = 600
    environment(collector.env | ONLY_SPANS)
    [sink] = otlp_sinks("orders", "pod-1", health)
    sink.accept([entry()])
    eventually(lambda: "waits 600 s" in caplog.text)
    sink.accept([entry()])
    began = time.monotonic()
    sink.close(60)
    assert time.monotonic() - began < 30
    assert (collector.spans(), health.dropped["otlp_traces"]) == ([], 2)


def test_the_collectors_reason_is_logged_without_our_token(export, receiver, entry, caplog):
    receiver.refusals.append(401)
    receiver.explanation = "token hunter2 has expired\x1b[2J"
    export(receiver.env | ONLY_SPANS | {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20hunter2"}, entry())
    assert r"token [redacted] has expired\x1b[2J" in caplog.messages[0]


def test_an_exporter_that_skips_empty_batches_is_noticed(export, receiver, entry, health, caplog, monkeypatch):
    for exporter in (GrpcExporter, HttpExporter):
        monkeypatch.setattr(exporter, "export", lambda *_: SpanExportResult.SUCCESS)
    export(receiver.env | ONLY_SPANS, entry())
    assert health.dropped["otlp_traces"] == 1
    assert "made no request" in caplog.text


@pytest.mark.parametrize(("exporting", "unwanted"), [(False, "opentelemetry"), (True, "grpc")])
def test_nothing_is_imported_before_it_is_needed(collector, exporting, unwanted):
    program = (
        "import sys; from mcp_sidecar.model.health import Health;"
        "from mcp_sidecar.export.otlp import otlp_sinks, sampling;"
        "sampling.sampler_from_environment(); otlp_sinks('a', 'b', Health()); print(*sys.modules)"
    )
    variables = clean_environment(collector.env if exporting else {})
    modules = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True).split()
    assert "mcp_sidecar.export.otlp" in modules and unwanted not in modules
