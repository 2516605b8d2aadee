"""The list of calls, and one call's story."""

from datetime import timedelta

from tests.audit.records import DENIED, SUCCESS, Recorder, ago
from tests.console.running import ask
from tests.console.traffic import CRASHED, NO_QUERY, UNAVAILABLE, calls, handshakes
from tests.support.wire import Upstream, post


def ms(moment):
    return int(moment.timestamp() * 1000)


def test_pages_hold_each_call_once_even_within_one_millisecond(tmp_path):
    with Recorder(tmp_path) as recorder:
        calls(recorder, 250, time=ago(seconds=5))
    pages = [ask(tmp_path, "calls")]
    while pages[-1]["older"]:
        pages.append(ask(tmp_path, "calls", before=pages[-1]["older"]))
    assert [(len(page["ended"]), page["ended_count"]) for page in pages] == [(100, 250), (100, 250), (50, 250)]
    assert len({each["call"]["id"] for page in pages for each in page["ended"]}) == 250


def test_each_figure_has_a_filter_that_gives_its_calls(tmp_path):
    with Recorder(tmp_path) as recorder:
        for times, ending in enumerate((CRASHED, UNAVAILABLE, DENIED, NO_QUERY, SUCCESS), start=1):
            calls(recorder, times, ending, tenant="acme")
        calls(recorder, 6, CRASHED | {"outcome": "unknown", "reason": "not_inspected"})
        handshakes(recorder, 20, "unavailable", "connect_refused", ago(seconds=5))

    def count(**filters):
        return ask(tmp_path, "calls", **filters)["ended_count"]

    (tool,) = ask(tmp_path, "tools")
    assert (count(outcome="failed"), count(outcome="rejected")) == (tool["failed"], tool["rejected"]) == (3, 7)
    assert (count(), count(method="any"), count(method="other"), count(method="initialize")) == (21, 41, 20, 20)
    assert (count(tenant="acme"), count(tenant="(none)")) == (15, 6)
    assert [each["violations"] for each in ask(tmp_path, "calls", outcome="invalid_input")["ended"]] == [
        ["required query"]
    ] * 4


def test_a_violation_lists_its_calls_and_no_others(tmp_path):
    two = NO_QUERY | {"violations": [{"path": "limit", "keyword": "type"}, *NO_QUERY["violations"]]}
    with Recorder(tmp_path) as recorder:
        calls(recorder, 120, NO_QUERY, ago(seconds=5))
        both = recorder.call(two, ago(seconds=9))
        calls(recorder, 5, NO_QUERY, tool="other")
        calls(recorder, 7)

    first = ask(tmp_path, "calls", tool="search", violation="required query")
    second = ask(tmp_path, "calls", tool="search", violation="required query", before=first["older"])
    assert (first["ended_count"], second["older"]) == (121, None)
    assert len({each["call"]["id"] for each in first["ended"] + second["ended"]}) == 121
    (only,) = ask(tmp_path, "calls", violation="type limit")["ended"]
    assert (only["call"]["id"], only["call"]["kind"]) == (both["call_id"], "call")
    assert sorted(only["violations"]) == ["required query", "type limit"]


def test_a_finding_lists_its_calls_and_requests(start_sidecar):
    def server(request, peer):
        picture = {"content": [{"type": "image", "data": "", "mimeType": "image/png"}]}
        is_odd = request.json["params"].get("name") == "draw"
        peer.reply({"jsonrpc": "2.0", "id": request.json["id"], "result": picture if is_odd else {"content": []}})

    with Upstream(server) as upstream:
        sidecar = start_sidecar("--upstream", upstream.url)
        for name in ("draw", "search", "draw"):
            post(sidecar.port, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}})
        post(sidecar.port, {"jsonrpc": "2.0", "id": 1, "method": "logging/setLevel", "params": {"level": "info"}})
        sidecar.stop()

    def listed(kind):
        page = ask(sidecar.data_dir, "calls", method="any", finding=kind)
        assert page["ended_count"] == client["findings"][kind]
        return [(each["call"]["method"], each["call"].get("tool"), each["call"]["outcome"]) for each in page["ended"]]

    (client,) = ask(sidecar.data_dir, "clients")
    assert listed("first_content_not_text") == [("tools/call", "draw", "success")] * 2
    assert listed("deprecated_feature") == [("logging/setLevel", None, "success")]


def test_a_call_is_listed_as_it_stood_at_the_end_of_the_period(tmp_path):
    with Recorder(tmp_path) as recorder:
        call = recorder.start(ago(hours=3))
        recorder.emit("tool.input_required", ago(hours=2), **call)
        recorder.emit(time=ago(seconds=5), **call | SUCCESS, duration_ms=3 * 3600e3)
    then = ms(ago(minutes=1))
    assert [each["state"] for each in ask(tmp_path, "calls", until=then)["open"]] == ["input_required"]
    assert ask(tmp_path, "trace", id=call["call_id"], until=then)["entries"][0]["state"] == "input_required"
    assert ask(tmp_path, "calls")["open"] == []


def test_a_story_has_the_true_ending_and_phases_within_its_figures(tmp_path):
    start = ago(minutes=1)
    with Recorder(tmp_path) as recorder:
        call = recorder.start(start)
        recorder.emit("task.created", start + timedelta(seconds=1), **call)
        recorder.emit("tool.abandoned", start + timedelta(seconds=15), **call, outcome="abandoned", reason="unobserved")
        recorder.emit(time=start + timedelta(seconds=16), **call | SUCCESS, duration_ms=16e3, server_ms=1260.0)
    (entry,) = ask(tmp_path, "trace", id=call["call_id"])["entries"]
    assert entry["facts"]["outcome"] == "success"
    assert [phase["duration_ms"] for phase in entry["phases"]] == [1000, 260]


def test_a_call_that_no_sidecar_will_end_does_not_count_as_open(tmp_path):
    with Recorder(tmp_path) as recorder:
        of_dead = recorder.start(ago(minutes=3), tool="of_dead")
        moved = recorder.start(ago(minutes=3), tool="moved")
        recorder.sink.release(moved["call_id"])
        recorder.call(time=ago(minutes=1))
    listed = ask(tmp_path, "calls")
    assert (listed["open_count"], listed["stranded_count"]) == (0, 2)
    assert ask(tmp_path, "trace", id=of_dead["call_id"])["entries"][0]["stranded"]
    while_alive = ask(tmp_path, "calls", until=ms(ago(minutes=2)))
    assert [each["call"]["tool"] for each in while_alive["open"]] == ["of_dead"]
