"""`calls.db`: the rows of a local store, derived from its sealed events.

The proxy never writes it. A report first brings it up to date, and the sidecar runs this module as a program of low
priority whenever enough events have gathered, so that a report never has far to go. Each step is one transaction that
also moves the cursor, so an interruption loses nothing, and several processes can share the work.
"""

import contextlib
import gc
import logging
import os
import sqlite3
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from mcp_sidecar.counting.rows import DAMAGED, REMOVED, Row
from mcp_sidecar.model.allocator import reuse_freed_buffers
from mcp_sidecar.model.clock import FOREVER, now_ms
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.store.database import (
    ROWS_FILE,
    bytes_used,
    connect,
    file_uri,
    has_table,
    is_damage,
    open_for_reading,
    retention_of,
    transaction,
)
from mcp_sidecar.store.packing import events_in
from mcp_sidecar.store.rows import blocks, format1, update
from mcp_sidecar.store.rows.schema import COUNTERS, LAYOUT, ROWS, counter, create_tables, has_this_layout, set_counter
from mcp_sidecar.store.rows.size import keep_to_size
from mcp_sidecar.store.rows.source import DamageError
from mcp_sidecar.store.rows.sqlite import SqliteDatabase

log = logging.getLogger(__name__)

# Of compressed events: some 150,000 calls, which take several seconds.
_LONG_BACKLOG_BYTES = 20_000_000
_BYTES_AT_ONCE = 300_000  # some 4,000 events
_SLOTS_AT_ONCE = 200
_NEARLY_FULL = 0.8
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
        with contextlib.closing(store):
            path = self._path()
            try:
                with contextlib.closing(_open(path)) as connection:
                    db = SqliteDatabase(connection)
                    with self._lock:
                        _catch_up(db, store)
                    with transaction(connection, "DEFERRED"):
                        yield db
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                with self._lock:  # the damage may be the store's, or another thread may have dealt with it
                    _set_aside_if_damaged(path)
                raise DamageError(f"cannot read the audit store in {self._folder}: {error}") from None

    def _path(self) -> Path:
        """That of a temporary copy, if the folder's own file is not ours to write."""
        path = self._folder / ROWS_FILE
        with self._lock:
            if self._scratch is None and not self._may_write(path):
                self._scratch = tempfile.TemporaryDirectory(prefix="mcp-sidecar-")
                _copy(path, Path(self._scratch.name) / ROWS_FILE)
        return Path(self._scratch.name) / ROWS_FILE if self._scratch else path

    def _may_write(self, path: Path) -> bool:
        """A file that another user made, such as root, could not be written by the sidecar afterwards."""
        if not os.access(self._folder, os.W_OK):
            return False
        return os.access(path, os.W_OK) if path.exists() else self._folder.stat().st_uid == os.geteuid()


def _open(path: Path) -> sqlite3.Connection:
    connection = connect(path, _WAIT_FOR_WRITER_SECONDS)
    try:
        if not (has_table(connection, COUNTERS.name) and has_this_layout(SqliteDatabase(connection))):
            with transaction(connection):
                create_tables(SqliteDatabase(connection))
        # A container's root may be read-only, so SQLite may have nowhere to spill a sort.
        connection.execute("PRAGMA temp_store = MEMORY")
    except BaseException:
        connection.close()
        raise
    return connection


def _set_aside_if_damaged(path: Path) -> None:
    try:
        with contextlib.closing(_open(path)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    for suffix in ("-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    path.replace(path.with_suffix(".damaged"))


def _copy(original: Path, copy: Path) -> None:
    with contextlib.suppress(sqlite3.Error):  # without a copy, the rows are derived afresh
        wal = original.with_name(f"{original.name}-wal")
        uri = f"{file_uri(original)}?{'mode=ro' if wal.exists() else 'mode=ro&immutable=1'}"
        with (
            contextlib.closing(sqlite3.connect(uri, uri=True)) as source,
            contextlib.closing(sqlite3.connect(copy)) as to,
        ):
            source.backup(to)


def _catch_up(db: SqliteDatabase, store: sqlite3.Connection) -> None:
    """With what the store holds now. It may well grow meanwhile."""
    if not _is_derived_from(db, store):
        with transaction(db.connection), transaction(store, "DEFERRED"):
            if not _is_derived_from(db, store):  # else another process has seen to it
                _start_over(db, store)
    (newest,) = store.execute("SELECT coalesce(max(id), 0) FROM batches").fetchone()
    expired_before, max_bytes = retention_of(store)
    sql = "SELECT total(length(lines)) FROM batches WHERE id > ?"
    (backlog,) = store.execute(sql, (counter(db, "batch"),)).fetchone()
    if backlog > _LONG_BACKLOG_BYTES:
        log.warning("Counting %.0f MB of stored events first, which takes a while.", backlog / 1e6)
    while counter(db, "batch") < newest:
        with transaction(db.connection):
            _add_batches(db, store, newest)
        keep_to_size(db, max_bytes)
    if db.execute(f'SELECT 1 FROM {ROWS.name} WHERE "time" < ? LIMIT 1', (expired_before,)):
        with transaction(db.connection):
            update.expire(db, expired_before)
    _summarise(db)
    while keep_to_size(db, max_bytes):  # the roll-ups take room too, and the limit may have been lowered
        _summarise(db)


def _summarise(db: SqliteDatabase) -> None:
    """The blocks come first, since the roll-ups are quicker to build from them."""
    while blocks.next_to_build(db, now_ms()):
        with transaction(db.connection):
            blocks.build_next(db, now_ms())
    while update.stale_slots(db, now_ms(), 1):
        with transaction(db.connection):
            update.summarise(db, now_ms(), _SLOTS_AT_ONCE)


def _is_derived_from(db: SqliteDatabase, store: sqlite3.Connection) -> bool:
    """False if the rows are new, or the store was replaced. A restored backup uses the same batch numbers again."""
    counters = dict(db.execute(f"SELECT name, value FROM {COUNTERS.name}"))
    batch = counters.get("batch", 0)
    last_ever, time = store.execute(
        "SELECT (SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'batches'),"
        " (SELECT last_time FROM batches WHERE id = ?)",
        (batch,),
    ).fetchone()
    is_same_batch = time is None or counters.get("batch_time") in (None, 0, time)
    return counters.get("store") == _number_of(store) and batch <= last_ever and is_same_batch


def _number_of(store: sqlite3.Connection) -> int:
    """The store's id, as a counter can hold it."""
    (store_id,) = store.execute("SELECT id FROM store").fetchone()
    return int(store_id[:15], 16) + 1


def _start_over(db: SqliteDatabase, store: sqlite3.Connection) -> None:
    update.expire(db, FOREVER)
    db.execute(f"DELETE FROM {COUNTERS.name} WHERE name <> ?", (LAYOUT,))
    set_counter(db, "store", _number_of(store))
    if totals := format1.rows_without_events(store):
        update.add_rows(db, totals)
        set_counter(db, "batch", store.execute("SELECT coalesce(min(id), 1) - 1 FROM batches").fetchone()[0])


def _add_batches(db: SqliteDatabase, store: sqlite3.Connection, newest: int) -> None:
    """The next few, up to the `newest`."""
    chosen: list[tuple[int, bytes]] = []
    size = 0
    markers: list[Row] = []
    done = counter(db, "batch")
    done_time = counter(db, "batch_time")
    query = "SELECT id, first_time, last_time, lines FROM batches WHERE id > ? AND id <= ? ORDER BY id"
    with contextlib.closing(store.execute(query, (done, newest))) as batches:
        for batch, first_time, last_time, packed in batches:
            # Events that expired by age are not missed, since their rows would have expired with them.
            if batch > done + 1 and bytes_used(store) > retention_of(store)[1] * _NEARLY_FULL:
                markers.append(Row("note", REMOVED, time=first_time))
            chosen.append((last_time, packed))
            size += len(packed)
            done = batch
            done_time = last_time
            if size >= _BYTES_AT_ONCE:
                break
        else:
            done = max(done, newest)
    update.add_events(db, _events(chosen, markers))
    update.add_rows(db, markers)
    set_counter(db, "batch", done)
    set_counter(db, "batch_time", done_time)


def _events(batches: list[tuple[int, bytes]], markers: list[Row]) -> Iterator[Event]:
    """One at a time, which is a third quicker than holding them all. A damaged batch adds a marker at its time."""
    for time, packed in batches:
        is_damaged = False
        for event in events_in(packed):
            if event is None:
                is_damaged = True
            else:
                yield event
        if is_damaged:
            markers.append(Row("note", DAMAGED, time=time))


def main() -> None:
    os.nice(10)
    reuse_freed_buffers()
    gc.disable()  # it makes no cycles, and the process is short-lived
    try:
        with LocalRows(Path(sys.argv[1])).reading():
            pass
    except (OSError, sqlite3.Error, UsageError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
