"""Whatever a real server runs, we have recorded under the right tool, or as `unread`.

The server's own reply says what it ran. `DISGUISES=N` and `DISGUISE_SEED=N` make a longer or another search.
"""

import contextlib
import json
import os
import queue
import subprocess
import threading

import pytest

from tests.interop import disguises
from tests.interop.programs import HttpServer, server_command
from tests.support import messages as m
from tests.support.sidecar import COMMAND, PATIENCE, clean_environment
from tests.support.wire import Client, as_bytes, post

COUNT = int(os.environ.get("DISGUISES", "250"))
SEED = int(os.environ.get("DISGUISE_SEED", "1"))
ACCEPT = {"Accept": "application/json, text/event-stream"}
SERVERS = ["python1", "python2", "typescript1", "typescript2", "go", "mcpgo"]

pytestmark = pytest.mark.timeout(120 + COUNT)


def judge(played):
    """`played` has, for each case, the tools that the server ran and the events that it left."""
    runs = marked = 0
    for case, tools, events in played:
        is_marked = any("unread" in event for event in events)
        named = {event.get("tool") for event in events}
        assert events, (case.notes, case.body()[:300])
        assert is_marked or tools <= named, (case.notes, case.body()[:300], tools, events)
        runs += bool(tools)
        marked += bool(tools) and is_marked
    print(f"{len(played)} cases; the server ran {runs}, of which {marked} were marked unread")
    # Otherwise the search has shown nothing.
    assert 0 < marked < runs


def reply_to(port, body, headers):
    with Client(port) as client, contextlib.suppress(TimeoutError, ConnectionError):
        client.socket.settimeout(2)  # some servers never answer what they cannot route
        return client.request(body, headers).body
    return b""


@pytest.mark.parametrize("name", SERVERS)
def test_over_http(name, start_sidecar):
    with HttpServer(name, "http") as server:
        sidecar = start_sidecar("--upstream", server.origin, "--subject-header=X-User")
        headers = ACCEPT | {"Host": f"127.0.0.1:{sidecar.port}"}
        headers["Mcp-Session-Id"] = post(sidecar.port, m.initialize("2025-03-26"), headers).headers.get(
            "mcp-session-id"
        )
        post(sidecar.port, m.notification("notifications/initialized"), headers)
        runs = []
        for case in disguises.cases(disguises.OVER_HTTP, COUNT, SEED):
            reply = reply_to(sidecar.port, case.body(), headers | case.headers | {"X-User": f"user{case.total}"})
            runs.append((case, case.tools_run(reply)))
        sidecar.stop()
    by_caller = {}
    for event in sidecar.events():
        by_caller.setdefault(event.get("subject"), []).append(event)
    judge([(case, tools, by_caller.get(f"user{case.total}", [])) for case, tools in runs])


class StdioServer:
    """Each case is followed by a plain call, whose answer and `tool.started` mark the end of the case's."""

    def __init__(self, command, stderr=subprocess.DEVNULL):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        self.process = subprocess.Popen(command, env=clean_environment(), **pipes)
        self.output = []
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        assert self._ask(as_bytes(m.initialize("2025-03-26", id="hello")), b'"hello"')
        assert self.play(as_bytes(m.notification("notifications/initialized")), "start")

    def _read(self):
        for line in self.process.stdout:
            self.output.append(line)
            self._lines.put(line)
        self._lines.put(b"")

    def _ask(self, data, awaited):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(data + b"\n")
            self.process.stdin.flush()
        while (line := self._lines.get(timeout=PATIENCE)) and awaited not in line:
            pass
        return bool(line)

    def play(self, line, number):
        """Returns whether the server is still there."""
        mark = m.old_call("add", f"after-{number}", arguments={"a": 1, "b": 1})
        return self._ask(line + b"\n" + as_bytes(mark), b'"after-%b"' % str(number).encode())

    def close(self):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stdout.close()


def survived(command, cases):
    """The Go SDK ends at the first line that it cannot parse, and starting a wrapper for each would take minutes."""
    server = StdioServer(command)
    for number, case in enumerate(cases):
        if server.play(case.body(), number):
            yield case
        else:
            server.close()
            server = StdioServer(command)
    server.close()


@pytest.mark.parametrize("name", SERVERS)
def test_over_stdio(name, tmp_path):
    command = server_command(name, "stdio")
    cases = list(disguises.cases(disguises.IN_THE_BODY, COUNT, SEED))
    if name == "go":
        cases = list(survived(command, cases))
    with (tmp_path / "stderr").open("wb") as stderr:
        wrapper = [*COMMAND, "stdio", f"--data-dir={tmp_path}", "--drain-timeout=1s", "--", *command]
        server = StdioServer(wrapper, stderr)
        for number, case in enumerate(cases):
            assert server.play(case.body(), number), case.notes
        server.close()

    between_marks = [[]]
    by_id = {}
    for line in (tmp_path / "stderr").read_bytes().splitlines():
        event = json.loads(line) if line.startswith(b'{"schema"') else {}
        if event.get("rpc_id", "").startswith("after-"):
            between_marks += [[]] if event["event"] == "tool.started" else []
        elif event.get("rpc_id", "null") == "null" or event["event"] == "tool.started" or "unread" in event:
            between_marks[-1] += [event] if "method" in event or "unread" in event else []
        else:
            by_id.setdefault(event["rpc_id"], []).append(event)  # it came with the answer, which may have been late
    played = []
    for case, events in zip(cases, between_marks[1:], strict=False):
        number = str(case.number)
        own = [line for line in server.output if b'"id":%b,' % number.encode() in line.replace(b"}\n", b",")]
        tools = case.tools_run(b"".join(own)) | ({"add"} & case.tools_run(b"".join(server.output)))
        played.append((case, tools, events + by_id.get(number, []) + by_id.get(f"p{number}", [])))
    assert len(played) == len(cases)
    judge(played)
