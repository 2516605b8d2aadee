"""`mcp-sidecar demo`, and its server and traffic on their own."""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import urllib.request
from datetime import datetime
from pathlib import Path

import psutil
import pytest
from mcp import Client, StdioServerParameters

from mcp_sidecar.demo.screen import stored_places
from mcp_sidecar.settings import Settings
from tests.support import guides
from tests.support.sidecar import COMMAND, PATIENCE, clean_environment, eventually, run_cli

FREE_PORTS = ("--listen", "0", "--admin", "0", "--console", "0")


class Demo:
    """A running demo. With `terminal`, both of its outputs go to one, and are collected in `stdout`."""

    def __init__(self, *arguments, terminal=False):
        self.stdout, self.stderr = [], []
        (stdout, stdout_end), (stderr, stderr_end) = pty.openpty() if terminal else os.pipe(), os.pipe()
        self.process = subprocess.Popen(
            [*COMMAND, "demo", *FREE_PORTS, *map(str, arguments)],
            env=clean_environment({"TERM": "xterm"}),
            stdin=subprocess.DEVNULL,
            stdout=stdout_end,
            stderr=stdout_end if terminal else stderr_end,
            start_new_session=True,
        )
        os.close(stdout_end)
        os.close(stderr_end)
        pairs = ((stdout, self.stdout), (stderr, self.stderr))
        self._readers = [threading.Thread(target=self._collect, args=pair, daemon=True) for pair in pairs]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _collect(descriptor, lines):
        with open(descriptor) as stream, contextlib.suppress(OSError):  # a terminal ends with an error
            for line in stream:
                lines.append(line)

    def wait_for(self, pattern):
        def output():
            return "".join(self.stderr + self.stdout)

        return eventually(lambda: re.search(pattern, output()), describe=lambda: output()[-3000:])

    def wait(self):
        status = self.process.wait(2 * PATIENCE)
        for reader in self._readers:
            reader.join(PATIENCE)
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def have_ended(processes):
    with contextlib.suppress(psutil.NoSuchProcess):
        return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)


def test_a_short_demo_shows_everything_and_tools_explains_the_change(tmp_path):
    config = tmp_path / "sidecar.toml"
    config.write_text('abandon_after = "4s"')

    with Demo(
        "--duration", "8s", "--rate", "10", "--data-dir", tmp_path, "--config", config, "--name", "drill"
    ) as demo:
        with urllib.request.urlopen(demo.wait_for(r"Metrics +(\S+)")[1]) as response:
            assert response.status == 200
        children = psutil.Process(demo.process.pid).children(recursive=True)
        assert children[0].cmdline()[1:4] == ["-m", "mcp_sidecar", "run"]
        assert demo.wait() == 0

    eventually(lambda: have_ended(children))
    assert f"mcp-sidecar tools --data-dir {tmp_path}" in "".join(demo.stderr)
    assert not re.search("Traceback|failed", "".join(demo.stderr))
    events = [json.loads(line) for line in demo.stdout]

    def values(field, **wanted):
        return {event[field] for event in events if field in event and wanted.items() <= event.items()}

    assert values("server") == {"drill"}
    assert values("event") >= {
        *("tool.started", "tool.finished", "tool.rejected", "tool.abandoned", "tool.input_required", "tool.resumed"),
        *("task.created", "task.input", "task.resumed", "task.finished", "tool.changed", "compat.finding"),
        *("protocol.initialized", "server.discover", "request.finished", "session.ended"),
    }
    assert values("outcome") >= {"success", "tool_error", "invalid_input", "denied", "cancelled", "abandoned"}
    assert values("reason", event="tool.rejected") == {"invalid_arguments", "unknown_tool", "insufficient_scope"}
    assert values("method") >= {"resources/read", "prompts/get"}
    assert values("tenant") == {"acme", "globex", "initech"}
    assert values("protocol_version", event="tool.input_required") == {"2025-11-25", "2026-07-28"}
    assert min(len(values(field)) for field in ("subject", "client", "run_id")) >= 5
    assert values("kind") == {"needless_fallback", "hidden_failure", "agent_loop"}
    assert values("client", kind="needless_fallback") == {"nightly-script"}

    assert values("release") == {"1.0.0", "1.1.0"}
    assert values("reason", tool="incident_details", evidence="text") == {"invalid_arguments", "not_found"}
    assert values("reason", tool="recent_deploys", outcome="tool_error") == {"dependency_failed"}
    assert values("tool", kind="hidden_failure") == {"page_team"}
    assert values("release", reason="crashed") == {"1.1.0"}

    (changed,) = (event for event in events if event["event"] == "tool.changed")
    (report,) = json.loads(run_cli("tools", "search_incidents", "--json", "--data-dir", tmp_path).stdout)
    (change,) = report["history"]
    assert change["time"] == changed["time"]
    assert change["breaking"]
    assert ["environment" in difference["path"] for difference in change["changes"]] == [True]
    (missing,) = (violation for violation in report["violations"] if "environment" in violation["path"])
    assert missing["keyword"] == "required"
    assert "helpdesk-plugin" in missing["clients"]

    text = run_cli("tools", "--data-dir", tmp_path).stdout
    assert re.search(r"environment: required, in \d+ calls? from .*helpdesk-plugin", text)
    assert f"{datetime.fromisoformat(changed['time']).astimezone():%H:%M:%S}" in text


def test_the_guides_commands_find_the_bad_release_the_greedy_tenant_and_the_loop(tmp_path):
    with Demo("--duration", "10s", "--rate", "25", "--data-dir", tmp_path) as demo:
        assert demo.wait() == 0
    guide = (Path(__file__).parents[1] / "docs/demo.md").read_text()
    commands = re.findall(r"^\| .*\? \| `mcp-sidecar (.*?)`", guide, re.MULTILINE)
    compared, health, search, errors, tenants, runs = (
        run_cli(*shlex.split(command), "--data-dir", tmp_path) for command in commands
    )

    assert compared.returncode == 1
    assert re.search(r"^service_health .* WORSE$", compared.stdout, re.MULTILINE)
    assert re.search(r"\d+% of .*minutes", health.stdout)
    assert re.search(r"environment: required, .* helpdesk-plugin", search.stdout)
    for row in ("invalid_input.*incident_details", "dependency_failed.*ECONNREFUSED", "crashed.*TypeError"):
        assert re.search(row, errors.stdout)
    (greedy, most), *others = (line.split()[:2] for line in tenants.stdout.splitlines()[1:])
    assert greedy == "initech"
    assert int(most) > sum(int(calls) for _, calls in others)

    listed = json.loads(run_cli("runs", "--json", "--data-dir", tmp_path).stdout)
    looping = [run["run_id"] for run in listed if run["loop"]]
    assert re.search(f"{looping[-1]} .*postmortem-agent", runs.stdout)
    story = run_cli("trace", looping[-1], "--data-dir", tmp_path).stdout
    assert "not_found" in story
    assert {json.loads(line).get("subject") for line in demo.stdout if '"agent_loop"' in line} == {"postmortem-agent"}

    assert_the_guides_show_real_headings_and_errors(tmp_path)


def assert_the_guides_show_real_headings_and_errors(data_dir):
    """Their other lines depend on the traffic, which differs in each run."""
    checked = 0
    for arguments, shown in guides.samples("try-it", "find-out-why-calls-fail", "answer-an-auditor"):
        headings = [line.split() for line in shown if re.fullmatch(r"[A-Z]{3}[A-Z0-9() ]+", line)]
        groups = [re.split(r"  +", line) for line in shown if re.match(r"[0-9a-f]{12} ", line)]
        if headings:
            printed = run_cli(*arguments, "--data-dir", data_dir).stdout.splitlines()
            assert headings == [printed[0].split()]
            real = [(row[0], row[2], row[-1]) for line in printed if groups and (row := re.split(r"  +", line))]
            assert [group for group in groups if (group[0], group[2], group[-1]) not in real] == []
            checked += 1 + len(groups)
    assert checked >= 10


def test_a_fleet_ships_to_one_hub_and_only_one_server_gets_the_bad_release(tmp_path):
    with Demo("--fleet", "2", "--duration", "4s", "--data-dir", tmp_path) as demo:
        hub = demo.wait_for(r"top --by tenant --from (\S+)")[1]

        def servers():
            return {row["server"] for row in json.loads(run_cli("top", "--by=server", "--json", "--from", hub).stdout)}

        eventually(lambda: servers() == {"demo-1", "demo-2"})
        children = psutil.Process(demo.process.pid).children(recursive=True)
        assert demo.wait() == 0

    eventually(lambda: have_ended(children))
    releases = {(event["server"], event["release"]) for event in map(json.loads, demo.stdout) if "release" in event}
    assert releases == {("demo-1", "1.0.0"), ("demo-1", "1.1.0"), ("demo-2", "1.0.0")}


def test_a_terminal_gets_columns_and_directions_and_ctrl_c_ends_it_cleanly(tmp_path):
    with Demo("--data-dir", tmp_path, terminal=True) as demo:
        demo.wait_for(r"Console +http://127\.0\.0\.1:\d+")
        demo.wait_for(r"search_incidents +ok +[0-9a-f]{32}")
        children = psutil.Process(demo.process.pid).children(recursive=True)
        os.killpg(demo.process.pid, signal.SIGINT)
        assert demo.wait() == 0

    assert children
    eventually(lambda: have_ended(children))
    assert "Traceback" not in "".join(demo.stdout)
    assert run_cli("audit", "verify", "--data-dir", tmp_path).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child that its parent has gone")
def test_a_demo_that_is_killed_leaves_no_sidecar(tmp_path):
    with Demo("--data-dir", tmp_path) as demo:
        demo.wait_for("The demo is running")
        children = psutil.Process(demo.process.pid).children(recursive=True)

    assert children
    eventually(lambda: have_ended(children))


def test_a_port_in_use_gets_the_sidecars_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_cli("demo", *FREE_PORTS, "--listen", taken.getsockname()[1], "--data-dir", tmp_path)

    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "--listen" in line


@pytest.mark.parametrize("mistake", [("--duration", "soon"), ("--rate", "0"), ("--bad-share", "10%"), ("--fleet", "1")])
def test_a_bad_option_gets_one_line(mistake):
    done = run_cli("demo", *mistake)

    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert mistake[0] in line


def test_the_server_and_the_traffic_run_alone_and_keep_to_the_bad_share(start_sidecar):
    command = [sys.executable, "-m", "mcp_sidecar.demo.server", "--listen", "127.0.0.1:0", "--change-after", "off"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            sidecar = start_sidecar("--upstream", server.stderr.readline().split()[-1])
            traffic = ("-m", "mcp_sidecar.demo.traffic", "--url", sidecar.url, "--duration", "2s", "--bad-share", "0")
            subprocess.run([sys.executable, *traffic], check=True)
        finally:
            server.terminate()

    sidecar.wait_for("tool.finished", count=10)
    assert not sidecar.events(outcome="invalid_input")
    assert not sidecar.events("tool.changed")


async def test_on_stdio_a_client_without_the_tasks_extension_gets_the_diagnosis_at_once():
    server = StdioServerParameters(command=sys.executable, args=["-m", "mcp_sidecar.demo.server", "--stdio"])

    async with Client(server) as client:
        result = await client.call_tool("diagnose", {"service": "search", "deep": True})

    assert result.content[0].text == "search became slow at its last deploy."


def test_the_commands_it_prints_work_without_the_environment_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    typed = stored_places(Settings(data_dir=tmp_path))["Every event"]
    done = subprocess.run(f"{typed} --help", shell=True, capture_output=True, text=True)
    assert "Usage: mcp-sidecar events" in done.stdout
