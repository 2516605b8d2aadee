from datetime import timedelta

import pytest

from tests.audit.records import BAD_INPUT, DENIED, SUCCESS, Recorder, ago, answer, command

MISSING = BAD_INPUT | {"violations": [{"path": "region", "keyword": "required"}]}
UNKNOWN = BAD_INPUT | {"reason": "unknown_tool"}
CHANGE = {
    "tool": "search",
    "definition_hash": "new",
    "definition_bytes": 420,
    "breaking": True,
    "changes": [{"path": "region", "kind": "required_added", "breaking": True}],
}


@pytest.mark.parametrize("age", [timedelta(minutes=1), timedelta(hours=3), timedelta(days=20)])
def test_a_change_is_joined_with_the_calls_before_and_after_it(tmp_path, age):
    def at(ms):
        return start + timedelta(milliseconds=ms)

    start = ago(seconds=age.total_seconds()).replace(microsecond=0)
    with Recorder(tmp_path / "data") as recorder:
        recorder.emit("catalog.listed", at(0), tool="search", definition_hash="old", definition_bytes=400)
        for ending in (*[SUCCESS | {"response_bytes": 1000}] * 3, DENIED):
            recorder.call(ending, at(1), client="old-app")
        recorder.emit("tool.changed", at(2), **CHANGE)
        for ending, client in (*[(MISSING, "old-app")] * 3, (SUCCESS | {"response_bytes": 2000}, "new-app")):
            recorder.call(ending, at(3), client=client)
    with Recorder(tmp_path / "data", "replica") as replica:  # it also folds the totals as it starts
        replica.emit("tool.changed", at(4), **CHANGE)
    (report,) = answer("tools", "--data-dir", tmp_path / "data")
    assert (report["calls"], report["rejected_ratio"], report["invalid_input_ratio"]) == (8, 0.5, 0.4286)
    assert (report["definition_hash"], report["definition_bytes"], report["mean_result_bytes"]) == ("new", 420, 1250)
    assert report["violations"] == [{"path": "region", "keyword": "required", "calls": 3, "clients": {"old-app": 3}}]
    assert report["affected_clients"] == [{"client": "old-app", "calls": 7, "rejected": 4, "invalid_input": 3}]
    assert 10 < report["latency"]["p95_ms"] <= 15
    (change,) = report["history"]
    assert (change["before"]["rejected_ratio"], change["after"]["rejected_ratio"]) == (0.25, 0.75)
    logs = ("--from", recorder.log(tmp_path / "a.log"), "--from", replica.log(tmp_path / "b.log"))
    assert answer("tools", *logs) == answer("tools", *logs, "--from", tmp_path / "data") == [report]
    printed = command("tools", *logs).stdout
    assert "region: required, in 3 calls from old-app" in printed
    assert f"{start.astimezone():%Y-%m-%d %H:%M:%S}" in printed
    assert "rejected 25.0% of 4 before, 75.0% of 4 after" in printed


def test_since_limits_the_calls_but_not_the_history(tmp_path):
    with Recorder(tmp_path) as recorder:
        recorder.emit("tool.changed", ago(days=3), **CHANGE)
        recorder.call(MISSING, ago(days=2))
        recorder.call()
    (report,) = answer("tools", "search", "--since", "1h", "--data-dir", tmp_path)
    assert (report["calls"], report["rejected"], len(report["history"])) == (1, 0, 1)
    assert command("tools", "missing", "--data-dir", tmp_path).exit_code == 1


def test_what_the_last_change_broke_comes_before_older_mistakes(tmp_path):
    with Recorder(tmp_path) as recorder:
        for path in "aabbccdd":
            recorder.call(BAD_INPUT | {"violations": [{"path": path, "keyword": "type"}]})
        recorder.emit("tool.changed", **CHANGE)
        recorder.call(MISSING, client="old-app")
    assert "region: required, in 1 call from old-app" in command("tools", "--data-dir", tmp_path).stdout


def test_invented_names_do_not_grow_the_reports(tmp_path):
    with Recorder(tmp_path) as recorder:
        for number in range(1500):
            recorder.call(UNKNOWN, tool=f"tool-{number}", client=f"client-{number}")
        recorder.call(tool="real")
    assert {report["tool"]: report["calls"] for report in answer("tools", "--data-dir", tmp_path)} == {
        "_other": 1500,
        "real": 1,
    }
    clients = answer("clients", "--data-dir", tmp_path)
    assert len(clients) < 500
    assert sum(client["requests"] for client in clients) == 1501


def test_clients_says_who_would_break_without_the_handshake(tmp_path):
    old, new = {"protocol_version": "2025-11-25"}, {"protocol_version": "2026-07-28"}
    served = {"outcome": "success", "reason": "ok"}
    with Recorder(tmp_path) as recorder:
        app = {"client": "app", "client_version": "1.0"}
        recorder.emit("protocol.initialized", method="initialize", capabilities=["sampling"], **app, **old, **served)
        call = recorder.start(**app, **old)
        recorder.emit("tool.input_required", input_methods=["sampling/createMessage"], **call)
        recorder.call(client="app", client_version="2.0", **new)
        recorder.emit("server.discover", method="server/discover", client="script", **new, **served)
        recorder.emit("protocol.initialized", method="initialize", client="script", **old, **served)
        recorder.emit("compat.finding", kind="needless_fallback", client="script")
        recorder.call()
    clients = {(client["client"], client["version"]): client for client in answer("clients", "--data-dir", tmp_path)}
    fates = {key: client["without_handshake"] for key, client in clients.items()}
    assert fates == {("app", "1.0"): "breaks", ("app", "2.0"): "ready", ("script", ""): "mixed", ("", ""): "unknown"}
    assert clients["app", "1.0"]["revisions"] == {"2025-11-25": 2}
    assert clients["app", "1.0"]["capabilities"] == {"sampling": 1}
    assert set(clients["app", "1.0"]["uses"]) == {"initialize", "tools/call", "sampling/createMessage"}
    assert clients["script", ""]["findings"] == {"needless_fallback": 1}
    assert "1 client would break: app 1.0." in command("clients", "--data-dir", tmp_path).stdout
