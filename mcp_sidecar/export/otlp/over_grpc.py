"""OTLP over gRPC. The exporter is asked to send an empty batch, and its stub puts our request in its place."""

from pathlib import Path
from typing import Any

import grpc
from opentelemetry.exporter.otlp.proto.grpc.exporter import OTLPExporterMixin
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from mcp_sidecar.export.otlp.courier import ExportError, not_served
from mcp_sidecar.export.otlp.environment import Destination

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
_COMPRESSIONS = {
    "none": grpc.Compression.NoCompression,
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
}


class _Stub:
    def __init__(self, signal: str) -> None:
        self._signal = signal
        self.body = self.reply = b""
        self.failure = ""

    def attach(self, channel: grpc.Channel) -> "_Stub":
        """The exporter calls this for each new channel. With no serialisers, gRPC passes bytes as they are."""
        self._call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHODS[self._signal], None, None)
        return self

    def Export(self, request: object, **options: Any) -> None:
        try:
            self.reply = self._call(self.body, **options)
        except grpc.RpcError as error:
            remedy = f"; {not_served(self._signal)}" * (error.code() == grpc.StatusCode.UNIMPLEMENTED)
            self.failure = f"gRPC {error.code().name}: {error.details()}{remedy}"
            raise


class _Exporter(OTLPSpanExporter):
    """Serves either signal, since the stub chooses the method. Only the base class's constructor takes a stub."""

    def __init__(self, **options: Any) -> None:
        OTLPExporterMixin.__init__(self, **options)


class GrpcCourier:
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
        result = self._exporter.export([])
        self._stub.body = b""
        if result is not SpanExportResult.SUCCESS:
            raise ExportError(self._stub.failure)
        return self._stub.reply
