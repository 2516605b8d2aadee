"""Stores each record once. A record is known by its instance and `seq`, and the first to arrive stays."""

import logging
from collections.abc import Iterator, Sequence

import msgspec

from mcp_sidecar.hub.batch import Batch, Entry
from mcp_sidecar.hub.evidence.statements import EMPTY_DIGEST, extended
from mcp_sidecar.hub.storage.backend import BATCH_SPAN, BATCHES, Backend
from mcp_sidecar.hub.storage.instances import Instance, decode_ranges, encode_ranges, instances_where, save
from mcp_sidecar.hub.storage.row_size import MAX_ROW_BYTES, row_bytes
from mcp_sidecar.model.clock import DAY
from mcp_sidecar.model.event import SIDECAR_STARTED, SIDECAR_STOPPED, Event
from mcp_sidecar.store import index
from mcp_sidecar.store.packing import Packer, unpack
from mcp_sidecar.store.rows import update
from mcp_sidecar.store.rows.schema import Database, counter, set_counter
from mcp_sidecar.store.seq_set import SeqSet

log = logging.getLogger(__name__)

LAST_BATCH = "hub_batch"  # the counter's name

_BATCH_RECORDS = 256
_BATCH_BYTES = 1 << 20
_SEGMENT_RECORDS = 10_000
_MAX_GAPS = 10_000  # of one instance; their list is rewritten with each batch
_COMPARED_RANGES = 100


class Appender:
    """For one write transaction."""

    def __init__(self, backend: Backend, db: Database, packer: Packer, now: int) -> None:
        self._backend = backend
        self._db = db
        self._packer = packer
        self._now = now
        self._last_batch = counter(db, LAST_BATCH)

    def append(self, batches: Sequence[Batch]) -> None:
        """Counts in each batch what became of its records."""
        new_events = [self._append_batch(batch) for batch in batches]
        set_counter(self._db, LAST_BATCH, self._last_batch)
        if not self._add_rows([event for events in new_events for event in events]):
            for batch, events in zip(batches, new_events, strict=True):
                self._add_rows_or_leave_out(batch.server, events)

    def _append_batch(self, batch: Batch) -> list[Event]:
        events: list[Event] = []
        if batch.sender:
            batch.entries.setdefault(batch.sender, [])
        for name, entries in batch.entries.items():
            (instance,) = instances_where(self._db, "instance = ?", (name,)) or [Instance(name, batch.server)]
            if instance.server != batch.server:
                _refuse(batch, entries, "its instance belongs to another server")
                continue
            if name == batch.sender:
                instance.last_heard = self._now
            new = self._take_new(batch, instance, entries)
            events += self._store(instance, new)
            if instance.seqs != "[]":
                save(self._db, instance)
            batch.stored += len(new)
        return events

    def _take_new(self, batch: Batch, instance: Instance, entries: list[Entry]) -> list[Entry]:
        ranges = decode_ranges(instance.seqs)
        held = SeqSet(ranges)
        new: dict[int, Entry] = {}
        known: list[Entry] = []
        for entry in sorted(entries):
            if held.range_count() > _MAX_GAPS and not any(
                held.holds(near, near) for near in range(entry.seq - 1, entry.seq + 2)
            ):
                batch.refuse(entry.number, f"its instance has {_MAX_GAPS:,} gaps already")
            elif held.add(entry.seq):
                new[entry.seq] = entry
            else:
                known.append(entry)
        instance.seqs = encode_ranges(held)
        first_lines = self._stored_lines(instance.instance, known) | {seq: entry.line for seq, entry in new.items()}
        for entry in known:
            if _is_same(first_lines.get(entry.seq, entry.line), entry.line):
                batch.repeated += 1
            else:
                batch.refuse(entry.number, f"another record {entry.seq} of its instance is stored already")
        return list(new.values())

    def _stored_lines(self, instance: str, entries: list[Entry]) -> dict[int, bytes]:
        """By `seq`. Those that have expired are left out."""
        wanted = SeqSet((entry.seq, entry.seq) for entry in entries)
        query = (
            "SELECT first_seq, lines FROM batches WHERE instance = ? AND last_seq BETWEEN ? AND ? AND first_seq <= ?"
        )
        lines: dict[int, bytes] = {}
        size = 0
        for first, last in wanted.ranges()[:_COMPARED_RANGES]:
            for start, packed in self._db.execute(query, (instance, first, last + _BATCH_RECORDS, last)):
                # The comparison only chooses between "repeated" and "refused", so its work may be cut short.
                if size > 16 * _BATCH_BYTES:
                    return lines
                try:
                    unpacked = unpack(packed)
                except ValueError:
                    continue
                size += sum(map(len, unpacked))
                lines.update(enumerate(unpacked, start))
        return lines

    def _store(self, instance: Instance, entries: list[Entry]) -> list[Event]:
        """Returns the events that the reports are to count."""
        counted: list[Event] = []
        rows = []
        segments: dict[int, _OpenSegment] = {}  # by day
        for run in _consecutive(entries):
            self._last_batch += 1
            lines = [entry.line for entry in run]
            packed = self._packer.pack(lines)
            terms = index.terms_of([entry.event for entry in run])
            times = [entry.time for entry in run]
            day = times[0] // DAY
            if day not in segments:
                segments[day] = _open_segment(self._db, instance, day) or _OpenSegment(self._last_batch)
            size = len(packed) + 2 * len(terms)
            for entry in run:
                if (in_rows := row_bytes(entry)) <= MAX_ROW_BYTES:
                    size += in_rows
                    counted.append(entry.event)
                else:
                    _warn_uncounted(entry.event)
            segments[day].add(self._last_batch, run, size)
            rows.append(
                (
                    *(self._last_batch, segments[day].id, run[0].seq, run[-1].seq, min(times), max(times)),
                    *(instance.instance, self._backend.stored_terms(terms), packed),
                )
            )
            instance.first_time = min(instance.first_time or times[0], *times)
            instance.last_time = max(instance.last_time, *times)
        self._db.insert(BATCHES, rows)
        for segment in segments.values():
            segment.save(self._db, instance)
        names = {entry.event.event for entry in entries}
        instance.has_start |= SIDECAR_STARTED in names
        instance.has_stop |= SIDECAR_STOPPED in names
        return counted

    def _add_rows(self, events: list[Event]) -> bool:
        self._db.execute("SAVEPOINT adding_rows")
        try:
            update.add_events(self._db, events)
        except (ValueError, ArithmeticError, TypeError, LookupError):
            self._db.execute("ROLLBACK TO adding_rows")
            return False
        return True

    def _add_rows_or_leave_out(self, server: str, events: list[Event]) -> None:
        """A record that cannot be counted must not block its sender, nor keep others out of the reports."""
        if self._add_rows(events):
            return
        if len(events) == 1:
            _warn_uncounted(events[0])
            return
        half = len(events) // 2
        self._add_rows_or_leave_out(server, events[:half])
        self._add_rows_or_leave_out(server, events[half:])


class _OpenSegment(msgspec.Struct):
    id: int
    records: int = 0
    first_time: int = 0
    last_time: int = 0
    seqs: str = "[]"
    digest: str = EMPTY_DIGEST
    last_batch: int = 0
    bytes: int = 0

    def add(self, batch: int, run: list[Entry], size: int) -> None:
        times = [entry.time for entry in run]
        self.first_time = min(*times, self.first_time if self.records else times[0])
        self.last_time = max(*times, self.last_time)
        self.records += len(run)
        self.seqs = f"{self.seqs[:-1]}{',' * (self.seqs != '[]')}[{run[0].seq},{run[-1].seq}]]"
        self.digest = extended(self.digest, (entry.line for entry in run))
        self.last_batch = batch
        self.bytes += size

    def save(self, db: Database, instance: Instance) -> None:
        self.seqs = encode_ranges(SeqSet(decode_ranges(self.seqs)))
        names = self.__struct_fields__
        db.execute(
            f"INSERT INTO segments (server, instance, checkpoint, {', '.join(names)})"
            f" VALUES (?, ?, 0{', ?' * len(names)})"
            f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in names[1:])}",
            (instance.server, instance.instance, *msgspec.structs.astuple(self)),
        )


def _open_segment(db: Database, instance: Instance, day: int) -> _OpenSegment | None:
    found = db.execute(
        f"SELECT {', '.join(_OpenSegment.__struct_fields__)} FROM segments"
        " WHERE instance = ? AND checkpoint = 0 AND last_time / ? = ? AND records < ? LIMIT 1",
        (instance.instance, DAY, day, _SEGMENT_RECORDS),
    )
    return _OpenSegment(*found[0]) if found else None


def _consecutive(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Sequences without a gap and within a minute, which are small enough to be a stored batch."""
    run: list[Entry] = []
    size = 0
    for entry in entries:
        is_full = len(run) >= _BATCH_RECORDS or size >= _BATCH_BYTES
        if run and (is_full or entry.seq != run[-1].seq + 1 or entry.time // BATCH_SPAN != run[0].time // BATCH_SPAN):
            yield run
            run = []
            size = 0
        run.append(entry)
        size += len(entry.line)
    if run:
        yield run


def _is_same(line: bytes, other: bytes) -> bool:
    """A log collector may have respelt one of them."""
    return line == other or msgspec.json.decode(line, type=Event) == msgspec.json.decode(other, type=Event)


def _warn_uncounted(event: Event) -> None:
    log.warning("record %s of %s is stored, but no report can count it", event.seq, event.instance)


def _refuse(batch: Batch, entries: list[Entry], reason: str) -> None:
    for entry in entries:
        batch.refuse(entry.number, reason)
