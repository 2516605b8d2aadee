"""`python -m benchmarks [SECTION]...`"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import paths, peers, stalls, stdio
from benchmarks.rig import ROOT, TOOLS, BenchmarkError, Plan, own_server, prepare_machine


def _store(plan: Plan, folder: Path, collector: int) -> None:
    python = next(iter(plan.pythons.values()))
    if subprocess.run([python, "-m", "benchmarks.store", *["--quick"] * plan.quick], cwd=ROOT).returncode:
        raise BenchmarkError("benchmarks.store failed")


_SECTIONS = {"peers": peers.run, "stdio": stdio.run, "paths": paths.run, "stalls": stalls.run, "store": _store}
_PYTHONS = {"3.14": str(TOOLS / "py314/bin/python")}
_PYTHONS.setdefault(f"{sys.version_info.major}.{sys.version_info.minor}", sys.executable)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("sections", nargs=-1, type=click.Choice(list(_SECTIONS)))
@click.option("--quick", is_flag=True, help="One round on one Python, without nginx. With no section: peers.")
@click.option("--rounds", type=click.IntRange(1), help="[default: 5, or 1 with --quick]")
@click.option("--seconds", type=click.IntRange(1, 20), default=2, show_default=True, help="Of full load, each round.")
@click.option("--python", "versions", multiple=True, type=click.Choice(list(_PYTHONS)), help="[default: all]")
@click.option("--match", default="", metavar="TEXT", help="Only the paths whose name holds this text.")
def main(
    sections: tuple[str, ...], quick: bool, rounds: int | None, seconds: int, versions: tuple[str, ...], match: str
) -> None:
    """Print Markdown tables. Exits 1 if a call failed or telemetry was dropped; a missed target is only printed."""
    if not (TOOLS / "py314/.ready").exists():
        raise click.UsageError("the peers are not installed: run `make bench`, or benchmarks/setup.sh")
    pythons = {version: _PYTHONS[version] for version in versions or (["3.14"] if quick else _PYTHONS)}
    plan = Plan(pythons, rounds or (1 if quick else 5), seconds, quick, match.lower())
    machine = f"{_processor()}, {os.cpu_count()} cores, Linux {platform.release()}"
    print(f"{machine}; load {os.getloadavg()[0]:.2f} at the start.", flush=True)
    prepare_machine()
    failed = False
    with tempfile.TemporaryDirectory() as folder, own_server("collector", Path(folder)) as collector:
        for section in sections or (["peers"] if quick else _SECTIONS):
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
