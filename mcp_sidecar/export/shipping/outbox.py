"""The local store as a queue: one server's batches that a hub has not acknowledged yet."""

import contextlib
import hashlib
import os
import sqlite3
import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from mcp_sidecar.store.database import open_for_reading, transaction
from mcp_sidecar.store.packing import unpack
from mcp_sidecar.store.stamp import Stamp, read_stamp

_MAX_BATCHES = 2000


class Cursor(Struct, frozen=True):
    """The hub has every batch up to this one."""

    batch: int = 0
    # A replaced store uses the same batch numbers again, and so does one that lost its end in a power cut.
    checksum: int = 0
    hub: str = ""


class Unsent(Struct):
    cursor: Cursor  # what to save once the lines are acknowledged
    lines: list[bytes] = []
    stretches: list[tuple[Stamp, int]] = []  # of consecutive records: the first, and how many
    more: bool = False


class Outbox:
    """Sidecars may share a folder. Each ships its own server's records, also those that an earlier run left behind."""

    def __init__(self, folder: Path, server: str, hub_url: str) -> None:
        self._folder = folder
        self._server = server
        name = hashlib.sha256(msgspec.json.encode([hub_url, server])).hexdigest()[:16]
        self._path = folder / "outbox" / f"{name}.json"
        try:
            self.cursor = msgspec.json.decode(self._path.read_bytes(), type=Cursor)
        except (OSError, ValueError):
            self.cursor = Cursor()

    def read(self, max_bytes: int) -> Unsent:
        db = open_for_reading(self._folder)
        if db is None:
            return Unsent(self.cursor)
        with contextlib.closing(db), transaction(db, "DEFERRED"):
            unsent = Unsent(self.cursor if self._is_valid(db) else Cursor(hub=self.cursor.hub))
            rows = db.execute("SELECT id, lines FROM batches WHERE id > ? ORDER BY id", (unsent.cursor.batch,))
            size = 0
            for count, (batch, packed) in enumerate(rows):
                if size >= max_bytes or count >= _MAX_BATCHES:
                    unsent.more = True
                    break
                unsent.cursor = Cursor(batch, _checksum(packed), self.cursor.hub)
                # A damaged batch is passed over. It shows as a gap, here and on the hub.
                with contextlib.suppress(ValueError):
                    size += self._add(unsent, unpack(packed))
            return unsent

    def save(self, cursor: Cursor) -> None:
        """A cursor that is lost only makes the next run send again, so it is neither synced nor required."""
        if cursor == self.cursor:
            return
        self.cursor = cursor
        draft = self._path.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(cursor))
            draft.replace(self._path)

    def _add(self, unsent: Unsent, lines: list[bytes]) -> int:
        first = read_stamp(lines[0])
        if first.server != self._server:
            return 0
        last = read_stamp(lines[-1])
        # Nearly always, a batch is consecutive records of one instance, and its ends tell all.
        if last.instance == first.instance and last.seq - first.seq + 1 == len(lines):
            unsent.stretches.append((first, len(lines)))
        else:
            unsent.stretches += [(read_stamp(line), 1) for line in lines]
        unsent.lines += lines
        return sum(map(len, lines))

    def _is_valid(self, db: sqlite3.Connection) -> bool:
        query = "SELECT id, lines FROM batches WHERE id >= ? ORDER BY id LIMIT 1"
        row = db.execute(query, (self.cursor.batch,)).fetchone()
        return row is not None and (row[0] > self.cursor.batch or _checksum(row[1]) == self.cursor.checksum)


def _checksum(packed: object) -> int:
    return zlib.crc32(packed) if isinstance(packed, bytes) else 0
