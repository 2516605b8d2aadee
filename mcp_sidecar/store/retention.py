"""Removes what is too old or does not fit. It goes only from the old end, because a hole would read as tampering."""

import contextlib
import logging
import sqlite3
import time

from mcp_sidecar.model.clock import DAY, FOREVER, HOUR, MINUTE
from mcp_sidecar.store import index
from mcp_sidecar.store.database import bytes_used, has_table, pages_of

log = logging.getLogger(__name__)

_EXPIRE_EVERY = MINUTE
# The rest of `--retention-size` is for the write-ahead log.
_SHARE_OF_SIZE = 0.98
# A running process can tell a jump of the clock from time passing. One that starts cannot, and allows for a night off.
_STEP_WHILE_RUNNING = MINUTE
_STEP_AT_START = DAY
_JUMP_BELIEVED_AFTER = 6 * HOUR


def _uptime_ms() -> int:
    return int(time.monotonic() * 1000)


class Retention:
    def __init__(self, seconds: float, size: int, server: str) -> None:
        self.max_age = int(seconds * 1000)
        self.max_size = int(size * _SHARE_OF_SIZE)
        self._server = server
        # From the last expiry in this process, if there was one.
        self._uptime: int | None = None
        self._clock = 0
        self._believed = 0

    def expire_by_age(self, db: sqlite3.Connection, now: int) -> None:
        """Call it before inserting, inside a transaction. It does nothing if it has just run."""
        if self._uptime is not None and abs(now - self._clock) <= _EXPIRE_EVERY:
            return
        believed = self._believed_time(db, now)
        expired = believed - self.max_age
        # A batch that was written while the clock was ahead goes when a later one does.
        query = "SELECT id FROM batches WHERE +last_time BETWEEN ? AND ? ORDER BY id LIMIT 1"
        (first_kept,) = db.execute(query, (expired, believed + DAY)).fetchone() or (FOREVER,)
        query = "DELETE FROM batches WHERE id <= (SELECT max(id) FROM batches WHERE id < ? AND +last_time < ?)"
        db.execute(query, (first_kept, expired))
        db.execute("DELETE FROM open_calls WHERE since < ?", (expired,))
        # A server's definitions are kept for as long as its sidecar runs, however long ago they changed.
        query = "UPDATE definitions SET written = ? WHERE server = ? AND written < ?"
        db.execute(query, (believed, self._server, believed - HOUR))
        db.execute("DELETE FROM definitions WHERE written < ? AND server != ?", (expired, self._server))
        db.execute("UPDATE retention SET expired_before = ?, max_bytes = ?", (expired, self.max_size))
        if has_table(db, "counts"):
            db.execute("DELETE FROM counts WHERE last < ?", (expired,))
        index.drop_expired(db)
        self.keep_to_size(db)
        self._shrink(db)

    def keep_to_size(self, db: sqlite3.Connection) -> None:
        """Free pages are used again, so a full store stays the same size on disk."""
        excess = bytes_used(db) - self.max_size
        if excess <= 0:
            return
        # Dropping a little more than is needed saves doing this at every write.
        excess += self.max_size // 200
        newest_dropped = 0
        with contextlib.closing(db.execute("SELECT id, length(lines) FROM batches ORDER BY id")) as oldest_first:
            for batch, size in oldest_first:
                newest_dropped = batch
                excess -= size
                if excess <= 0:
                    break
        db.execute("DELETE FROM batches WHERE id <= ? AND id < (SELECT max(id) FROM batches)", (newest_dropped,))
        index.drop_expired(db)

    def _shrink(self, db: sqlite3.Connection) -> None:
        """Gives space back after the limit has been lowered."""
        page_size, pages, free = pages_of(db)
        for _ in range(min(free, pages - self.max_size // page_size)):
            db.execute("PRAGMA incremental_vacuum(1)")

    def _believed_time(self, db: sqlite3.Connection, now: int) -> int:
        """The clock's time, unless it has lately jumped ahead. Deleting cannot be undone when the clock comes back.

        The store remembers when the jump was first seen, so that it is believed in the end also where every sidecar is
        short-lived.
        """
        uptime = _uptime_ms()
        stored, jump_seen_at = db.execute("SELECT believed_time, jump_seen_at FROM retention").fetchone()
        if self._uptime is None:
            expected = stored or db.execute("SELECT max(last_time) FROM batches").fetchone()[0] or now
            allowed_step = _STEP_AT_START
        else:
            expected = self._believed + uptime - self._uptime
            allowed_step = _STEP_WHILE_RUNNING
            if now - self._clock > uptime - self._uptime + allowed_step:  # a new jump, perhaps on top of another
                jump_seen_at = None
        if now <= expected + allowed_step:
            jump_seen_at = None
        elif jump_seen_at is None or now < jump_seen_at:
            jump_seen_at = now
            if now - expected > self.max_age // 2:
                log.warning(
                    "the clock is %.1f days past the audit store's last use; in case it is wrong, retention follows it "
                    "only after %d hours",
                    (now - expected) / DAY,
                    _JUMP_BELIEVED_AFTER // HOUR,
                )
        is_believed = jump_seen_at is None or now - jump_seen_at >= _JUMP_BELIEVED_AFTER
        self._uptime = uptime
        self._clock = now
        self._believed = now if is_believed else expected
        update = "UPDATE retention SET believed_time = ?, jump_seen_at = ?"
        db.execute(update, (self._believed, None if is_believed else jump_seen_at))
        return self._believed
