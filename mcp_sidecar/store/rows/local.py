"""`calls.db`: the rows of a local store, derived from its sealed events.

The proxy never writes it. A report first brings it up to date, and the sidecar runs this module as a program of low
priority whenever enough events have gathered, so that a report never has far to go. Each step is one transaction that
also moves the cursor, so an interruption loses nothing, and several processes can share the work.
"""

import contextlib
import gc
import os
import sqlite3
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from mcp_sidecar.model.clock import FOREVER, now_ms
from mcp_sidecar.model.event import Event
from mcp_sidecar.store.database import (
    ROWS_FILE,
    bytes_used,
    connect,
    has_table,
    open_for_reading,
    retention_of,
    transaction,
)
from mcp_sidecar.store.packing import events_in
from mcp_sidecar.store.rows import format1, update
from mcp_sidecar.store.rows.schema import COUNTERS, ROWS, counter, create_tables, set_counter
from mcp_sidecar.store.rows.sqlite import SqliteDatabase

# Of `--retention-size`, on top of it.
SHARE_OF_SIZE = 0.5

_EVENTS_AT_ONCE = 4000
_SLOTS_AT_ONCE = 200
_WAIT_FOR_WRITER_SECONDS = 3600  # whoever holds the lock is doing the same work


class LocalRows:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    @contextlib.contextmanager
    def reading(self) -> Iterator[SqliteDatabase | None]:
        """None if nothing has been stored yet."""
        store = open_for_reading(self._folder)
        if store is None:
            yield None
            return
        with contextlib.closing(store), contextlib.closing(self._connect()) as connection:
            db = SqliteDatabase(connection)
            with self._lock:
                _catch_up(db, store)
            with transaction(connection, "DEFERRED"):
                yield db

    def _connect(self) -> sqlite3.Connection:
        path = self._folder / ROWS_FILE
        with self._lock:
            if self._scratch is None and not self._may_write(path):
                self._scratch = tempfile.TemporaryDirectory(prefix="mcp-sidecar-")
                _copy(path, Path(self._scratch.name) / ROWS_FILE)
        if self._scratch:
            path = Path(self._scratch.name) / ROWS_FILE
        try:
            return _open(path)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        path.replace(path.with_suffix(".damaged"))
        return _open(path)

    def _may_write(self, path: Path) -> bool:
        """A file that another user made, such as root, could not be written by the sidecar afterwards."""
        if not os.access(self._folder, os.W_OK):
            return False
        return os.access(path, os.W_OK) if path.exists() else self._folder.stat().st_uid == os.geteuid()


def _open(path: Path) -> sqlite3.Connection:
    connection = connect(path, _WAIT_FOR_WRITER_SECONDS)
    try:
        if not has_table(connection, COUNTERS.name):
            with transaction(connection):
                create_tables(SqliteDatabase(connection))
        # A container's root may be read-only, so SQLite may have nowhere to spill a sort.
        connection.execute("PRAGMA temp_store = MEMORY")
    except BaseException:
        connection.close()
        raise
    return connection


def _copy(original: Path, copy: Path) -> None:
    with contextlib.suppress(sqlite3.Error):  # without a copy, the rows are derived afresh
        wal = original.with_name(f"{original.name}-wal")
        uri = f"{original.absolute().as_uri()}?{'mode=ro' if wal.exists() else 'mode=ro&immutable=1'}"
        with (
            contextlib.closing(sqlite3.connect(uri, uri=True)) as source,
            contextlib.closing(sqlite3.connect(copy)) as to,
        ):
            source.backup(to)


def _catch_up(db: SqliteDatabase, store: sqlite3.Connection) -> None:
    """With what the store holds now. It may well grow meanwhile."""
    store_id, newest = store.execute("SELECT id, (SELECT coalesce(max(id), 0) FROM batches) FROM store").fetchone()
    identity = int(store_id[:15], 16) + 1
    if counter(db, "store") != identity or counter(db, "batch") > _last_batch_ever(store):
        with transaction(db.connection), transaction(store, "DEFERRED"):
            _start_over(db, store, identity)
    expired_before, max_bytes = retention_of(store)
    while counter(db, "batch") < newest:
        with transaction(db.connection):
            _add_batches(db, store, newest)
            _keep_to_size(db, max_bytes * SHARE_OF_SIZE)
    if db.execute(f'SELECT 1 FROM {ROWS.name} WHERE "time" < ? LIMIT 1', (expired_before,)):
        with transaction(db.connection):
            update.expire(db, expired_before)
    if bytes_used(db.connection) > max_bytes * SHARE_OF_SIZE:  # the limit has been lowered
        with transaction(db.connection):
            _keep_to_size(db, max_bytes * SHARE_OF_SIZE)
    while update.stale_slots(db, now_ms(), 1):
        with transaction(db.connection):
            update.summarise(db, now_ms(), _SLOTS_AT_ONCE)


def _last_batch_ever(store: sqlite3.Connection) -> int:
    return int(store.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'batches'").fetchone()[0])


def _start_over(db: SqliteDatabase, store: sqlite3.Connection, identity: int) -> None:
    """The rows are new, or the store was replaced, as by a backup."""
    if counter(db, "store") == identity and counter(db, "batch") <= _last_batch_ever(store):
        return  # another process has done it
    update.expire(db, FOREVER)
    db.execute(f"DELETE FROM {COUNTERS.name}")
    set_counter(db, "store", identity)
    update.add_rows(db, format1.rows_without_events(store))


def _add_batches(db: SqliteDatabase, store: sqlite3.Connection, newest: int) -> None:
    events: list[Event] = []
    done = max(newest, counter(db, "batch"))
    query = "SELECT id, lines FROM batches WHERE id > ? AND id <= ? ORDER BY id"
    with contextlib.closing(store.execute(query, (counter(db, "batch"), newest))) as batches:
        for batch, packed in batches:
            events += events_in(packed)
            if len(events) >= _EVENTS_AT_ONCE:
                done = batch
                break
    update.add_events(db, events)
    set_counter(db, "batch", done)


def _keep_to_size(db: SqliteDatabase, max_bytes: float) -> None:
    """The oldest eighth of the rows gives way to its totals. Where totals fill half the room, the oldest of them go."""
    if bytes_used(db.connection) <= max_bytes:
        return
    first = counter(db, "condensed_before")
    (totals,), (rows,) = (
        db.execute(f'SELECT count(*) FROM {ROWS.name} WHERE "time" {side} ?', (first,))[0] for side in ("<", ">=")
    )
    nth = f'SELECT "time" FROM {ROWS.name} WHERE "time" >= ? ORDER BY "time" LIMIT 1 OFFSET ?'
    if totals > rows:
        update.expire(db, db.execute(nth, (-FOREVER, totals // 8))[0][0] + 1)
    elif rows:
        (last,) = db.execute(nth, (first, rows // 8))[0]
        update.condense(db, first, last)
        set_counter(db, "condensed_before", last + 1)


def main() -> None:
    os.nice(10)
    gc.disable()  # it makes no cycles, and the process is short-lived
    try:
        with LocalRows(Path(sys.argv[1])).reading():
            pass
    except (OSError, sqlite3.Error) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
