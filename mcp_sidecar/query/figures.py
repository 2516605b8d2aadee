"""Ratios and percentiles from the running totals."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from mcp_sidecar.model.outcomes import REJECTED
from mcp_sidecar.store.counts import Count
from mcp_sidecar.store.tally import LATENCY_BOUNDS


class Latency(Struct):
    """Server time of the calls that ran, estimated from buckets."""

    p50_ms: float
    p95_ms: float
    p99_ms: float


def ratio(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole > 0 else None


def outcome_of(row: Count) -> str:
    return row.label.partition(" ")[0]


def is_rejection(row: Count) -> bool:
    return outcome_of(row) in REJECTED


def latency_of(rows: Iterable[Count]) -> Latency | None:
    buckets: Counter[int] = Counter()
    for row in rows:
        buckets[min(int(row.label), len(LATENCY_BOUNDS) - 1)] += row.n
    return Latency(*(_percentile(buckets, share) for share in (0.5, 0.95, 0.99))) if buckets else None


def _percentile(buckets: Counter[int], share: float) -> float:
    rank = share * buckets.total()
    for bucket, n in sorted(buckets.items()):
        if rank <= n:
            low = LATENCY_BOUNDS[bucket - 1] if bucket else 0
            return round(low + (LATENCY_BOUNDS[bucket] - low) * rank / n, 2)
        rank -= n
    return LATENCY_BOUNDS[-1]
