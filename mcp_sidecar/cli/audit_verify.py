"""`mcp-sidecar audit verify`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.audit_output import LISTED, Progress, coverage_lines, problem_line
from mcp_sidecar.cli.audit_sources import hub_behind, is_hub_export
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import SOURCE_SETTINGS, counted, note, print_json
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.export import parts_of
from mcp_sidecar.query.logs import STDIN, LogFile
from mcp_sidecar.query.manifest import compare_with_manifest
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.batches import Batch, stored_batches
from mcp_sidecar.store.key import KEY_FILE, derive_key, read_key, supplied_key
from mcp_sidecar.store.local import LocalStore
from mcp_sidecar.store.source import Filter, Source
from mcp_sidecar.store.verify import Problem, Verification, Verifier


@click.command(short_help="Check that no record was altered, inserted, removed or moved.")
@click.argument("files", metavar="[SOURCE]...", nargs=-1)
@reading.from_option
@click.option("--excerpt", is_flag=True, help="The records were filtered, so do not report missing ones.")
@click.option("--key", "key_texts", metavar="KEY", multiple=True, help="A key that sealed records.  [repeatable]")
@click.option(
    "--key-file",
    "key_files",
    metavar="FILE",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Read a key from this file.  [repeatable]",
)
@click.option(
    "--public-key",
    "public_keys",
    metavar="FILE",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Check a hub, or its export, by the hub's signatures. It needs no other key.  [repeatable]",
)
@click.option(
    "--checkpoints",
    metavar="FILE",
    type=click.Path(path_type=Path),
    multiple=True,
    help="With --public-key: the hub's log or an earlier manifest, which must agree.  [repeatable]",
)
@json_option
@with_settings(*SOURCE_SETTINGS, *reading.KEY_SETTINGS, without_flags=reading.KEY_SETTINGS)
def verify(
    settings: Settings,
    files: tuple[str, ...],
    origins: tuple[str, ...],
    excerpt: bool,
    key_texts: tuple[str, ...],
    key_files: tuple[Path, ...],
    public_keys: tuple[Path, ...],
    checkpoints: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Name the records that were altered, inserted, removed or reordered. Exits 1 unless all are proved sound.

    SOURCE is an export, a log, a data folder or a console's URL. Without one, it checks the local store.
    """
    if public_keys:
        if key_texts or key_files:
            raise UsageError("--public-key and the sidecars' keys make two different checks: run one, then the other")
        from mcp_sidecar.cli.audit_signed import verify_signed

        verify_signed(files + origins, public_keys, checkpoints, settings.console_token, as_json)
        return
    if checkpoints:
        raise UsageError("--checkpoints needs --public-key")
    sources, logs = reading.find_sources(settings, files + origins)
    if not all(map(str.strip, key_texts)):
        raise UsageError("--key is empty: give it a value, or leave it out")
    keys = [derive_key(text.strip()) for text in key_texts] + [read_key(path.expanduser()) for path in key_files]
    keys = keys or _default_keys(settings, sources)
    # A hub keeps records in the order in which they reached it.
    unordered = {source.name for source in sources if hub_behind(source, settings.console_token)}
    unordered |= {log.name for log in logs if is_hub_export(log)}
    oldest = Trail(sources).status().first_time
    result = _verified(keys, sources, logs, excerpt, unordered)
    if not result.ok and not logs and oldest != Trail(sources).status().first_time:
        result = _verified(keys, sources, logs, excerpt, unordered)  # retention may have overtaken the reading
    if result.ok and not result.covers.records:
        raise UsageError("there are no records to verify: check --data-dir or --from")
    if as_json:
        print_json(result)
    else:
        click.echo("\n".join(_findings(result, excerpt, not unordered)))
    if result.unchecked and not result.authentic:
        note("No record matches this key. If it is the wrong one, pass the sidecar's --key or --key-file.")
    if not result.ok:
        raise SystemExit(1)


def _default_keys(settings: Settings, sources: Sequence[Source]) -> list[bytes]:
    """Whoever can change a store can change the key beside it, so that one counts only if none is supplied."""
    if key := supplied_key(settings):
        return [key]
    folders = [Path(source.name) for source in sources if isinstance(source, LocalStore)]
    paths = [folder / KEY_FILE for folder in (*folders, settings.state_dir)]
    if keys := [read_key(path) for path in paths if path.exists()]:
        return keys
    raise UsageError(
        f"there is no key in {settings.state_dir}: pass the sidecar's --key or --key-file, or a hub's --public-key"
    )


def _verified(
    keys: Sequence[bytes], sources: Sequence[Source], logs: Sequence[LogFile], excerpt: bool, unordered: set[str]
) -> Verification:
    verifier = Verifier(keys, parallel=True, progress=Progress("Checked"))
    for source in sources:
        if isinstance(source, LocalStore):
            verifier.read(stored_batches(Path(source.name)))
            continue
        trail = Trail([source])
        as_stored = trail.scan(source, Filter(), backward=False, cursor=0)
        batches = (Batch(source.name, b"\n".join(lines)) for lines, _ in parts_of(as_stored))
        verifier.read(batches, ordered=source.name not in unordered)
        if trail.damaged:
            verifier.report(
                Problem("unreadable", f"{trail.damaged} batches or lines cannot be read", where=source.name)
            )
    for log in logs:
        found = verifier.read(log.batches(), ordered=log.name not in unordered)
        if not found.records:
            log.refuse_if_not_a_log()
        if log.path != STDIN:
            for problem in compare_with_manifest(Path(log.path), found):
                verifier.report(problem)
    return verifier.finish(excerpt)


def _findings(result: Verification, excerpt: bool, ordered: bool) -> Iterator[str]:
    yield from coverage_lines("Checked", result.covers)
    if late := sum(part.first_seq > 1 for part in result.covers.instances):
        yield f"The first records of {counted(late, 'instance')} are not here: expired, rotated away or removed."
    if result.repeated:
        yield f"Skipped {counted(result.repeated, 'repeated record')}."
    if result.unsealed_fields:
        names = printable(", ".join(result.unsealed_fields))
        yield click.style(f"These fields were added after sealing, and prove nothing: {names}.", fg="yellow")
    yield from map(problem_line, result.problems[:LISTED])
    yield _verdict(result, excerpt, ordered)


def _verdict(result: Verification, excerpt: bool, ordered: bool) -> str:
    if result.ok:
        proved = f"OK: {counted(result.authentic, 'record')} as sealed{' and in order' * ordered}"
        if excerpt:
            return click.style(f"{proved}. This is an excerpt, so any number may be missing.", fg="green")
        limit = "A cut at either end of an instance, or a whole instance, would not show."
        return click.style(f"{proved}, with none missing between them. {limit}", fg="green")
    if sum(problem.kind == "no_key" for problem in result.problems) == result.problem_count:
        remedy = "Give each key with --key-file."
        return click.style(f"NOT VERIFIED: no key for {counted(result.unchecked, 'record')}. {remedy}", fg="yellow")
    return click.style(f"FAILED: {counted(result.problem_count, 'problem')}.", fg="red")
