import hashlib

import pytest

from tests.audit.records import SUCCESS, Recorder, ago, answer, command

TRACE, LATER_TRACE = "0af7651916cd43dd8448eb211c80319c", "4bf92f3577b34da6a3ce929d0e0e4736"
TASK_REF, SESSION_REF = (hashlib.sha256(id_).hexdigest()[:16] for id_ in (b"Task-17", b"session-9"))
STORY = [
    *("tool.started", "task.created", "request.finished", "task.input"),
    *("request.finished", "task.resumed", "task.finished", "tool.finished"),
]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """A task that starts at one replica and ends at another."""
    folder, start = tmp_path_factory.mktemp("replicas"), ago(minutes=1).replace(second=0, microsecond=0)
    with Recorder(folder / "a", "a") as a, Recorder(folder / "b", "b") as b:
        a.call(run_id="another run")
        call = a.start(start, call_id="c0ffee", trace_id=TRACE, run_id="run 7", session_ref=SESSION_REF)
        call["task_ref"] = TASK_REF
        a.emit("task.created", start.replace(second=1), **call)
        poll = call | {"method": "tasks/get", "outcome": "success", "exchange_trace_id": LATER_TRACE}
        b.emit("request.finished", start.replace(second=2), **poll, request_id="req-2")
        b.emit("task.input", start.replace(second=3), **call)
        b.emit("request.finished", start.replace(second=8), **poll | {"method": "tasks/update"})
        b.emit("task.resumed", start.replace(second=9), **call)
        b.emit("task.finished", start.replace(second=10), **call, status="completed")
        b.emit(time=start.replace(second=10), **call | SUCCESS, rounds=1, duration_ms=1e4, server_ms=5e3, wait_ms=5e3)
    a.log(folder / "a.log")
    b.log(folder / "b.log")
    return folder


@pytest.mark.parametrize(
    "id_",
    [
        *(TRACE, TRACE.upper(), TRACE.lstrip("0"), f"00-{TRACE}-b7ad6b7169203331-01", f' "{TRACE}"\n', LATER_TRACE),
        f"traceparent: 00-{TRACE}-b7ad6b7169203331-01",
        *(f"trace_id={TRACE}", f"trace_id {TRACE}", '"call_id":"c0ffee",', "run_id=run 7", f"task_ref={TASK_REF}"),
        f'Server-Timing: traceparent;desc="00-{TRACE}-b7ad6b7169203331-01"',
        *("c0ffee", "req-2", "run 7", "Task-17", TASK_REF, "session-9"),
    ],
)
def test_any_id_pulls_out_the_whole_chain(replicas, id_):
    story = answer("trace", id_, "--from", replicas / "a", "--from", replicas / "b")
    assert [[event["event"] for event in entry["events"]] for entry in story["entries"]] == [STORY]
    assert story["complete"]


def test_logs_and_stores_tell_the_same_story_even_when_they_overlap(replicas):
    def story(*names):
        return answer("trace", "Task-17", *(f"--from={replicas / name}" for name in names))

    assert story("a", "b") == story("b.log", "a.log") == story("a", "a.log", "b/audit.db", "b.log")
    assert story("a", "b")["id"] == TASK_REF


def test_waiting_is_kept_apart_from_working(replicas):
    sources = ("--from", replicas / "a", "--from", replicas / "b")
    phases = answer("trace", TRACE, *sources)["entries"][0]["phases"]
    assert [(p["kind"], p["duration_ms"]) for p in phases] == [
        ("server", 1e3),
        ("task", 2e3),
        ("waiting", 5e3),
        ("task", 2e3),
    ]
    tree = command("trace", TRACE, *sources).stdout
    assert "search  success  10.0 s (server 5.0 s, waiting 5.0 s)" in tree
    assert "+3.0 s  task.input" in tree


@pytest.mark.parametrize(("replica", "gap"), [("a", "no terminal event"), ("b", "tool.started is missing")])
def test_half_a_chain_says_that_it_has_a_gap(replicas, replica, gap):
    result = command("trace", TRACE, "--data-dir", replicas / replica)
    assert gap in result.stdout
    assert "The chain has a gap in 1 call." in result.stdout


def test_a_lost_round_is_a_gap(tmp_path):
    with Recorder(tmp_path) as recorder:
        call = recorder.call(SUCCESS | {"rounds": 1})
    assert "1 rounds of input, of which 0" in command("trace", call["call_id"], "--data-dir", tmp_path).stdout


@pytest.mark.parametrize("id_", ["nothing", "", '" OR *', "search", "\udcff"])
def test_an_unknown_id_exits_1(replicas, id_):
    result = command("trace", id_, "--data-dir", replicas / "a")
    assert (result.exit_code, result.stdout) == (1, "")


def test_a_long_run_is_whole_or_says_that_it_is_cut(tmp_path):
    with Recorder(tmp_path) as recorder:
        for _ in range(400):
            recorder.call(run_id="long")
    whole, cut = (answer("trace", "long", "--data-dir", tmp_path, *limit) for limit in ((), ("--limit", 101)))
    assert (len(whole["entries"]), whole["complete"]) == (400, True)
    assert (cut["entries"], cut["truncated"]) == (whole["entries"][-51:], True)


def test_text_from_traffic_cannot_drive_the_terminal(tmp_path):
    hostile = "a\x1b]0;title\x07\nb\u202e"
    with Recorder(tmp_path) as recorder:
        texts = dict.fromkeys(("tool", "subject", "client", "request_id"), hostile)
        ending = SUCCESS | {"error_text": hostile, "violations": [{"path": hostile, "keyword": "type"}]}
        call = recorder.call(ending, **texts, arguments={hostile: "null"}, capabilities=[hostile])
    for arguments in (("trace", call["call_id"]), ("events",), ("tools",), ("clients",)):
        printed = command(*arguments, "--data-dir", tmp_path).stdout
        assert r"a\x1b]0;title\x07\nb\u202e" in printed
        assert printed.replace("\n", "").isprintable()
