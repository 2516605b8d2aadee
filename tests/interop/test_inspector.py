import json
import subprocess

import pytest

from tests.interop.bench import events_in
from tests.interop.programs import NODE, PACKAGES, server_command
from tests.support import guides
from tests.support.sidecar import COMMAND, clean_environment, eventually, run_cli

pytestmark = pytest.mark.xdist_group("everything")

GET_SUM = ("--method", "tools/call", "--tool-name", "get-sum", "--tool-arg", "a=1", "b=2")
THE_SUM = [{"type": "text", "text": "The sum of 1 and 2 is 3."}]


@pytest.fixture
def inspect(tmp_path):
    def run(*arguments, status=0):
        command = [NODE, PACKAGES / "inspector/clients/launcher/build/index.js", "--cli", *arguments]
        done = subprocess.run(command, env=clean_environment({"HOME": str(tmp_path)}), capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(("route", "path"), [("http", "/mcp"), ("sse", "/sse"), ("bridge", "/mcp")])
def test_it_calls_a_tool_over_http(bench, inspect, route, path):
    sidecar = bench.new_sidecar("everything", route)

    assert inspect(sidecar.url + path, *GET_SUM)["content"] == THE_SUM

    (finished,) = sidecar.wait_for("tool.finished", tool="get-sum", outcome="success")
    assert "inspector" in finished["client"]


def test_the_guide_shows_what_its_two_calls_leave(bench, inspect):
    sidecar = bench.new_sidecar("everything", "http", "--name", "everything")
    call = (f"{sidecar.url}/mcp", "--method", "tools/call", "--tool-name")
    inspect(*call, "echo", "--tool-arg", "message=hello")
    inspect(*call, "get-sum", "--tool-arg", "a=1", status=5)
    sidecar.stop()

    ((arguments, shown),) = guides.samples("put-it-in-front-of-my-server")
    printed = run_cli(*arguments, "--data-dir", sidecar.data_dir).stdout.splitlines()

    assert guides.without_figures(printed) == guides.without_figures(shown)


def test_it_lists_the_same_tools_as_directly(bench, inspect):
    sidecar = bench.new_sidecar("everything", "http")

    listed = inspect(f"{sidecar.url}/mcp", "--method", "tools/list")

    assert listed["tools"]
    assert listed == inspect(f"{bench.server('everything', 'http').origin}/mcp", "--method", "tools/list")


def test_it_starts_the_wrapper_from_a_desktop_configuration(inspect, tmp_path):
    log, config = tmp_path / "stderr", tmp_path / "mcp.json"
    wrapper = [*COMMAND, "stdio", "--data-dir", str(tmp_path / "data"), "--", *server_command("everything", "stdio")]
    entry = {"command": "sh", "args": ["-c", 'exec "$@" 2>>"$0"', str(log), *wrapper]}
    config.write_text(json.dumps({"mcpServers": {"everything": entry}}))

    assert inspect("--config", config, "--server", "everything", *GET_SUM)["content"] == THE_SUM

    (finished,) = eventually(lambda: [e for e in events_in(log.read_text()) if e["event"] == "tool.finished"])
    assert (finished["tool"], finished["outcome"], finished["transport"]) == ("get-sum", "success", "stdio")
