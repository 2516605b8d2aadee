"""What only PostgreSQL has: partitions, a password, and hubs side by side."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import psutil
import psycopg
import pytest

from mcp_sidecar.hub.storage.backend import DatabaseUnavailable
from mcp_sidecar.hub.storage.postgres import PostgresBackend
from mcp_sidecar.store import postgres as partitions
from mcp_sidecar.store.rows.schema import ROWS, create_tables
from tests.audit.records import ago
from tests.hub.postgres import PASSWORD
from tests.hub_quick.running import Sealer
from tests.reports.block_cases import check_against_plain_rows
from tests.support.sidecar import eventually, run_cli


def test_hubs_that_get_the_same_records_at_once_store_them_once(start_hub):
    hubs = [start_hub(), start_hub()]
    lines = Sealer().calls(1000).lines
    parts = [(hub, lines[at : at + 150]) for at in range(0, 2000, 100) for hub in hubs]
    with ThreadPoolExecutor(8) as senders:
        receipts = list(senders.map(lambda part: part[0].send(part[1]), parts))
    assert sum(stored for stored, _, _ in receipts) == 2000
    assert sorted(hubs[0].lines()) == sorted(lines)
    assert hubs[1].answer("top", "--by", "server")[0]["calls"] == 1000


def test_nothing_is_acknowledged_that_was_not_committed(start_hub, database):
    hub = start_hub()
    lines = Sealer().calls().lines
    database.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;"
        "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON instances INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    assert hub.post(lines)[0] == 503
    database.execute("DROP TRIGGER at_commit ON instances")
    assert hub.send(lines) == (2, 0, 0)


def test_a_hub_that_freezes_in_a_transaction_does_not_stop_the_others(start_hub, database):
    frozen, other = start_hub(), start_hub()
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'instances'::regclass"
    # The first checkpoint could otherwise be what waits.
    eventually(lambda: database.execute("SELECT 1 FROM counters WHERE name = 'hub_last_checked'"))
    with ThreadPoolExecutor(1) as sender, psycopg.connect(database.flags[1]) as blocker:
        blocker.execute("LOCK instances IN EXCLUSIVE MODE")
        unanswered = sender.submit(frozen.post, Sealer().calls().lines)
        eventually(lambda: database.execute(waiting))
        frozen.process.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(frozen.process.pid).status() == psutil.STATUS_STOPPED)
        blocker.commit()
        try:
            assert other.send(Sealer("two").calls().lines) == (2, 0, 0)
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        assert unanswered.result()[0] == 503
    assert list(other.instances()) == ["two"]


def test_retention_drops_whole_partitions(start_hub, database):
    def weeks():
        return len(database.execute("SELECT 1 FROM pg_tables WHERE tablename ~ '^(activity|batches)_week_'"))

    hub = start_hub()
    hub.send(Sealer().calls(time=ago(days=200)).calls(time=ago(days=100)).calls().lines)
    assert weeks() == 6
    start_hub("--retention", "150d", "--checkpoint-interval", "100ms")
    eventually(lambda: weeks() == 4)
    assert len(hub.lines()) == 4


def test_rows_from_a_clock_that_ran_ahead_move_into_their_week_when_it_comes(database, monkeypatch):
    backend = PostgresBackend(database.flags[1])
    later = partitions.now_ms() + 5 * partitions.WEEK
    rows = [[*({"time": later, "serial": n}.get(name, kind()) for name, kind in ROWS.columns.items())] for n in (1, 2)]
    with backend.writing() as db:
        db.create(ROWS)
        db.insert(ROWS, rows[:1])
        assert db.execute("SELECT count(*) FROM activity_other") == [(1,)]
        monkeypatch.setattr(partitions, "now_ms", lambda: later)
        db.insert(ROWS, rows[1:])
        assert db.execute(f"SELECT count(*) FROM activity_week_{later // partitions.WEEK}") == [(2,)]


def test_blocks_give_what_sql_gives_from_the_rows(database, small_blocks):
    with PostgresBackend(database.flags[1]).writing() as db:
        create_tables(db)
        check_against_plain_rows(random.Random(0), db)


def test_many_queries_share_a_few_connections(start_hub, database):
    hub = start_hub()
    hub.send(Sealer().calls().lines)
    for _ in range(40):
        build_opener(ProxyHandler({})).open(hub.console_url + "/api/tools").close()
    sessions = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()"
    assert database.execute(sessions)[0][0] < 15


def test_a_query_that_is_cut_off_says_what_to_do(database):
    with pytest.raises(DatabaseUnavailable, match="shorter period"), PostgresBackend(database.flags[1]).reading() as db:
        db.execute("SET LOCAL statement_timeout = '1ms'")
        db.execute("SELECT pg_sleep(5)")


def test_a_wrong_password_ends_the_start_and_is_not_shown(postgres):
    result = run_cli("hub", "--database-url", postgres.url().replace(PASSWORD, "hunter2"), timeout=20)
    assert (result.returncode, "authentication failed" in result.stderr, "hunter2" in result.stderr) == (2, True, False)
