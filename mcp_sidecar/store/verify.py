"""The second step of verifying: records against each other, for order and completeness."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from mcp_sidecar.store.authenticate import Fault, Mismatch, Segment, authenticate
from mcp_sidecar.store.batches import Batch
from mcp_sidecar.store.chain import follows, key_id
from mcp_sidecar.store.coverage import Coverage, InstanceCoverage, Summary
from mcp_sidecar.store.seq_set import SeqSet
from mcp_sidecar.store.stamp import Stamp

_MAX_PROBLEMS = 1000
_MAX_UNSEALED = 50


class Problem(Struct, omit_defaults=True):
    kind: str  # altered, inserted, removed, reordered, unreadable or no_key
    message: str
    instance: str | None = None
    seq: int | None = None
    time: datetime | None = None
    where: str | None = None
    key_id: str | None = None


class Verification(Struct):
    ok: bool
    authentic: int
    repeated: int
    unchecked: int  # records whose key was not given
    problem_count: int
    problems: list[Problem]  # in the order of the records; the first thousand
    covers: Summary
    unsealed_fields: list[str]  # added to authentic records, by a collector or by anyone else


class Verifier:
    def __init__(
        self, keys: Sequence[bytes], parallel: bool = False, progress: Callable[[int], None] = lambda records: None
    ) -> None:
        """`parallel` allows child processes for a large source. `progress` is told how many records have been read."""
        self._keys = keys
        self._key_ids = set(map(key_id, keys))
        self._parallel = parallel
        self._progress = progress
        self._coverage = Coverage()
        self._authentic: defaultdict[str, SeqSet] = defaultdict(SeqSet)
        self._not_authentic: defaultdict[str, SeqSet] = defaultdict(SeqSet)
        self._problems: list[tuple[int, Problem]] = []
        # By instance and seq, where each record that follows a jump was read. Another source may fill the jump.
        self._jumps: dict[tuple[str, int], tuple[int, datetime, str]] = {}
        # Records that may have another key. That is decided at the end, by the other records of their instance.
        self._undecided: defaultdict[str, list[tuple[int, Mismatch]]] = defaultdict(list)
        self._undecided_counts = Counter[str]()
        self._added_fields: set[str] = set()
        self._position = 0
        self._authentic_count = 0
        self._repeated = 0
        self._problem_count = 0

    def read(self, batches: Iterable[Batch], ordered: bool = True) -> Summary:
        """Check one file or store, and return what it holds. Order counts within it, completeness across all."""
        coverage = Coverage()
        latest: dict[str, Stamp] = {}
        for finding in authenticate(batches, self._keys, self._parallel):
            if isinstance(finding, Segment):
                self._add_segment(finding, latest, ordered)
                coverage.merge(_coverage_of(finding, finding.first.seq, finding.last.seq))
            elif isinstance(finding, Mismatch):
                self._add_mismatch(finding)
                coverage.add([finding.stamp])
            else:
                self._add_fault(finding)
            self._progress(self._position)
        return coverage.summary()

    def report(self, problem: Problem) -> None:
        """Add a problem that the caller has found."""
        self._problem_count += 1
        if len(self._problems) < _MAX_PROBLEMS:
            self._problems.append((self._position, problem))

    def finish(self, excerpt: bool = False) -> Verification:
        """An `excerpt` was filtered, so it is expected to have gaps."""
        late = [] if excerpt else list(self._gaps())
        count = self._problem_count + len(late)
        unchecked = 0
        for instance, mismatches in self._undecided.items():
            records = self._undecided_counts[instance]
            if instance in self._authentic:  # an instance has one key, and we hold it
                late += [(position, _altered(mismatch)) for position, mismatch in mismatches]
                count += records
            else:
                position, first = mismatches[0]
                late.append((position, _no_key(first, records)))
                count += 1
                unchecked += records
        problems = [problem for _, problem in sorted(self._problems + late, key=lambda found: found[0])]
        return Verification(
            ok=not count,
            authentic=self._authentic_count,
            repeated=self._repeated,
            unchecked=unchecked,
            problem_count=count,
            problems=problems[:_MAX_PROBLEMS],
            covers=self._coverage.summary(),
            unsealed_fields=sorted(self._added_fields)[:_MAX_UNSEALED],
        )

    def _add_segment(self, segment: Segment, latest: dict[str, Stamp], ordered: bool) -> None:
        start = segment.first
        length = segment.last.seq - start.seq + 1
        self._position += length
        if len(self._added_fields) < _MAX_UNSEALED:
            self._added_fields |= segment.added_fields
        new_parts = self._authentic[start.instance].add_range(start.seq, segment.last.seq)
        new_count = sum(last - first + 1 for first, last in new_parts)
        self._authentic_count += new_count
        self._repeated += length - new_count  # collectors deliver at least once, and sources may overlap
        for first, last in new_parts:
            self._coverage.merge(_coverage_of(segment, first, last))
        if not new_parts:
            return
        before = latest.get(start.instance)
        latest[start.instance] = segment.last
        first_new = new_parts[0][0]
        if before and ordered and first_new < before.seq:
            message = f"record {first_new} comes after record {before.seq}"
            self.report(Problem("reordered", message, start.instance, first_new, start.time, segment.where))
        if not before or start.seq != before.seq + 1:
            self._jumps.setdefault((start.instance, start.seq), (self._position - length, start.time, segment.where))
        elif not follows(start.mac, before.mac):
            message = f"record {start.seq} was sealed after another record {before.seq}"
            self.report(_problem("altered", message, start, segment.where))

    def _add_mismatch(self, mismatch: Mismatch) -> None:
        stamp = mismatch.stamp
        self._position += 1
        self._coverage.add([stamp])
        self._not_authentic[stamp.instance].add(stamp.seq)
        if not stamp.mac or stamp.key_id in self._key_ids:
            self.report(_altered(mismatch))
            return
        self._undecided_counts[stamp.instance] += 1
        if len(self._undecided[stamp.instance]) < _MAX_PROBLEMS:
            self._undecided[stamp.instance].append((self._position, mismatch))

    def _add_fault(self, fault: Fault) -> None:
        if fault.stamp is None:
            self.report(Problem(fault.kind, fault.message, where=fault.where))
        else:
            self._not_authentic[fault.stamp.instance].add(fault.stamp.seq)
            self.report(_problem(fault.kind, fault.message, fault.stamp, fault.where))

    def _gaps(self) -> Iterable[tuple[int, Problem]]:
        for instance, authentic in self._authentic.items():
            for first, last in authentic.gaps():
                if self._not_authentic[instance].holds(first, last):
                    continue  # they are there, and reported as altered
                position, time, where = self._jumps[instance, last + 1]
                which = f"record {first} is" if first == last else f"records {first} to {last} are"
                message = f"{which} missing: removed, or dropped before being written"
                yield position, Problem("removed", message, instance, first, time, where)


def _coverage_of(segment: Segment, first: int, last: int) -> InstanceCoverage:
    start = segment.first
    return InstanceCoverage(
        start.instance, start.server, last - first + 1, first, last, segment.earliest, segment.latest
    )


def _problem(kind: str, message: str, stamp: Stamp, where: str) -> Problem:
    return Problem(kind, message, stamp.instance, stamp.seq or None, stamp.time, where)


def _altered(mismatch: Mismatch) -> Problem:
    return _problem("altered", f"record {mismatch.stamp.seq} does not match its mac", mismatch.stamp, mismatch.where)


def _no_key(first: Mismatch, records: int) -> Problem:
    which = "its record" if records == 1 else f"its {records:,} records"
    if first.stamp.key_id:
        message = f"{which} cannot be checked without key {first.stamp.key_id}"
    else:
        message = f"no given key matches {which}, in which no key is named: the key is missing, or all were altered"
    problem = _problem("no_key", message, first.stamp, first.where)
    problem.key_id = first.stamp.key_id
    return problem
