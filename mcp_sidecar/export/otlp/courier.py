"""What takes a serialised request to the collector."""

import logging
from typing import Protocol

# The exporter logs every retry. The sink reports the cause itself, once a minute.
logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)


class ExportError(Exception):
    """The collector has not taken a request, and the exporter has given up."""


class Courier(Protocol):
    def send(self, request: bytes) -> bytes:
        """Returns the collector's serialised reply, or raises ExportError."""


def not_served(signal: str) -> str:
    return f"if it takes no {signal}, set OTEL_{signal.upper()}_EXPORTER=none"
