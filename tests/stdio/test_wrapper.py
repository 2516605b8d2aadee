"""`mcp-sidecar stdio`, as a desktop client runs it."""

import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import messages as m
from tests.support.sidecar import COMMAND, PATIENCE, clean_environment, eventually, run_cli
from tests.support.wire import as_bytes

CHILD = (sys.executable, str(Path(__file__).with_name("child.py")))
KEY = "correct-horse-battery-staple"


class Wrapper:
    def __init__(self, folder, *mode):
        self._stderr = folder / "stderr"
        with self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                [*COMMAND, "stdio", "--", *CHILD, *mode],
                env=clean_environment({"SERVICE_API_KEY": KEY, "MCP_SIDECAR_DATA_DIR": str(folder)}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )

    def send(self, message):
        self.process.stdin.write(as_bytes(message) + b"\n")
        self.process.stdin.flush()

    def ask(self, message):
        self.send(message)
        return json.loads(self.process.stdout.readline())

    def leave(self):
        self.process.stdin.close()
        self.process.stdout.close()
        return self.process.wait(PATIENCE)

    @property
    def stderr(self):
        return self._stderr.read_text()

    def events(self, prefix):
        lines = [json.loads(line) for line in self.stderr.splitlines() if line.startswith('{"schema"')]
        return [event for event in lines if event["event"].startswith(prefix)]


@pytest.fixture
def wrap(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*mode):
            wrapper = Wrapper(tmp_path, *mode)
            stack.callback(wrapper.leave)
            return wrapper

        yield start


def test_a_session_with_a_1_mib_line_and_a_question(wrap):
    wrapper = wrap("old")
    wrapper.ask(m.initialize())
    big = m.old_call(arguments={"text": "x" * (1 << 20)})
    seen = wrapper.ask(big)["result"]["structuredContent"]
    traceparent = seen["message"]["params"].pop("_meta")["traceparent"]
    assert (seen["message"], seen["settings"]) == (big, [])
    assert wrapper.ask(m.old_call("ask", 2))["method"] == "elicitation/create"
    assert wrapper.ask(m.result("q", action="accept"))["id"] == 2
    assert [c for c in psutil.Process(wrapper.process.pid).net_connections() if c.status == "LISTEN"] == []
    assert wrapper.leave() == 0
    events = wrapper.events("tool.")
    assert [event["event"].removeprefix("tool.") for event in events] == [
        *("started", "finished", "started", "input_required", "resumed", "finished")
    ]
    assert events[0]["trace_id"] in traceparent
    assert {(e["transport"], e["client"], e["server"]) for e in events} == {("stdio", "old-client", "child")}


def test_stdout_is_protocol_only_and_the_rest_is_masked(wrap):
    wrapper = wrap()
    assert wrapper.ask(m.call("noisy"))["id"] == 1
    wrapper.leave()
    assert wrapper.stderr.count("not JSON-RPC") == 2
    assert wrapper.stderr.splitlines().count("log") == 100_000
    assert "key is [redacted" in wrapper.stderr
    assert KEY[9:] not in wrapper.stderr


def test_a_crash_passes_its_status_on_and_ends_open_calls(wrap):
    wrapper = wrap()
    wrapper.send(m.call("crash"))
    assert wrapper.process.wait(PATIENCE) == 3
    assert [(e["outcome"], e["reason"]) for e in wrapper.events("tool.finished")] == [("unknown", "upstream_reset")]


def test_a_signal_reaches_the_child_and_comes_back(wrap):
    wrapper = wrap()
    wrapper.ask(m.call())
    wrapper.process.send_signal(signal.SIGTERM)
    assert wrapper.process.wait(PATIENCE) == -signal.SIGTERM
    assert len(wrapper.events("tool.finished")) == 1


def test_when_the_client_vanishes_the_whole_group_ends(wrap):
    wrapper = wrap("stubborn")
    seen = wrapper.ask(m.call("spawn"))["result"]["structuredContent"]
    wrapper.send(m.call("hang"))
    wrapper.leave()
    eventually(lambda: not psutil.pid_exists(seen["pid"]) and not psutil.pid_exists(seen["grandchild"]), timeout=2)


def test_files_serve_as_stdin_and_stdout(tmp_path):
    (tmp_path / "in").write_bytes(as_bytes(m.call("progress", arguments={"n": 1}, meta={"progressToken": 1})))
    with (tmp_path / "in").open() as stdin:
        done = run_cli("stdio", "--data-dir", tmp_path, "--", *CHILD, stdin=stdin)
    assert (done.returncode, [json.loads(line).get("id") for line in done.stdout.splitlines()]) == (0, [None, 1])


@pytest.mark.parametrize(("status", "reason"), [(0, "closed"), (7, "crashed")])
def test_a_session_ends_as_its_server_did(tmp_path, status, reason):
    greeting = '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25"}}'
    command = [*COMMAND, "stdio", "--data-dir", tmp_path, "--", "sh", "-c", f"read x; echo '{greeting}'; exit {status}"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=clean_environment({}), **pipes) as process:
        process.stdin.write(b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}\n')
        process.stdin.flush()
        ended, stopped = map(json.loads, process.stderr.readlines()[-2:])
    assert (ended["event"], ended["reason"], stopped["event"]) == ("session.ended", reason, "sidecar.stopped")


def test_killing_the_wrapper_kills_a_server_that_ignores_its_stdin(tmp_path):
    script = """echo '{"jsonrpc":"2.0","method":"ready"}'; exec sleep 60"""
    command = [*COMMAND, "stdio", "--data-dir", tmp_path, "--", "sh", "-c", script]
    with subprocess.Popen(command, env=clean_environment({}), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (server,) = psutil.Process(process.pid).children()
        process.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        eventually(lambda: server.status() == psutil.STATUS_ZOMBIE)


def test_a_strict_child_fails_one_call_and_then_gets_its_lines_unedited(tmp_path):
    wrapper = Wrapper(tmp_path, "strict")
    assert ["result" in wrapper.ask(m.old_call(id=id)) for id in range(3)] == [False, True, True]
    assert wrapper.leave() == 0
    assert [event["reason"] for event in wrapper.events("tool.rejected")] == ["trace_context_refused"]
    assert "--inject header" in wrapper.stderr


def test_a_line_over_the_limit_reaches_the_child_and_leaves_an_event(tmp_path):
    wrapper = Wrapper(tmp_path)
    call = m.old_call("hang", arguments={"text": "x" * (34 << 20)})
    wrapper.send(call)
    assert wrapper.ask(m.old_call(id=2))["result"]["structuredContent"]["methods"] == ["tools/call"] * 2
    eventually(lambda: len(wrapper.events("tool.started")) == 2)
    started = wrapper.events("tool.started")[0]
    assert (started["tool"], started["unread"]) == ("hang", "too_large")
    wrapper.leave()
