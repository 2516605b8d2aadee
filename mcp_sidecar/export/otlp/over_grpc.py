"""OTLP over gRPC. The exporter is asked to send an empty batch, and its stub puts our request in its place."""

from pathlib import Path
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.grpc.exporter import OTLPExporterMixin
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from mcp_sidecar.export.otlp.environment import Destination
from mcp_sidecar.export.otlp.sender import NO_REQUEST, ExportError, not_served

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
_COMPRESSIONS = {
    "none": grpc.Compression.NoCompression,
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
}
_RETRYABLE_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)


class _Stub:
    def __init__(self, signal: str) -> None:
        self._signal = signal
        self.body = b""
        self.last_answer: bytes | ExportError = ExportError(NO_REQUEST)

    def attach(self, channel: grpc.Channel) -> "_Stub":
        """The exporter calls this for each new channel. With no serialisers, gRPC passes bytes as they are."""
        self._call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHODS[self._signal], None, None)
        return self

    def Export(self, request: object, **options: Any) -> None:
        try:
            self.last_answer = self._call(self.body, **options)
        except grpc.RpcError as error:
            cause = f"gRPC {error.code().name}"
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                cause += f"; {not_served(self._signal)}"
            self.last_answer = ExportError(f"{cause}; {error.details()}", _retry_after(error))
            if self.last_answer.retry_after is None:
                raise
            # The exporter does not read the rich status, and would retry too soon. The sink does the waiting.


def _retry_after(error: grpc.RpcError) -> float | None:
    """The delay comes in the call's rich status, as the Collector sends it, or in a trailer of its own."""
    trailers: dict[str, Any] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    status = Status.FromString(trailers.get("grpc-status-details-bin", b""))
    delays = [detail.value for detail in status.details if detail.Is(RetryInfo.DESCRIPTOR)]
    packed = delays[0] if delays else trailers.get("google.rpc.retryinfo-bin")
    if packed is None or error.code() not in _RETRYABLE_CODES:
        return None
    return float(RetryInfo.FromString(packed).retry_delay.ToTimedelta().total_seconds())


class _Exporter(OTLPSpanExporter):
    """Serves either signal, since the stub chooses the method. Only the base class's constructor takes a stub."""

    def __init__(self, **options: Any) -> None:
        OTLPExporterMixin.__init__(self, **options)


class GrpcSender:
    def __init__(self, destination: Destination) -> None:
        self._stub = _Stub(destination.signal)
        files = (
            destination.ca_file,
            destination.key_file or destination.certificate_file,
            destination.certificate_file,
        )
        self._exporter = _Exporter(
            stub=self._stub.attach,
            result=SpanExportResult,
            endpoint=destination.endpoint,
            insecure=destination.endpoint.startswith("http://"),
            credentials=grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in files)),
            headers=destination.headers,
            timeout=destination.timeout,
            compression=_COMPRESSIONS[destination.compression],
        )

    def send(self, request: bytes) -> bytes:
        self._stub.body = request
        self._exporter.export([])
        self._stub.body = b""
        answer = self._stub.last_answer
        self._stub.last_answer = ExportError(NO_REQUEST)
        if isinstance(answer, ExportError):
            raise answer
        return answer
