"""The sidecar's account of itself. Every layer may count here; the metrics sink exports it."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class HubProgress:
    shipped: int = 0  # records that the hub has acknowledged
    waiting_since: float | None = None  # the time of the oldest record that it has not, in seconds since the epoch

    def lag(self) -> float:
        since = self.waiting_since
        return 0.0 if since is None else max(0.0, time.time() - since)


@dataclass
class Health:
    dropped: Counter[str] = field(default_factory=Counter)  # events or spans lost, by sink
    redactions: Counter[str] = field(default_factory=Counter)  # by rule
    uninspected: Counter[str] = field(default_factory=Counter)  # messages relayed unread, by reason
    refused: Counter[str] = field(default_factory=Counter)  # requests turned away, by limit
    upstream_errors: Counter[str] = field(default_factory=Counter)  # by reason
    errors: Counter[str] = field(default_factory=Counter)  # contained failures, by component
    stray_lines: int = 0  # lines on a child's stdout that are not JSON-RPC
    child_restarts: int = 0
    children: int = 0
    connections: int = 0
    buffered_bytes: int = 0
    hub: HubProgress | None = None  # with --hub
