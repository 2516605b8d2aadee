"""Blocks never change a figure, and never keep what the rows have lost."""

import random
import re

import pytest

from mcp_sidecar.counting.rows import Row
from mcp_sidecar.store.rows import blocks, grouping, select, update
from mcp_sidecar.store.source import Query
from tests.reports.block_cases import START, build_blocks, check_against_plain_rows, in_memory, made_up_rows

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("seed", range(6))
def test_any_query_gives_what_sql_gives_from_the_rows(seed):
    check_against_plain_rows(random.Random(seed), in_memory())


def test_more_groups_than_fit_in_memory_are_left_to_the_database(monkeypatch):
    db = in_memory()
    update.add_rows(db, made_up_rows(random.Random(0), 300))
    query = Query(by=("subject",))
    expected = select.totals(db, query)
    build_blocks(db)
    for most in (20, len(expected) - 1):
        monkeypatch.setattr(grouping, "MAX_GROUPS", most)
        assert select.totals(db, query) == expected


def test_a_damaged_block_changes_no_figure():
    db = in_memory()
    update.add_rows(db, made_up_rows(random.Random(0), 300))
    expected = select.totals(db, Query(by=("subject",)))
    build_blocks(db)
    ((number, packed),) = db.execute("SELECT rowid, packed FROM block_columns WHERE name = 'server_us' LIMIT 1")
    db.execute("UPDATE block_columns SET packed = ? WHERE rowid = ?", (packed[:20] + bytes(80) + packed[100:], number))
    assert select.totals(db, Query(by=("subject",))) == expected


@pytest.mark.parametrize("step, subject", [(0, "ann"), (1, "x" * 5000)])
def test_rows_that_are_too_much_for_a_block_still_count(monkeypatch, step, subject):
    monkeypatch.setattr(blocks, "_MAX_ROWS", 100)
    monkeypatch.setattr(blocks, "_MAX_TEXT", 10_000)
    db = in_memory()
    update.add_rows(db, [Row("call", subject=f"{subject}{n}", time=START + n * step) for n in range(200)])
    build_blocks(db)
    assert db.execute("SELECT count(*) FROM block_columns") == [(0,)]
    assert blocks.next_to_build(db, START * 2) is None
    assert len(select.totals(db, Query(by=("subject",)))) == 200


@pytest.mark.parametrize("server", [None, "shop"])
def test_a_name_that_has_expired_is_in_no_block(server):
    db = in_memory()
    update.add_rows(db, [Row("call", server="shop", subject=f"user-{n}", time=START + n) for n in range(100)])
    build_blocks(db)

    def subjects():
        found = blocks.between(db, 0, START * 2, 100)
        text = "".join(blocks.read(db, block, ["subject"])["subject"].text for block in found)
        return set(re.findall(r"user-\d+", text))

    assert "user-30" in subjects()
    update.expire(db, START + 31, server)
    assert "user-30" not in subjects()
    build_blocks(db)
    assert subjects() == {f"user-{n}" for n in range(31, 100)}
