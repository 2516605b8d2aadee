"""A collector on a free loopback port. It decodes with opentelemetry-proto and shares no code with the sidecar."""

import contextlib
import gzip
import ssl
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.sidecar import eventually

_GRPC_SERVICES = {
    "/v1/traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "/v1/logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}


class Export(NamedTuple):
    path: str  # over gRPC, the path that HTTP would use
    headers: dict
    body: bytes  # decompressed


class OtlpReceiver:
    """`with OtlpReceiver() as collector: start_sidecar(..., env=collector.env)`.

    `protocol` is `http/protobuf` or `grpc`. With `tls`, a `trustme.CA`, it serves TLS and demands a client certificate.
    To misbehave: clear `answering` to hang, add HTTP statuses to `refusals` to use up one a request, or set `reply`.
    A refusal gives `explanation` and `retry_after` (seconds) in the way that the OpenTelemetry Collector does.
    """

    def __init__(self, protocol="http/protobuf", tls=None):
        self.protocol, self._tls = protocol, tls
        self.exports, self.refusals, self.reply = [], [], b""
        self.explanation = "refused"
        self.retry_after = None
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self):
        self.port = self._serve_grpc() if self.protocol == "grpc" else self._serve_http()
        self.url = f"http{'s' if self._tls else ''}://127.0.0.1:{self.port}"
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
            "OTEL_BLRP_SCHEDULE_DELAY": "20",
        }
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._stop()

    @property
    def raw(self):
        """The body of every accepted request, decompressed."""
        return [export.body for export in self.exports[:]]

    def spans(self, **fields):
        """The spans so far with these field values. Ids are hex; `parent_id` is None for a root."""
        spans = (
            _span(span) | {"resource": _attributes(group.resource), "scope": scoped.scope.name}
            for request in self._decoded("/v1/traces", ExportTraceServiceRequest)
            for group in request.resource_spans
            for scoped in group.scope_spans
            for span in scoped.spans
        )
        return [span for span in spans if fields.items() <= span.items()]

    def logs(self, **fields):
        """The log records so far with these field values. `body` is the event's JSON line."""
        records = (
            _log(record) | {"resource": _attributes(group.resource), "scope": scoped.scope.name}
            for request in self._decoded("/v1/logs", ExportLogsServiceRequest)
            for group in request.resource_logs
            for scoped in group.scope_logs
            for record in scoped.log_records
        )
        return [record for record in records if fields.items() <= record.items()]

    def wait_for_spans(self, count=1, **fields):
        return eventually(lambda: len(found := self.spans(**fields)) >= count and found, describe=self.spans)

    def wait_for_logs(self, count=1, **fields):
        return eventually(lambda: len(found := self.logs(**fields)) >= count and found, describe=self.logs)

    def _decoded(self, path, message):
        return [message.FromString(export.body) for export in self.exports[:] if export.path.endswith(path)]

    def _receive(self, path, headers, body):
        self.answering.wait()
        if self.refusals:
            return self.refusals.pop(0)
        self.exports.append(Export(path, {name.lower(): value for name, value in headers}, body))
        return 200

    def _refusal(self):
        status = status_pb2.Status(message=self.explanation)
        if self.retry_after:
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": self.retry_after}))
        return status.SerializeToString()

    def _serve_http(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def handle(self):
                with contextlib.suppress(ConnectionError):  # the sender gave up waiting
                    super().handle()

            def do_POST(self):
                decode = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}
                body = decode[self.headers["Content-Encoding"]](self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver._receive(self.path, self.headers.items(), body)
                reply = receiver.reply if status == 200 else receiver._refusal()
                self.send_response(status)
                if status != 200 and receiver.retry_after:
                    self.send_header("Retry-After", str(receiver.retry_after))
                self.send_header("Content-Type", "application/x-protobuf")
                self.send_header("Content-Length", str(len(reply)))
                self.send_header("Connection", "close")  # so that a stopped receiver is really gone
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.verify_mode = ssl.CERT_REQUIRED
            self._tls.configure_trust(context)
            self._tls.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return server.server_port

    def _serve_grpc(self):
        import grpc

        codes = {401: grpc.StatusCode.UNAUTHENTICATED, 404: grpc.StatusCode.UNIMPLEMENTED}

        def handler(path):
            def export(body, context):
                if (status := self._receive(path, context.invocation_metadata(), body)) != 200:
                    context.set_trailing_metadata([("grpc-status-details-bin", self._refusal())])
                    context.abort(codes.get(status, grpc.StatusCode.UNAVAILABLE), self.explanation)
                return self.reply

            methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
            return grpc.method_handlers_generic_handler(_GRPC_SERVICES[path], methods)

        server = grpc.server(ThreadPoolExecutor(4), [handler(path) for path in _GRPC_SERVICES])
        if self._tls:
            own = self._tls.issue_cert("127.0.0.1")
            pair = (own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())
            credentials = grpc.ssl_server_credentials([pair], self._tls.cert_pem.bytes(), require_client_auth=True)
            port = server.add_secure_port("127.0.0.1:0", credentials)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self._stop = lambda: server.stop(None).wait()
        return port


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def _attributes(message):
    attributes = {pair.key: _value(pair.value) for pair in message.attributes}
    assert len(attributes) == len(message.attributes), "OTLP forbids a repeated key"
    return attributes


def _span(span):
    return {
        "name": span.name,
        "kind": Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
        "trace_id": span.trace_id.hex(),
        "span_id": span.span_id.hex(),
        "parent_id": span.parent_span_id.hex() or None,
        "trace_state": span.trace_state,
        "flags": span.flags,
        "start_ns": span.start_time_unix_nano,
        "end_ns": span.end_time_unix_nano,
        "status": Status.StatusCode.Name(span.status.code).removeprefix("STATUS_CODE_"),
        "status_message": span.status.message,
        "attributes": _attributes(span),
        "links": [{"trace_id": link.trace_id.hex(), "span_id": link.span_id.hex()} for link in span.links],
    }


def _log(record):
    return {
        "event_name": record.event_name,
        "body": _value(record.body),
        "trace_id": record.trace_id.hex() or None,
        "span_id": record.span_id.hex() or None,
        "time_ns": record.time_unix_nano,
        "observed_ns": record.observed_time_unix_nano,
        "severity": record.severity_text,
        "severity_number": record.severity_number,
        "attributes": _attributes(record),
    }
