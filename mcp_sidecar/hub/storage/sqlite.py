"""The hub's database as one SQLite file."""

import contextlib
import sqlite3
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mcp_sidecar.hub.storage.backend import BATCHES, FACTS, DatabaseUnavailable
from mcp_sidecar.store.database import bytes_used, connect, transaction
from mcp_sidecar.store.rows.schema import Database, quoted
from mcp_sidecar.store.rows.sqlite import SqliteDatabase

HUB_FILE = "hub.db"
_WAIT_FOR_WRITER_SECONDS = 20
# If more batches than this have a term, walking them in order finds a page sooner than sorting all that have it.
_COMMON_BATCHES = 20_000


class SqliteBackend:
    def __init__(self, folder: Path) -> None:
        self._path = folder / HUB_FILE
        self.name = str(self._path)
        self._idle = deque[sqlite3.Connection]()

    def writing(self) -> contextlib.AbstractContextManager[Database]:
        return self._transaction("IMMEDIATE")

    def reading(self) -> contextlib.AbstractContextManager[Database]:
        return self._transaction("DEFERRED")

    def has_tables(self, db: Database) -> bool:
        return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (FACTS.name,)))

    def create_batches(self, db: Database) -> None:
        # The text index refers to rows by number, so this table needs a rowid.
        db.execute(f"CREATE TABLE batches (id INTEGER PRIMARY KEY, {quoted(list(BATCHES.columns)[1:])})")
        db.execute(
            "CREATE VIRTUAL TABLE lookup USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)"
        )
        db.execute(
            "CREATE TRIGGER batch_added AFTER INSERT ON batches"
            " BEGIN INSERT INTO lookup (rowid, terms) VALUES (new.id, new.terms); END"
        )
        db.execute(
            "CREATE TRIGGER batch_removed AFTER DELETE ON batches"
            " BEGIN INSERT INTO lookup (lookup, rowid, terms) VALUES ('delete', old.id, old.terms); END"
        )

    def stored_terms(self, terms: str) -> object:
        return terms

    def batches_with(
        self, db: Database, terms: Sequence[Collection[str]], condition: str, order: str, limit: int
    ) -> list[tuple[int, ...]]:
        match = " AND ".join(f"({' OR '.join(group)})" for group in terms)
        if terms and not db.execute("SELECT 1 FROM lookup(?) LIMIT 1 OFFSET ?", (match, _COMMON_BATCHES)):
            source = "lookup(?) CROSS JOIN batches ON id = lookup.rowid"
            parameters = [match]
        else:
            source = "batches"
            parameters = [term for group in terms for term in group]
            condition += "".join(f" AND ({' OR '.join(['instr(terms, ?)'] * len(group))})" for group in terms)
        query = f"SELECT id, first_time, last_time FROM {source} WHERE {condition} ORDER BY {order} LIMIT {limit:d}"
        return db.execute(query, parameters)

    def expiry_step(self, retention: int) -> int:
        return 1

    def drop_batches_before(self, db: Database, time: int) -> None:
        """There are no partitions."""

    def bytes_used(self, db: Database) -> int | None:
        assert isinstance(db, SqliteDatabase)
        return bytes_used(db.connection)

    @contextlib.contextmanager
    def _transaction(self, kind: str) -> Iterator[Database]:
        connection = None
        try:
            with contextlib.suppress(IndexError):
                connection = self._idle.pop()
            connection = connection or self._connect()
            with transaction(connection, kind):
                yield SqliteDatabase(connection)
            self._idle.append(connection)
        except BaseException as error:
            if connection:
                connection.close()
            if isinstance(error, sqlite3.Error | OSError):
                raise DatabaseUnavailable(f"cannot use {self.name}: {error}") from None
            raise

    def _connect(self) -> sqlite3.Connection:
        connection = connect(self._path, _WAIT_FOR_WRITER_SECONDS)
        # A sidecar's disk may go as soon as we acknowledge, so a commit must outlast a power cut.
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
        return connection
