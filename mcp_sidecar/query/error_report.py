"""Failures in groups: those whose messages differ only in their values share an `error_ref`."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting.figures import counts_by, grouped_by
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.model.outcomes import CAUSE_UNKNOWN_REASONS, VERDICTS
from mcp_sidecar.query.factors import CommonFactors
from mcp_sidecar.query.many_clients import totals_by_client
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_ERROR_OUTCOMES = tuple(sorted({each.outcome for each in VERDICTS.values()} - {"success", "cancelled", "abandoned"}))
# What a model asks for. Other methods' failures, such as a probe for a newer revision, are listed only on request.
_METHODS = ("tools/call", "resources/read", "prompts/get", "")
_DIMENSIONS = ("kind", "server", "method", "tool", "client", "outcome", "reason", "error_ref", "error_summary")
_MAX_NAMES = 20


class ErrorGroup(Struct):
    error_ref: str | None  # None for events of version 0.1, which are grouped by their reason
    error_summary: str | None
    outcome: str  # the commonest, like the reason
    reason: str
    cause_unknown: bool
    calls: int
    first_seen: datetime
    last_seen: datetime
    servers: dict[str, int]
    tools: dict[str, int]  # or methods, for what is no tool call
    clients: dict[str, int]
    reasons: dict[str, int]
    # The latest case, for `trace`
    call_id: str | None = None
    trace_id: str | None = None
    common_factors: CommonFactors | None = None


def report_errors(trail: Trail, where: Filter) -> list[ErrorGroup]:
    """The largest first. `add_example` gives a group its ids."""
    totals = totals_by_client(trail, replace(_query(where), by=_DIMENSIONS))
    # A `tools/call` that is refused and sent again has both a request's row and a call's.
    failures = (total for total in totals if total.count and (total.kind, total.method) != ("request", "tools/call"))
    groups = grouped_by(failures, lambda total: total.error_ref or total.reason)
    return sorted(map(_group, groups.values()), key=lambda group: (-group.calls, group.error_ref or "", group.reason))


def add_example(trail: Trail, where: Filter, group: ErrorGroup) -> None:
    last = round(group.last_seen.timestamp() * 1000)
    query = _query(replace(where, since=last, until=last))
    match = query.match | ({"error_ref": (group.error_ref,)} if group.error_ref else {"reason": (group.reason,)})
    for row in trail.rows(replace(query, match=match, latest=True, limit=1)):
        group.call_id = row.id if row.kind == "call" else None
        group.trace_id = row.trace_id or None


def _query(where: Filter) -> Query:
    match: dict[str, tuple[str, ...]] = {"outcome": _ERROR_OUTCOMES}
    if not (where.method or where.error_ref):
        match["method"] = _METHODS
    return Query(where, ("call", "request"), match=match)


def _group(totals: Sequence[Total]) -> ErrorGroup:
    def counts(*fields: str) -> dict[str, int]:
        by_name = counts_by(totals, lambda total: next(filter(None, (getattr(total, name) for name in fields)), ""))
        return dict(islice(by_name.items(), _MAX_NAMES))

    reasons = counts("reason")
    reason = next(iter(reasons))
    return ErrorGroup(
        error_ref=totals[0].error_ref or None,
        error_summary=next(iter(counts("error_summary"))) or None,
        outcome=min(total.outcome for total in totals if total.reason == reason),
        reason=reason,
        cause_unknown=reason in CAUSE_UNKNOWN_REASONS,
        calls=sum(map(attrgetter("count"), totals)),
        first_seen=moment_of(min(total.first for total in totals)),
        last_seen=moment_of(max(total.last for total in totals)),
        servers=counts("server"),
        tools=counts("tool", "method"),
        clients=counts("client"),
        reasons=reasons,
    )
