"""The console's child process: it comes with a visitor, and goes when idle, stuck or orphaned."""

import asyncio
import contextlib
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from mcp_sidecar.console import app, launcher
from mcp_sidecar.console.options import Options
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address
from tests.audit.upstream import Upstream
from tests.console.running import console, request
from tests.support.sidecar import eventually


@pytest.fixture
def sidecar(start_sidecar):
    with Upstream() as upstream:
        yield start_sidecar("--upstream", upstream.server_port)


@contextlib.asynccontextmanager
async def served(folder):
    running = await launcher.start_console(Settings(console=Address("127.0.0.1", 0), data_dir=folder))
    try:
        yield running.url
    finally:
        await running.close()


def children(sidecar):
    return psutil.Process(sidecar.process.pid).children()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_proxy_loads_neither_aiohttp_nor_the_queries():
    program = "import sys, mcp_sidecar.console.launcher; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(("aiohttp", "mcp_sidecar.query"))] == []


def test_it_starts_with_the_first_visit_and_again_after_it_dies(sidecar):
    assert children(sidecar) == []
    assert request(sidecar.console_url, "/api/about").status == 200
    (first,) = children(sidecar)
    first.kill()
    sidecar.wait_for_log("the next visit starts another")
    assert request(sidecar.console_url, "/").status == 200
    assert [child.pid != first.pid for child in children(sidecar)] == [True]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_it_ends_with_the_sidecar_and_frees_the_port(sidecar, ending):
    assert request(sidecar.console_url, "/").status == 200
    (child,) = children(sidecar)
    sidecar.stop(ending)
    eventually(lambda: is_gone(child))
    with pytest.raises(ConnectionRefusedError):
        request(sidecar.console_url, "/")


def test_it_says_when_the_sidecar_hangs(sidecar):
    def silence():
        return request(sidecar.console_url, "/api/about").headers["Sidecar-Silent-Ms"]

    assert silence() is None
    sidecar.process.send_signal(signal.SIGSTOP)
    try:
        assert int(eventually(silence)) >= 5000
    finally:
        sidecar.process.send_signal(signal.SIGCONT)
    eventually(lambda: silence() is None)


async def test_routes_that_others_add_are_guarded_too():
    async def extra(_):
        return web.Response(text="mine")

    application = app.console_app([], Options.of(Settings(console_token="sesame")))
    application.router.add_get("/api/hub/extra", extra)
    async with TestClient(TestServer(application)) as client:
        for path in ("/api/hub/extra", "/%61pi/hub/extra", "/api%2Fhub/extra", "/%61pi/about"):
            assert (await client.get(URL(path, encoded=True))).status == 401
        answer = await client.get("/api/hub/extra", headers={"Authorization": "Bearer sesame"})
        assert await answer.text() == "mine"


async def test_it_ends_when_idle_and_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "_IDLE_SECONDS", 1.0)
    before = set(psutil.Process().children())
    async with served(tmp_path) as url:
        for _ in range(2):
            assert (await asyncio.to_thread(request, url, "/api/about")).status == 200
            await asyncio.to_thread(eventually, lambda: set(psutil.Process().children()) <= before)


async def test_a_process_that_cannot_start_leaves_no_visitor_hanging(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "removed"))
    async with served(tmp_path) as url:
        with pytest.raises(ConnectionError):
            await asyncio.to_thread(request, url, "/")
    assert "the console's process failed" in caplog.text


async def test_beyond_loopback_it_does_not_start_without_a_token():
    with pytest.raises(UsageError, match="--console-token"):
        await launcher.start_console(Settings(console=Address("0.0.0.0", 0)))


async def test_a_stuck_query_gets_504_and_a_full_queue_503(monkeypatch):
    release = threading.Event()
    overruns = []
    monkeypatch.setattr(app.Queries, "answer", lambda *_: release.wait())
    monkeypatch.setattr(app, "_DEADLINE_SECONDS", 1.0)
    monkeypatch.setattr(app, "_MAX_WAITING", 1)
    application = app.console_app([object()], Options.of(Settings()), lambda: overruns.append(True))
    try:
        async with TestClient(TestServer(application)) as client:
            answers = await asyncio.gather(client.get("/api/about"), client.get("/api/about"))
    finally:
        release.set()
    assert (sorted(answer.status for answer in answers), overruns) == ([503, 504], [True])


def test_oversized_headers_are_refused(tmp_path):
    with console("--data-dir", tmp_path) as url:
        assert request(url, "/", Cookie="x" * 10_000).status == 200
        assert request(url, "/", Cookie="x" * 70_000).status == 400


def test_a_request_that_never_finishes_its_headers_is_dropped(start_sidecar):
    with Upstream() as upstream:
        sidecar = start_sidecar("--upstream", upstream.server_port, "--header-timeout", "0.5")
        with socket.create_connection(("127.0.0.1", int(sidecar.console_url.rpartition(":")[2])), 30) as visitor:
            visitor.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n")
            assert visitor.recv(1) == b""
