"""The store's file: its tables, and how it is opened."""

import contextlib
import os
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from mcp_sidecar.model.clock import FOREVER
from mcp_sidecar.model.errors import UsageError

STORE_FILE = "audit.db"
ROWS_FILE = "calls.db"
FORMAT_VERSION = 2

BUSY_SECONDS = 5

# Times are milliseconds since the epoch.
_EVENT_TABLES = """
CREATE TABLE store (id TEXT NOT NULL);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, first_time INTEGER NOT NULL, last_time INTEGER NOT NULL, lines BLOB NOT NULL);
CREATE INDEX batches_by_first_time ON batches (first_time);
CREATE INDEX batches_by_last_time ON batches (last_time);
CREATE TABLE generations (first_batch INTEGER PRIMARY KEY, created INTEGER NOT NULL, bytes INTEGER NOT NULL);
CREATE TABLE open_calls (
    call_id TEXT PRIMARY KEY, server TEXT NOT NULL, owner TEXT NOT NULL,
    started BLOB, state TEXT, since INTEGER, kept BLOB);
CREATE INDEX open_calls_by_since ON open_calls (since);
CREATE TABLE definitions (
    server TEXT, tool TEXT, definition BLOB NOT NULL, written INTEGER NOT NULL, PRIMARY KEY (server, tool))
"""
# What format 2 adds. The rows in `calls.db` follow the retention that the sidecar last applied to the events.
_FORMAT_2_TABLES = f"""
CREATE TABLE retention (
    expired_before INTEGER NOT NULL, max_bytes INTEGER NOT NULL, believed_time INTEGER, jump_seen_at INTEGER);
INSERT INTO retention VALUES (0, {FOREVER}, NULL, NULL)
"""
# Format 1's `counts` stay until they expire, since some of their events may be gone. They count no later batch.
_END_FORMAT_1 = "CREATE TABLE format1 AS SELECT coalesce(max(id), 0) AS last_batch FROM batches"


@contextlib.contextmanager
def transaction(db: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    db.execute(f"BEGIN {kind}")
    with db:
        yield


def connect(path: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """For writing. The file is made if need be, private to the user."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)  # SQLite gives its other files the same mode
    db = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
    try:
        _format_of(db, path)
        if not db.execute("PRAGMA page_count").fetchone()[0]:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        _use_write_ahead_log(db, busy_seconds)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = FAST"
        )
    except BaseException:
        db.close()
        raise
    return db


def open_for_writing(folder: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Makes the tables, or upgrades them. An upgrade is one short transaction, which rewrites no record."""
    path = folder / STORE_FILE
    db = connect(path, busy_seconds)
    try:
        with transaction(db):
            found = _format_of(db, path)
            if found < FORMAT_VERSION:
                for statement in f"{_END_FORMAT_1 if found else _EVENT_TABLES}; {_FORMAT_2_TABLES}".split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            if not found:
                db.execute("INSERT INTO store VALUES (?)", (secrets.token_hex(8),))
    except BaseException:
        db.close()
        raise
    return db


def open_for_reading(folder: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection | None:
    """None if nothing has been stored there yet."""
    path = folder.absolute() / STORE_FILE
    if not path.exists():
        return None
    db = sqlite3.connect(f"{file_uri(path)}?mode=ro", timeout=busy_seconds, isolation_level=None, uri=True)
    try:
        found = _format_of(db, path)
    except sqlite3.OperationalError as error:
        db.close()
        if is_busy(error) or path.with_name(f"{STORE_FILE}-wal").exists():
            raise
        # On a read-only disk SQLite cannot make its lock files. With no log there is no writer, so it needs none.
        db = sqlite3.connect(f"{file_uri(path)}?immutable=1", isolation_level=None, uri=True)
        found = _format_of(db, path)
    if not found:
        db.close()
    return db if found else None


def is_busy(error: Exception) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def is_damage(error: Exception) -> bool:
    """Whether the file itself is at fault, and not the disk or another process."""
    return _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "no such table" in str(error)


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def set_aside(folder: Path) -> Path:
    """Moves the store into a folder of its own, where `--from` can read what is left of it."""
    aside = Path(tempfile.mkdtemp(dir=folder, prefix=time.strftime("damaged-%Y%m%dT%H%M%SZ-", time.gmtime())))
    # The store itself goes last. Once it is gone another sidecar may make a new one, with a new log.
    for name in (f"{STORE_FILE}-wal", f"{STORE_FILE}-shm", STORE_FILE):
        with contextlib.suppress(FileNotFoundError):
            (folder / name).rename(aside / name)
    return aside


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None


def retention_of(db: sqlite3.Connection) -> tuple[int, int]:
    """The time before which events have expired, and the limit on the store's size."""
    if not has_table(db, "retention"):
        return 0, FOREVER
    expired_before, max_bytes = db.execute("SELECT expired_before, max_bytes FROM retention").fetchone()
    return expired_before, max_bytes


def pages_of(db: sqlite3.Connection) -> tuple[int, int, int]:
    """The size of a page, and how many there are in all and free."""
    sizes: tuple[int, int, int] = db.execute(
        "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
    ).fetchone()
    return sizes


def bytes_used(db: sqlite3.Connection) -> int:
    page_size, pages, free = pages_of(db)
    return (pages - free) * page_size


def file_uri(path: Path) -> str:
    """From Python 3.14, `Path.as_uri` imports an HTTP client, which slows the start of every command."""
    return f"file://{quote(os.fsencode(path.absolute()))}"


def _format_of(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT_VERSION:
        raise UsageError(f"{path} has format {found}, from a newer mcp-sidecar: upgrade, or use another --data-dir")
    return found


def _use_write_ahead_log(db: sqlite3.Connection, busy_seconds: float) -> None:
    """SQLite does not wait for this lock by itself, and sidecars that start together all ask for it."""
    deadline = time.monotonic() + busy_seconds
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
