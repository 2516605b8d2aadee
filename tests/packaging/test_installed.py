"""Installed outside the checkout, from a built wheel and from a git URL, the sidecar does the same job."""

import json
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp import Client

from mcp_sidecar.demo.server import sample_app, serving
from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import clean_environment

CHECKOUT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(300)


def run(*command, cwd, status=0):
    env = clean_environment({"PYTHONPATH": ""})
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def built_wheel(folder):
    """By way of the source distribution, so that a file missing there is missed here."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", CHECKOUT, cwd=folder)
    (wheel,) = (folder / "dist").glob("*.whl")
    return str(wheel)


def git_url_with_extras(folder):
    """A repository of its own holds the files as they are now, committed or not, less what git ignores."""
    repository = folder / "repository.git"
    run("git", "init", "--quiet", "--bare", repository, cwd=folder)
    git = ("git", f"--git-dir={repository}", f"--work-tree={CHECKOUT}", "-c", "user.name=test", "-c", "user.email=")
    run(*git, "add", "--all", cwd=CHECKOUT)
    run(*git, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message=Snapshot", cwd=CHECKOUT)
    return f"mcp-sidecar[demo,postgres] @ git+file://localhost{repository}"  # older pips insist on a host


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(source, id=source.__name__, marks=pytest.mark.xdist_group(source.__name__))
        for source in (built_wheel, git_url_with_extras)
    ],
)
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    python, program = folder / "venv/bin/python", folder / "venv/bin/mcp-sidecar"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv", cwd=folder)
    pip = (sys.executable, "-m", "pip", "--python", python)
    pins = ("--constraint", CHECKOUT / "requirements-dev.txt")
    run(*pip, "install", "--no-compile", *pins, request.param(folder), cwd=folder)
    return SimpleNamespace(
        folder=folder, python=python, program=program, has_extras=request.param is git_url_with_extras
    )


NEED_POSTGRES_EXTRA = ("mcp_sidecar.store.postgres", "mcp_sidecar.hub.storage.postgres")
EVERY_IMPORT = """
import importlib, pkgutil, sys, mcp_sidecar
for module in pkgutil.walk_packages(mcp_sidecar.__path__, "mcp_sidecar."):
    if not module.name.startswith(("mcp_sidecar.demo.", "mcp_sidecar.__main__")) and module.name not in sys.argv:
        importlib.import_module(module.name)
print(mcp_sidecar.__path__[0])
"""


def test_every_file_ships_and_every_import_is_a_declared_dependency(installed):
    def files(package):
        return {p.relative_to(package) for p in package.rglob("[!.]*") if p.is_file() and "__pycache__" not in p.parts}

    left_out = () if installed.has_extras else NEED_POSTGRES_EXTRA
    package = Path(run(installed.python, "-c", EVERY_IMPORT, *left_out, cwd=installed.folder).stdout.strip())

    assert package.is_relative_to(installed.folder.resolve())
    assert files(package) == files(CHECKOUT / "mcp_sidecar")


async def test_a_call_becomes_events_metrics_a_span_and_a_stored_chain(installed, start_sidecar):
    with socket.create_server(("127.0.0.1", 0)) as listener, OtlpReceiver() as collector:
        sidecar = start_sidecar("--upstream", listener.getsockname()[1], command=[installed.program], env=collector.env)
        async with serving(sample_app("127.0.0.1", None), listener), Client(f"{sidecar.url}/mcp") as client:
            await client.list_tools()
            found = await client.call_tool("search_incidents", {"query": "stale"})
            await client.call_tool("search_incidents", {"query": 7})

        assert "INC-103" in found.content[0].text
        (rejected,) = sidecar.wait_for("tool.rejected", reason="invalid_arguments")
        assert rejected["violations"][0]["keyword"] == "type"
        assert sidecar.metric("mcp_tool_rejected_ratio", tool="search_incidents") == 0.5
        collector.wait_for_spans(name="tools/call search_incidents", trace_id=rejected["trace_id"])
        assert sidecar.stop() == 0

    chain = run(installed.program, "trace", rejected["trace_id"], "--data-dir", sidecar.data_dir, cwd=installed.folder)
    assert "invalid_arguments" in chain.stdout


def test_the_console_serves_its_assets(installed, start_sidecar):
    def fetch(path):
        with urllib.request.urlopen(f"{sidecar.console_url}/{path}") as response:
            return response.read()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        sidecar = start_sidecar("--upstream", listener.getsockname()[1], command=[installed.program])
        static = CHECKOUT / "mcp_sidecar/console/static"

        assert fetch("") == (static / "index.html").read_bytes()
        assets = [path for path in static.rglob("*") if path.suffix in (".js", ".css")]
        assert assets
        for asset in assets:
            assert fetch(asset.relative_to(static)) == asset.read_bytes()


def test_the_demo_runs_with_its_extra_and_else_says_what_to_install(installed, tmp_path):
    ports = ("--listen", "0", "--admin", "0", "--console", "0")
    demo = (installed.program, "demo", "--duration", "3s", "--data-dir", tmp_path, *ports)

    done = run(*demo, cwd=installed.folder, status=0 if installed.has_extras else 2)

    if installed.has_extras:
        assert {"tool.finished", "tool.rejected"} <= {json.loads(line)["event"] for line in done.stdout.splitlines()}
    else:
        (line,) = done.stderr.splitlines()
        assert "pip install 'mcp>=2.4,<3'" in line
