"""The two stdio modes: the bridge beside mcp-proxy, and the wrapper."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks import load
from benchmarks.messages import INITIALIZE, INITIALIZED, Message, call, post
from benchmarks.rig import CANNED_SERVER, LOAD_CORES, TOOLS, BenchmarkError, Plan, Program, free_port, pinned
from benchmarks.sidecar import running_sidecar
from benchmarks.tables import against, print_table, progress, spread

_SERVER = pinned(CANNED_SERVER, LOAD_CORES)
_IN_FLIGHT = 32
_STARTS = ("`import mcp`", "Wrapper", "Wrapper with OTLP")


def run(plan: Plan, folder: Path, collector: int) -> None:
    cpu: defaultdict[str, list[float]] = defaultdict(list)
    memory: defaultdict[str, list[float]] = defaultdict(list)
    start_up: defaultdict[tuple[str, str], list[float]] = defaultdict(list)

    def measure(name: str, program: Program, make_calls: Callable[[float], int]) -> int:
        warm_up = make_calls(plan.seconds / 6)
        before = program.cpu_seconds()
        calls = make_calls(plan.seconds / 2)
        cpu[name].append((program.cpu_seconds() - before) / calls * 1e6)
        memory[name].append(program.resident_mb())
        return warm_up + calls

    for turn in range(min(plan.rounds, 3)):
        progress(f"stdio, round {turn + 1}")
        port = free_port()
        command = [TOOLS / "peers/bin/mcp-proxy", "--host", "127.0.0.1", "--port", port, "--", *_SERVER]
        with Program("mcp-proxy", command, folder, port) as program:
            measure("mcp-proxy", program, _in_a_session(program))
        for version, python in plan.pythons.items():
            with running_sidecar(python, collector, ["--", *_SERVER]) as bridge:
                bridge.calls = measure(f"Bridge, Python {version}", bridge.program, _in_a_session(bridge.program))
            with running_sidecar(python, collector, ["--", *_SERVER], command="stdio") as wrapper:
                wrapper.calls = measure(f"Wrapper, Python {version}", wrapper.program, _over_pipes(wrapper.program))
            for name, milliseconds in _start_ups(python, folder, collector).items():
                start_up[version, name].append(milliseconds)

    print_table(
        "stdio servers",
        ["Proxy", "CPU µs a call", "Resident MB", "CPU as a share of mcp-proxy's", "Needed", "Goal", "Verdict"],
        (
            [name, spread(cpu[name]), spread(memory[name])]
            + (list(against(cpu[name], cpu["mcp-proxy"], 0.1, 0.05)) if name.startswith("Bridge") else [""] * 4)
            for name in sorted(cpu)
        ),
    )
    print_table(
        "Start-up in ms, to the answer to `initialize`",
        ["Python", *_STARTS, "Wrapper as a share of the import", "Needed", "Goal", "Verdict"],
        (
            [
                version,
                *(spread(start_up[version, name]) for name in _STARTS),
                *against(start_up[version, "Wrapper"], start_up[version, "`import mcp`"], 1, 1),
            ]
            for version in plan.pythons
        ),
    )


def _in_a_session(program: Program) -> Callable[[float], int]:
    session = load.open_session(program.port)
    return lambda seconds: load.flat_out(program.port, lambda n: [post(call(n, client=None), session)], seconds)


def _over_pipes(program: Program) -> Callable[[float], int]:
    _send(program, INITIALIZE)
    _receive(program)
    _send(program, INITIALIZED)

    def make_calls(seconds: float) -> int:
        deadline, calls = time.monotonic() + seconds, 0
        while calls < _IN_FLIGHT or time.monotonic() < deadline:
            if calls >= _IN_FLIGHT:
                _receive(program)
            _send(program, call(next(load.numbers), client=None))
            calls += 1
        for _ in range(_IN_FLIGHT):
            _receive(program)
        return calls

    return make_calls


def _start_ups(python: str, folder: Path, collector: int) -> dict[str, float]:
    """The wrapper's times include the start of its server."""
    wrapper: list[object] = [python, "-m", "mcp_sidecar", "stdio", "--data-dir", folder / "wrapper", "--", *_SERVER]
    exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector}"}
    importing: list[object] = [python, "-c", "import mcp; print(input().replace('params', 'result'), flush=True)"]
    times = {}
    for name, (command, variables) in zip(_STARTS, [(importing, {}), (wrapper, {}), (wrapper, exporting)], strict=True):
        began = time.perf_counter()
        with Program("starting", command, folder, None, env=variables) as program:
            _send(program, INITIALIZE)
            _receive(program)
            times[name] = (time.perf_counter() - began) * 1000
    return times


def _send(program: Program, message: Message) -> None:
    assert program.process.stdin
    program.process.stdin.write(json.dumps(message).encode() + b"\n")
    program.process.stdin.flush()


def _receive(program: Program) -> None:
    assert program.process.stdout
    if b'"result"' not in (line := program.process.stdout.readline()):
        raise BenchmarkError(f"{program.name} answered {line!r}\n{program.stderr.read_text()[-2000:]}")
