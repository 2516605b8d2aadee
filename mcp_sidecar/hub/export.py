"""An export as the hub makes it. It signs only what it has read and hashed itself."""

import hashlib
from collections.abc import Iterator
from typing import Literal

import msgspec

from mcp_sidecar.hub.evidence.statements import SignedManifest
from mcp_sidecar.hub.storage.checkpoints import last_statement
from mcp_sidecar.hub.storage.retention import HAS_REMOVED
from mcp_sidecar.hub.storage.source import HubSource
from mcp_sidecar.hub.storage.store import HubStore
from mcp_sidecar.model.clock import moment_of, now_ms
from mcp_sidecar.query.export import as_csv, as_json_lines, parts_of
from mcp_sidecar.query.manifest import Shortfall
from mcp_sidecar.store.coverage import Coverage
from mcp_sidecar.store.rows.schema import counter
from mcp_sidecar.store.source import Filter

# Statements come first, then the file's bytes, then the statements made meanwhile, and last the manifest.
Frame = tuple[Literal["statement", "data", "manifest"], bytes]

_STATEMENTS_A_QUERY = 50


class Export:
    def __init__(self, store: HubStore, source: HubSource, wanted: Filter, form: str) -> None:
        self._store = store
        self._source = source
        self._wanted = wanted
        self._form = form
        self._coverage = Coverage()
        self._damaged = 0

    def frames(self) -> Iterator[Frame]:
        """Each step is a short transaction, so any thread may take the next."""
        last_checkpoint, last_batch = self._store.checkpoint()
        first = self._first_statement(last_checkpoint)
        yield from (("statement", line) for line in statements(self._store, first, last_checkpoint))
        digest = hashlib.sha256()
        for piece in (as_csv if self._form == "csv" else as_json_lines)(self._lines(last_batch)):
            digest.update(piece)
            yield "data", piece
        # Retention may have overtaken the export, and then its note must go with it.
        with self._store.backend.reading() as db:
            last, _, last_signature = last_statement(db)
            has_removed = bool(counter(db, HAS_REMOVED))
        yield from (("statement", line) for line in statements(self._store, last_checkpoint + 1, last))
        manifest = SignedManifest(
            **msgspec.structs.asdict(self._coverage.summary()),
            format=self._form,
            filter=self._wanted,
            damaged=self._damaged,
            shortfalls=self._shortfalls(has_removed),
            hub=self._store.hub_id,
            time=now_ms(),
            sha256=digest.hexdigest(),
            first_statement=first,
            last_checkpoint=last_checkpoint,
            last_statement=last,
            last_signature=last_signature,
        )
        yield "manifest", msgspec.json.encode(self._store.signer.sign(manifest))

    def _first_statement(self, last: int) -> int:
        """The first that lists a wanted record, or the last from before the period if that is earlier."""
        query = (
            "SELECT (SELECT min(number) FROM statements), (SELECT max(number) FROM statements WHERE time < ?),"
            " (SELECT min(checkpoint) FROM segments WHERE last_time >= ? AND checkpoint > 0)"
        )
        since = self._wanted.since or 0
        with self._store.backend.reading() as db:
            ((oldest, before_period, with_records),) = db.execute(query, (since, since))
        return int(min(before_period or oldest, with_records or last, last))

    def _lines(self, last_batch: int) -> Iterator[list[bytes]]:
        cursor = 0
        while True:
            page = self._source.page_as_stored(self._wanted, cursor, last_batch=last_batch)
            self._damaged += page.damaged
            for _, stamps in parts_of(page.records):
                self._coverage.add(stamps)
            yield [record.line for record in page.records]  # even none, which shows the reader that we are at work
            if not page.more:
                return
            cursor = page.cursor

    def _shortfalls(self, has_removed: bool) -> list[Shortfall]:
        oldest = self._source.status().first_time
        since = self._wanted.since
        if not has_removed or (since is not None and oldest is not None and oldest <= since):
            return []
        return [Shortfall("the hub", None if oldest is None else moment_of(oldest), expired=True)]


def statements(store: HubStore, first: int, last: int) -> Iterator[bytes]:
    query = "SELECT number, line FROM statements WHERE number BETWEEN ? AND ? ORDER BY number LIMIT ?"
    while first <= last:
        with store.backend.reading() as db:
            found = db.execute(query, (first, last, _STATEMENTS_A_QUERY))
        yield from (line.encode() for _, line in found)
        first = found[-1][0] + 1 if found else last + 1
