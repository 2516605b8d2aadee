"""How long one client's input holds another client's call: `python -m benchmarks.stalls`."""

import contextlib
import http.client
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import msgspec

from benchmarks.messages import call
from benchmarks.rig import PATIENCE, BenchmarkError, Plan, Program, free_port, own_server, prepare_machine
from benchmarks.sidecar import command_of
from benchmarks.stall_inputs import Input, inputs
from benchmarks.tables import number, print_table, progress

TARGET_MS = 100
_LARGEST_MIB = 31.9  # just within --max-body and --max-inspect
_PAUSE_SECONDS = 0.002
_QUIET_CALLS = 100  # observation goes on after the reply, so the probe ends only after this many quick calls
_QUICK_MS = 1.0


def _post(connection: http.client.HTTPConnection, body: bytes, headers: dict[str, str]) -> None:
    connection.request("POST", "/mcp", body, {"Content-Type": "application/json"} | headers)
    response = connection.getresponse()
    response.read()
    if response.status != 200:
        raise BenchmarkError(f"the sidecar answered {response.status}")


def _connect(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


def _longest_call(sidecar: Program, given: Input, reply: Path) -> tuple[float, float]:
    """In ms, the longest that another call took, and the most CPU that the event loop used during one."""
    schedule = Path(f"/proc/{sidecar.process.pid}/schedstat")  # of the main thread; first, its nanoseconds on a CPU
    plain = msgspec.json.encode(call(1))
    reply.write_bytes(given.reply)

    def send() -> None:
        with _connect(sidecar.port) as connection:
            _post(connection, given.request, given.headers | {"X-Reply": str(reply), "X-Reply-Type": given.reply_type})

    longest = most_cpu = 0.0
    quiet_calls = 0
    with _connect(sidecar.port) as probe, ThreadPoolExecutor(given.copies) as senders:
        _post(probe, plain, {})
        sending = [senders.submit(send) for _ in range(given.copies)]
        used = int(schedule.read_text().split()[0])
        while quiet_calls < _QUIET_CALLS:
            time.sleep(_PAUSE_SECONDS)
            began = time.perf_counter()
            _post(probe, plain, {})
            longest = max(longest, (time.perf_counter() - began) * 1000)
            before, used = used, int(schedule.read_text().split()[0])
            cpu = (used - before) / 1e6
            most_cpu = max(most_cpu, cpu)
            is_quiet = cpu < _QUICK_MS and all(each.done() for each in sending)
            quiet_calls += is_quiet
        for each in sending:
            each.result()
    return longest, most_cpu


def measure(python: str, folder: Path, mebibytes: float, match: str) -> None:
    rows = []
    with own_server("stall_server", folder) as upstream:
        for name, make in inputs(int(mebibytes * 2**20)).items():
            if match not in name.lower():
                continue
            progress(name)
            given = make()
            port = free_port()
            flags = ["--upstream", upstream, "--listen", port, "--admin", free_port(), "--console", "off"]
            command = [*command_of(python), "run", "--data-dir", folder / f"stalls-{port}", *flags]
            with Program("sidecar", command, folder, port) as sidecar:
                longest, cpu = _longest_call(sidecar, given, folder / "reply")
                peak = sidecar.peak_mb()
            size = max(len(given.request), len(given.reply)) / 1e6
            verdict = "met" if longest <= TARGET_MS else "MISSED"
            rows.append([name, number(size), number(longest), number(cpu), number(peak), verdict])
    header = ["Input", "MB", "Longest other call, ms", "CPU meanwhile, ms", "Peak MB", f"Within {TARGET_MS} ms"]
    print_table("How long an input holds another call", header, rows)


def run(plan: Plan, folder: Path, collector: int) -> None:
    measure(next(iter(plan.pythons.values())), folder, 4 if plan.quick else _LARGEST_MIB, plan.match)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--size", type=click.FloatRange(0.1, _LARGEST_MIB), default=_LARGEST_MIB, help="The largest, in MiB.")
@click.option("--match", default="", metavar="TEXT", help="Only the inputs whose name holds this text.")
def main(size: float, match: str) -> None:
    prepare_machine()
    with tempfile.TemporaryDirectory() as folder:
        measure(sys.executable, Path(folder), size, match.lower())


if __name__ == "__main__":
    main()
