"""The parts of `audit export` and `audit verify` that deal with a hub's signatures."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

import click
import msgspec

from mcp_sidecar.cli.audit_output import LISTED, coverage_lines, problem_line
from mcp_sidecar.cli.reading import counted, local_time, print_json
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.hub.evidence.checker import Checker, Evidence
from mcp_sidecar.hub.evidence.files import check_export, manifest_pieces, statements_in
from mcp_sidecar.hub.evidence.signing import PublicKeys, Signed
from mcp_sidecar.hub.evidence.statements import InstanceStatus, spelt_out
from mcp_sidecar.hub.remote import RemoteHub
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.manifest import Manifest
from mcp_sidecar.settings import values
from mcp_sidecar.store.source import Filter


def export_from_hub(
    hub: RemoteHub,
    wanted: Filter,
    form: str,
    output: AbstractContextManager[BinaryIO],
    manifest_output: AbstractContextManager[BinaryIO] | None,
) -> Manifest:
    manifests: list[bytes] = []
    with tempfile.TemporaryFile() as statements:
        with output as file:
            takers: dict[str, Callable[[bytes], object]] = {
                "statement": lambda line: statements.write(line + b"\n"),
                "data": file.write,
                "manifest": manifests.append,
            }
            hub.stream("export", {"where": wanted, "format": form}, lambda kind, content: takers[kind](content))
        if manifest_output:
            statements.seek(0)
            with manifest_output as file:
                file.writelines(manifest_pieces(manifests[0], statements))
    return msgspec.json.decode(manifests[0], type=Manifest)


def verify_signed(
    origins: Sequence[str], key_files: Sequence[Path], copies: Sequence[Path], token: str | None, as_json: bool
) -> None:
    if len(origins) != 1:
        raise UsageError(
            "--public-key checks one thing: name a file that was exported from a hub, or the hub's console"
        )
    keys = PublicKeys(key_files)
    kept_elsewhere = [statement for path in copies for statement in statements_in(path)]
    path = Path(origins[0]).expanduser()
    if path.exists():
        evidence = check_export(path.with_name(path.name.removesuffix(".manifest.json")), keys, kept_elsewhere)
    else:
        evidence = _check_hub(RemoteHub(_url(origins[0]), token), keys, kept_elsewhere)
    if as_json:
        print_json(evidence)
    else:
        click.echo("\n".join(_findings(evidence)))
    if not evidence.ok:
        raise SystemExit(1)


def instance_note(status: InstanceStatus) -> str | None:
    """What a reader should know before relying on this instance's record."""
    notes = []
    if status.state in ("silent", "imported"):
        what = "went silent without stopping" if status.state == "silent" else "was imported without a start or a stop"
        notes.append(f"{what}; its record ends at seq {status.last_seq}, {local_time(moment_of(status.last_time))}")
    if status.missing:
        notes.append(f"lacks seq {spelt_out(status.gaps)}, which never reached the hub")
    return printable(f"{status.instance} ({status.server}) {', and '.join(notes)}.") if notes else None


def _url(origin: str) -> str:
    try:
        if origin.startswith(("http://", "https://")) or origin.rpartition(":")[2].isdecimal():
            return values.http_url(origin)
    except ValueError as error:
        raise UsageError(f"{origin}: {error}") from None
    raise UsageError(f"there is no file {origin}")


def _check_hub(hub: RemoteHub, keys: PublicKeys, kept_elsewhere: list[Signed]) -> Evidence:
    checker = Checker(keys, hub.url)
    manifest: Signed = {}

    def take(kind: str, content: bytes) -> None:
        if kind == "data":
            checker.add_data(content)
            return
        try:
            signed = msgspec.json.decode(content, type=Signed)
        except ValueError:
            signed = {}
        if kind == "manifest":
            manifest.update(signed)
        else:
            checker.add_statement(signed)

    hub.stream("export", {}, take)
    return checker.finish(manifest, kept_elsewhere)


def _conditions(wanted: Filter) -> Iterator[str]:
    for name, value in msgspec.to_builtins(wanted).items():
        if name not in ("since", "until"):
            yield f"{name} {' or '.join(map(repr, value))}"
            continue
        try:
            yield f"{name} {local_time(moment_of(value))}"
        except (OverflowError, ValueError):  # the API takes times that no calendar has
            yield f"{name} {value} ms after 1970"


def _findings(evidence: Evidence) -> Iterator[str]:
    if evidence.covers and evidence.signed_at:
        yield f"The hub signed this at {local_time(evidence.signed_at)}, with key {evidence.signed_by}."
        if evidence.filter is not None and evidence.filter != Filter():
            yield printable(f"It is filtered by: {'; '.join(_conditions(evidence.filter))}.")
        yield from coverage_lines("It lists", evidence.covers)
    notes = list(filter(None, map(instance_note, evidence.instances)))
    yield from notes[:LISTED]
    if len(notes) > LISTED:
        yield f"So do {len(notes) - LISTED} more instances, which --json lists."
    if evidence.expired:
        yield f"Signed notes say that retention removed {counted(evidence.expired, 'record')}."
    yield from map(problem_line, evidence.problems[:LISTED])
    if not evidence.ok or not evidence.covers:
        yield click.style(f"FAILED: {counted(evidence.problem_count, 'problem')}.", fg="red")
        return
    proved = f"OK: {counted(evidence.covers.records, 'record')} as the hub exported them"
    if evidence.checkpointed == evidence.covers.records:
        yield click.style(f"{proved}, and as its checkpoints list them.", fg="green")
    else:
        rest = evidence.covers.records - evidence.checkpointed
        limit = (
            f"For {rest:,} of them only the manifest says so, as the filter or format keeps checkpoints from applying."
        )
        yield click.style(f"{proved}. {limit}", fg="green")
