"""The two stdio modes: the bridge beside mcp-proxy, and the wrapper."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks import load
from benchmarks.messages import INITIALIZE, INITIALIZED, Message, call, post
from benchmarks.rig import CANNED_SERVER, LOAD_CORES, TOOLS, BenchmarkError, Plan, Program, free_port, pinned
from benchmarks.sidecar import Sidecar, command_of, cpu_per_call, running_sidecar
from benchmarks.tables import against, print_table, progress, spread

_SERVER = pinned(CANNED_SERVER, LOAD_CORES)
_IN_FLIGHT = 32
_STARTS = ("`import mcp`", "Wrapper", "Wrapper with OTLP")


def bridge_and_peer(plan: Plan, folder: Path, collector: int, python: str) -> dict[str, list[float]]:
    """CPU µs a call: mcp-proxy's, and the bridge's in its own process and in all."""
    cpu: defaultdict[str, list[float]] = defaultdict(list)
    for turn in range(min(plan.rounds, 3)):
        progress(f"the bridge, round {turn + 1}")
        port = free_port()
        command = [TOOLS / "peers/bin/mcp-proxy", "--host", "127.0.0.1", "--port", port, "--", *_SERVER]
        with Program("mcp-proxy", command, folder, port) as program:
            cpu["mcp-proxy"].append(_cpu(plan, program, _in_a_session(program), None)[1])
        with running_sidecar(python, collector, ["--", *_SERVER]) as bridge:
            own, in_all = _cpu(plan, bridge.program, _in_a_session(bridge.program), bridge)
        cpu["own"].append(own)
        cpu["all"].append(in_all)
    return cpu


def _cpu(
    plan: Plan, program: Program, make_calls: Callable[[float], int], sidecar: Sidecar | None
) -> tuple[float, float]:
    warm_up = make_calls(plan.seconds / 6)
    calls, own, in_all = cpu_per_call(program, lambda: make_calls(plan.seconds), sidecar)
    if sidecar:
        sidecar.calls = warm_up + calls
    return own, in_all


def run(plan: Plan, folder: Path, collector: int) -> None:
    figures: defaultdict[str, list[tuple[float, ...]]] = defaultdict(list)
    start_up: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for turn in range(min(plan.rounds, 3)):
        progress(f"the wrapper, round {turn + 1}")
        for version, python in plan.pythons.items():
            with running_sidecar(python, collector, ["--", *_SERVER], command="stdio") as wrapper:
                cpu = _cpu(plan, wrapper.program, _over_pipes(wrapper.program), wrapper)
                figures[version].append((*cpu, wrapper.program.resident_mb()))
            for name, milliseconds in _start_ups(python, folder, collector).items():
                start_up[version, name].append(milliseconds)

    print_table(
        "The stdio wrapper",
        ["Build", "CPU µs a call", "With its children", "Resident MB"],
        ([version, *map(spread, zip(*rounds, strict=True))] for version, rounds in figures.items()),
    )
    print_table(
        "Start-up in ms, to the answer to `initialize`",
        ["Build", *_STARTS, "Wrapper as a share of the import", "Needed", "Goal", "Verdict"],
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
    wrapper: list[object] = [*command_of(python), "stdio", "--data-dir", folder / "wrapper", "--", *_SERVER]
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
