"""The health statement, and the tools that need attention."""

import pytest

from tests.audit.records import BAD_INPUT, DENIED, SUCCESS, Recorder, ago
from tests.console.running import ask
from tests.console.traffic import CRASHED, GAVE_UP, calls, handshakes, many_troubled_tools
from tests.support.sidecar import eventually


def health(folder, **parameters):
    return ask(folder, "overview", **parameters)["health"][0]


@pytest.fixture
def running(monkeypatch):
    """A process does not see its own lock, so a recorder in this one would count as a dead sidecar."""
    monkeypatch.setattr("mcp_sidecar.store.local.is_running", lambda *_: True)


def test_the_figures_are_those_of_the_period(tmp_path, running):
    with Recorder(tmp_path) as recorder:
        calls(recorder, 600, time=ago(hours=3))
        for ending in (SUCCESS, SUCCESS, BAD_INPUT, DENIED):
            recorder.call(ending, ago(minutes=2))
        task = recorder.start(ago(minutes=1), tool="diagnose")
        for seconds, name in enumerate(("task.created", "task.input", "task.resumed", "task.input")):
            recorder.emit(name, ago(seconds=50 - seconds), **task)
        eventually(lambda: ask(tmp_path, "series")["total"]["inputs"]["task_inputs"] == 2)
        data = ask(tmp_path, "overview", span=900_000)
    total = data["series"]["total"]
    assert [total["calls"][name] for name in ("calls", "rejected_ratio", "invalid_input_ratio")] == [5, 0.4, 0.25]
    assert total["inputs"]["task_input_ratio"] == 2
    assert sum(point["calls"]["calls"] for point in data["series"]["points"]) == 5
    assert [(each["call"]["tool"], each["state"]) for each in data["waiting"]] == [("diagnose", "input_required")]
    assert ask(tmp_path, "series", span=86_400_000)["total"]["calls"]["calls"] == 605


def test_a_server_is_down_from_its_first_refusals_however_well_it_did_before(tmp_path):
    with Recorder(tmp_path) as recorder:
        calls(recorder, 1000, time=ago(seconds=20))
        handshakes(recorder, 3, "unavailable", "connect_refused", ago(seconds=10))
    found = health(tmp_path)
    assert (found["level"], found["problem"]["count"], found["problem"]["reason"]) == ("down", 3, "connect_refused")


def test_a_server_that_has_recovered_is_healthy_and_its_failures_are_mentioned(tmp_path):
    with Recorder(tmp_path) as recorder:
        handshakes(recorder, 200, "unavailable", "connect_refused", ago(minutes=20))
        calls(recorder, 30)
    found = health(tmp_path)
    assert (found["level"], found["requests"], found["earlier_failures"]) == ("healthy", 30, 200)
    assert health(tmp_path, until=int(ago(minutes=19).timestamp() * 1000))["level"] == "down"


@pytest.mark.parametrize(
    ("ending", "times", "level", "kind"),
    [
        (CRASHED, 1, "healthy", None),
        (CRASHED, 10, "failing", "failed"),
        (GAVE_UP, 100, "failing", "gave_up"),
        (BAD_INPUT, 100, "degraded", "invalid_input"),
        (DENIED, 100, "degraded", "denied"),
    ],
)
def test_health_goes_by_the_thresholds_and_handshakes_do_not_dilute_it(tmp_path, ending, times, level, kind):
    with Recorder(tmp_path) as recorder:
        calls(recorder, times, ending, ago(seconds=40))
        calls(recorder, 200)
        handshakes(recorder, 1000, "success", "ok", ago(seconds=30))
    found = health(tmp_path)
    assert (found["level"], found["problem"] and found["problem"]["kind"]) == (level, kind)


def test_failures_lead_the_statement_even_where_bad_input_is_commoner(tmp_path):
    with Recorder(tmp_path) as recorder:
        calls(recorder, 5, CRASHED, ago(seconds=40))
        calls(recorder, 100, BAD_INPUT)
        calls(recorder, 100)
    found = health(tmp_path)
    assert (found["level"], found["problem"]["kind"], found["next_problem"]["kind"]) == (
        "failing",
        "failed",
        "invalid_input",
    )


def test_a_server_that_refuses_every_handshake_is_failing(tmp_path):
    with Recorder(tmp_path) as recorder:
        handshakes(recorder, 50, "denied", "unauthenticated", ago(seconds=30))
    assert (health(tmp_path)["level"], health(tmp_path)["problem"]["reason"]) == ("failing", "unauthenticated")


def test_a_server_that_never_answers_is_failing(tmp_path, running):
    with Recorder(tmp_path) as recorder:
        for _ in range(30):
            recorder.start(ago(seconds=30))
        eventually(lambda: ask(tmp_path, "calls")["open_count"] == 30)
        assert (health(tmp_path)["level"], health(tmp_path)["problem"]["kind"]) == ("failing", "hanging")


def test_servers_come_worst_first_and_idle_ones_are_kept(tmp_path):
    for server, ending, time in (("a", SUCCESS, ago(days=1)), ("b", SUCCESS, None), ("c", CRASHED, None)):
        with Recorder(tmp_path, server, server) as recorder:
            calls(recorder, 30, ending, time)
    rows = [(row["health"]["server"], row["health"]["level"]) for row in ask(tmp_path, "servers")]
    assert rows == [("c", "down"), ("b", "healthy"), ("a", "idle")]


def test_tools_are_ranked_by_harm_with_their_main_cause(tmp_path):
    with Recorder(tmp_path) as recorder:
        many_troubled_tools(recorder)
        calls(recorder, 5, BAD_INPUT | {"reason": "unknown_tool"}, tool="invented")
    data = ask(tmp_path, "overview")
    tools = {each["tool"]: each for each in data["attention"]}
    assert list(tools) == ["broken", "unreachable", "locked", *(f"minor_{n}" for n in range(6)), "changed"]
    assert (tools["locked"]["problems"][0]["reason"], tools["locked"]["problems"][0]["count"]) == (
        "unauthenticated",
        50,
    )
    assert tools["minor_0"]["argument"] == {"path": "query", "keyword": "required", "calls": 110}
    assert tools["changed"]["since_change"]["calls"] == 30
