"""The hub's database as a source for reports, and what else is read from it."""

import contextlib
from collections.abc import Iterator, Sequence

from mcp_sidecar.hub.evidence.statements import InstanceStatus
from mcp_sidecar.hub.storage.append import LAST_BATCH
from mcp_sidecar.hub.storage.backend import Backend
from mcp_sidecar.hub.storage.instances import instances_where
from mcp_sidecar.hub.storage.pages import Pages
from mcp_sidecar.model.clock import now_ms
from mcp_sidecar.store.rows.schema import Database, counter, placeholders
from mcp_sidecar.store.rows.source import RowSource
from mcp_sidecar.store.source import Filter, Page, Status

_MAX_OPEN_CALLS = 10_000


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
        """In order of time. Going forward from a batch's id, as a follower does, it is in order of arrival."""
        with self._backend.reading() as db:
            newest = counter(db, LAST_BATCH)
            if cursor is None or cursor < 0:
                return Pages(self._backend, db, wanted, newest).by_time(cursor, backward)
            if backward:
                return Pages(self._backend, db, wanted, min(newest, cursor - 1)).by_time(None, backward)
            # A cursor beyond the end is from a database that has been replaced.
            return Pages(self._backend, db, wanted, newest).by_arrival(cursor if cursor <= newest else 0)

    def page_as_stored(self, wanted: Filter, after: int, last_batch: int) -> Page:
        with self._backend.reading() as db:
            return Pages(self._backend, db, wanted, last_batch).by_arrival(after)

    def status(self) -> Status:
        with self._backend.reading() as db:
            ((first, last),) = db.execute(
                "SELECT (SELECT min(first_time) FROM batches), (SELECT max(last_time) FROM batches)"
            )
            # The calls of an imported instance are neither stranded nor watched, just as when its log is read.
            calls = db.execute(
                "SELECT id, has_stop = 0 AND last_heard >= ? FROM activity JOIN instances USING (instance)"
                " WHERE findable = 1 AND kind = 'call' AND ended = 0 AND last_heard > 0 LIMIT ?",
                (now_ms() - self._silent_after, _MAX_OPEN_CALLS),
            )
        stranded = [call_id for call_id, is_running in calls if not is_running]
        watched = [call_id for call_id, is_running in calls if is_running]
        return Status(self._hub_id, first, last, stranded, watched if len(calls) < _MAX_OPEN_CALLS else None)

    def instances(self, servers: Sequence[str], since: int, limit: int) -> list[InstanceStatus]:
        """Those with a record or a heartbeat since then, the latest first."""
        of_servers = f" AND server IN ({placeholders(servers)})" if servers else ""
        condition = f"(last_time >= ? OR last_heard >= ?){of_servers} ORDER BY last_time DESC, instance LIMIT ?"
        with self._backend.reading() as db:
            found = instances_where(db, condition, (since, since, *servers, limit))
        silent_before = now_ms() - self._silent_after
        return [instance.status(silent_before) for instance in found]
