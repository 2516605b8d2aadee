"""Keeps `calls.db` to its share of `--retention-size`. Old rows give way to their totals before anything is dropped."""

from mcp_sidecar.model.clock import FOREVER
from mcp_sidecar.store.database import bytes_used, pages_of, transaction
from mcp_sidecar.store.rows import update
from mcp_sidecar.store.rows.schema import ROWS
from mcp_sidecar.store.rows.sqlite import SqliteDatabase

# Of `--retention-size`, on top of it.
_SHARE_OF_SIZE = 0.5
# The empty tables alone take some 100 KB.
_MIN_BYTES = 500_000
# One step gives up this part of the rows: an eighth.
_PARTS = 8
_IS_EVENT_ROW = "instance <> ''"  # a row that stands for many has no instance


def keep_to_size(db: SqliteDatabase, max_store_bytes: int) -> bool:
    """Call it outside a transaction. Returns whether it changed any rows."""
    limit = max(_MIN_BYTES, int(max_store_bytes * _SHARE_OF_SIZE))
    has_changed = False
    while bytes_used(db.connection) > limit:
        with transaction(db.connection):
            # Another process may have done it while we waited for the lock.
            if bytes_used(db.connection) <= limit or not _make_room(db):
                break
        has_changed = True
    page_size, pages, free = pages_of(db.connection)
    if has_changed and (excess := min(free, pages - limit // page_size)) > 0:
        db.connection.executescript(f"PRAGMA incremental_vacuum({excess})")
    return has_changed


def _make_room(db: SqliteDatabase) -> bool:
    """One step. False if there are no rows left."""
    count = _count_before(db, FOREVER)
    if not count:
        return False
    oldest = db.execute(f'SELECT "time" FROM {ROWS.name} WHERE {_IS_EVENT_ROW} ORDER BY "time" LIMIT 1')
    first = oldest[0][0] if oldest else FOREVER
    totals = _count_before(db, first)
    if totals * 2 <= count:
        update.condense(db, first, _time_of_row(db, first, (count - totals) // _PARTS))
        return True
    # Totals fill half the room. They are merged into one set for each day, and only if that is no help do any go.
    update.condense(db, -FOREVER, first - 1)
    merged = _count_before(db, first)
    if merged and merged >= totals - totals // _PARTS:
        update.expire(db, _time_of_row(db, -FOREVER, merged // _PARTS) + 1)
    return True


def _count_before(db: SqliteDatabase, time: int) -> int:
    if time == FOREVER:  # much quicker without a condition
        return int(db.execute(f"SELECT count(*) FROM {ROWS.name}")[0][0])
    return int(db.execute(f'SELECT count(*) FROM {ROWS.name} WHERE "time" < ?', (time,))[0][0])


def _time_of_row(db: SqliteDatabase, since: int, number: int) -> int:
    sql = f'SELECT "time" FROM {ROWS.name} WHERE "time" >= ? ORDER BY "time" LIMIT 1 OFFSET ?'
    return int(db.execute(sql, (since, number))[0][0])
