"""The sidecar with default settings and every span exported, and the proof that it dropped nothing."""

import contextlib
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rig import BenchmarkError, Program, collected, environment, free_port

_EVENT, _STARTED, _OTHER = b'{"schema":', b'"event":"tool.started"', b'"event":"request.finished"'
_TERMINAL = (b'"event":"tool.finished"', b'"event":"tool.rejected"')


@dataclass
class Sidecar:
    program: Program
    admin: int
    calls: int = 0  # the load adds each tool call that it saw answered


@contextlib.contextmanager
def running_sidecar(
    python: str,
    collector: int,
    arguments: Sequence[object],
    *,
    command: str = "run",
    logs: bool = False,
    env: Mapping[str, str] | None = None,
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
        start = [python, "-m", "mcp_sidecar", command, "--data-dir", folder / "data", *addresses, *arguments]
        with Program("sidecar", start, folder, port, env=variables | dict(env or {})) as program:
            sidecar = Sidecar(program, admin)
            yield sidecar
        found = _count(program.stdout if port else program.stderr, {_EVENT, _STARTED, *_TERMINAL, _OTHER, evidence})
        events, started = found[_EVENT], found[_STARTED]
        checks = [
            ("calls started", started, sidecar.calls),
            ("calls ended", sum(found[name] for name in _TERMINAL), started),
            (f"events with {evidence.decode()}", found[evidence], sidecar.calls),
            ("events stored", _stored(python, folder / "data"), events),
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
    verify = [python, "-m", "mcp_sidecar", "audit", "verify", "--json", "--data-dir", str(data_dir)]
    done = subprocess.run(verify, env=environment(), capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"the audit store does not verify: {done.stdout[:2000]}{done.stderr}")
    return int(json.loads(done.stdout)["covers"]["records"])
