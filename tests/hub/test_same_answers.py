"""Each report gives the same answer from SQLite, from PostgreSQL and from the logs."""

import difflib
import json
import random
import urllib.request
from datetime import UTC, datetime, timedelta
from itertools import islice

from tests.audit.records import BAD_INPUT, DENIED, SUCCESS, command
from tests.console.running import console
from tests.hub_quick.running import Sealer
from tests.support.sidecar import eventually

CRASH = {
    "event": "tool.finished",
    "outcome": "tool_error",
    "reason": "crashed",
    "error_ref": "e1",
    "error_summary": "x",
}
# Names that a locale sorts otherwise than code points do, and that PostgreSQL's text cannot hold as they are.
TOOLS = ("search", "Search", "_list", "zähle", "a\0b")
NOW = datetime.now(UTC).replace(microsecond=0)


def history():
    """Three weeks of two servers with two replicas each, and one busy minute, so that every kind of roll-up is used."""
    rng = random.Random(16)
    replicas = [[Sealer(f"{server}-{number}", server) for number in range(2)] for server in ("shop", "billing")]
    quiet = [NOW - timedelta(days=21) + timedelta(minutes=37 * step, milliseconds=step) for step in range(800)]
    busy = [NOW - timedelta(hours=30) + timedelta(milliseconds=7 * step + 1) for step in range(2500)]
    events = []
    for number, time in enumerate(sorted(quiet + busy)):
        first, second = rng.sample(rng.choice(replicas), 2)
        time += timedelta(microseconds=number % 999)  # no two events have the same time
        call = {
            "call_id": f"{number:016x}",
            "trace_id": f"{number + 1:032x}",
            "method": "tools/call",
            "tool": rng.choice(TOOLS),
            "release": "v1" if number < 1500 else "v2",
            "client": rng.choice(("app", "App", "cli")),
            "client_version": "1",
            "protocol_version": rng.choice(("2026-07-28", "2025-11-25")),
            "tenant": rng.choice(("acme", "Acme", "émile")),
            "subject": f"user-{rng.randrange(9)}",
            "run_id": f"run-{number // 40}",
            "arguments": {"query": "string(4)"},
        }
        events.append((time, first, call | {"event": "tool.started"}))
        took = rng.randrange(1, 5000)
        ending = rng.choices((SUCCESS, BAD_INPUT, DENIED, CRASH, None), (80, 6, 3, 5, 1))[0]
        figures = {"duration_ms": float(took), "server_ms": float(took), "result_bytes": rng.randrange(10**5)}
        if ending is BAD_INPUT:
            figures["violations"] = [{"path": "query", "keyword": "required"}]
        if ending:
            ender = second if number % 7 == 0 else first
            events.append((time + timedelta(milliseconds=took), ender, call | ending | figures))
    for time, sealer, fields in sorted(events, key=lambda event: event[0]):
        sealer.emit(time=time, **fields)
    return [sealer for pair in replicas for sealer in pair]


def test_every_report(start_hub, database, tmp_path):
    sealers = history()
    logs = []
    for sealer in sealers:
        (tmp_path / f"{sealer.instance}.log").write_bytes(b"\n".join(sealer.lines))
        logs += ("--from", tmp_path / f"{sealer.instance}.log")
    hubs = [start_hub(), start_hub(flags=())]
    for hub in hubs:
        assert command("hub", "import", *logs, "--hub", hub.url).exit_code == 0
    eventually(
        lambda: not database.execute(f"SELECT 1 FROM slots WHERE summarised = 0 AND start + width < {ms(NOW)}"), 60
    )
    assert database.execute("SELECT 1 FROM totals_by_outcome WHERE width < 86400000 LIMIT 1")
    assert len(database.execute("SELECT 1 FROM pg_tables WHERE tablename LIKE 'activity_week_%'")) >= 3

    since, until = NOW - timedelta(days=9, minutes=1), NOW - timedelta(hours=30, seconds=-9)
    whole = ("--since", (NOW - timedelta(days=30)).isoformat(), "--until", NOW.isoformat())
    part = ("--since", since.isoformat(), "--until", until.isoformat())
    reports = [("tools",), ("tools", "search"), ("clients",), ("errors",), ("errors", "e1"), ("runs",), ("releases",)]
    reports += [("releases", "--compare", "v1", "v2", "--server", "shop"), ("tools", "--tenant", "émile")]
    reports += [("top", "--by", field) for field in ("tenant", "subject", "client", "tool", "run", "server")]
    questions = [(*report, *period) for report in reports for period in (whole, part)]
    questions += [("trace", "run-30"), ("events", "--id", "run-31", *whole), ("events",), ("events", *part)]
    with console(*logs) as from_logs:
        urls = [from_logs, *(hub.console_url for hub in hubs)]
        for question in questions:
            expected, *others = (command(*question, "--json", "--from", url).stdout for url in urls)
            assert len(expected) > 20, question
            assert_same(question, expected, others)
        for view in (
            "servers",
            "overview",
            "series",
            "calls",
            "tools",
            "errors",
            "releases",
            "runs",
            "usage",
            "clients",
        ):
            expected, *others = (get(f"{url}/api/{view}?since={ms(since)}&until={ms(until)}") for url in urls)
            assert_same(view, expected, others)


def assert_same(question, expected, others):
    for name, other in zip(("PostgreSQL", "SQLite"), others, strict=True):
        changes = difflib.unified_diff(expected.splitlines(), other.splitlines(), "logs", name, lineterm="")
        assert not (shown := "\n".join(islice(changes, 40))), f"{question}\n{shown}"


def ms(moment):
    return int(moment.timestamp() * 1000)


def get(url):
    with urllib.request.urlopen(url) as response:
        return json.dumps(json.load(response), indent=1)
