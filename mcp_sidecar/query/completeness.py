"""Whether a report on a period rests on all of its calls."""

from typing import NamedTuple

from mcp_sidecar.counting.rows import CONDENSED, DAMAGED, REMOVED
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query


class Completeness(NamedTuple):
    has_damage: bool
    # Events before this time were removed for lack of room before they had been counted.
    uncounted_before: int | None
    # Calls up to this time are kept only as totals, which have no tenant, subject, run, instance or id.
    only_totals_until: int | None


def completeness_of(trail: Trail, where: Filter) -> Completeness:
    markers = Filter(event=(DAMAGED, REMOVED, CONDENSED), since=where.since)
    latest = {total.event: total.last for total in trail.totals(Query(markers, ("note",), by=("event",)))}
    return Completeness(DAMAGED in latest, latest.get(REMOVED), latest.get(CONDENSED))
