"""The one way from the tracker to the sinks, through redaction."""

import logging
import time
from datetime import UTC, datetime

from msgspec.structs import replace

from mcp_sidecar.export.sink import Sink
from mcp_sidecar.model.entry import Entry, Payload, Redacted
from mcp_sidecar.model.event import SIDECAR_STARTED, SIDECAR_STOPPED, TERMINAL_EVENTS, Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.store.chain import Chain
from mcp_sidecar.tracking.loops import Loops

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, redactor: Redactor, chain: Chain, health: Health) -> None:
        self._redactor = redactor
        self._chain = chain
        self._health = health
        self._loops = Loops()
        self._slice: list[Redacted] = []
        self.sinks: list[Sink] = []
        self._held = 0  # 1 while `sidecar.started` is held back, until the start has succeeded

    def begin(self, blank: Event) -> None:
        """Makes `sidecar.started` the first record. It is held back, so that a start which fails leaves no record."""
        self.publish(Entry(replace(blank, event=SIDECAR_STARTED)), Payload())
        self._held = 1

    def announce_start(self) -> None:
        self._held = 0
        self.flush()

    def end(self, blank: Event) -> None:
        """Makes `sidecar.stopped` the last record."""
        if not self._held:
            self.publish(Entry(replace(blank, event=SIDECAR_STOPPED, time=datetime.now(UTC))), Payload())

    def publish(self, entry: Entry, payload: Payload) -> None:
        self._slice.append(self._redactor.redact(entry, payload))
        # After redaction, which gives the event its `arguments_ref`.
        if entry.event.event in TERMINAL_EVENTS and (loop := self._loops.call_ended(entry.event, payload.result)):
            self.publish(Entry(loop), Payload())

    def flush(self) -> None:
        if len(self._slice) <= self._held:
            return
        self._held = 0
        unsealed = self._slice
        self._slice = []
        entries = []
        for entry in unsealed:
            try:
                entry.line = self._chain.seal(entry.event)
                entries.append(entry)
            except Exception:
                self._health.errors["observer"] += 1
                log.exception("an event could not be sealed")
        for sink in self.sinks if entries else ():
            try:
                sink.accept(entries)
            except Exception:
                self._health.dropped[sink.name] += len(entries)
                log.exception("the %s sink failed", sink.name)

    def close(self, timeout: float) -> None:
        """One stuck sink takes no more than its share of the time."""
        self.flush()
        give_up_at = time.monotonic() + timeout
        for left, sink in zip(range(len(self.sinks), 0, -1), self.sinks, strict=True):
            sink.close(max(0.0, give_up_at - time.monotonic()) / min(left, 2))
