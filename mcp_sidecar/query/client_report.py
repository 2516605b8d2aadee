"""Who uses which revision and features, and so who would break if the handshake were dropped."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting.figures import grouped_by
from mcp_sidecar.counting.rows import Total, split
from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.model.revisions import FIRST_STATELESS_REVISION
from mcp_sidecar.query.many_clients import totals_by_client
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_REVISION = re.compile(r"\d{4}-\d\d-\d\d")
_WORST_FIRST = ("breaks", "mixed", "unknown", "ready")
# An older server answers a revision or a method that it does not know with any error, "invalid params" included.
_SERVED = frozenset({"success", "declined"})
_DIMENSIONS = ("kind", "event", "method", "protocol_version", "transport", "capabilities", "outcome", "detail")
_FROM_FORMAT_1 = {"format1.revision": "revisions", "format1.capability": "capabilities", "format1.use": "uses"}
# Clients name themselves, so there can be any number of names.
_MAX_CLIENTS = 200


class ClientReport(Struct):
    server: str
    client: str  # empty if it never said
    version: str
    last_seen: datetime
    requests: int = 0
    # Of its requests that were served. breaks: all had a handshake. ready: none. mixed: some. unknown: none was served.
    without_handshake: str = "unknown"
    revisions: dict[str, int] = {}
    capabilities: dict[str, int] = {}
    uses: dict[str, int] = {}
    findings: dict[str, int] = {}


def report_clients(trail: Trail, where: Filter) -> list[ClientReport]:
    client_key = attrgetter("server", "client", "client_version")
    by = ("server", "client", "client_version", *_DIMENSIONS)
    totals = totals_by_client(trail, Query(where, ("call", "request", "step", "note"), by=by))
    groups = grouped_by((total for total in totals if any(_shown_by(total))), client_key)
    busiest = sorted(groups, key=lambda key: (-sum(total.count for total in groups[key]), key))
    for key in busiest[_MAX_CLIENTS:]:
        rest = [replace(total, client=OTHER, client_version="") for total in groups.pop(key)]
        groups.setdefault(client_key(rest[0]), []).extend(rest)
    return sorted(
        (_report(key, of_client) for key, of_client in groups.items()),
        key=lambda each: (_WORST_FIRST.index(each.without_handshake), -each.requests, each.server, each.client),
    )


def _report(key: tuple[str, str, str], totals: Sequence[Total]) -> ClientReport:
    report = ClientReport(*key, moment_of(max(total.last for total in totals)))
    counts: dict[str, Counter[str]] = {}
    served = set()
    for total in totals:
        for field, value in _shown_by(total):
            counts.setdefault(field, Counter())[value] += total.count
            if field in ("revisions", "uses") and (total.outcome in _SERVED or total.event in _FROM_FORMAT_1):
                served.add(value)
    for field, counted in counts.items():
        setattr(report, field, dict(sorted(counted.items())))
    report.requests = sum(report.revisions.values())
    report.without_handshake = _without_handshake(served)
    return report


def _shown_by(total: Total) -> Iterator[tuple[str, str]]:
    """What a total shows of a client: a field of the report, and a value."""
    if not total.count:
        return
    if total.kind in ("call", "request") and total.method:
        yield "revisions", total.protocol_version or "unknown"
        yield from (("capabilities", capability) for capability in split(total.capabilities))
    if total.kind == "step":
        yield from (("uses", method) for method in split(total.detail))
        if total.event == "task.created":
            yield "uses", "tasks"
    elif total.event == "compat.finding":
        yield "findings", total.detail
    elif total.event in _FROM_FORMAT_1:
        yield _FROM_FORMAT_1[total.event], total.detail or "unknown"
    elif total.method and (total.kind != "note" or total.event == "request.finished"):
        if not total.method.startswith("notifications/"):
            yield "uses", total.method
        if total.transport == "sse":
            yield "uses", "HTTP+SSE"


def _without_handshake(served: set[str]) -> str:
    """From the revisions and methods of the requests that were served."""
    revisions = list(filter(_REVISION.fullmatch, served))
    old = "initialize" in served or any(revision < FIRST_STATELESS_REVISION for revision in revisions)
    new = "server/discover" in served or any(revision >= FIRST_STATELESS_REVISION for revision in revisions)
    return "mixed" if old and new else "breaks" if old else "ready" if new else "unknown"
