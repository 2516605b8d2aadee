"""Clients name themselves, so there can be more names than an answer has room for. The figures must stay right."""

from operator import attrgetter

from msgspec.structs import replace

from mcp_sidecar.counting.figures import summed_by
from mcp_sidecar.counting.rows import SUMS, Total
from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Query

MAX_TOTALS_BY_CLIENT = 20_000

_CLIENT_FIELDS = ("client", "client_version")


def totals_by_client(trail: Trail, query: Query) -> list[Total]:
    query = replace(query, limit=MAX_TOTALS_BY_CLIENT)
    return with_other_clients(trail, query, trail.totals(query))


def with_other_clients(trail: Trail, query: Query, answer: list[Total]) -> list[Total]:
    """If the answer was cut at the query's limit, adds what was cut off under the client `_other`."""
    if len(answer) < query.limit or "client" not in query.by:
        return answer
    by = tuple(name for name in query.by if name not in _CLIENT_FIELDS)
    key_of = attrgetter(*by)
    listed = summed_by(answer, key_of)
    rest = []
    for whole in trail.totals(replace(query, by=by, limit=Query().limit)):
        part = listed.get(key_of(whole), Total())
        sums = {name: max(0, getattr(whole, name) - getattr(part, name)) for name in SUMS}
        if any(sums.values()):
            rest.append(replace(whole, client=OTHER, **sums))
    return answer + rest
