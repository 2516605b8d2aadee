import socket

import pytest

from grafana.thresholds import THRESHOLDS
from mcp_sidecar.model.errors import UsageError
from tests.audit.records import BAD_INPUT, DENIED, SUCCESS, Recorder, ago, answer, command, stored
from tests.console.running import console, request
from tests.support.sidecar import run_cli

TOKEN = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with Recorder(folder) as recorder:
        for _ in range(600):
            recorder.call(time=ago(hours=3), run_id="old")
        for ending in (SUCCESS, SUCCESS, BAD_INPUT, DENIED):
            recorder.call(ending, ago(minutes=2), run_id="recent", client="app")
        task = recorder.start(tool="diagnose")
        for name in ("task.created", "task.input", "task.resumed", "task.input"):
            recorder.emit(name, **task)
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with console("--data-dir", folder, "--allowed-host", "ops.example") as url:
        yield url


@pytest.fixture(scope="module")
def locked(folder):
    with console("--data-dir", folder, "--console-token", "sesame") as url:
        yield url


def test_the_overview_has_the_ratios_of_its_range(url):
    data = request(url, "/api/overview?span=900000").data
    total = data["total"]
    assert (total["calls"], total["rejected_ratio"], total["invalid_input_ratio"]) == (5, 0.4, 0.25)
    assert total["inputs"]["task_input_ratio"] == 2
    assert sum(figures["calls"] for figures in data["series"]) == 5
    assert [(call["call"]["tool"], call["state"]) for call in data["waiting"]] == [("diagnose", "input_required")]
    assert [tool["tool"] for tool in data["attention"]] == ["search"]
    assert request(url, "/api/overview?span=86400000").data["total"]["calls"] == 605


def test_the_thresholds_are_the_alerts(url):
    assert request(url, "/api/overview").data["thresholds"] == {
        "rejected_ratio": THRESHOLDS["invalidInputRatio"].default,
        "task_input_ratio": THRESHOLDS["inputRatio"].default,
    }


def test_the_list_of_calls_is_bounded_and_filtered(url):
    data = request(url, "/api/calls").data
    assert (len(data["open"]), len(data["ended"]), data["more"]) == (1, 100, True)
    data = request(url, "/api/calls?client=app&outcome=denied").data
    assert ([call["reason"] for call in data["ended"]], data["open"], data["more"]) == (["forbidden"], [], False)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/trace?id=nothing", 404),
        ("/api/trace", 400),
        ("/api/nothing", 404),
        ("/api/overview?span=0", 400),
        ("/api/overview?span=99999999999999", 400),
        ("/api/overview?until=1", 200),
        ("/api/events?since=soon", 400),
        (f"/api/events?since={10**30}", 400),
        ("/api/events?subjct=ann", 400),
        ("/api/events?tool=%FF%00%22", 200),
        ("/api/totals?query=%7B%22by%22:%22n;%22%7D", 400),
        ("/../server.py", 404),
    ],
)
def test_odd_questions_get_clear_answers(url, path, status):
    response = request(url, path)
    assert response.status == status
    assert ("error" in response.data) == (status != 200)


def test_it_is_read_only_and_checks_host_and_origin(url):
    assert request(url, "/api/events", "POST").status == 405
    for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "null"}):
        assert [request(url, path, **headers).status for path in ("/", "/api/events")] == [403, 403]
    response = request(url, "/", Host="ops.example", Origin="https://ops.example")
    assert response.status == 200
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert "Access-Control-Allow-Origin" not in response.headers


def test_a_token_guards_every_query(locked):
    for headers in ({}, {"Authorization": "Bearer other"}, {"Authorization": "Bearer \xe9"}):
        assert request(locked, "/api/events", **headers).status == 401
    assert request(locked, "/api/events", **TOKEN).status == 200
    assert request(locked, "/api/events", **TOKEN, Host="192.0.2.7:9465").status == 200
    assert request(locked, "/api/events", **TOKEN, Host="evil.example").status == 403
    with pytest.raises(UsageError, match="needs a token"):
        command("events", "--from", locked)


def test_commands_answer_the_same_through_running_sidecars(folder, url, locked, tmp_path):
    both = ("--from", url.removeprefix("http://"), "--from", f"{locked}/#/calls", "--console-token", "sesame")
    for arguments in (("trace", "old"), ("tools",), ("clients",)):
        assert answer(*arguments, *both) == answer(*arguments, "--data-dir", folder)
    verified = answer("audit", "verify", "--key-file", folder / "key", *both)
    assert (verified["ok"], verified["authentic"]) == (True, len(stored(folder)))
    assert stored(tmp_path, *both) == stored(folder)
    with Recorder(tmp_path, "other") as other:
        other.call(run_id="recent")
    merged = answer("trace", "recent", "--from", url, "--from", tmp_path)
    assert [entry["events"][0]["instance"] for entry in merged["entries"]] == [*["one"] * 4, "other"]
    assert answer("tools", "search", "--from", url, "--from", tmp_path)[0]["calls"] == 605


def test_a_taken_port_and_a_silent_one_are_named(tmp_path):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match="cannot reach"):
            command("tools", "--from", port)
        taken.listen()
        result = run_cli("console", "--console", port, "--data-dir", tmp_path)
    assert result.returncode == 2
    assert "pass another --console" in result.stderr
