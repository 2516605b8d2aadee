"""Random rows, changes and queries, on which blocks must give what SQL gives from the rows alone."""

import sqlite3

import pytest

from mcp_sidecar.counting.rows import Row
from mcp_sidecar.store.rows import blocks, plan, select, update
from mcp_sidecar.store.rows.schema import create_tables
from mcp_sidecar.store.rows.sqlite import SqliteDatabase
from mcp_sidecar.store.source import Filter, Query

START = 1_700_000_000_000
LATER = START + 9 * 86_400_000
NAMES = ("", "a", "B", "é", "\U0001f600", "nul\0", "one\1", 'q"\\u0001', "line\nbreak")
FIELDS = ("server", "tool", "tenant", "subject", "run", "outcome", "kind", "time_bucket", "size_bucket")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "ROWS_IN_A_BLOCK", 25)
    monkeypatch.setattr(blocks, "_ROWS_AT_ONCE", 10)
    monkeypatch.setattr(plan, "MIN_ROWS_IN_BLOCKS", 1)
    monkeypatch.setattr(plan, "MIN_ROWS_IN_A_BLOCK", 1)


def in_memory():
    db = SqliteDatabase(sqlite3.connect(":memory:", check_same_thread=False))
    create_tables(db)
    return db


def build_blocks(db, most=1000):
    for _ in range(most):
        if not blocks.build_next(db, LATER):
            break


def made_up_rows(rng, count):
    rows = []
    for _ in range(count):
        time = START + rng.randrange(rng.choice((3, 200_000, 3 * 86_400_000)))
        size = rng.choice((0, 5, 300, 300, 70_000, 2**33))
        rows.append(
            Row(
                kind=rng.choice(("call", "call", "call", "step")),
                server=rng.choice("st"),
                instance="pod",
                tool=rng.choice(NAMES),
                tenant=rng.choice(NAMES),
                subject=f"user-{rng.randrange(300)}",
                run=rng.choice("isc") + str(rng.randrange(9)),
                outcome=rng.choice(("success", "denied")),
                time_bucket=rng.randrange(4),
                size_bucket=size.bit_length(),
                time=time,
                ended=time + rng.choice((1, 1, 1, 500, 90_000)),
                id=rng.randbytes(8).hex(),
                started=rng.randrange(2),
                timed=1,
                server_us=rng.randrange(10 ** rng.randrange(1, 12)),
                sized=1,
                result_bytes=size,
                repeats=rng.choice((0, 0, 0, 25)),
            )
        )
    return rows


def made_up_query(rng, rows):
    since, until = sorted(rng.choice(rows).time + rng.randrange(-1, 2) for _ in range(2))
    where = Filter(
        since=rng.choice((None, since)),
        until=rng.choice((None, until)),
        tenant=tuple(rng.sample(NAMES, rng.choice((0, 0, 1, 5)))),
    )
    return Query(
        where,
        kinds=rng.choice(((), ("call",))),
        latest=rng.random() < 0.3,
        match=rng.choice(({}, {}, {"outcome": ("", "denied")}, {"tool": ("nowhere",)})),
        named_runs=rng.random() < 0.2,
        sample=rng.choice((1, 1, 3)),
        limit=rng.choice((0, 1, 7, 100_000, 100_000)),
        within=rng.choice(((), ((where.since or 0, since), (since + 1, LATER)))),
        by=tuple(rng.choices(FIELDS, k=rng.randrange(5))),
        step=rng.choice((0, 0, 7, 60_000, 86_400_000)),
        order=rng.choice(("count", "server_us", "result_bytes", "repeats", "last")),
    )


def check_against_plain_rows(rng, db):
    """Makes the same changes to `db` and to a database that never gets a block or a roll-up."""
    plain = in_memory()
    rows = []
    from_blocks = 0
    for _ in range(8):
        new = made_up_rows(rng, rng.choice((3, 150, 150)))
        rows += new
        time = rng.choice(rows).time
        change = rng.choice(("nothing", "expire", "expire one server", "condense"))
        for each in (db, plain):
            update.add_rows(each, new)
            if each is db:
                build_blocks(db, rng.choice((2, 1000, 1000)))
                update.summarise(db, LATER, rng.choice((0, 10_000)))
            if change.startswith("expire"):
                update.expire(each, min(time, START + 100_000), "s" if change == "expire one server" else None)
            elif change == "condense":
                update.condense(each, time, time + 3_600_000)
        build_blocks(db, rng.choice((0, 1000, 1000)))
        for _ in range(15):
            query = made_up_query(rng, rows)
            assert select.totals(db, query) == select.totals(plain, query), query
            from_blocks += select.add_up(db, query)[0] is not None
    assert from_blocks > 30
