"""The audit store, small and large: what storing costs, and how long each question takes.

Made-up events go through the real chain and sink. Commands run as processes, and views are asked over HTTP.
"""

import argparse
import contextlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.tables import print_table
from msgspec.structs import replace

from mcp_sidecar.audit.chain import Chain
from mcp_sidecar.audit.key import load_key
from mcp_sidecar.calls.report import Report
from mcp_sidecar.events import Change, Event, Violation
from mcp_sidecar.health import Health
from mcp_sidecar.settings import Settings
from mcp_sidecar.sinks.store import StoreSink

COMMAND = (sys.executable, "-m", "mcp_sidecar")
HOUR, DAY = 3_600_000, 86_400_000
TOOLS = [f"tool_{number}" for number in range(30)]
CLIENTS = [(f"client-{number}", f"1.{number}.0", ("2026-07-28", "2025-11-25")[number % 2]) for number in range(6)]
SUBJECTS = [f"user-{number}" for number in range(500)]
FIRST_RUN = "run-0"

# Runs a command and prints its peak memory in KiB. A fresh, small parent, because a child starts at its parent's peak.
PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // (1024 if sys.platform == 'darwin' else 1))"
)


def calls(count: int, span: timedelta) -> Iterator[Event]:
    """Two events a call, evenly over the last `span`. Five calls make a run, and one tool changes midway."""
    rng, start = random.Random(1), datetime.now(UTC) - span
    for number in range(count):
        (client, version, revision), subject = rng.choice(CLIENTS), rng.choice(SUBJECTS)
        started = Event(
            *(1, "tool.started", start + span * number / count, "bench", "bench-1", "1.0.0"),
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
                1, "tool.changed", started.time, "bench", "bench-1", tool=TOOLS[0], changes=changes, breaking=True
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
        if rng.random() < 0.05:
            violations = (Violation("limit", "required"),)
            yield replace(
                ended, event="tool.rejected", outcome="invalid_input", reason="invalid_arguments", violations=violations
            )
        else:
            yield replace(ended, event="tool.finished", outcome="success", reason="ok", decision="allow")


def fill(folder: Path, events: int, span: timedelta) -> float:
    """Returns the µs of CPU that sealing and storing took for each call, in all threads."""
    settings, health = Settings(data_dir=folder), Health()
    chain, sink = Chain(load_key(settings)), StoreSink(settings, "bench", "bench-1", health)
    source, making, began = calls(events // 2, span), 0.0, time.process_time()
    while True:
        before = time.thread_time()
        reports = [Report(event) for _, event in zip(range(64), source, strict=False)]
        making += time.thread_time() - before
        if not reports:
            break
        for report in reports:
            report.line = chain.seal(report.event)
        sink.accept(reports)
        time.sleep(0)  # as a sidecar's loop lets go of the GIL between requests
    sink.close(60)
    if health.dropped["store"]:
        raise SystemExit(f"the store dropped {health.dropped['store']} events")
    return (time.process_time() - began - making) / (events // 2) * 1e6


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


def measure(folder: Path, events: int, span: timedelta, repeats: int) -> dict[str, str]:
    def run(*arguments: str) -> None:
        subprocess.run([*COMMAND, *arguments, "--data-dir", str(folder)], check=True, capture_output=True)

    def get(url: str) -> None:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            response.read()

    figures = {"CPU to seal and store a call": f"{fill(folder, events, span):.1f} µs"}
    figures["Disk for a call"] = f"{(folder / 'audit.db').stat().st_size / (events // 2):,.0f} B"
    for command in (("trace", FIRST_RUN), ("tools",), ("clients",)):
        figures[f"`{command[0]}`, with start-up"] = median_ms(lambda command=command: run(*command), repeats)
    figures["`audit verify`"] = median_ms(lambda: run("audit", "verify"), 1)
    began = time.perf_counter()
    export = [sys.executable, "-c", PEAK_MEMORY, *COMMAND, "audit", "export", "--data-dir", str(folder)]
    peak = int(subprocess.run(export, check=True, capture_output=True).stdout)
    figures["`audit export`"] = f"{(time.perf_counter() - began) * 1000:,.0f} ms"
    figures["`audit export`, peak memory"] = f"{peak / 1024:.0f} MiB"
    views = {
        "overview, 1 hour": f"overview?span={HOUR}",
        "overview, 30 days": f"overview?span={30 * DAY}",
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
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    quick = parser.parse_args().quick
    # A busy hour is the hard case for totals, and a long span for the index and for folding.
    cases = [(1000, "1 hour"), (1_000_000, "1 hour"), (1_000_000, "7 days")]
    spans = {"1 hour": timedelta(hours=1), "7 days": timedelta(days=7)}
    cases = cases[:1] if quick else cases
    columns = []
    for events, span in cases:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder), events, spans[span], repeats=1 if quick else 5))
    header = ["", *(f"{events:,} events in {span}" for events, span in cases)]
    print_table("The audit store", header, [[name, *(column[name] for column in columns)] for name in columns[0]])


if __name__ == "__main__":
    main()
