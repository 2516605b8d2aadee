"""The releases of each server that have had traffic."""

from datetime import datetime
from operator import attrgetter

from mcp_sidecar.counting.figures import Figures, Latency, grouped_by, latency_of
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_release_key = attrgetter("server", "release")


class Release(Figures):
    server: str
    release: str  # empty where neither `--release` nor the server named one
    first_seen: datetime
    last_seen: datetime
    latency: Latency | None


def report_releases(trail: Trail, where: Filter) -> list[Release]:
    """The latest first."""
    by = ("server", "release")
    endings = trail.totals(Query(where, ("call", "request"), by=(*by, "kind", "outcome", "reason")))
    times = grouped_by(trail.totals(Query(where, by=(*by, "time_bucket"))), _release_key)
    releases = []
    for key, totals in grouped_by(endings, _release_key).items():
        first = moment_of(min(total.first for total in totals))
        last = moment_of(max(total.last for total in totals))
        release = Release(*key, first, last, latency_of(times.get(key, ())))
        release.count(total for total in totals if total.kind == "call")
        if release.release or release.calls:  # a handshake's first requests come before the server names itself
            releases.append(release)
    return sorted(releases, key=attrgetter("first_seen", "server", "release"), reverse=True)
