"""The audit store, small and large: what storing costs, and how long each question takes.

Made-up events go through the real chain and writer, in full batches; a quiet server needs more disk for a call.
Commands run as processes, and views are asked over HTTP.
"""

import argparse
import compileall
import contextlib
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

import mcp_sidecar
from benchmarks.tables import print_table
from mcp_sidecar.model.entry import Entry
from mcp_sidecar.model.event import Change, Event, Violation
from mcp_sidecar.model.health import Health
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.chain import Chain
from mcp_sidecar.store.key import load_key
from mcp_sidecar.store.sink import StoreSink
from mcp_sidecar.store.writer import Writer

COMMAND = (sys.executable, "-m", "mcp_sidecar")
HOUR, DAY = 3_600_000, 86_400_000
TOOLS = [f"tool_{number}" for number in range(30)]
CLIENTS = [(f"client-{number}", f"1.{number}.0", ("2026-07-28", "2025-11-25")[number % 2]) for number in range(6)]
SUBJECTS = [f"user-{number}" for number in range(500)]
FIRST_RUN = "run-0"
FILES = ("audit.db", "calls.db")
COMMANDS = (
    f"trace {FIRST_RUN}",
    "events",
    "tools",
    "tools tool_0",
    "tools --tenant tenant-3",
    "clients",
    "errors",
    "errors 000000000007",
    "releases",
    "releases --compare v1 v2",
    *(f"top --by {field}" for field in ("tenant", "subject", "client", "tool", "run", "server")),
    "runs",
    # No roll-up has these filters. The first three leave nearly every call.
    "tools --instance history",
    "runs --outcome success",
    "top --by tool --method tools/call",
    "errors --tenant tenant-3",
    "releases --compare v1 v2 --client client-2",
    f"tools --id {FIRST_RUN}",
)

# Runs a command and prints its peak memory in KiB. A fresh, small parent, because a child starts at its parent's peak.
PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // (1024 if sys.platform == 'darwin' else 1))"
)


def calls(count: int, span: timedelta, instance: str) -> Iterator[Event]:
    """Two events a call, evenly over the last `span`. Five calls make a run. Midway, a release changes one tool."""
    rng, start = random.Random(instance), datetime.now(UTC) - span
    for number in range(count):
        if number % 5 == 0:
            (client, version, revision), subject = rng.choice(CLIENTS), rng.choice(SUBJECTS)
        started = Event(
            *(1, "tool.started", start + span * number / count, "bench", instance, "1.0.0"),
            release="v1" if number < count // 2 else "v2",
            trace_id=rng.randbytes(16).hex(),
            span_id=rng.randbytes(8).hex(),
            call_id=rng.randbytes(8).hex(),
            rpc_id=str(number),
            run_id=f"run-{number // 5}",
            method="tools/call",
            tool=TOOLS[min(int(rng.expovariate(0.2)), len(TOOLS) - 1)],
            protocol_version=revision,
            transport="http",
            client=client,
            client_version=version,
            subject=subject,
            tenant=f"tenant-{subject[-1]}",
            scopes=("tools:read",),
            identity="claimed",
            arguments={"query": f"string({rng.randrange(80)})", "limit": "integer"},
        )
        if number == count // 2:
            changes = (Change("limit", "required_added", True),)
            yield Event(
                1, "tool.changed", started.time, "bench", instance, tool=TOOLS[0], changes=changes, breaking=True
            )
        yield started
        took = round(rng.lognormvariate(3, 1), 3)
        ended = replace(
            started,
            time=started.time + timedelta(milliseconds=took),
            duration_ms=took,
            server_ms=took,
            http_status=200,
            request_bytes=rng.randrange(300, 400),
            response_bytes=rng.randrange(200, 5000),
        )
        draw = rng.random()
        if draw < 0.02:
            group = {"error_ref": f"{rng.randrange(40):012x}", "error_summary": "connect ECONNREFUSED <address>"}
            yield replace(ended, event="tool.finished", outcome="tool_error", reason="dependency_failed", **group)
        elif draw < 0.07:
            violations = (Violation("limit", "required"),)
            yield replace(
                ended, event="tool.rejected", outcome="invalid_input", reason="invalid_arguments", violations=violations
            )
        else:
            yield replace(ended, event="tool.finished", outcome="success", reason="ok", decision="allow")


def fill(folder: Path, count: int, span: timedelta) -> float:
    """Returns the µs of CPU that the sidecar's other process took to derive a call's row."""
    settings = Settings(data_dir=folder)
    chain, source = Chain(load_key(settings)), calls(count, span, "history")
    with contextlib.closing(Writer(settings, "bench", "history", load_key(settings))) as writer:
        while some := list(islice(source, 100_000)):
            writer.write(some, [chain.seal(event) for event in some])
    for path in folder.glob("calls.db*"):
        path.unlink()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "mcp_sidecar.store.rows.local", folder], check=True)
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / count * 1e6


def storing_cost(folder: Path, count: int) -> float:
    """The µs of CPU, in all threads, to seal and store one of `count` calls that come about 10,000 a second."""
    settings, health = Settings(data_dir=folder), Health()
    chain, sink = Chain(load_key(settings)), StoreSink(settings, "bench", "live", health, load_key(settings))
    source = calls(count, timedelta(seconds=count / 10_000), "live")
    began, own_began, own = time.process_time(), time.thread_time(), 0.0
    while entries := [Entry(event) for event in islice(source, 64)]:
        before = time.thread_time()
        for entry in entries:
            entry.line = chain.seal(entry.event)
        sink.accept(entries)
        own += time.thread_time() - before
        time.sleep(0.002)
    sink.close(60)
    if health.dropped["store"]:
        raise SystemExit(f"the store dropped {health.dropped['store']} events")
    other_threads = (time.process_time() - began) - (time.thread_time() - own_began)
    return (own + other_threads) / count * 1e6


def median_ms(action: Callable[[], object], repeats: int) -> str:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return f"{statistics.median(times) * 1000:,.0f} ms"


@contextlib.contextmanager
def console(folder: Path) -> Iterator[str]:
    command = [*COMMAND, "console", "--data-dir", str(folder), "--console", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def measure(folder: Path, count: int, span: timedelta, repeats: int) -> dict[str, str]:
    def run(*arguments: str) -> None:
        done = subprocess.run([*COMMAND, *arguments, "--data-dir", str(folder)], capture_output=True, text=True)
        if done.returncode or not done.stdout:
            raise SystemExit(f"{' '.join(arguments)} failed: {done.stderr}")

    def get(url: str) -> None:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            response.read()

    deriving = fill(folder, count, span)
    figures = {f"Disk for a call, in `{name}`": f"{(folder / name).stat().st_size / count:,.0f} B" for name in FILES}
    figures["CPU to derive a call's row, with start-up"] = f"{deriving:.1f} µs"
    for command in COMMANDS:
        figures[f"`{command}`"] = median_ms(lambda command=command: run(*command.split()), repeats)
    if span <= timedelta(hours=1):  # these read every record, whatever its time
        figures["`audit verify`"] = median_ms(lambda: run("audit", "verify"), 1)
        began = time.perf_counter()
        export = [sys.executable, "-c", PEAK_MEMORY, *COMMAND, "audit", "export", "--data-dir", str(folder)]
        peak = int(subprocess.run(export, check=True, capture_output=True).stdout)
        figures["`audit export`"] = f"{(time.perf_counter() - began) * 1000:,.0f} ms"
        figures["`audit export`, peak memory"] = f"{peak / 1024:.0f} MiB"
    views = {
        "overview, 1 hour": f"overview?span={HOUR}",
        "overview, 30 days": f"overview?span={30 * DAY}",
        "overview of one tenant, 30 days": f"overview?span={30 * DAY}&tenant=tenant-3",
        "usage, 30 days": f"usage?span={30 * DAY}",
        "runs, 30 days": f"runs?span={30 * DAY}",
        "the calls of the oldest run": f"calls?span={30 * DAY}&id={FIRST_RUN}",
        "calls": "calls",
        "calls of one subject and outcome": "calls?subject=user-7&outcome=invalid_input",
        "the oldest run": f"trace?id={FIRST_RUN}",
        "tools, 30 days": f"tools?span={30 * DAY}",
        "clients, 30 days": f"clients?span={30 * DAY}",
    }
    with console(folder) as url:
        figures["Console: first query"] = median_ms(lambda: get(f"{url}/api/about"), 1)
        for view, query in views.items():
            figures[f"Console: {view}"] = median_ms(lambda query=query: get(f"{url}/api/{query}"), repeats)
    figures["CPU to seal and store a further call"] = f"{storing_cost(folder, 6000 * repeats):.1f} µs"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    quick = parser.parse_args().quick
    compileall.compile_dir(Path(mcp_sidecar.__file__).parent, quiet=1)  # as pip does, but not for an editable install
    # A busy hour is the hard case for the roll-ups of narrow slots, and a long span for those of days.
    cases = [(1000, "1 hour"), (1_000_000, "1 hour"), (1_000_000, "28 days")]
    spans = {"1 hour": timedelta(hours=1), "28 days": timedelta(days=28)}
    cases = cases[:1] if quick else cases
    columns = []
    for count, span in cases:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder), count, spans[span], repeats=1 if quick else 5))
    header = ["", *(f"{count:,} calls in {span}" for count, span in cases)]
    print_table(
        "The audit store", header, [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    )


if __name__ == "__main__":
    main()
