"""Counts what is open, for the gauges."""

from collections import Counter

from mcp_sidecar.model.report import Snapshot
from mcp_sidecar.tracking.call import BETWEEN_ROUNDS, ENDED, INPUT_REQUIRED, RUNNING, Call


def census(calls: dict[str, Call], sessions: int, now: float) -> Snapshot:
    """Safe to call from another thread."""
    open_calls = Counter[tuple[str | None, str]]()
    oldest_wait: dict[str | None, float] = {}
    for call in list(calls.values()):
        if (state := call.state) != ENDED and call.facts.correlated is None:
            tool = call.facts.tool if call.vouched else None
            open_calls[tool, RUNNING if state == BETWEEN_ROUNDS else state] += 1
            if state == INPUT_REQUIRED:
                oldest_wait[tool] = max(oldest_wait.get(tool, 0), now - call.since)
    return Snapshot(open_calls, oldest_wait, sessions)
