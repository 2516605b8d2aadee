"""Who uses a server, and how much."""

from collections import Counter
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting.figures import Figures, estimated_tokens, figures_of, grouped_by
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.counting.rules import FAILED_REASONS, OTHER, REJECTED_REASONS
from mcp_sidecar.model.clock import FOREVER
from mcp_sidecar.query.chosen import totals_of
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Order, Query

UsageField = Literal["tenant", "subject", "client", "tool", "run", "server"]
UsageSort = Literal["calls", "failed", "rejected", "server_ms", "result_bytes"]

_ORDERS: dict[str, Order] = {"server_ms": "server_us", "result_bytes": "result_bytes"}
_REASONS = {"failed": FAILED_REASONS, "rejected": REJECTED_REASONS}


class Usage(Struct):
    name: str  # the field's value: empty for calls that have none
    calls: int
    failed: int
    rejected: int
    server_ms: float
    subjects: int  # distinct
    result_bytes: int
    estimated_result_tokens: int


def report_usage(trail: Trail, where: Filter, field: UsageField, limit: int, sort: UsageSort = "calls") -> list[Usage]:
    """The first so many by that figure. Of runs, only those with an id or a session: `runs` infers the others."""
    name_of = attrgetter(field)
    query = Query(where, by=(field,), order=_ORDERS.get(sort, "count"), limit=limit, named_runs=field == "run")
    ranked = []
    if sort in _REASONS:  # their other calls may lie anywhere in time
        counted = trail.totals(replace(query, match={"reason": tuple(_REASONS[sort])}))
        ranked = [replace(total, first=0, last=FOREVER) for total in counted]
    by_name: dict[str, Total] = {}
    for total in (*ranked, *trail.totals(query)):
        by_name.setdefault(name_of(total), total)
    chosen = list(by_name.values())[:limit]
    by_ending, by_subject = totals_of(trail, where, field, chosen, ("outcome", "reason"), ("subject",))
    endings = grouped_by(by_ending, name_of)
    subjects = Counter(name_of(total) for total in by_subject if total.subject not in ("", OTHER))
    usages = [
        _usage(name[1:] if field == "run" else name, figures_of(endings.get(name, ())), subjects[name])
        for name in map(name_of, chosen)
    ]
    return sorted(usages, key=lambda usage: (-getattr(usage, sort), -usage.calls, usage.name))


def _usage(name: str, figures: Figures, subjects: int) -> Usage:
    size = figures.total_result_bytes
    return Usage(
        name, figures.calls, figures.failed, figures.rejected, figures.server_ms, subjects, size, estimated_tokens(size)
    )
