"""Processes under measurement, and the machine they share."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools/bench"
CANNED_SERVER = (sys.executable, str(ROOT / "benchmarks/canned.py"))
PATIENCE = 60

# What is measured has the last core to itself; the load, the server and the collector share the others.
*_others, MEASURED_CORE = sorted(os.sched_getaffinity(0))
LOAD_CORES = _others or [MEASURED_CORE]


class BenchmarkError(Exception):
    """The figures would not be fair or true."""


@dataclass(frozen=True)
class Plan:
    pythons: Mapping[str, str]  # by version; the targets apply to the first
    rounds: int
    seconds: float  # of one measurement
    quick: bool
    match: str


def prepare_machine() -> None:
    os.sched_setaffinity(0, LOAD_CORES)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def fetch(port: int, path: str) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as response:
        return bytes(response.read())


def pinned(command: Sequence[object], cores: Sequence[int] = (MEASURED_CORE,)) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "MCP_SIDECAR_"))}
    return kept | {"no_proxy": "127.0.0.1"} | dict(extra or {})


class Program:
    """Runs for the length of a `with`. Its output goes to files in `folder`; with no `port`, it speaks over pipes."""

    def __init__(
        self,
        name: str,
        command: Sequence[object],
        folder: Path,
        port: int | None,
        *,
        measured: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.port = name, port or 0
        self.stdout, self.stderr = folder / f"{name}.out", folder / f"{name}.err"
        with self.stdout.open("wb") as stdout, self.stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                pinned(command, [MEASURED_CORE] if measured else LOAD_CORES),
                cwd=ROOT,
                env=environment(env),
                stdin=subprocess.DEVNULL if port else subprocess.PIPE,
                stdout=stdout if port else subprocess.PIPE,
                stderr=stderr,
            )

    def __enter__(self) -> "Program":
        deadline = time.monotonic() + PATIENCE
        while self.port and not self._is_listening():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise BenchmarkError(f"{self.name} did not start: {self.stderr.read_text()[-2000:]}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_: Any) -> None:
        if self.process.stdin:
            self.process.stdin.close()
        else:
            self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def cpu_seconds(self) -> float:
        """User and system time of every thread and process, once the work that was put off is done."""
        before = self.cpu_seconds_so_far()
        while True:
            time.sleep(0.25)
            if (now := self.cpu_seconds_so_far()) - before < 0.025:
                return now
            before = now

    def cpu_seconds_so_far(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._processes())

    def resident_mb(self) -> float:
        return sum(process.memory_info().rss for process in self._processes()) / 1e6

    def peak_mb(self) -> float:
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self._processes())
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 / 1e6

    def _processes(self) -> list[psutil.Process]:
        """All but the stdio server, whose cost is not the proxy's."""
        root = psutil.Process(self.process.pid)
        return [root, *(child for child in root.children(recursive=True) if tuple(child.cmdline()) != CANNED_SERVER)]

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.contextmanager
def own_server(module: str, folder: Path, *arguments: str) -> Iterator[int]:
    """Runs one of this package's servers, and yields its port."""
    port = free_port()
    with Program(
        module, [sys.executable, "-m", f"benchmarks.{module}", port, *arguments], folder, port, measured=False
    ):
        yield port


def collected(collector: int, signal: str) -> int:
    return int(json.loads(fetch(collector, f"/v1/{signal}")))
