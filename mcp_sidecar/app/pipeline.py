"""The one way from the tracker to the sinks, through redaction."""

import logging
import time

from mcp_sidecar.audit.chain import Chain
from mcp_sidecar.calls.report import Payload, Report
from mcp_sidecar.health import Health
from mcp_sidecar.redaction.redactor import Redacted, Redactor
from mcp_sidecar.sinks.sink import Sink

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, redactor: Redactor, chain: Chain, health: Health) -> None:
        self._redact, self._seal, self._health = redactor.redact, chain.seal, health
        self._slice: list[Redacted] = []
        self.sinks: list[Sink] = []

    def publish(self, report: Report, payload: Payload) -> None:
        redacted = self._redact(report, payload)
        redacted.line = self._seal(redacted.event)
        self._slice.append(redacted)

    def flush(self) -> None:
        if not self._slice:
            return
        reports, self._slice = self._slice, []
        for sink in self.sinks:
            try:
                sink.accept(reports)
            except Exception:
                self._health.dropped[sink.name] += len(reports)
                log.exception("the %s sink failed", sink.name)

    def close(self, timeout: float) -> None:
        """One stuck sink takes no more than its share of the time."""
        self.flush()
        give_up_at = time.monotonic() + timeout
        for left, sink in zip(range(len(self.sinks), 0, -1), self.sinks, strict=True):
            sink.close(max(0.0, give_up_at - time.monotonic()) / min(left, 2))
