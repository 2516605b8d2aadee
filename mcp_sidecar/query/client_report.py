"""Who uses which revision and features, and so who would break if the handshake were dropped."""

import re
from datetime import datetime

from msgspec import Struct

from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.counts import Measure, Scope
from mcp_sidecar.store.database import moment_of

FIRST_WITHOUT_HANDSHAKE = "2026-07-28"

_REVISION = re.compile(r"\d{4}-\d\d-\d\d")
_FIELDS: dict[Measure, str] = {
    "revision": "revisions",
    "capability": "capabilities",
    "use": "uses",
    "finding": "findings",
}
_WORST_FIRST = ("breaks", "mixed", "unknown", "ready")


class ClientReport(Struct):
    server: str
    client: str  # empty if it never said
    version: str
    last_seen: datetime
    requests: int = 0
    # breaks: only seen with a handshake. ready: never. mixed: both ways. unknown: it named no revision.
    without_handshake: str = "unknown"
    revisions: dict[str, int] = {}
    capabilities: dict[str, int] = {}
    uses: dict[str, int] = {}
    findings: dict[str, int] = {}


def report_clients(trail: Trail, scope: Scope) -> list[ClientReport]:
    reports: dict[tuple[str, str, str], ClientReport] = {}
    for measure, field in _FIELDS.items():
        for row in trail.counts(scope.query(measure, "server", "client", "client_version", "label")):
            key, last = (row.server, row.client, row.client_version), moment_of(row.last)
            report = reports.setdefault(key, ClientReport(*key, last))
            report.last_seen = max(report.last_seen, last)
            counted, label = getattr(report, field), row.label or "unknown"
            counted[label] = counted.get(label, 0) + row.n
    for report in reports.values():
        report.requests = sum(report.revisions.values())
        report.without_handshake = _fate(report)
    return sorted(reports.values(), key=lambda report: (_WORST_FIRST.index(report.without_handshake), -report.requests))


def _fate(report: ClientReport) -> str:
    revisions = list(filter(_REVISION.fullmatch, report.revisions))
    old = "initialize" in report.uses or any(revision < FIRST_WITHOUT_HANDSHAKE for revision in revisions)
    new = "server/discover" in report.uses or any(revision >= FIRST_WITHOUT_HANDSHAKE for revision in revisions)
    return "mixed" if old and new else "breaks" if old else "ready" if new else "unknown"
