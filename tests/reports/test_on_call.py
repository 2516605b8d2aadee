"""Incidents, and the command that answers each."""

from datetime import timedelta

import pytest

from mcp_sidecar.model.errors import UsageError
from tests.audit.records import BAD_INPUT, SUCCESS, Recorder, ago, answer, command

CRASH = {
    "event": "tool.finished",
    "outcome": "tool_error",
    "reason": "crashed",
    "error_ref": "0123456789ab",
    "error_summary": "KeyError <name>",
}
GAVE_UP = {"event": "tool.finished", "outcome": "cancelled", "reason": "client_disconnected", "server_ms": 5000.0}


def test_a_release_that_is_slower_or_fails_more_is_worse(tmp_path):
    with Recorder(tmp_path) as recorder:
        for release, server_ms, digest in (("v1", 17.0, "old"), ("v2", 305.0, "new")):
            recorder.emit("catalog.listed", tool="steady", definition_hash=digest, release=release)
            for number in range(50):
                recorder.call(SUCCESS | {"server_ms": server_ms}, tool="slow", release=release)
                recorder.call(CRASH if release == "v2" and number < 15 else SUCCESS, tool="flaky", release=release)
                recorder.call(tool="steady", release=release)
        recorder.call(CRASH, tool="steady", release="v3")
        for _ in range(20):
            down = {"event": "request.finished", "outcome": "unavailable", "reason": "connect_refused"}
            recorder.emit(method="initialize", release="dead", **down)

    def compare(*releases):
        return command("releases", "--compare", *releases, "--from", tmp_path)

    listed = {each["release"]: each["calls"] for each in answer("releases", "--from", tmp_path)}
    assert listed == {"v1": 150, "v2": 150, "v3": 1, "dead": 0}
    tools = {tool["tool"]: tool for tool in answer("releases", "--compare", "v1", "v2", "--from", tmp_path)["tools"]}
    assert [(each["measure"], each["before"], each["after"]) for each in tools["slow"]["worse"]] == [
        ("p50_ms", 17, 305)
    ]
    assert [(each["measure"], each["after"]) for each in tools["flaky"]["worse"]] == [("failed_ratio", 0.3)]
    assert [error["error_ref"] for error in tools["flaky"]["new_errors"]] == ["0123456789ab"]
    assert (tools["steady"]["worse"], tools["steady"]["definition_changed"]) == ([], True)
    assert [compare(*pair).exit_code for pair in (("v1", "v2"), ("v2", "v1"), ("v2", "v3"), ("v1", "dead"))] == [
        1,
        0,
        0,
        1,
    ]
    assert "too few calls to tell" in compare("v2", "v3").stdout
    with pytest.raises(UsageError, match="'v9' has had no traffic"):
        compare("v1", "v9")


def test_failing_calls_have_an_argument_in_common(tmp_path):
    with Recorder(tmp_path) as recorder:
        for number in range(150):
            arguments = {"query": "string(4)"} | ({"cursor": "string(9)"} if 3 <= number < 53 else {})
            recorder.call(CRASH if number < 50 else SUCCESS, arguments=arguments, tenant=f"tenant-{number % 3}")
            recorder.call(BAD_INPUT if number % 7 == 0 else SUCCESS, tool="fetch", tenant=f"tenant-{number % 3}")
    finding = "94% of these have `cursor`; 3% of the others do"
    assert finding in command("errors", "0123456789ab", "--from", tmp_path).stdout
    assert finding in command("tools", "search", "--from", tmp_path).stdout
    assert "nothing stands out" in command("tools", "fetch", "--from", tmp_path).stdout
    group = answer("errors", "--from", tmp_path)[0]
    assert (group["calls"], group["error_summary"], group["tools"]) == (50, "KeyError <name>", {"search": 50})
    assert command("trace", group["trace_id"], "--from", tmp_path).exit_code == 0
    assert command("errors", "ffffffffffff", "--from", tmp_path).exit_code == 1


def test_top_names_the_greedy_tenant(tmp_path):
    with Recorder(tmp_path) as recorder:
        for number in range(30):
            recorder.call(SUCCESS | {"result_bytes": 100}, tenant="greedy", subject=f"user-{number % 3}", run_id="r1")
        recorder.call(CRASH | {"server_ms": 9000.0}, tenant="slow", subject="user-9", run_id="r2")
        recorder.call()

    def top(*options):
        return answer("top", *options, "--from", tmp_path)

    assert top("--by", "tenant")[0] == {
        "tenant": "greedy",
        "calls": 30,
        "failed": 0,
        "rejected": 0,
        "server_ms": 360,
        "subjects": 3,
        "result_bytes": 3000,
        "estimated_result_tokens": 750,
    }
    for sort in ("time", "failed"):
        assert [each["tenant"] for each in top("--by", "tenant", "--sort", sort, "-n", 1)] == ["slow"]
    assert [(each["run"], each["calls"]) for each in top("--by", "run")] == [("r1", 30), ("r2", 1)]
    assert [(each["tool"], each["subjects"]) for each in top("--by", "tool", "--tenant", "greedy")] == [("search", 3)]


def test_runs_span_servers_and_are_inferred_where_there_is_no_id(tmp_path):
    start = ago(hours=2)
    with Recorder(tmp_path, "one") as shop, Recorder(tmp_path, "two", server="bank") as bank:
        for minutes in (0, 4, 8, 12, 30, 31):
            time = start + timedelta(minutes=minutes)
            (shop, bank)[minutes % 8 > 0].call(time=time, subject="agent")
            (shop, bank)[minutes % 8 > 0].call(time=time, subject="agent", run_id="talk")
            shop.call(time=time, session_ref="0123456789abcdef")
    runs = answer("runs", "--from", tmp_path, "--sort", "calls")
    assert sorted(
        (run["grouped_by"], run["run_id"], run["inferred"], run["calls"], len(run["servers"])) for run in runs
    ) == [
        ("caller", None, True, 2, 1),
        ("caller", None, True, 4, 2),
        ("run_id", "talk", False, 6, 2),
        ("session", None, True, 6, 1),
    ]


def test_one_huge_result_and_unused_tools_are_named(tmp_path):
    with Recorder(tmp_path) as recorder:
        for tool in ("search", "unused"):
            recorder.emit("catalog.listed", tool=tool, definition_hash="abc", definition_bytes=400)
        for _ in range(300):
            recorder.call(SUCCESS | {"result_bytes": 60})
        huge = recorder.call(SUCCESS | {"result_bytes": 1_600_000})
    size = answer("tools", "--from", tmp_path)[0]["result_size"]
    assert (size["p95_bytes"], size["max_bytes"], size["max_call_id"]) == (60, 1_600_000, huge["call_id"])
    printed = command("tools", "--from", tmp_path).stdout
    assert "an estimated 15 tokens at p95, 400,000 at most" in printed
    assert "never called, for an estimated 100 of them: unused" in printed


def test_a_tool_that_hangs_is_slow_though_its_callers_give_up(tmp_path):
    with Recorder(tmp_path) as recorder:
        for ending in (SUCCESS, GAVE_UP) * 10:
            recorder.call(ending)
    (report,) = answer("tools", "--from", tmp_path)
    assert (report["gave_up"], report["latency"]["p95_ms"]) == (10, 5000)


def test_a_range_that_ends_in_the_past_takes_in_no_later_call(tmp_path):
    moment = ago(days=9).replace(microsecond=0)
    with Recorder(tmp_path) as recorder:
        recorder.call(time=moment)
        recorder.call(time=moment + timedelta(milliseconds=1))
    for report in (["tools"], ["top"], ["runs"], ["releases"]):
        assert [each["calls"] for each in answer(*report, "--until", moment.isoformat(), "--from", tmp_path)] == [1]


def test_clients_goes_by_what_was_served(tmp_path):
    old, new = {"protocol_version": "2025-11-25"}, {"protocol_version": "2026-07-28"}
    refused = {"event": "tool.rejected", "outcome": "protocol_error", "reason": "unsupported_version"}
    down = {"outcome": "unavailable", "reason": "connect_refused"}
    with Recorder(tmp_path) as recorder:
        recorder.call(client="old", **old)
        recorder.call(refused, client="old", **new)
        recorder.call(client="new", **new)
        recorder.emit("request.finished", method="initialize", client="new", **old, **down)
        recorder.call(refused, client="failing", **new)
    fates = {each["client"]: each["without_handshake"] for each in answer("clients", "--from", tmp_path)}
    assert fates == {"old": "breaks", "new": "ready", "failing": "unknown"}


def test_from_takes_a_folder_of_logs_and_a_glob(tmp_path):
    logs = tmp_path / "logs"
    (logs / "older").mkdir(parents=True)
    (logs / "nginx.txt").write_text("GET / 200\n")
    for name in ("a.log", "b.log", "older/c.log"):
        with Recorder(tmp_path / "data", name) as recorder:
            recorder.call()
        recorder.log(logs / name)
    for sources, calls in (([logs], 3), ([logs / "*.log"], 2), ([logs / "a.log", logs / "b.log"], 2)):
        assert answer("tools", "--from", *sources)[0]["calls"] == calls


def test_events_of_a_shared_folder_are_in_order_with_their_server_and_error(tmp_path):
    for server, seconds in (("shop", (9, 7)), ("bank", (8, 6))):
        with Recorder(tmp_path, server, server) as recorder:
            for each in seconds:
                recorder.emit(time=ago(seconds=each), error_text="KeyError: 'row'", **CRASH)
    for options in ((), ("--since", "1h")):
        lines = command("events", "--from", tmp_path, *options).stdout.splitlines()
        assert [line.split()[1] for line in lines if "tool.finished" in line] == ["shop", "bank", "shop", "bank"]
        assert lines[-1].strip() == "KeyError: 'row'"


def worsenings(folder):
    comparison = answer("releases", "--compare", "v1", "v2", "--from", folder)
    return [(tool["tool"], each["measure"]) for tool in comparison["tools"] for each in tool["worse"]]


def test_a_release_that_drops_a_tool_in_use_is_worse(tmp_path):
    unknown = BAD_INPUT | {"reason": "unknown_tool", "late_start": True}
    with Recorder(tmp_path) as recorder:
        for number in range(200):
            recorder.call(tool="search" if number % 10 else "fetch", release="v1")
            if number % 10:
                recorder.call(release="v2")
            else:
                recorder.call(unknown, tool="fetch", known_tool=False, release="v2")
    assert worsenings(tmp_path) == [("_all", "unknown_tool_ratio")]
    assert (
        "calls to unknown tools: 0.0% -> 10.0%"
        in command("releases", "--compare", "v1", "v2", "--from", tmp_path).stdout
    )


def test_a_release_that_turns_everyone_away_is_worse(tmp_path):
    with Recorder(tmp_path) as recorder:
        for _ in range(40):
            recorder.call(release="v1")
            recorder.emit("request.finished", method="initialize", outcome="denied", reason="forbidden", release="v2")
    assert worsenings(tmp_path) == [("_all", "rejected_ratio")]


def test_more_calls_to_a_tool_that_always_failed_are_no_worsening(tmp_path):
    with Recorder(tmp_path) as recorder:
        for release, flaky, steady in (("v1", 40, 300), ("v2", 300, 40)):
            for number in range(flaky):
                recorder.call(SUCCESS if number % 4 else CRASH, tool="flaky", release=release)
            for _ in range(steady):
                recorder.call(tool="steady", release=release)
    assert worsenings(tmp_path) == []


def test_a_run_that_is_cut_short_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_sidecar.query.run_report._MAX_CANDIDATES", 6)
    with Recorder(tmp_path) as recorder:
        for minutes in range(120, 0, -1):
            recorder.call(time=ago(minutes=minutes), subject="steady")
        recorder.call(subject="brief")
    runs = answer("runs", "-n", 3, "--from", tmp_path)
    assert [([*run["subjects"]], run["partial"]) for run in runs] == [(["brief"], False), (["steady"], True)]
    (whole,) = answer("runs", "--subject", "steady", "--from", tmp_path)
    assert (whole["calls"], whole["partial"]) == (120, False)


def test_top_finds_a_small_run_among_many_calls_without_one(tmp_path):
    with Recorder(tmp_path) as recorder:
        for number in range(2 * 2100):
            recorder.call(subject=f"user-{number // 2}")
    assert "No call has a run id" in command("top", "--by", "run", "--from", tmp_path).stderr
    with Recorder(tmp_path, "two") as recorder:
        recorder.call(run_id="small")
    assert [each["run"] for each in answer("top", "--by", "run", "--from", tmp_path)] == ["small"]


def test_trace_folds_a_loop_that_reconnects_but_not_a_call_made_twice(tmp_path):
    with Recorder(tmp_path) as recorder:
        for number in range(100):
            time = ago(seconds=100 - number)
            for kind, method in enumerate(("initialize", "tools/list")):
                ids = {"run_id": "loop", "span_id": f"f{number:014x}{kind}"}
                recorder.emit(**SUCCESS | {"event": "request.finished"}, time=time, method=method, **ids)
            recorder.call(time=time, run_id="loop", arguments_ref="abc")
        payments = [recorder.call(tool="pay", run_id="twice", arguments_ref="def") for _ in range(2)]
    loop = command("trace", "loop", "--from", tmp_path).stdout
    assert len(loop.splitlines()) < 20
    assert loop.count("ended the same way 99 more times") == 3
    twice = command("trace", "twice", "--from", tmp_path).stdout
    assert all(f"call_id={payment['call_id']}" in twice for payment in payments)


def test_tools_explains_unconfirmed_names_and_missing_starts(tmp_path):
    down = {"event": "tool.finished", "outcome": "unavailable", "reason": "connect_refused", "late_start": True}
    with Recorder(tmp_path) as recorder:
        recorder.call(down, tool="fetch", known_tool=False)
        recorder.emit(**CRASH, tool="search", call_id="from-elsewhere")
    assert "counts as `_other`" in command("tools", "fetch", "--from", tmp_path).stderr
    assert "lack the start of 1 ended call" in command("tools", "--from", tmp_path).stderr


def test_a_removed_tool_takes_no_room_in_the_list(tmp_path):
    with Recorder(tmp_path) as recorder:
        for tool in ("kept", "gone"):
            recorder.emit("catalog.listed", ago(hours=1), tool=tool, definition_hash="abc", definition_bytes=400)
        recorder.emit("tool.changed", tool="gone", changes=[{"path": "", "kind": "tool_removed", "breaking": True}])
    report = command("tools", "--from", tmp_path).stdout
    assert "The tool list takes 400 B" in report
    assert "of them: kept." in report
    assert "tool list" not in command("tools", "--tool", "kept", "--from", tmp_path).stdout


def test_a_probe_that_an_older_server_calls_invalid_was_not_served(tmp_path):
    probe = {"method": "server/discover", "protocol_version": "2026-07-28", "client": "agent"}
    with Recorder(tmp_path) as recorder:
        recorder.emit("server.discover", outcome="invalid_input", reason="invalid_arguments", **probe)
        recorder.call(client="agent", protocol_version="2025-11-25")
    assert answer("clients", "--from", tmp_path)[0]["without_handshake"] == "breaks"
