"""The first step of verifying: each record against the keys. It needs no other batch, so it can run on every core."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice

from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import SCHEMA_VERSION
from mcp_sidecar.net.budget import container_limit
from mcp_sidecar.store.batch_seal import BatchSeal
from mcp_sidecar.store.batches import Batch, StoredBatch
from mcp_sidecar.store.chain import Keyring, encode, follows
from mcp_sidecar.store.sealed_form import SEALED_START, added_fields, read_event
from mcp_sidecar.store.stamp import Stamp, read_stamp

_BYTES_A_JOB = 2 << 20
_JOBS_WORTH_PROCESSES = 16
_MOST_PROCESSES = 8
_CONTAINER_BYTES_A_PROCESS = 256 << 20


@dataclass(slots=True)
class Segment:
    """Authentic records of one instance, each of which follows the one before."""

    first: Stamp
    last: Stamp
    earliest: datetime
    latest: datetime
    where: str
    added_fields: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Mismatch:
    """A record that none of the keys has sealed."""

    stamp: Stamp
    where: str


@dataclass(slots=True)
class Fault:
    kind: str
    message: str
    where: str
    stamp: Stamp | None = None


Finding = Segment | Mismatch | Fault


def authenticate(batches: Iterable[Batch], keys: Sequence[bytes], parallel: bool = False) -> Iterator[Finding]:
    """What the batches hold, in their order."""
    jobs = _jobs(batches)
    first_jobs = list(islice(jobs, _JOBS_WORTH_PROCESSES if parallel else 0))
    processes = _affordable_processes()
    if len(first_jobs) < _JOBS_WORTH_PROCESSES or processes < 2:
        for job in chain(first_jobs, jobs):
            yield from _check(job, keys)
    else:
        yield from _check_in_processes(chain(first_jobs, jobs), keys, processes)


def _affordable_processes() -> int:
    """Run inside a sidecar's own small container, a pool could get the sidecar killed for lack of memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = container_limit()
    return min(cores, _MOST_PROCESSES, limit // _CONTAINER_BYTES_A_PROCESS if limit else cores)


def _jobs(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    job: list[Batch] = []
    size = 0
    for batch in batches:
        job.append(batch)
        size += batch.size
        if size >= _BYTES_A_JOB:
            yield job
            job = []
            size = 0
    yield job


def _check_in_processes(jobs: Iterable[list[Batch]], keys: Sequence[bytes], processes: int) -> Iterator[Finding]:
    from concurrent.futures import Future, ProcessPoolExecutor

    # `Executor.map` would read the whole source into memory first.
    running: deque[Future[list[Finding]]] = deque()
    with ProcessPoolExecutor(processes) as pool:
        for job in jobs:
            running.append(pool.submit(_check, job, keys))
            if len(running) > 2 * processes:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()


def _check(batches: list[Batch], keys: Sequence[bytes]) -> list[Finding]:
    keyring = Keyring(keys)
    batch_seal = BatchSeal(keys)
    return [finding for batch in batches for finding in _BatchCheck(batch, keyring).run(batch_seal)]


class _BatchCheck:
    def __init__(self, batch: Batch, keyring: Keyring) -> None:
        self._batch = batch
        self._keyring = keyring
        self._findings: list[Finding] = []
        self._segments: dict[str, Segment] = {}  # the latest of each instance

    def run(self, batch_seal: BatchSeal) -> list[Finding]:
        batch = self._batch
        try:
            lines = batch.lines()
        except ValueError:
            return [Fault("unreadable", "a stored batch is damaged", batch.where(0))]
        if isinstance(batch, StoredBatch) and (times := batch_seal.times_of(batch.data)):
            self._findings.append(Segment(read_stamp(lines[0]), read_stamp(lines[-1]), *times, batch.where(0)))
        else:
            self._add_each(lines)
        if isinstance(batch, StoredBatch):
            self._check_times(batch)
        return self._findings

    def _add_each(self, lines: list[bytes]) -> None:
        has_sealed = self._keyring.has_sealed
        for index, line in enumerate(lines):
            if line.startswith(SEALED_START) and has_sealed(line):
                self._add_authentic(line, index)
                continue
            texts, problem = self._batch.events_in(line)
            for text in texts:
                if has_sealed(text):
                    self._add_authentic(text, index)
                else:
                    self._add_rewritten(text, index)
            if problem:
                self._findings.append(Fault(*problem, self._batch.where(index)))

    def _add_authentic(self, line: bytes, index: int) -> Segment:
        stamp = read_stamp(line)
        segment = self._segments.get(stamp.instance)
        if segment is None or stamp.seq != segment.last.seq + 1 or not follows(stamp.mac, segment.last.mac):
            self._refuse_newer(stamp)
            segment = Segment(stamp, stamp, stamp.time, stamp.time, self._batch.where(index))
            self._segments[stamp.instance] = segment
            self._findings.append(segment)
        segment.last = stamp
        if stamp.time > segment.latest:
            segment.latest = stamp.time
        elif stamp.time < segment.earliest:
            segment.earliest = stamp.time
        return segment

    def _add_rewritten(self, text: bytes, index: int) -> None:
        where = self._batch.where(index)
        if (event := read_event(text)) is None:
            self._findings.append(Fault("unreadable", "an event is cut short or broken", where))
            return
        line = encode(event)
        if not self._keyring.has_sealed(line):
            stamp = read_stamp(line)
            self._refuse_newer(stamp)
            self._findings.append(Mismatch(stamp, where))
            return
        try:
            added = added_fields(text, line)
        except (ValueError, RecursionError) as error:
            self._findings.append(Fault("altered", f"record {event.seq} {error}", where, read_stamp(line)))
        else:
            self._add_authentic(line, index).added_fields.update(added)

    def _check_times(self, batch: StoredBatch) -> None:
        segments = [finding for finding in self._findings if isinstance(finding, Segment)]
        for segment in segments:
            if milliseconds(segment.earliest) < batch.first_time or milliseconds(segment.latest) > batch.last_time:
                message = "a batch is filed under other times than its records have, so --since or --until can miss it"
                self._findings.append(Fault("altered", message, segment.where, segment.first))
                return

    def _refuse_newer(self, stamp: Stamp) -> None:
        if stamp.schema > SCHEMA_VERSION:
            raise UsageError(f"{self._batch.source} has events from a newer mcp-sidecar: upgrade to read them")
