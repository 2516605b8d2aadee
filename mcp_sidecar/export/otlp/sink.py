"""One signal's sink: records are serialised on the event loop, and a thread does nothing but send them."""

import contextlib
import logging
import threading
import time
import warnings
from collections.abc import Sequence
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from mcp_sidecar import __version__
from mcp_sidecar.export.otlp.environment import Destination
from mcp_sidecar.export.otlp.logs import encode_logs
from mcp_sidecar.export.otlp.sender import ExportError, Sender
from mcp_sidecar.export.otlp.spans import encode_spans
from mcp_sidecar.export.otlp.wire import Prefixes, key_values
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.entry import Redacted
from mcp_sidecar.model.health import Health
from mcp_sidecar.model.lean_imports import deferring, without
from mcp_sidecar.net.worker import Worker

log = logging.getLogger(__name__)

# A full queue goes out as one request, and gRPC servers refuse more than 4 MiB by default.
_QUEUE_BYTES = 4_000_000
_LONGEST_PAUSE_SECONDS = 3600
_WARN_EVERY_SECONDS = 60
_LONGEST_EXPLANATION = 400


def resource_of(server: str, instance: str, attributes: dict[str, str]) -> Resource:
    defaults = {"service.name": server, "service.instance.id": instance, "mcp_sidecar.server": server}
    return Resource(attributes=key_values(defaults | attributes))


class OtlpSink:
    """Both signals have the same envelope and reply, field number for field number, so the trace types serve both."""

    def __init__(self, destination: Destination, resource: Resource, health: Health) -> None:
        self.name = f"otlp_{destination.signal}"
        self._encode = encode_spans if destination.signal == "traces" else encode_logs
        self._health = health
        self._collector = urlsplit(destination.endpoint).netloc.rpartition("@")[2]
        self._sender = _sender(destination)
        self._envelope = Prefixes(
            ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER,
            ResourceSpans(resource=resource).SerializeToString(),
            ResourceSpans.SCOPE_SPANS_FIELD_NUMBER,
            ScopeSpans(scope=InstrumentationScope(name="mcp-sidecar", version=__version__)).SerializeToString(),
        )
        self._credentials = destination.credentials()
        self._has_reported_rejection = False
        self._pause_reported_at = float("-inf")
        self._paused_until = float("-inf")
        self._closing = threading.Event()
        self._worker = Worker(self.name, self._send, health, interval=destination.delay, max_bytes=_QUEUE_BYTES)

    def accept(self, entries: Sequence[Redacted]) -> None:
        if records := self._encode(entries):
            joined = b"".join(records)
            self._worker.put(joined, records=len(records), size=len(joined))

    def close(self, timeout: float) -> None:
        before = self._health.dropped[self.name]
        self._closing.set()
        self._worker.close(timeout)
        if lost := self._health.dropped[self.name] - before:  # too late for a scrape to see
            log.warning("stopping with %d %s records that the collector has not taken", lost, self.name)

    def _send(self, queued: list[bytes]) -> None:
        request = b"".join([self._envelope[sum(map(len, queued))], *queued])
        queued.clear()  # otherwise the batch is held twice for as long as the collector takes
        reply = self._deliver(request)
        with contextlib.suppress(DecodeError):  # some backends answer in JSON
            partial = ExportTraceServiceResponse.FromString(reply).partial_success
            if partial.rejected_spans > 0:
                self._count_rejected(partial.rejected_spans, self._safe_to_log(partial.error_message))

    def _deliver(self, request: bytes) -> bytes:
        """The exporter retries only until its timeout. A collector that asks for a longer pause gets it here."""
        while True:
            pause = self._paused_until - time.monotonic()
            if pause > 0 and self._closing.wait(pause):
                raise ExportError(f"the collector at {self._collector} has asked for a pause")
            try:
                return self._sender.send(request)
            except ExportError as error:
                cause = f"the collector at {self._collector}: {self._safe_to_log(str(error))}"
                if error.retry_after is None:
                    raise ExportError(cause) from None
                self._pause(min(max(error.retry_after, 1), _LONGEST_PAUSE_SECONDS), cause)

    def _pause(self, seconds: float, cause: str) -> None:
        now = time.monotonic()
        self._paused_until = now + seconds
        if now - self._pause_reported_at > _WARN_EVERY_SECONDS:
            self._pause_reported_at = now
            log.warning("the %s sink waits %.0f s, as asked by %s", self.name, seconds, cause)

    def _safe_to_log(self, explanation: str) -> str:
        """A collector that refuses a token may quote it."""
        for credential in self._credentials:
            explanation = explanation.replace(credential, "[redacted]")
        return printable(explanation[:_LONGEST_EXPLANATION])

    def _count_rejected(self, records: int, explanation: str) -> None:
        self._health.dropped[self.name] += records
        if not self._has_reported_rejection:
            self._has_reported_rejection = True
            log.warning("the collector at %s rejects some %s records: %s", self._collector, self.name, explanation)


def _sender(destination: Destination) -> Sender:
    if destination.grpc:
        from mcp_sidecar.export.otlp.over_grpc import GrpcSender

        return GrpcSender(destination)

    # requests would guess the charset of replies, and warns that it cannot. urllib3 would offer to take them in
    # Brotli. The SDK would describe the process.
    unwanted = without("charset_normalizer", "chardet", "psutil", "brotli")
    with unwanted, deferring("zipfile", "idna"), warnings.catch_warnings(action="ignore"):
        from mcp_sidecar.export.otlp.over_http import HttpSender

    return HttpSender(destination)
