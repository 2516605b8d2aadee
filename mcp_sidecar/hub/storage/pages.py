"""Pages of records. A sidecar's backlog and an import come late, so the order of arrival is not that of time."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from mcp_sidecar.hub.storage.backend import BATCH_SPAN, Backend
from mcp_sidecar.model.clock import FOREVER, milliseconds
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store import index
from mcp_sidecar.store.batch_reader import BatchReader
from mcp_sidecar.store.rows.schema import Database, placeholders
from mcp_sidecar.store.source import Filter, Page, Record

# A page ends at whichever comes first.
_PAGE_BATCHES = 200
_PAGE_BYTES = 1_000_000
# A page in order of time cannot end within one millisecond.
_MAX_PAGE_BYTES = 64_000_000
_BATCHES_A_QUERY = 20


class Pages:
    """Of the batches up to `newest`. A cursor is a batch's id, or if it is negative, the time at which to go on."""

    def __init__(self, backend: Backend, db: Database, wanted: Filter, newest: int) -> None:
        self._backend = backend
        self._db = db
        self._wanted = wanted
        self._newest = newest
        self._terms = [index.terms_of_values(values).split() for values in wanted.wanted()]
        self._since = max(0, wanted.since or 0)
        self._until = FOREVER if wanted.until is None else wanted.until

    def by_arrival(self, after: int) -> Page:
        batches = self._find(f"id > {after:d}", "id", _PAGE_BATCHES)
        page = Page([], after, more=True, newest=self._newest)
        size = 0
        for batch, records in self._read(batches, page):
            page.cursor = batch
            page.records += records
            size += _size(records)
            if size >= _PAGE_BYTES:
                return page
        if len(batches) < _PAGE_BATCHES:
            page.cursor = self._newest
            page.more = False
        return page

    def by_time(self, cursor: int | None, backward: bool) -> Page:
        """Reads batches in the order of their near edges, and gives the records before that of the first unread one."""
        if cursor is not None and backward:
            self._until = min(self._until, -cursor - 1)
        elif cursor is not None:
            self._since = max(self._since, -cursor - 1)
        batches, edges, overlapping = self._nearest(backward)
        page = Page([], 0 if backward else self._newest, more=False, newest=self._newest)
        size = 0
        for count, (_, records) in enumerate(self._read(batches, page), start=1):
            page.records += records
            size += _size(records)
            if size > _MAX_PAGE_BYTES:
                raise UsageError("too many events have the same time to put them in order: narrow the filter")
            # The overlapping batches were read for the last page too, so go at least as far again.
            is_enough = size >= _PAGE_BYTES and count >= 2 * overlapping
            if count < len(batches) and (is_enough or count == _PAGE_BATCHES + overlapping):
                edge = edges[count]
                page.records = [each for each in page.records if _is_before(each, edge, backward)]
                page.cursor = -edge - 1
                page.more = True
                break
        page.records.sort(key=_position, reverse=backward)
        return page

    def _nearest(self, backward: bool) -> tuple[list[tuple[int, ...]], list[int], int]:
        """More batches than a page reads, the near edge of each, and how many reach to where the page starts."""
        limit = 2 * _PAGE_BATCHES
        while True:
            batches = self._find("true", "last_time DESC" if backward else "first_time", limit)
            edges = [last if backward else first for _, first, last in batches]
            overlapping = sum(edge >= self._until if backward else edge <= self._since for edge in edges)
            if len(batches) < limit or len(batches) > overlapping + _PAGE_BATCHES:
                return batches, edges, overlapping
            limit *= 4

    def _find(self, condition: str, order: str, limit: int) -> list[tuple[int, ...]]:
        # The plus keeps a planner from choosing the index of ids for this bound, which nearly every batch meets.
        condition += f" AND +id <= {self._newest:d}"
        if self._since or self._until < FOREVER:
            condition += f" AND last_time BETWEEN {self._since:d} AND {self._until + BATCH_SPAN:d}"
            condition += f" AND first_time BETWEEN {self._since - BATCH_SPAN:d} AND {self._until:d}"
        return self._backend.batches_with(self._db, self._terms, condition, order, limit)

    def _read(self, batches: Sequence[tuple[int, ...]], page: Page) -> Iterator[tuple[int, list[Record]]]:
        reader = BatchReader(replace(self._wanted, since=self._since, until=self._until))
        for at in range(0, len(batches), _BATCHES_A_QUERY):
            ids, _, times = zip(*batches[at : at + _BATCHES_A_QUERY], strict=True)
            # The times spare PostgreSQL a look into every partition.
            query = f"SELECT id, lines FROM batches WHERE id IN ({placeholders(ids)}) AND last_time BETWEEN ? AND ?"
            packed = dict(self._db.execute(query, (*ids, min(times), max(times))))
            yield from ((batch, reader.read(packed[batch], page)) for batch in ids)


def _size(records: list[Record]) -> int:
    return sum(len(record.line) for record in records)


def _is_before(record: Record, edge: int, backward: bool) -> bool:
    time = milliseconds(record.event.time)
    return time > edge if backward else time < edge


def _position(record: Record) -> tuple[object, ...]:
    return record.event.time, record.event.instance, record.event.seq
