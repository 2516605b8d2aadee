"""Checks records against the key and against each other."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from mcp_sidecar.model.event import Event
from mcp_sidecar.query.logs import LogFile
from mcp_sidecar.store.chain import Chain, follows
from mcp_sidecar.store.coverage import Coverage, Summary
from mcp_sidecar.store.runs import Runs
from mcp_sidecar.store.source import Record

_MAX_PROBLEMS = 1000
_MAX_UNSEALED = 50


class Problem(Struct, omit_defaults=True):
    kind: str  # altered, removed, reordered or unreadable
    message: str
    instance: str | None = None
    seq: int | None = None
    time: datetime | None = None
    where: str | None = None


class Verification(Struct):
    ok: bool
    authentic: int
    repeated: int
    problem_count: int
    problems: list[Problem]  # in the order of the records; the first thousand
    covers: Summary
    unsealed_fields: list[str]  # added to authentic records, by a collector or by anyone else


class Verifier:
    def __init__(self, key: bytes) -> None:
        self._chain, self._coverage = Chain(key), Coverage()
        self._seen: defaultdict[str, Runs] = defaultdict(Runs)
        self._problems: list[tuple[int, Problem]] = []
        # By instance and seq, where each record that follows a jump was read. The jump may be filled by another file.
        self._jumps: dict[tuple[str, int], tuple[int, datetime, str]] = {}
        self._altered: defaultdict[str, Runs] = defaultdict(Runs)
        self._unsealed: set[str] = set()
        self._position = self._authentic = self._repeated = self._problem_count = 0

    def read(self, records: Iterable[Record], origin: LogFile | str) -> None:
        """Order is checked within one file or store; completeness across them all."""
        latest: dict[str, Event] = {}
        for event, line in records:
            self._position += 1
            instance, seq = event.instance, event.seq or 0
            if not self._chain.is_authentic(event, line):
                self._report("altered", f"record {seq} does not match its mac", event, origin)
                self._coverage.add(event)
                self._altered[instance].add(seq)
                continue
            added = origin.unknown_fields() - self._unsealed if isinstance(origin, LogFile) else ()
            # A later version may seal fields that this one does not know.
            if added and len(self._unsealed) < _MAX_UNSEALED and self._chain.is_authentic(event, b""):
                self._unsealed.update(added)
            if not self._seen[instance].add(seq):
                self._repeated += 1  # collectors deliver at least once, and sources may overlap
                continue
            self._authentic += 1
            self._coverage.add(event)
            before = latest.get(instance)
            latest[instance] = event
            before_seq = (before.seq or 0) if before else 0
            if seq < before_seq:
                self._report("reordered", f"record {seq} comes after record {before_seq}", event, origin)
            if not before or seq != before_seq + 1:
                self._jumps[instance, seq] = self._position, event.time, _where(origin)
            elif not follows(event.mac or "", before.mac or ""):
                self._report("altered", f"record {seq} was sealed after another record {before_seq}", event, origin)

    def unreadable(self, message: str, where: str) -> None:
        self._note(self._position, Problem("unreadable", message, where=where))

    def finish(self, excerpt: bool) -> Verification:
        """An `excerpt` was filtered, so it is expected to have gaps."""
        for instance, seen in () if excerpt else self._seen.items():
            for first, last in seen.gaps():
                if self._altered[instance].holds(first, last):
                    continue  # they are there, and reported as altered
                position, time, where = self._jumps[instance, last + 1]
                which = f"record {first} is" if first == last else f"records {first} to {last} are"
                message = f"{which} missing: removed, or dropped before being written"
                self._note(position, Problem("removed", message, instance, first, time, where), beyond_limit=True)
        problems = [problem for _, problem in sorted(self._problems, key=lambda found: found[0])][:_MAX_PROBLEMS]
        count = self._problem_count
        covers, unsealed = self._coverage.summary(), sorted(self._unsealed)[:_MAX_UNSEALED]
        return Verification(not count, self._authentic, self._repeated, count, problems, covers, unsealed)

    def _report(self, kind: str, message: str, event: Event, origin: LogFile | str) -> None:
        self._note(self._position, Problem(kind, message, event.instance, event.seq, event.time, _where(origin)))

    def _note(self, position: int, problem: Problem, beyond_limit: bool = False) -> None:
        self._problem_count += 1
        if beyond_limit or len(self._problems) < _MAX_PROBLEMS:
            self._problems.append((position, problem))


def _where(origin: LogFile | str) -> str:
    return origin if isinstance(origin, str) else f"{origin.name}, line {origin.line_number}"
