"""The one way from the tracker to the sinks, through redaction."""

import logging
import time

from mcp_sidecar.model.health import Health
from mcp_sidecar.model.report import Payload, Report
from mcp_sidecar.net.worker import Sink
from mcp_sidecar.redaction.redactor import Redacted, Redactor
from mcp_sidecar.store.chain import Chain

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, redactor: Redactor, chain: Chain, health: Health) -> None:
        self._redact, self._seal, self._health = redactor.redact, chain.seal, health
        self._slice: list[Redacted] = []
        self.sinks: list[Sink] = []

    def publish(self, report: Report, payload: Payload) -> None:
        self._slice.append(self._redact(report, payload))

    def flush(self) -> None:
        if not self._slice:
            return
        unsealed, self._slice, reports = self._slice, [], []
        for report in unsealed:
            try:
                report.line = self._seal(report.event)
                reports.append(report)
            except Exception:
                self._health.errors["observer"] += 1
                log.exception("an event could not be sealed")
        for sink in self.sinks if reports else ():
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
