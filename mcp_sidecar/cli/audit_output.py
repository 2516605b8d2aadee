"""What `audit export` and `audit verify` both print."""

import sys
from collections.abc import Iterator

import click

from mcp_sidecar.cli.reading import counted, local_time
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.store.coverage import Summary
from mcp_sidecar.store.verify import Problem

LISTED = 10


class Progress:
    """Counts on stderr once the work is long: in place on a terminal, else a line now and then."""

    def __init__(self, verb: str) -> None:
        self._verb = verb
        self._every, self._end = (20_000, "\r") if sys.stderr.isatty() else (500_000, "\n")
        self._shown = 0

    def __call__(self, records: int) -> None:
        if records - self._shown >= self._every:
            self._shown = records
            click.echo(f"{self._verb} {records:,} records...{self._end}", err=True, nl=False)


def coverage_lines(verb: str, summary: Summary) -> Iterator[str]:
    if not summary.first_time or not summary.last_time:
        yield f"{verb} 0 records."
        return
    yield (
        f"{verb} {counted(summary.records, 'record')} of {counted(len(summary.instances), 'instance')}, "
        f"from {local_time(summary.first_time)} to {local_time(summary.last_time)}."
    )
    for part in summary.instances[-LISTED:]:
        yield printable(f"  {part.instance} ({part.server}): {part.records:,}, seq {part.first_seq} to {part.last_seq}")
    if len(summary.instances) > LISTED:
        yield f"  and {len(summary.instances) - LISTED} earlier ones, which --json lists"


def problem_line(problem: Problem) -> str:
    instance = f"instance {problem.instance}, " if problem.instance else ""
    where = ", ".join(filter(None, (local_time(problem.time) if problem.time else None, problem.where)))
    return printable(f"{problem.kind}: {instance}{problem.message} ({where})")
