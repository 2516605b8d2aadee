"""The hub: how fast it takes events, how fast it answers, its memory, and what shipping costs a sidecar.

Made-up calls of twelve instances, ten million in 30 days, are sealed and compressed a slice at a time, and then sent by
twelve senders at once. Only the sending is timed. The hub and a PostgreSQL of its own share this machine's cores.
"""

import argparse
import contextlib
import functools
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import islice
from pathlib import Path

import psutil

from benchmarks import load
from benchmarks.messages import call, post
from benchmarks.rig import LOAD_CORES, BenchmarkError, fetch, own_server, prepare_machine
from benchmarks.sidecar import running_sidecar
from benchmarks.store import DAY, HOUR, calls, median_ms
from benchmarks.tables import number, print_table, progress, spread
from mcp_sidecar.export.shipping.client import zstd
from mcp_sidecar.store.chain import Chain
from tests.hub.postgres import Postgres
from tests.hub_quick.running import Hub

INSTANCES = 12
BETWEEN_CALLS = timedelta(days=30) * INSTANCES / 10_000_000  # of one instance
EVENTS_A_BATCH = 834  # a second's worth, when the fleet sends 10,000
BATCHES_A_SLICE = 10
# What a small managed instance has. The default of 128 MB does not hold the week's index.
POSTGRES_SETTINGS = ("shared_buffers=1GB", "max_wal_size=4GB")


class Sender:
    def __init__(self, position: int, count: int) -> None:
        self.server = f"server-{position % 4}"
        self.trace_ids: list[str] = []
        self._instance = f"pod-{position}"
        self._chain = Chain(bytes(32))
        self._events = calls(count, count * BETWEEN_CALLS, self._instance)

    def prepare(self) -> list[bytes]:
        bodies = []
        while len(bodies) < BATCHES_A_SLICE and (events := list(islice(self._events, EVENTS_A_BATCH))):
            for event in events:
                event.server = self.server
                event.run_id = event.run_id and f"{self._instance}-{event.run_id}"
            self.trace_ids.append(next(event.trace_id for event in events if event.trace_id))
            bodies.append(zstd.compress(b"\n".join(map(self._chain.seal, events)), 1))
        return bodies

    def send(self, hub: Hub, bodies: list[bytes]) -> int:
        stored = 0
        for body in bodies:
            status, receipt = hub.post(body, self.server, {"Content-Encoding": "zstd"}, instance=self._instance)
            if status != 200 or receipt["refused"] or receipt["repeated"]:
                raise BenchmarkError(f"the hub answered {status}: {receipt}\n{''.join(hub.stderr[-5:])}")
            stored += receipt["stored"]
        return stored


def cpu_seconds(root: psutil.Process) -> float:
    seconds = 0.0
    for process in (root, *root.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def fill(hub: Hub, postgres: Postgres, senders: list[Sender]) -> dict[str, str]:
    process = psutil.Process(hub.process.pid)
    database = psutil.Process(postgres.process.pid)
    events = 0
    seconds = 0.0
    rates = []
    memory = []
    with ThreadPoolExecutor(INSTANCES) as threads:
        while any(slices := [sender.prepare() for sender in senders]):
            start = time.perf_counter()
            stored = sum(threads.map(lambda sender, bodies: sender.send(hub, bodies), senders, slices))
            took = time.perf_counter() - start
            events += stored
            seconds += took
            rates.append(stored / took)
            memory.append(process.memory_info().rss / 1e6)
            progress(f"{events:,} events, {rates[-1]:,.0f} a second, {memory[-1]:.0f} MB")
    return {
        "Events stored": f"{events:,}",
        "Events a second": number(events / seconds),
        "Events a second, in the last tenth": number(statistics.mean(rates[-max(1, len(rates) // 10) :])),
        "The hub's CPU µs an event": number(cpu_seconds(process) / events * 1e6),
        "PostgreSQL's CPU µs an event": number(cpu_seconds(database) / events * 1e6),
        "Resident MB after a tenth, half and all": ", ".join(
            number(memory[round((len(memory) - 1) * share)]) for share in (0.1, 0.5, 1)
        ),
    }


def ask(hub: Hub, senders: list[Sender]) -> dict[str, str]:
    ids = [trace_id for sender in senders for trace_id in sender.trace_ids]
    get = functools.partial(fetch, int(hub.console_url.rpartition(":")[2]))
    pick = random.Random(0).choice
    now = int(time.time() * 1000)
    if not json.loads(get(f"/api/trace?id={ids[0]}"))["entries"]:
        raise BenchmarkError("a trace that was sent is not found")
    figures = {"`trace`": median_ms(lambda: get(f"/api/trace?id={pick(ids)}"), 21)}
    for view in ("servers", "overview", "calls", "tools"):
        for name, span in (("an hour", HOUR), ("a day", DAY), ("30 days", 30 * DAY)):
            url = f"/api/{view}?since={now - span}&until={now}"
            figures[f"{view.capitalize()} of {name}"] = median_ms(lambda url=url: get(url), 5)
    return figures


def wait_for_rollups(postgres: Postgres) -> float:
    start = time.perf_counter()
    stale = f"SELECT 1 FROM slots WHERE summarised = 0 AND start + width < {time.time() * 1000:.0f} LIMIT 1"
    while postgres.execute("postgres", stale):
        time.sleep(0.5)
    return time.perf_counter() - start


def shipping_cost(hub: Hub, postgres: Postgres, folder: Path, rounds: int) -> dict[str, str]:
    """Plain calls at full load. Runs with and without `--hub` alternate.

    The child that derives rows is left out. It has the same work either way, but may or may not run in so short a time.
    """
    prepare_machine()
    for root in (psutil.Process(hub.process.pid), psutil.Process(postgres.process.pid)):  # off the sidecar's core
        for thread in (thread for process in (root, *root.children()) for thread in process.threads()):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, LOAD_CORES)
    costs: dict[bool, list[float]] = {False: [], True: []}
    with own_server("collector", folder) as collector, own_server("upstream", folder, "{}") as upstream:
        for ships in (False, True) * rounds:
            flags = ["--upstream", upstream, *(["--hub", hub.url] if ships else [])]
            shipped = hub.metric("mcp_sidecar_hub_records_total", result="stored") or 0
            with running_sidecar(sys.executable, collector, flags) as sidecar:
                program = sidecar.program
                sidecar.calls = load.flat_out(program.port, lambda n: [post(call(n))], 0.5)
                program.cpu_seconds()  # until it is idle
                before = program.own_cpu_seconds()
                made = load.flat_out(program.port, lambda n: [post(call(n))], 3)
                sidecar.calls += made
                time.sleep(1.5)  # the last batch leaves within this time
                program.cpu_seconds()
                costs[ships].append((program.own_cpu_seconds() - before) / made * 1e6)
            if ships and hub.metric("mcp_sidecar_hub_records_total", result="stored") - shipped < 2 * sidecar.calls:
                raise BenchmarkError("the hub did not get every event")
    added = statistics.median(costs[True]) / statistics.median(costs[False]) - 1
    return {
        "A sidecar's CPU µs a call, without `--hub`": spread(costs[False]),
        "A sidecar's CPU µs a call, with `--hub`": spread(costs[True]),
        "Shipping adds": f"{added:.1%}",
    }


@contextlib.contextmanager
def running_hub(folder: Path) -> Iterator[tuple[Hub, Postgres]]:
    with Postgres(*POSTGRES_SETTINGS) as postgres, Hub("--database-url", postgres.url(), data_dir=folder) as hub:
        yield hub, postgres


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000_000, help="each is two events; 0 to skip")
    parser.add_argument("--rounds", type=int, default=5, help="of the cost of shipping; 0 to skip")
    options = parser.parse_args()
    figures: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder, running_hub(Path(folder)) as (hub, postgres):
        if options.calls:
            senders = [Sender(position, options.calls // INSTANCES) for position in range(INSTANCES)]
            figures |= fill(hub, postgres, senders)
            figures["Seconds until the roll-ups had caught up"] = number(wait_for_rollups(postgres))
            ((size,),) = postgres.execute("postgres", "SELECT pg_database_size('postgres')")
            figures["Database bytes a call"] = number(size / options.calls)
            figures |= ask(hub, senders)
        if options.rounds:
            figures |= shipping_cost(hub, postgres, Path(folder), options.rounds)
    title = f"The hub on PostgreSQL, {options.calls:,} calls, {os.cpu_count()} cores"
    print_table(title, ("Figure", "Value"), figures.items())


if __name__ == "__main__":
    main()
