"""What the pipeline needs of a destination for events."""

from collections.abc import Sequence
from typing import Protocol

from mcp_sidecar.model.entry import Redacted


class Sink(Protocol):
    name: str

    def accept(self, entries: Sequence[Redacted]) -> None:
        """Called on the event loop with a short slice of entries. Never blocks."""

    def close(self, timeout: float) -> None:
        """Deliver what is queued, for at most `timeout` seconds."""
