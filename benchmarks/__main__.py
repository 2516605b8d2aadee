"""`python -m benchmarks [SECTION]...`"""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks import paths, stalls, stdio, targets
from benchmarks.rig import ALL_CORES, COMPILED, ROOT, TOOLS, BenchmarkError, Plan, own_server, pinned, prepare_machine


def _program(module: str, *quick_options: str) -> Callable[[Plan, Path, int], None]:
    """A benchmark that is a program of its own. It runs where `mcp_sidecar` is the installed build, not the source."""

    def run(plan: Plan, folder: Path, collector: int) -> None:
        command = [next(iter(plan.pythons.values())), "-m", f"benchmarks.{module}", *quick_options * plan.quick]
        with tempfile.TemporaryDirectory() as elsewhere:
            for package in ("benchmarks", "tests"):
                Path(elsewhere, package).symlink_to(ROOT / package)
            if subprocess.run(pinned(command, ALL_CORES), cwd=elsewhere).returncode:
                raise BenchmarkError(f"benchmarks.{module} failed")

    return run


_SECTIONS = {
    "targets": targets.run,
    "stdio": stdio.run,
    "paths": paths.run,
    "stalls": stalls.run,
    "redaction": _program("redaction", "--calls=200"),
    "store": _program("store", "--quick"),
    "hub": _program("hub", "--calls=20000", "--rounds=1"),
}
_PYTHONS = {
    "Compiled, Python 3.14": COMPILED,
    f"Pure Python {sys.version_info.major}.{sys.version_info.minor}": sys.executable,
}


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("sections", nargs=-1, type=click.Choice(list(_SECTIONS)))
@click.option("--quick", is_flag=True, help="One small round, compiled, without nginx. With no section: targets.")
@click.option("--rounds", type=click.IntRange(1), help="[default: 5, or 1 with --quick]")
@click.option("--seconds", type=click.IntRange(1, 20), default=2, show_default=True, help="Of full load, each round.")
@click.option("--match", default="", metavar="TEXT", help="Only the paths whose name holds this text.")
def main(sections: tuple[str, ...], quick: bool, rounds: int | None, seconds: int, match: str) -> None:
    """Print Markdown tables: with no section, of all but the hub.

    Exits 1 if a call failed or telemetry was dropped; a missed target is only printed.
    """
    if not (TOOLS / "py314/.ready").exists():
        raise click.UsageError("the peers are not installed: run `make bench`, or benchmarks/setup.sh")
    pythons = dict(list(_PYTHONS.items())[:1]) if quick else _PYTHONS
    plan = Plan(pythons, rounds or (1 if quick else 5), seconds, quick, match.lower())
    machine = f"{_processor()}, {os.cpu_count()} cores, Linux {platform.release()}"
    print(f"{machine}; load {os.getloadavg()[0]:.2f} at the start.", flush=True)
    prepare_machine()
    failed = False
    with tempfile.TemporaryDirectory() as folder, own_server("collector", Path(folder)) as collector:
        for section in sections or (["targets"] if quick else [name for name in _SECTIONS if name != "hub"]):
            try:
                _SECTIONS[section](plan, Path(folder), collector)
            except BenchmarkError as error:
                click.echo(f"{section}: FAILED: {error}", err=True)
                failed = True
    sys.exit(failed)


def _processor() -> str:
    described = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    return next(described, platform.machine()).rpartition(": ")[2]


if __name__ == "__main__":
    main()
