"""The sidecar with default settings and every span exported, and the proof that it dropped nothing."""

import contextlib
import json
import resource
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.rig import FIRST_RELEASE, BenchmarkError, Program, collected, environment, free_port

_EVENT, _STARTED, _OTHER = b'{"schema":', b'"event":"tool.started"', b'"event":"request.finished"'
_TERMINAL = (b'"event":"tool.finished"', b'"event":"tool.rejected"')


@dataclass
class Sidecar:
    program: Program
    admin: int
    python: str
    data_dir: Path
    calls: int = 0  # the load adds each tool call that it saw answered

    def derive_rows(self) -> float:
        """Does now what the sidecar leaves to a child once enough calls have come. Returns the CPU seconds it took."""
        if self.python == FIRST_RELEASE:  # it has no such child
            return 0
        self.program.cpu_seconds()
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        child = psutil.Popen([self.python, "-P", "-m", "mcp_sidecar.store.rows.local", self.data_dir])
        own_mb = self.program.resident_mb()
        while child.poll() is None:
            both_mb = own_mb + child.memory_info().rss / 1e6
            self.program.most_resident_mb = max(self.program.most_resident_mb, both_mb)
            time.sleep(0.05)
        if child.returncode:
            raise BenchmarkError("the rows were not derived")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def cpu_per_call(program: Program, make_calls: Callable[[], int], sidecar: Sidecar | None) -> tuple[int, float, float]:
    """How many calls were made, and the µs for each: in the program's own process, and with its children."""
    if sidecar:
        sidecar.derive_rows()
    before = program.cpu_seconds()
    own_before = program.own_cpu_seconds()
    calls = make_calls()
    in_all = program.cpu_seconds() - before
    own = program.own_cpu_seconds() - own_before
    if sidecar:
        in_all += sidecar.derive_rows()
    return calls, own / calls * 1e6, in_all / calls * 1e6


def command_of(python: str) -> list[str]:
    """The build that is installed for this Python, and not the source in the current folder."""
    return [python, "-P", "-m", "mcp_sidecar"]


@contextlib.contextmanager
def running_sidecar(
    python: str,
    collector: int,
    arguments: Sequence[object],
    *,
    command: str = "run",
    logs: bool = False,
    env: Mapping[str, str] | None = None,
    data_dir: Path | None = None,
    evidence: bytes = b'"reason":"ok"',
) -> Iterator[Sidecar]:
    """`evidence` must be in the events of every call: it shows that the calls took the path that was meant."""
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector}",
        "OTEL_LOGS_EXPORTER": "otlp" if logs else "none",
    }
    for signal in ("traces", "logs"):
        collected(collector, signal)  # what came earlier must not count
    port, admin = (free_port(), free_port()) if command == "run" else (None, 0)
    addresses = ("--listen", port, "--admin", admin, "--console", free_port()) if port else ()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data_dir = data_dir or folder / "data"
        start = [*command_of(python), command, "--data-dir", data_dir, *addresses, *arguments]
        with Program("sidecar", start, folder, port, env=variables | dict(env or {})) as program:
            sidecar = Sidecar(program, admin, python, data_dir)
            yield sidecar
        found = _count(program.stdout if port else program.stderr, {_EVENT, _STARTED, *_TERMINAL, _OTHER, evidence})
        events, started = found[_EVENT], found[_STARTED]
        checks = [
            ("calls started", started, sidecar.calls),
            ("calls ended", sum(found[name] for name in _TERMINAL), started),
            (f"events with {evidence.decode()}", found[evidence], sidecar.calls),
            ("events stored", _stored(python, data_dir), events),
            ("spans exported", collected(collector, "traces"), started + found[_OTHER]),
            ("log records exported", collected(collector, "logs"), events * logs),
        ]
        if short := [f"{count:,} {what}, not {due:,}" for what, count, due in checks if count < due]:
            raise BenchmarkError(f"the sidecar has {'; '.join(short)}\n{program.stderr.read_text()[-2000:]}")


def _count(log: Path, marks: set[bytes]) -> Counter[bytes]:
    found: Counter[bytes] = Counter()
    with log.open("rb") as lines:
        while text := b"".join(lines.readlines(2**22)):
            found.update({mark: text.count(mark) for mark in marks})
    return found


def _stored(python: str, data_dir: Path) -> int:
    verify = [*command_of(python), "audit", "verify", "--json", "--data-dir", str(data_dir)]
    done = subprocess.run(verify, env=environment(), capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"the audit store does not verify: {done.stdout[:2000]}{done.stderr}")
    return int(json.loads(done.stdout)["covers"]["records"])
