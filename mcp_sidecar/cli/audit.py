"""`mcp-sidecar audit export` and `audit verify`."""

import contextlib
import gzip
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import click
import msgspec

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import SOURCE_SETTINGS, counted, local_time, note, print_json, with_progress
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.export import write_csv, write_json_lines
from mcp_sidecar.query.logs import LogFile
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.coverage import Coverage, Summary
from mcp_sidecar.store.source import Filter, Record, Source
from mcp_sidecar.store.verify import Verification, Verifier

_LISTED = 10


@click.group()
def audit() -> None:
    """Export the audit trail, or check its integrity."""


@audit.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write here, with FILE.manifest.json beside it.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="Else by the file's name, or jsonl.",
)
@reading.from_option
@json_option
@with_settings(*SOURCE_SETTINGS, *reading.KEY_SETTINGS)
@reading.with_filter
def export(
    settings: Settings, output: Path | None, form: str | None, wanted: Filter, origins: tuple[str, ...], as_json: bool
) -> None:
    """Write events as JSON Lines or CSV, and say what the export covers."""
    output = None if str(output) == "-" else output
    name = output.name.lower().removesuffix(".gz") if output else ""
    if not form and name.endswith((".xlsx", ".xls", ".ods", ".tsv", ".zip")):
        raise UsageError(f"{output} would not be what its name says: end it in .csv or .jsonl, with or without .gz")
    form = form or ("csv" if name.endswith(".csv") else "jsonl")
    if output and any(output.resolve() == Path(origin).resolve() for origin in origins):
        raise UsageError(f"{output} is also a source: export to another file")
    coverage = Coverage()
    with reading.open_trail(settings, origins) as trail, _writing(output) as file:

        def covered() -> Iterator[Record]:
            for record in with_progress(trail.records(wanted), "Exported"):
                coverage.add(record.event)
                yield record

        write = write_csv if form == "csv" else write_json_lines
        if output and output.suffix == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:
                write(covered(), cast(BinaryIO, packed))
        else:
            write(covered(), file)
    summary = coverage.summary()
    manifest = msgspec.structs.asdict(summary) | {"format": form, "filter": wanted, "damaged": trail.damaged}
    manifest_json = msgspec.json.format(msgspec.json.encode(manifest))
    if output and output.is_file():
        with _writing(output.with_name(f"{output.name}.manifest.json")) as file:
            file.write(manifest_json + b"\n")
    # Without a file, stdout is the export itself.
    click.echo(manifest_json if as_json else "\n".join(_coverage("Exported", summary)), err=output is None)
    if trail.damaged:
        raise SystemExit(1)


@contextlib.contextmanager
def _writing(path: Path | None) -> Iterator[BinaryIO]:
    """A file is private, and appears only when it is whole."""
    try:
        if path is None:
            yield sys.stdout.buffer
            sys.stdout.flush()
        elif path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as stream:
                yield stream
        else:
            descriptor, draft = tempfile.mkstemp(dir=path.resolve().parent, prefix=f".{path.name}.")
            try:
                with open(descriptor, "wb") as file:
                    yield file
                os.replace(draft, path.resolve())
            finally:
                Path(draft).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path or 'the export'}: {error.strerror}") from None


@audit.command()
@click.argument("files", metavar="[SOURCE]...", nargs=-1)
@reading.from_option
@click.option("--excerpt", is_flag=True, help="The records were filtered, so do not report missing ones.")
@json_option
@with_settings(*SOURCE_SETTINGS, *reading.KEY_SETTINGS)
def verify(settings: Settings, files: tuple[str, ...], origins: tuple[str, ...], excerpt: bool, as_json: bool) -> None:
    """Name the first record that was altered, removed or reordered. Exits 1 if there is one."""
    sources, logs = reading.find_sources(settings, files + origins)
    key = reading.known_key(settings, sources)
    if key is None:
        raise UsageError(f"there is no key in {settings.state_dir}: pass the sidecar's --key or --key-file")
    oldest = Trail(sources).status().first_time
    result = _verified(key, sources, logs, excerpt)
    if not result.ok and not logs and oldest != Trail(sources).status().first_time:
        result = _verified(key, sources, logs, excerpt)  # retention may have overtaken the reading
    if result.ok and not result.covers.records:
        raise UsageError("there are no records to verify: check --data-dir or --from")
    if as_json:
        print_json(result)
    else:
        click.echo("\n".join(_findings(result)))
    if not result.authentic:
        note("No record matches this key. If it is the wrong one, pass the sidecar's --key or --key-file.")
    if not result.ok:
        raise SystemExit(1)


def _verified(key: bytes, sources: list[Source], logs: list[LogFile], excerpt: bool) -> Verification:
    verifier = Verifier(key)
    for source in sources:
        trail = Trail([source])
        verifier.read(with_progress(trail.records(Filter()), "Checked"), source.name)
        if trail.damaged:
            verifier.unreadable(f"{trail.damaged} batches or lines cannot be read", source.name)
    for log in logs:
        verifier.read(with_progress(log, "Checked"), log)
        for number in log.damaged:
            verifier.unreadable("an event is cut short or broken", f"{log.name}, line {number}")
    return verifier.finish(excerpt)


def _findings(result: Verification) -> Iterator[str]:
    yield from _coverage("Checked", result.covers)
    if late := sum(span.first_seq > 1 for span in result.covers.instances):
        yield f"The first records of {counted(late, 'instance')} are not here: expired, rotated away or removed."
    if result.repeated:
        yield f"Skipped {counted(result.repeated, 'repeated record')}."
    if result.unsealed_fields:
        names = printable(", ".join(result.unsealed_fields))
        yield click.style(f"These fields were added after sealing, and prove nothing: {names}.", fg="yellow")
    for problem in result.problems[:_LISTED]:
        instance = f"instance {problem.instance}, " if problem.instance else ""
        where = ", ".join(filter(None, (local_time(problem.time) if problem.time else None, problem.where)))
        yield printable(f"{problem.kind}: {instance}{problem.message} ({where})")
    if result.ok:
        yield click.style("OK: no record was altered, removed or reordered.", fg="green")
    else:
        yield click.style(f"FAILED: {counted(result.problem_count, 'problem')}.", fg="red")


def _coverage(verb: str, summary: Summary) -> Iterator[str]:
    if not summary.first_time or not summary.last_time:
        yield f"{verb} 0 records."
        return
    yield (
        f"{verb} {counted(summary.records, 'record')} of {counted(len(summary.instances), 'instance')}, "
        f"from {local_time(summary.first_time)} to {local_time(summary.last_time)}."
    )
    for span in summary.instances[-_LISTED:]:
        yield printable(f"  {span.instance} ({span.server}): {span.records:,}, seq {span.first_seq} to {span.last_seq}")
    if len(summary.instances) > _LISTED:
        yield f"  and {len(summary.instances) - _LISTED} earlier ones, which --json lists"
