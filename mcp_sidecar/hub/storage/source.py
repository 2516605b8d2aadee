"""The hub's database as a source for reports, and what else is read from it."""

import contextlib
from collections.abc import Iterator, Sequence

from mcp_sidecar.hub.evidence.statements import InstanceStatus
from mcp_sidecar.hub.storage.append import LAST_BATCH
from mcp_sidecar.hub.storage.backend import Backend
from mcp_sidecar.hub.storage.instances import instances_where
from mcp_sidecar.model.clock import FOREVER, now_ms
from mcp_sidecar.store import index
from mcp_sidecar.store.batch_reader import BatchReader
from mcp_sidecar.store.rows.schema import Database, counter, placeholders
from mcp_sidecar.store.rows.source import RowSource
from mcp_sidecar.store.source import Filter, Page, Status

# A page ends at whichever comes first.
_PAGE_BATCHES = 200
_PAGE_RECORDS = 2000
_PAGE_BYTES = 2_000_000
_BATCHES_A_QUERY = 20
_MAX_STRANDED_CALLS = 1000


class HubSource(RowSource):
    name = "hub"

    def __init__(self, backend: Backend, hub_id: str, silent_after: int) -> None:
        self._backend = backend
        self._hub_id = hub_id
        self._silent_after = silent_after

    @contextlib.contextmanager
    def reading_rows(self) -> Iterator[Database | None]:
        with self._backend.reading() as db:
            yield db

    def page(self, wanted: Filter, cursor: int | None = None, backward: bool = False) -> Page:
        """Pages follow the order of arrival. Within one, the records are in order of time."""
        page = self.page_as_stored(wanted, cursor, backward)
        page.records.sort(key=lambda record: record.event.time, reverse=backward)
        return page

    def page_as_stored(
        self, wanted: Filter, cursor: int | None, backward: bool = False, last_batch: int = FOREVER
    ) -> Page:
        period = (0 if wanted.since is None else wanted.since, FOREVER if wanted.until is None else wanted.until)
        terms = [index._terms(values).split() for values in wanted.wanted()]
        with self._backend.reading() as db:
            newest = min(last_batch, counter(db, LAST_BATCH))
            if cursor is None or (cursor > newest and not backward):  # the latter: the database has been replaced
                cursor = newest + 1 if backward else 0
            ids = range(min(cursor - 1, newest), 0, -1) if backward else range(max(cursor, 0) + 1, newest + 1)
            batches = self._backend.batches_with(db, terms, ids, period, _PAGE_BATCHES) if ids else []
            page = Page([], cursor, more=True, newest=newest)
            reader = BatchReader(wanted)
            size = 0
            for page.cursor, packed in _contents(db, batches, period):
                records = reader.read(packed, page)
                page.records += reversed(records) if backward else records
                size += sum(len(record.line) for record in records)
                if len(page.records) >= _PAGE_RECORDS or size >= _PAGE_BYTES:
                    return page
        if len(batches) < _PAGE_BATCHES:
            page.cursor = 0 if backward else newest
            page.more = False
        return page

    def status(self) -> Status:
        with self._backend.reading() as db:
            ((first, last),) = db.execute(
                "SELECT (SELECT min(first_time) FROM batches), (SELECT max(last_time) FROM batches)"
            )
            stranded = db.execute(
                "SELECT id FROM activity WHERE findable = 1 AND kind = 'call' AND ended = 0 AND instance IN"
                " (SELECT instance FROM instances WHERE has_stop = 1 OR last_heard BETWEEN 1 AND ?) LIMIT ?",
                (now_ms() - self._silent_after, _MAX_STRANDED_CALLS),
            )
        return Status(self._hub_id, first, last, [call_id for (call_id,) in stranded])

    def instances(self, servers: Sequence[str], since: int, limit: int) -> list[InstanceStatus]:
        """Those with a record or a heartbeat since then, the latest first."""
        of_servers = f" AND server IN ({placeholders(servers)})" if servers else ""
        condition = f"(last_time >= ? OR last_heard >= ?){of_servers} ORDER BY last_time DESC, instance LIMIT ?"
        with self._backend.reading() as db:
            found = instances_where(db, condition, (since, since, *servers, limit))
        silent_before = now_ms() - self._silent_after
        return [instance.status(silent_before) for instance in found]


def _contents(db: Database, batches: list[int], period: tuple[int, int]) -> Iterator[tuple[int, bytes]]:
    for at in range(0, len(batches), _BATCHES_A_QUERY):
        ids = batches[at : at + _BATCHES_A_QUERY]
        query = f"SELECT id, lines FROM batches WHERE id IN ({placeholders(ids)}) AND last_time >= ?"
        packed = dict(db.execute(query, (*ids, period[0])))
        yield from ((batch, packed[batch]) for batch in ids)
