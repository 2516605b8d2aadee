"""One plain call: direct, and through nginx, Envoy, the sidecar and its first release."""

import functools
import json
import math
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import load, proxies
from benchmarks.messages import call, post
from benchmarks.rig import FIRST_RELEASE, ROOT, TOOLS, BenchmarkError, Plan, Program, collected
from benchmarks.sidecar import Sidecar, cpu_per_call, running_sidecar
from benchmarks.tables import print_table, progress, spread

_RATE = 1000
_ROUNDS_FOR_REFERENCE = 2
FIRST = "0.1.0"
_HEADINGS = {
    "cpu": "CPU µs a call",
    "all_cpu": "With its children",
    "median": "Median µs added, one connection",
    "p99": "p99 µs added at 1,000 calls a second",
    "memory": "Resident MB after load",
    "all_memory": "Most MB, with its children",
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
            figures = self._measure(sidecar.program, sidecar)
            sidecar.calls = int(figures["calls"])
        return figures

    def _measure(self, program: Program, sidecar: Sidecar | None = None) -> Figures:
        warm_up = load.flat_out(
            program.port, lambda n: [self._requests[n % len(self._requests)]], self.plan.seconds / 6
        )
        calls, cpu, all_cpu = cpu_per_call(
            program, lambda: int(self._wrk(program.port, 32, self.plan.seconds)["calls"]), sidecar
        )
        figures = self._latency(program.port)
        program.cpu_seconds()  # until no child runs
        return figures | {
            "cpu": cpu,
            "all_cpu": all_cpu,
            "memory": program.resident_mb(),
            "all_memory": program.most_resident_mb,
            "calls": figures["calls"] + warm_up + calls,
        }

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


def measure(plan: Plan, folder: Path, collector: int) -> Mapping[str, Mapping[str, list[float]]]:
    """Prints the figures of each round, and returns them by proxy."""
    results: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with proxies.canned_nginx(folder) as upstream:
        bench = _Bench(plan, folder, collector, upstream.port)
        pythons = {FIRST: FIRST_RELEASE, **plan.pythons}
        sidecars = {name: functools.partial(bench.sidecar, python) for name, python in pythons.items()}
        targets: dict[str, Callable[[], Figures]] = {"nginx": bench.nginx, "Envoy": bench.envoy, **sidecars}
        if plan.quick:
            del targets["nginx"]
        names = list(targets)
        in_targets = ("Envoy", FIRST, next(iter(plan.pythons)))
        for turn in range(plan.rounds):
            direct = bench.direct()
            for figure in ("median", "p99"):
                results["Direct"][figure].append(direct[figure])
            # Each round starts with another, so that none is always first or last.
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                if turn >= _ROUNDS_FOR_REFERENCE and name not in in_targets:
                    continue
                progress(f"round {turn + 1} of {plan.rounds}: {name}")
                figures = targets[name]()
                for figure in _HEADINGS:
                    results[name][figure].append(figures[figure] - direct.get(figure, 0))

    print_table(
        "Beside nginx and Envoy",
        ["Proxy", *_HEADINGS.values()],
        ([name, *(spread(results[name][figure]) for figure in _HEADINGS)] for name in names),
    )
    median, p99 = (spread(results["Direct"][figure]) for figure in ("median", "p99"))
    print(f"\nDirect, in µs: median {median}; p99 {p99}.")
    return results
