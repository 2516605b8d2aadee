"""What the HTTP and gRPC senders share."""

import logging
from typing import Protocol

# The exporter logs every retry. The sink reports the cause itself, once a minute.
logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)

# The senders rely on the exporter making a request even for an empty batch.
NO_REQUEST = "this version of opentelemetry-exporter-otlp made no request; install the one that mcp-sidecar requires"


class ExportError(Exception):
    """The collector has not taken a request, and the exporter has given up."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after  # the seconds that the collector asked us to wait


class Sender(Protocol):
    def send(self, request: bytes) -> bytes:
        """Returns the collector's serialised reply, or raises ExportError."""


def not_served(signal: str) -> str:
    return f"if it takes no {signal}, set OTEL_{signal.upper()}_EXPORTER=none"
