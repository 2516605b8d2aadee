"""Running totals, so that reports read a few thousand rows however many events there are."""

import sqlite3
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from msgspec import Struct

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000

# The width of a row's time span, and the age at which it is folded into the next width.
TIERS = (
    (10 * SECOND, 16 * MINUTE),
    (MINUTE, 62 * MINUTE),
    (30 * MINUTE, 25 * HOUR),
    (6 * HOUR, 8 * DAY),
    (DAY, 36_500 * DAY),
)
MAX_ROWS = 50_000

Measure = Literal["event", "outcome", "latency", "violation", "definition", "revision", "capability", "use", "finding"]
Dimension = Literal["server", "tool", "client", "client_version", "label", "cut"]

# measure, start, server, tool, client, client_version, label, cut
Key = tuple[str, int, str, str, str, str, str, int]

_ADD = "ON CONFLICT DO UPDATE SET n = n + excluded.n, total = total + excluded.total, last = max(last, excluded.last)"
_EVERY_STEP = ", ".join(str(step) for step, _ in TIERS)


class Scope(Struct, frozen=True):
    """What a report is about."""

    since: int = 0
    until: int = 2**62
    server: str | None = None
    tool: str | None = None

    def query(self, measure: Measure, *by: Dimension, step: int = 0) -> "CountQuery":
        return CountQuery(measure, by, self.since, self.until, step, self.server, self.tool)


class CountQuery(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    measure: Measure
    by: tuple[Dimension, ...] = ()
    since: int = 0
    until: int = 2**62
    step: int = 0  # if set, also by time, in spans of this width
    server: str | None = None
    tool: str | None = None


class Count(Struct, omit_defaults=True, gc=False):
    n: int
    total: int  # bytes, where the measure has any
    last: int  # the time of the latest event
    start: int = 0
    server: str = ""
    tool: str = ""
    client: str = ""
    client_version: str = ""
    label: str = ""
    # The time of the latest change of any tool. A change starts new rows, so that before and after stay apart.
    cut: int = 0


def step_for(age: int) -> int:
    """The finest width that rows of this age still have."""
    return next((step for step, kept in TIERS if age < kept), DAY)


def add(db: sqlite3.Connection, rows: dict[Key, list[int]]) -> None:
    db.executemany(
        f"INSERT INTO counts VALUES ({TIERS[0][0]}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {_ADD}",
        [(*key, *sums) for key, sums in rows.items()],
    )


def fold(db: sqlite3.Connection, now: int, expired: int) -> None:
    for (step, kept), (wider, _) in pairwise(TIERS):
        old = f"FROM counts WHERE step = {step} AND start < {now - kept:d}"
        db.execute(
            f"INSERT INTO counts SELECT {wider}, measure, start - start % {wider}, server, tool, client,"
            f" client_version, label, cut, n, total, last {old} {_ADD}"
        )
        db.execute(f"DELETE {old}")
    db.execute("DELETE FROM counts WHERE last < ?", (expired,))


def select(db: sqlite3.Connection, query: CountQuery) -> list[Count]:
    columns = {name: str(name) for name in query.by}
    groups = list(columns.values())
    start = f"start - start % {query.step:d}" if query.step > 0 else "0"
    if query.step > 0:
        groups.append(start)
    texts = ", ".join(
        name if name in columns else "''" for name in ("server", "tool", "client", "client_version", "label")
    )
    rows = db.execute(
        f"SELECT sum(n), sum(total), max(last), {start}, {texts}, {columns.get('cut', '0')} FROM counts"
        f" WHERE step IN ({_EVERY_STEP}) AND measure = ?1 AND start > ?2 - step AND start <= ?3 AND last >= ?2"
        " AND (?4 IS NULL OR server = ?4) AND (?5 IS NULL OR tool = ?5)"
        f" GROUP BY {', '.join(groups) or 'measure'} ORDER BY 1 DESC LIMIT {MAX_ROWS}",
        (query.measure, query.since, query.until, query.server, query.tool),
    )
    return [Count(*row) for row in rows]


def known_tools(db: sqlite3.Connection, limit: int) -> Iterable[tuple[str, str]]:
    query = f"SELECT DISTINCT server, tool FROM counts WHERE step IN ({_EVERY_STEP}) AND measure = 'definition' LIMIT ?"
    return db.execute(query, (limit,)).fetchall()
