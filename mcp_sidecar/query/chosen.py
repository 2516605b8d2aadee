"""The second step of a ranking: the details of the few values that came first."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from mcp_sidecar.counting.rows import Total
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_VALUES_PER_QUERY = 200  # they must fit in a URL


def totals_of(trail: Trail, where: Filter, field: str, chosen: Sequence[Total], by: Sequence[str]) -> Iterator[Total]:
    """`chosen` are totals by `field`. Only the stretches of time that they span are read."""
    ordered = sorted(chosen, key=attrgetter("first"))
    for at in range(0, len(ordered), _VALUES_PER_QUERY):
        some = ordered[at : at + _VALUES_PER_QUERY]
        match = {field: tuple(getattr(total, field) for total in some)}
        within = tuple((total.first, total.last) for total in some)
        yield from trail.totals(Query(where, match=match, within=within, by=tuple(dict.fromkeys((field, *by)))))
