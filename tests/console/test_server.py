import socket
from urllib.parse import parse_qs

import pytest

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


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/trace?id=nothing", 404),
        ("/api/trace", 400),
        ("/api/nothing", 404),
        ("/api/overview?span=0", 400),
        ("/api/overview?span=99999999999999", 400),
        ("/api/overview?until=1", 200),
        ("/api/overview?since=5&until=1", 200),
        ("/api/overview?since=0", 200),
        ("/api/calls?before=soon", 400),
        (f"/api/calls?before={10**14}-x", 200),
        ("/api/calls?state=asleep", 400),
        ("/api/usage?by=colour", 400),
        ("/api/values?field=mac", 400),
        ("/api/trace?id=%ED%A0%80", 404),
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


def test_a_source_that_is_down_fails_a_query_unless_a_partial_answer_will_do(url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with console("--from", url, "--from", down) as merged:
            strict = request(merged, "/api/tools")
            partial = request(merged, "/api/tools?partial=1")
    assert (strict.status, down in strict.data["error"]) == (503, True)
    assert [tool["calls"] for tool in partial.data] == [4, 1]
    assert list(parse_qs(partial.headers["Sidecar-Sources-Down"])) == [down]


def test_the_thresholds_are_the_alerts_settings(folder):
    with console("--data-dir", folder, "--threshold", "invalidInputRatio=0.6", "--threshold", "deniedRatio=0.6") as lax:
        assert request(lax, "/api/about").data["thresholds"]["invalid_input_ratio"] == 0.6
        assert request(lax, "/api/overview").data["attention"] == []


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
