"""The second step of a ranking: the details of the few values that came first."""

from collections.abc import Sequence
from operator import attrgetter

from mcp_sidecar.counting.rows import Total
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_VALUES_PER_QUERY = 200  # they must fit in a URL


def totals_of(
    trail: Trail, where: Filter, field: str, chosen: Sequence[Total], *groupings: Sequence[str]
) -> list[list[Total]]:
    """For each grouping, the totals of the `chosen` values of `field`. Only their stretches of time are read."""
    ordered = sorted(chosen, key=attrgetter("first"))
    found: list[list[Total]] = [[] for _ in groupings]
    for at in range(0, len(ordered), _VALUES_PER_QUERY):
        some = ordered[at : at + _VALUES_PER_QUERY]
        match = {field: tuple(getattr(total, field) for total in some)}
        within = tuple((total.first, total.last) for total in some)
        queries = [Query(where, match=match, within=within, by=(field, *by)) for by in groupings]
        for totals, more in zip(found, trail.totals_of_each(queries), strict=True):
            totals += more
    return found
