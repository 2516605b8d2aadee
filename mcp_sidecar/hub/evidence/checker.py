"""Checks an export against the hub's signed statements and manifest. It needs only the public key."""

import codecs
import hashlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import msgspec
from msgspec import Struct

from mcp_sidecar.hub.evidence.signing import PublicKeys, Signed
from mcp_sidecar.hub.evidence.statements import (
    EMPTY_DIGEST,
    Checkpoint,
    InstanceStatus,
    RetentionNote,
    Segment,
    SignedManifest,
    extended,
    spelt_out,
)
from mcp_sidecar.model.clock import FOREVER, moment_of
from mcp_sidecar.store.coverage import Summary
from mcp_sidecar.store.seq_set import SeqSet
from mcp_sidecar.store.source import Filter
from mcp_sidecar.store.stamp import read_stamp
from mcp_sidecar.store.verify import Problem

_MAX_PROBLEMS = 1000


class Evidence(Struct):
    ok: bool
    problem_count: int
    problems: list[Problem]  # the first thousand
    # The rest is set only if the manifest's signature holds.
    signed_by: str | None = None
    signed_at: datetime | None = None
    filter: Filter | None = None
    covers: Summary | None = None
    checkpointed: int = 0  # records whose digest was found in a checkpoint; the others rest on the manifest alone
    expired: int = 0  # records that these statements say retention removed
    instances: list[InstanceStatus] = []  # as the checkpoints last noted them


@dataclass
class _Expected:
    segment: Segment
    checkpoint: int
    records: int = 0
    digest: str = EMPTY_DIGEST


class Checker:
    """It takes the statements up to the export's checkpoint, the file's bytes, later statements, and the manifest."""

    def __init__(self, keys: PublicKeys, where: str, is_csv: bool = False) -> None:
        self._keys = keys
        self._where = where
        self._is_csv = is_csv
        self._problems: list[Problem] = []
        self._problem_count = 0
        self._first: Checkpoint | RetentionNote | None = None
        self._signatures: dict[int, str] = {}  # by the statement's number
        self._last_number = 0
        self._first_statement_kept = 1
        self._expected: dict[int, _Expected] = {}  # by the segment's id
        self._by_seq: dict[str, list[tuple[int, int, int]]] | None = None  # by instance: first, last and segment
        self._removed = SeqSet()  # segment ids
        self._expired = 0
        self._instances: dict[str, InstanceStatus] = {}
        self._unlisted: defaultdict[str, SeqSet] = defaultdict(SeqSet)
        self._sha256 = hashlib.sha256()
        self._line_number = 0

    def add_statement(self, signed: Signed) -> None:
        statement = self._authentic(signed, "a checkpoint or retention note")
        if not isinstance(statement, Checkpoint | RetentionNote):
            return
        if self._first is None:
            self._first = statement
        elif statement.number != self._last_number + 1:
            self._report("removed", f"statement {statement.number} follows statement {self._last_number}")
        elif statement.previous != self._signatures[self._last_number]:
            self._report(
                "altered", f"statement {statement.number} was signed after another statement {self._last_number}"
            )
        self._last_number = statement.number
        self._signatures[statement.number] = signed["signature"]
        if isinstance(statement, RetentionNote):
            self._first_statement_kept = statement.first_statement_kept
            self._expired += sum(removed.records for removed in statement.removed)
            for first, last in statement.segments:
                self._removed.add_range(first, last)
        elif self._by_seq is None:
            self._expected |= {segment.id: _Expected(segment, statement.number) for segment in statement.segments}
            self._instances |= {status.instance: status for status in statement.instances}

    def add_data(self, data: bytes) -> None:
        """Whole lines. For JSON Lines, the line ends and byte order mark that an editor may add make no difference."""
        if self._by_seq is None:
            self._by_seq = self._index()
        if self._is_csv:
            self._sha256.update(data)
            return
        for line in data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n") if data else ():
            self._line_number += 1
            if line := line.strip():
                self._sha256.update(line + b"\n")
                self._add_record(line, self._by_seq)

    def finish(self, signed_manifest: Signed, kept_elsewhere: Iterable[Signed] = ()) -> Evidence:
        """`kept_elsewhere` are copies of statements that were taken from the hub earlier."""
        if fault := self._keys.fault(signed_manifest):
            return Evidence(False, 1, [Problem(fault[0], f"the manifest {fault[1]}", where=self._where)])
        manifest = self._authentic(signed_manifest, "the manifest")
        if not isinstance(manifest, SignedManifest):
            return Evidence(False, 1, [Problem("unreadable", "this is not a manifest that we know", where=self._where)])
        self._check_chain(manifest)
        self._check_copies(manifest, kept_elsewhere)
        checkpointed = 0 if self._is_csv else self._check_records(manifest.filter)
        self._check_gaps(manifest)
        if self._sha256.hexdigest() != manifest.sha256:
            self._report("altered", "the file is not the one that the hub exported: its SHA-256 differs")
        if manifest.damaged:
            self._report("unreadable", f"the hub could not read {manifest.damaged} of its batches or lines")
        return Evidence(
            ok=not self._problem_count,
            problem_count=self._problem_count,
            problems=self._problems,
            signed_by=signed_manifest["signed_by"],
            signed_at=moment_of(manifest.time),
            filter=manifest.filter,
            covers=Summary(manifest.records, manifest.first_time, manifest.last_time, manifest.instances),
            checkpointed=checkpointed,
            expired=self._expired,
            instances=[status for status in self._instances.values() if _overlaps(status, manifest.filter)],
        )

    def _authentic(self, signed: Signed, what: str) -> Checkpoint | RetentionNote | SignedManifest | None:
        if fault := self._keys.fault(signed):
            self._report(fault[0], f"{what} {fault[1]}")
            return None
        try:
            known: Checkpoint | RetentionNote | SignedManifest = msgspec.convert(
                signed, Checkpoint | RetentionNote | SignedManifest
            )
        except msgspec.ValidationError as error:
            self._report("unreadable", f"{what} is from a newer mcp-sidecar: {error}")
            return None
        return known

    def _index(self) -> dict[str, list[tuple[int, int, int]]]:
        by_seq: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for id_, expected in self._expected.items():
            if not self._removed.holds(id_, id_):
                by_seq[expected.segment.instance] += ((first, last, id_) for first, last in expected.segment.seqs)
        return {instance: sorted(ranges) for instance, ranges in by_seq.items()}

    def _add_record(self, line: bytes, by_seq: dict[str, list[tuple[int, int, int]]]) -> None:
        try:
            stamp = read_stamp(line)
        except (ValueError, RecursionError):
            self._report("unreadable", f"line {self._line_number} is not a record")
            return
        ranges = by_seq.get(stamp.instance, [])
        at = bisect_right(ranges, (stamp.seq, FOREVER, FOREVER)) - 1
        if at < 0 or stamp.seq > ranges[at][1]:
            self._unlisted[stamp.instance].add(stamp.seq)
            return
        expected = self._expected[ranges[at][2]]
        expected.records += 1
        expected.digest = extended(expected.digest, [line])

    def _check_chain(self, manifest: SignedManifest) -> None:
        first = self._first
        if first is None or first.number != manifest.first_statement:
            self._report("removed", f"statement {manifest.first_statement}, the manifest's first, is missing")
        elif first.number > self._first_statement_kept and first.time >= (manifest.filter.since or 0):
            self._report("removed", f"the statements before number {first.number} are gone, and no note says why")
        if (
            self._last_number != manifest.last_statement
            or self._signatures.get(self._last_number) != manifest.last_signature
        ):
            self._report(
                "removed", f"the statements do not end with number {manifest.last_statement}, as the manifest says"
            )

    def _check_copies(self, manifest: SignedManifest, copies: Iterable[Signed]) -> None:
        for signed in copies:
            copy = self._authentic(signed, "a statement in --checkpoints")
            if not isinstance(copy, Checkpoint | RetentionNote):
                continue
            if copy.hub != manifest.hub:
                self._report("altered", f"statement {copy.number} in --checkpoints is from another database")
            elif self._signatures.get(copy.number, signed["signature"]) != signed["signature"]:
                self._report("altered", f"the hub has signed two statements {copy.number}: its history was rewritten")
            elif copy.number > manifest.last_statement and copy.time < manifest.time:
                self._report("removed", f"the hub had signed statement {copy.number}, and no longer has it")

    def _check_records(self, wanted: Filter) -> int:
        """Returns how many records a checkpoint confirms."""
        confirmed = 0
        for id_, expected in self._expected.items():
            segment = expected.segment
            which = f"records {spelt_out(segment.seqs)}, which checkpoint {expected.checkpoint} lists,"
            if expected.records == segment.records and expected.digest == segment.digest:
                confirmed += segment.records
            elif expected.records >= segment.records:
                self._report("altered", f"{which} do not match its digest", segment.instance, segment.seqs[0][0])
            elif _is_wholly_wanted(segment, wanted) and not self._removed.holds(id_, id_):
                message = f"{segment.records - expected.records:,} of {which} are missing"
                self._report("removed", message, segment.instance, segment.seqs[0][0])
        for instance, unlisted in self._unlisted.items():
            seqs = unlisted.ranges()
            self._report("inserted", f"no checkpoint lists records {spelt_out(seqs)}", instance, seqs[0][0])
        return confirmed

    def _check_gaps(self, manifest: SignedManifest) -> None:
        """As in a sidecar's own store, a hole between two of the records fails the check."""
        for part in manifest.instances if _takes_whole_instances(manifest.filter) else ():
            status = self._instances.get(part.instance)
            if gaps := [gap for gap in (status.gaps if status else ()) if part.first_seq < gap[0] < part.last_seq]:
                self._report("removed", f"records {spelt_out(gaps)} never reached the hub", part.instance, gaps[0][0])

    def _report(self, kind: str, message: str, instance: str | None = None, seq: int | None = None) -> None:
        self._problem_count += 1
        if len(self._problems) < _MAX_PROBLEMS:
            self._problems.append(Problem(kind, message, instance, seq, where=self._where))


def _takes_whole_instances(wanted: Filter) -> bool:
    return wanted == Filter(server=wanted.server, instance=wanted.instance, since=wanted.since, until=wanted.until)


def _is_named(part: Segment | InstanceStatus, wanted: Filter) -> bool:
    return part.server in (wanted.server or [part.server]) and part.instance in (wanted.instance or [part.instance])


def _period(wanted: Filter) -> tuple[int, int]:
    return wanted.since or 0, FOREVER if wanted.until is None else wanted.until


def _is_wholly_wanted(segment: Segment, wanted: Filter) -> bool:
    since, until = _period(wanted)
    is_in_period = since <= segment.first_time and segment.last_time <= until
    return is_in_period and _takes_whole_instances(wanted) and _is_named(segment, wanted)


def _overlaps(status: InstanceStatus, wanted: Filter) -> bool:
    since, until = _period(wanted)
    return (
        _is_named(status, wanted)
        and status.first_time <= until
        and since <= max(status.last_time, status.last_heard or 0)
    )
