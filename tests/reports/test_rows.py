"""Rows and roll-ups against a plain count of the calls that the test made up."""

import contextlib
import random
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from mcp_sidecar.model.event import Event
from mcp_sidecar.query.open_calls import find_open_calls
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.rows import update
from mcp_sidecar.store.rows.schema import Rollup, create_tables
from mcp_sidecar.store.rows.source import RowSource
from mcp_sidecar.store.source import Filter, Query, Status
from tests.reports.block_cases import build_blocks, in_memory

START = 1_800_000_000_000
ENDINGS = (("tool.finished", "success", "ok"), ("tool.rejected", "denied", "forbidden"))


class Call(NamedTuple):
    id: str
    start: int
    end: int | None
    tool: str
    tenant: str
    outcome: str


class InMemory(RowSource):
    def __init__(self, name):
        self.name = name
        self.db = in_memory()

    def reading_rows(self):
        return contextlib.nullcontext(self.db)

    def status(self):
        return Status(self.name)


def made_up(rng):
    """Bursts of calls over three days. Some never end, and some get a second, unsure ending."""
    calls, events = [], []
    bursts = [START + rng.randrange(3 * 86_400_000) for _ in range(6)]
    for number in range(300):
        start = rng.choice(bursts) + rng.randrange(rng.choice((1000, 200_000, 5_000_000)))
        took = rng.choice((5, 80, 70_000, 4_000_000, None))
        name, outcome, reason = rng.choice(ENDINGS)
        call = Call(f"{number:016x}", start, took and start + took, rng.choice("ab"), rng.choice("xyz"), outcome)
        calls.append(call)

        def emit(name, time, call=call, **fields):
            when = datetime.fromtimestamp(time / 1000, UTC)
            events.append(
                Event(1, name, when, "shop", "pod", call_id=call.id, tool=call.tool, tenant=call.tenant, **fields)
            )

        emit("tool.started", start)
        if took:
            emit(name, call.end, outcome=outcome, reason=reason, duration_ms=took, server_ms=took)
        if took and rng.random() < 0.2:
            emit("tool.abandoned", start + 60_000, outcome="abandoned", reason="unobserved", duration_ms=60_000)
    return calls, events


def stored_in(rng, events, count):
    """In any order and any batches, with roll-ups built in between."""
    sources = [InMemory(f"store-{number}") for number in range(count)]
    rng.shuffle(events)
    for at in range(0, len(events), 40):
        db = rng.choice(sources).db
        update.add_events(db, events[at : at + 40])
        build_blocks(db, rng.choice((0, 1, 1000)))
        update.summarise(db, START + rng.randrange(4 * 86_400_000), rng.choice((0, 5, 1000)))
    for source in sources[: rng.randrange(1, 3)]:
        build_blocks(source.db)
        update.summarise(source.db, START + 9 * 86_400_000, 10_000)
    return sources


@pytest.fixture(autouse=True)
def eager_rollups(small_blocks, monkeypatch):
    monkeypatch.setattr(Rollup, "covers", lambda self, width, rows: width == 86_400_000 or rows >= 3)


@pytest.mark.parametrize("stores", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_any_period_gives_each_call_once_as_it_stood_at_the_end(seed, stores):
    rng = random.Random(seed)
    calls, events = made_up(rng)
    trail = Trail(stored_in(rng, events, stores))
    for _ in range(15):
        since, until = sorted(rng.choice(calls).start + rng.choice((0, -1, 1, 40, 90_000)) for _ in range(2))
        by, step = rng.choice(("tool", "tenant")), rng.choice((0, 60_000, 3_600_000, 86_400_000, 7_000))
        in_period = [call for call in calls if since <= call.start <= until]
        still_open = {call.id for call in in_period if not call.end or call.end > until}
        expected = Counter(
            (step and call.start // step * step, getattr(call, by), "" if call.id in still_open else call.outcome)
            for call in in_period
        )
        period = Filter(since=since, until=until)
        totals = trail.totals(Query(period, by=(by, "outcome"), step=step))
        assert {(total.start, getattr(total, by), total.outcome): total.count for total in totals} == expected
        assert sum(total.started for total in totals) == len(in_period)
        assert {each.call.id for each in find_open_calls(trail, period).calls} == still_open

        listed, after = [], None
        while page := trail.rows(Query(period, limit=70, after=after)):
            listed += [row.id for row in page]
            after = page[-1].time, page[-1].id
        assert listed == [call.id for call in sorted(in_period, key=lambda call: (call.start, call.id), reverse=True)]


def test_a_roll_up_that_the_store_lacks_is_built_before_it_is_read():
    (source,) = stored_in(random.Random(0), made_up(random.Random(0))[1], 1)
    source.db.execute("DROP TABLE totals_by_server_outcome")
    source.db.execute("DELETE FROM counters WHERE name = 'layout'")
    create_tables(source.db)
    assert source.totals(Query())[0].started == 300


def test_rows_that_give_way_keep_their_totals():
    rng = random.Random(0)
    calls, events = made_up(rng)
    (source,) = stored_in(rng, events, 1)

    def figures():
        endings = source.totals(Query(by=("tool", "outcome")))
        times = source.totals(Query(by=("tool", "time_bucket")))
        return (
            {(each.tool, each.outcome): each.count for each in endings if each.outcome},
            {(each.tool, each.time_bucket): (each.timed, each.server_us) for each in times if each.timed},
        )

    before = figures()
    update.condense(source.db, 0, sorted(call.start for call in calls)[200])
    update.summarise(source.db, START + 9 * 86_400_000, 10_000)
    assert len(source.rows(Query())) == 99
    assert figures() == before
    assert source.totals(Query())[0].started == 300
