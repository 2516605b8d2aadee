"""`mcp-sidecar audit export`."""

import contextlib
import gzip
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, cast

import click
import msgspec

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.audit_output import Progress, coverage_lines
from mcp_sidecar.cli.audit_sources import hub_behind
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import SOURCE_SETTINGS, local_time, note
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.export import Part, WholeStore, as_csv, as_json_lines, parts_of
from mcp_sidecar.query.logs import LogFile
from mcp_sidecar.query.manifest import Manifest, Shortfall, manifest_path
from mcp_sidecar.query.trail import Trail, merged, once
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.batches import has_expired_records
from mcp_sidecar.store.coverage import Coverage
from mcp_sidecar.store.local import LocalStore
from mcp_sidecar.store.source import Filter, Source


@click.command(short_help="Write events as JSON Lines or CSV.")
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
    help="Defaults to what the file's name says, or jsonl.",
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
    sources, logs = reading.find_sources(settings, origins)
    is_file = output is not None and (output.is_file() or not output.exists())
    manifest_output = _writing(manifest_path(output)) if output and is_file else None
    if len(sources) == 1 and not logs and (hub := hub_behind(sources[0], settings.console_token)):
        from mcp_sidecar.cli.audit_signed import export_from_hub

        manifest = export_from_hub(hub, wanted, form, _compressing(output), manifest_output)
    else:
        manifest = _export(sources, logs, wanted, form, output)
        if manifest_output:
            with manifest_output as file:
                file.write(_as_json(manifest) + b"\n")
    # Without a file, stdout is the export itself.
    click.echo(_as_json(manifest) if as_json else "\n".join(coverage_lines("Exported", manifest)), err=output is None)
    for shortfall in manifest.shortfalls:
        start = f"nothing before {local_time(shortfall.starts_at)}" if shortfall.starts_at else "nothing"
        cause = "older records have expired" if shortfall.expired else "--since is earlier than that"
        note(f"warning: {shortfall.source} holds {start}: {cause}")
    if manifest.damaged:
        raise SystemExit(1)


def _as_json(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest))


def _export(sources: list[Source], logs: list[LogFile], wanted: Filter, form: str, output: Path | None) -> Manifest:
    trail = Trail(sources)
    parts: Iterable[Part]
    is_by_time_alone = wanted == Filter(since=wanted.since, until=wanted.until)
    if len(sources) == 1 and isinstance(sources[0], LocalStore) and not logs and is_by_time_alone:
        parts = WholeStore(Path(sources[0].name), wanted.since, wanted.until)
    else:
        matches = wanted.matcher()
        from_logs = [(record for record in log if matches(record.event)) for log in logs]
        streams = [*from_logs, trail.records(wanted)] if sources else from_logs
        parts = parts_of(once(merged(streams)))
    coverage = _write(parts, form, output)

    damaged = (parts if isinstance(parts, WholeStore) else trail).damaged
    if damaged:
        note("warning: part of the store is damaged and was left out; run `mcp-sidecar audit verify`")
    for log in logs:
        damaged += len(log.damaged)
        if log.damaged:
            note(f"warning: {log.name} has broken events, which were left out; the first is on line {log.damaged[0]}")
    summary = msgspec.structs.asdict(coverage.summary())
    shortfalls = list(_shortfalls(sources, wanted.since))
    return Manifest(**summary, format=form, filter=wanted, damaged=damaged, shortfalls=shortfalls)


def _write(parts: Iterable[Part], form: str, output: Path | None) -> Coverage:
    coverage = Coverage()
    progress = Progress("Exported")

    def counted_lines() -> Iterator[list[bytes]]:
        records = 0
        for lines, stamps in parts:
            coverage.add(stamps)
            records += len(lines)
            progress(records)
            yield lines

    pieces = as_csv(counted_lines()) if form == "csv" else as_json_lines(counted_lines())
    with _compressing(output) as file:
        file.writelines(pieces)
    return coverage


def _shortfalls(sources: Sequence[Source], since: int | None) -> Iterator[Shortfall]:
    for source in sources:
        oldest = source.status().first_time
        if since is not None and oldest is not None and oldest <= since:
            continue
        expired = isinstance(source, LocalStore) and has_expired_records(Path(source.name))
        # A store on this disk from which nothing has expired holds all that was ever recorded there.
        if expired or (since is not None and not isinstance(source, LocalStore)):
            yield Shortfall(source.name, None if oldest is None else moment_of(oldest), expired)


@contextlib.contextmanager
def _compressing(path: Path | None) -> Iterator[BinaryIO]:
    """If its name asks for that."""
    with _writing(path) as file:
        if path and path.suffix == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield file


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
