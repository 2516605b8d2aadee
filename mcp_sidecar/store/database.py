"""The store's file: its tables, and how it is opened."""

import contextlib
import secrets
import sqlite3
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mcp_sidecar.model.errors import UsageError

STORE_FILE = "audit.db"
FORMAT_VERSION = 1

_BUSY_SECONDS = 5
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)

# Times are milliseconds since the epoch.
_SCHEMA = """
CREATE TABLE store (id TEXT NOT NULL);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, first_time INTEGER NOT NULL, last_time INTEGER NOT NULL, lines BLOB NOT NULL);
CREATE INDEX batches_by_first_time ON batches (first_time);
CREATE INDEX batches_by_last_time ON batches (last_time);
CREATE TABLE generations (first_batch INTEGER PRIMARY KEY, created INTEGER NOT NULL, bytes INTEGER NOT NULL);
CREATE TABLE counts (
    step INTEGER, measure TEXT, start INTEGER, server TEXT, tool TEXT, client TEXT, client_version TEXT, label TEXT,
    cut INTEGER, n INTEGER NOT NULL, total INTEGER NOT NULL, last INTEGER NOT NULL,
    PRIMARY KEY (step, measure, start, server, tool, client, client_version, label, cut)) WITHOUT ROWID;
CREATE TABLE open_calls (
    call_id TEXT PRIMARY KEY, server TEXT NOT NULL, owner TEXT NOT NULL,
    started BLOB, state TEXT, since INTEGER, kept BLOB);
CREATE INDEX open_calls_by_since ON open_calls (since);
CREATE TABLE definitions (
    server TEXT, tool TEXT, definition BLOB NOT NULL, written INTEGER NOT NULL, PRIMARY KEY (server, tool))
"""


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def moment_of(since_epoch_ms: int) -> datetime:
    return _EPOCH + since_epoch_ms * _MILLISECOND


def now_ms() -> int:
    return int(time.time() * 1000)


@contextlib.contextmanager
def transaction(db: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    db.execute(f"BEGIN {kind}")
    with db:
        yield


def open_for_writing(folder: Path) -> sqlite3.Connection:
    path = folder / STORE_FILE
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)  # SQLite gives its other files the same mode
    db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        if not _format_of(db, path):
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        _use_write_ahead_log(db)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = FAST"
        )
        with transaction(db):
            if not _format_of(db, path):
                for statement in _SCHEMA.split(";"):
                    db.execute(statement)
                db.execute("INSERT INTO store VALUES (?)", (secrets.token_hex(8),))
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    except BaseException:
        db.close()
        raise
    return db


def open_for_reading(folder: Path) -> sqlite3.Connection | None:
    """None if nothing has been stored there yet."""
    path = folder.absolute() / STORE_FILE
    if not path.exists():
        return None
    db = sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
    try:
        found = _format_of(db, path)
    except sqlite3.OperationalError:
        db.close()
        if path.with_name(f"{STORE_FILE}-wal").exists():
            raise
        # On a read-only disk SQLite cannot make its lock files. With no log there is no writer, so it needs none.
        db = sqlite3.connect(f"{path.as_uri()}?immutable=1", isolation_level=None, uri=True)
        found = _format_of(db, path)
    if not found:
        db.close()
    return db if found else None


def _format_of(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT_VERSION:
        raise UsageError(f"{path} has format {found}, from a newer mcp-sidecar: upgrade, or use another --data-dir")
    return found


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    """SQLite does not wait for this lock by itself, and sidecars that start together all ask for it."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
