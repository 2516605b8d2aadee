"""Every speed target in one run: beside Envoy, mcp-proxy and the first release."""

import subprocess
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import load, paths, peers, proxies, stdio
from benchmarks.messages import call, post
from benchmarks.rig import ALL_CORES, FIRST_RELEASE, BenchmarkError, Plan, Program, environment, own_server, pinned
from benchmarks.sidecar import command_of, running_sidecar
from benchmarks.tables import against, print_table, progress, spread

_LARGE_REPLY = 1_000_000
_STORED_CALLS = 250_000

Samples = dict[str, list[float]]  # by proxy


def run(plan: Plan, folder: Path, collector: int) -> None:
    ours, python = next(iter(plan.pythons.items()))
    pythons = {ours: python, peers.FIRST: FIRST_RELEASE}
    plain = peers.measure(plan, folder, collector)
    large = _large_reply(plan, folder, collector, pythons)
    memory = paths.memory_after_rare_calls(plan, folder, collector, python)
    bridge = stdio.bridge_and_peer(plan, folder, collector, python)
    audit = _audit(plan, folder, collector, pythons)

    own, envoy, first = plain[ours], plain["Envoy"], plain[peers.FIRST]
    rows = [
        ("CPU µs a call, the proxy's process", own["cpu"], peers.FIRST, first["cpu"], 0.67, None),
        ("CPU µs a call, the proxy's process", own["cpu"], "Envoy", envoy["cpu"], 0.8, 0.5),
        ("CPU µs a call, with its children", own["all_cpu"], peers.FIRST, first["all_cpu"], 0.67, None),
        ("CPU µs a call, with its children", own["all_cpu"], "Envoy", envoy["all_cpu"], 0.8, 0.5),
        ("Median µs added", own["median"], "Envoy", envoy["median"], 0.6, 0.5),
        ("p99 µs added", own["p99"], "Envoy", envoy["p99"], 1, 0.5),
        ("CPU µs for a 1 MB reply", large[ours], peers.FIRST, large[peers.FIRST], 0.6, None),
        ("CPU µs for a 1 MB reply", large[ours], "Envoy", large["Envoy"], None, 2),
        ("Resident MB", own["memory"], "Envoy", envoy["memory"], 1, 0.75),
        ("Resident MB after a rejection and a verified JWT", memory, "Envoy", envoy["memory"], 1, 0.75),
        ("Resident MB while a child runs", own["all_memory"], "Envoy", envoy["all_memory"], 1, 0.75),
        ("The bridge's CPU µs a call, its process", bridge["own"], "mcp-proxy", bridge["mcp-proxy"], 0.1, 0.05),
        ("The bridge's CPU µs a call, with its children", bridge["all"], "mcp-proxy", bridge["mcp-proxy"], 0.1, 0.05),
        *((name, times[ours], peers.FIRST, times[peers.FIRST], 1 / 3, 0.1) for name, times in audit.items()),
    ]
    print_table(
        f"The targets: {ours}",
        ["Measure", "Ours", "Peer", "The peer's", "Ratio", "Needed", "Goal", "Verdict"],
        (
            [name, spread(our), peer, spread(their), *against(our, their, needed, goal)]
            for name, our, peer, their, needed, goal in rows
        ),
    )


def _large_reply(plan: Plan, folder: Path, collector: int, pythons: dict[str, str]) -> Samples:
    costs: Samples = defaultdict(list)

    def script(number: int) -> list[bytes]:
        return [post(call(number), {"X-Reply": str(_LARGE_REPLY)})]

    def measure(name: str, program: Program) -> int:
        progress(f"a large reply: {name}")
        total = load.flat_out(program.port, script, plan.seconds / 6, connections=2)
        for _ in range(min(plan.rounds, 3)):
            before = program.cpu_seconds()
            calls = load.flat_out(program.port, script, plan.seconds / 2, connections=2)
            costs[name].append((program.cpu_seconds() - before) / calls * 1e6)
            total += calls
        return total

    with own_server("upstream", folder, "{}") as upstream:
        with proxies.envoy(folder, upstream, collector) as envoy:
            measure("Envoy", envoy)
        for name, python in pythons.items():
            with running_sidecar(python, collector, ["--upstream", upstream]) as sidecar:
                sidecar.calls = measure(name, sidecar.program)
    return costs


def _audit(plan: Plan, folder: Path, collector: int, pythons: dict[str, str]) -> dict[str, Samples]:
    """Each version reads a store that it has written itself, from the same calls. The times include start-up."""
    calls = _STORED_CALLS // (10 if plan.quick else 1)
    times: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for position, (name, python) in enumerate(pythons.items()):
        progress(f"the audit trail: {name}")
        data_dir = folder / f"audit-{position}"
        with (
            proxies.canned_nginx(folder) as upstream,
            running_sidecar(python, collector, ["--upstream", upstream.port], data_dir=data_dir) as sidecar,
        ):
            sidecar.calls = load.exactly(sidecar.program.port, lambda n: [post(call(n), {"X-Id": str(n)})], calls)
        for command in ("verify", "export") * min(plan.rounds, 2):
            whole = pinned([*command_of(python), "audit", command, "--data-dir", data_dir], ALL_CORES)
            began = time.perf_counter()
            done = subprocess.run(whole, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            if done.returncode:
                raise BenchmarkError(f"audit {command} failed: {done.stderr.decode()}")
            times[f"`audit {command}`, ms for {2 * calls:,} events"][name].append((time.perf_counter() - began) * 1000)
    return times
