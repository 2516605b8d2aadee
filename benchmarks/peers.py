"""One plain call: direct, and through nginx, Envoy and the sidecar."""

import functools
import json
import math
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import load, proxies
from benchmarks.messages import call, post
from benchmarks.rig import ROOT, TOOLS, BenchmarkError, Plan, Program, collected
from benchmarks.sidecar import running_sidecar
from benchmarks.tables import against, print_table, progress, spread

_RATE = 1000
# By figure: its heading, then the share of Envoy's that is needed, and the goal.
_MEASURES = {
    "cpu": ("CPU µs a call", 1, 0.5),
    "median": ("Median µs added, one connection", 0.6, 0.5),
    "p99": ("p99 µs added at 1,000 calls a second", 1, 0.5),
    "memory": ("Resident MB after load", 1, 0.5),
}

Figures = dict[str, float]


@dataclass
class _Bench:
    plan: Plan
    folder: Path
    collector: int
    upstream: int

    def __post_init__(self) -> None:
        self._requests = [post(call(number), {"X-Id": str(number)}) for number in range(1, 20_001)]
        (self.folder / "requests").write_bytes(b"\0".join(self._requests))

    def direct(self) -> Figures:
        return self._latency(self.upstream)

    def nginx(self) -> Figures:
        with proxies.nginx(self.folder, self.upstream) as program:
            return self._measure(program)

    def envoy(self) -> Figures:
        with proxies.envoy(self.folder, self.upstream, self.collector) as program:
            figures = self._measure(program)
        # Envoy does not send its last batch when it stops.
        if (spans := collected(self.collector, "traces")) < figures["calls"] - proxies.ENVOY_SPAN_BATCH:
            raise BenchmarkError(f"Envoy exported {spans:,} spans for {figures['calls']:,} calls")
        return figures

    def sidecar(self, python: str) -> Figures:
        with running_sidecar(python, self.collector, ["--upstream", self.upstream]) as sidecar:
            figures = self._measure(sidecar.program)
            sidecar.calls = int(figures["calls"])
        return figures

    def _measure(self, program: Program) -> Figures:
        warm_up = load.flat_out(
            program.port, lambda n: [self._requests[n % len(self._requests)]], self.plan.seconds / 6
        )
        before = program.cpu_seconds()
        calls = self._wrk(program.port, 32, self.plan.seconds)["calls"]
        cpu = (program.cpu_seconds() - before) / calls * 1e6
        figures = self._latency(program.port)
        return figures | {"cpu": cpu, "memory": program.resident_mb(), "calls": figures["calls"] + warm_up + calls}

    def _latency(self, port: int) -> Figures:
        alone = self._wrk(port, 1, self.plan.seconds / 3)
        round_trips = load.steady(port, self._requests[: int(_RATE * self.plan.seconds)], _RATE)
        p99 = statistics.quantiles(round_trips, n=100)[-1] * 1e6
        return {"median": alone["median_us"], "p99": p99, "calls": alone["calls"] + len(round_trips)}

    def _wrk(self, port: int, connections: int, seconds: float) -> Figures:
        options = ["-t1", f"-c{connections}", f"-d{math.ceil(seconds)}s", "-s", ROOT / "benchmarks/wrk.lua"]
        command = [TOOLS / "bin/wrk", *options, f"http://127.0.0.1:{port}", "--", self.folder / "requests"]
        summary: Figures = json.loads(subprocess.check_output(list(map(str, command))).splitlines()[-1])
        if summary["failures"] or not summary["calls"]:
            raise BenchmarkError(f"wrk saw {summary['failures']} failures in {summary['calls']} calls")
        return summary


def run(plan: Plan, folder: Path, collector: int) -> None:
    results: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with proxies.canned_nginx(folder) as upstream:
        bench = _Bench(plan, folder, collector, upstream.port)
        sidecars = {f"Sidecar, Python {v}": functools.partial(bench.sidecar, path) for v, path in plan.pythons.items()}
        targets: dict[str, Callable[[], Figures]] = {"nginx": bench.nginx, "Envoy": bench.envoy, **sidecars}
        if plan.quick:
            del targets["nginx"]
        names = list(targets)
        for turn in range(plan.rounds):
            direct = bench.direct()
            for figure in ("median", "p99"):
                results["Direct"][figure].append(direct[figure])
            # Each round starts with another, so that none is always first or last.
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                progress(f"round {turn + 1} of {plan.rounds}: {name}")
                figures = targets[name]()
                for figure in _MEASURES:
                    results[name][figure].append(figures[figure] - direct.get(figure, 0))

    print_table(
        "Beside nginx and Envoy",
        ["Proxy", *(heading for heading, _, _ in _MEASURES.values())],
        ([name, *(spread(results[name][figure]) for figure in _MEASURES)] for name in names),
    )
    median, p99 = (spread(results["Direct"][figure]) for figure in ("median", "p99"))
    print(f"\nDirect, in µs: median {median}; p99 {p99}.")
    print_table(
        "As a share of Envoy's",
        ["Proxy", "Measure", "Ratio", "Needed", "Goal", "Verdict"],
        (
            [name, heading, *against(results[name][figure], results["Envoy"][figure], needed, goal)]
            for name in sidecars
            for figure, (heading, needed, goal) in _MEASURES.items()
        ),
    )
