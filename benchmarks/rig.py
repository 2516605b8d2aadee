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
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools/bench"
COMPILED = str(TOOLS / "py314/bin/python")
FIRST_RELEASE = str(TOOLS / "first/bin/python")
CANNED_SERVER = (sys.executable, str(ROOT / "benchmarks/canned.py"))
PATIENCE = 60

# What is measured has the last core to itself; the load, the server and the collector share the others.
ALL_CORES = sorted(os.sched_getaffinity(0))
*_others, MEASURED_CORE = ALL_CORES
LOAD_CORES = _others or [MEASURED_CORE]


class BenchmarkError(Exception):
    """The figures would not be fair or true."""


@dataclass(frozen=True)
class Plan:
    pythons: Mapping[str, str]  # by the name of the build; the targets apply to the first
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
        self.most_resident_mb = 0.0  # with its children, as far as `cpu_seconds` has seen it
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
            for _ in range(5):
                self.most_resident_mb = max(self.most_resident_mb, self.resident_mb())
                time.sleep(0.05)
            if (now := self.cpu_seconds_so_far()) - before < 0.025:
                return now
            before = now

    def cpu_seconds_so_far(self) -> float:
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def own_cpu_seconds(self) -> float:
        """Of its threads, without its children. Ask `cpu_seconds` first, which waits."""
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def resident_mb(self) -> float:
        return self._total(lambda process: process.memory_info().rss) / 1e6

    def peak_mb(self) -> float:
        """Without its children."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def _total(self, figure: Callable[[psutil.Process], float]) -> float:
        """Over all its processes but the stdio server, whose cost is not the proxy's."""
        root = psutil.Process(self.process.pid)
        try:
            children = root.children(recursive=True)
            return sum(figure(process) for process in (root, *children) if not _is_stdio_server(process))
        except psutil.NoSuchProcess:  # a child has just ended, and its time has passed to its parent
            return self._total(figure)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def _is_stdio_server(process: psutil.Process) -> bool:
    return process.status() != psutil.STATUS_ZOMBIE and tuple(process.cmdline()) == CANNED_SERVER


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
