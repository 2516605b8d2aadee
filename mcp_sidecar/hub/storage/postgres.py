"""The hub's database in PostgreSQL, which any number of hubs can share."""

import contextlib
import struct
from collections import deque
from collections.abc import Collection, Iterator, Sequence

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from mcp_sidecar.hub.storage.backend import BATCHES, FACTS, DatabaseUnavailable
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.postgres import WEEK, PostgresDatabase
from mcp_sidecar.store.rows.schema import Database

# The URL may override each. With these, a connection whose other end has vanished fails in about 15 s.
_CONNECTION_DEFAULTS = {
    "application_name": "mcp-sidecar hub",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_WRITER_LOCK = 0x6D63705F687562  # "mcp_hub"
# Settings last for one transaction, so that a pooler such as PgBouncer may stand in between.
_SETTINGS = "SET LOCAL jit = off; SET LOCAL work_mem = '32MB'; SET LOCAL idle_in_transaction_session_timeout = '15s'"
# The idle timeout above frees the lock of a hub that was frozen or cut off while it held it.
_BEGIN_WRITING = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}; SET LOCAL synchronous_commit = on;"
    f" SET LOCAL lock_timeout = '20s'; SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
)
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}; SET LOCAL statement_timeout = '15s'"
_HAS_TERM = " AND terms && ?::int4[]"
_MIN_WEEKS_FOR_WHOLE_PARTITIONS = 8


class PostgresBackend:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its message quotes the URL, password and all
            example = "postgresql://USER:PASSWORD@HOST/DATABASE"
            raise UsageError(f"--database-url: expected {example}, with special characters percent-encoded") from None
        if "@" in str(given.get("host", "")) + str(given.get("dbname", "")):  # the rest of a password
            raise UsageError("--database-url: write @ in a password as %40, and / as %2F")
        self._conninfo = make_conninfo("", **_CONNECTION_DEFAULTS | given | {"client_encoding": "UTF8"})
        self.name = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        self._idle = deque[PostgresDatabase]()

    def writing(self) -> contextlib.AbstractContextManager[Database]:
        return self._transaction(_BEGIN_WRITING)

    def reading(self) -> contextlib.AbstractContextManager[Database]:
        return self._transaction(_BEGIN_READING)

    def has_tables(self, db: Database) -> bool:
        return bool(db.execute("SELECT to_regclass(?) IS NOT NULL", (FACTS.name,))[0][0])

    def create_batches(self, db: Database) -> None:
        if db.execute("SHOW server_encoding") != [("UTF8",)]:
            raise UsageError(f"{self.name} cannot hold all text: create it with ENCODING 'UTF8'")
        db.create(BATCHES)
        db.execute("CREATE INDEX batches_by_term ON batches USING gin (terms)")

    def stored_terms(self, terms: str) -> object:
        packed = bytes.fromhex(terms)
        return list(struct.unpack(f">{len(packed) // 4}i", packed))

    def batches_with(
        self, db: Database, terms: Sequence[Collection[str]], condition: str, order: str, limit: int
    ) -> list[tuple[int, ...]]:
        parameters = [self.stored_terms(" ".join(group)) for group in terms]
        query = f"SELECT id, first_time, last_time FROM batches WHERE {condition}{_HAS_TERM * len(terms)}"
        if terms and self._is_rare(db, parameters, limit):
            # For ORDER BY with LIMIT the planner would rather walk the whole table in order than use the index.
            query = f"WITH found AS MATERIALIZED ({query}) SELECT * FROM found"
        return db.execute(f"{query} ORDER BY {order} LIMIT {limit:d}", parameters)

    def expiry_step(self, retention: int) -> int:
        return WEEK if retention >= _MIN_WEEKS_FOR_WHOLE_PARTITIONS * WEEK else 1

    def drop_batches_before(self, db: Database, time: int) -> None:
        assert isinstance(db, PostgresDatabase)
        db.drop_partitions_before(BATCHES.name, time)

    def bytes_used(self, db: Database) -> int | None:
        return None

    def _is_rare(self, db: Database, groups: Sequence[object], limit: int) -> bool:
        """Whether few batches have these terms, by the planner's estimate. An id always looks rare."""
        explain = "EXPLAIN (FORMAT JSON) SELECT id FROM batches WHERE true"
        matching, everything = (
            db.execute(explain + _HAS_TERM * len(values), values)[0][0][0]["Plan"] for values in (groups, ())
        )
        return bool(matching["Plan Rows"] < limit + everything["Plan Rows"] / 20)

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[Database]:
        database = None
        try:
            database = self._begin(begin)
            yield database
            database.connection.execute("COMMIT")
            self._idle.append(database)
        except BaseException as error:
            if database:
                database.connection.close()  # which also rolls back
            if isinstance(error, psycopg.errors.QueryCanceled) and begin == _BEGIN_READING:
                raise DatabaseUnavailable(f"{self.name} took too long to answer: ask about a shorter period") from None
            if isinstance(error, psycopg.Error):
                cause = str(error).partition("\n")[0]  # the lines after it may quote a record
                raise DatabaseUnavailable(f"cannot use {self.name}: {cause}", _may_be_starting(error)) from None
            raise

    def _begin(self, statement: str) -> PostgresDatabase:
        if database := self._take_idle():
            try:
                return _begun(database, statement)
            except psycopg.Error:
                if not database.connection.broken:
                    raise
            # The server has restarted, or the network is down. Trying each of the others could take a long time.
            while database := self._take_idle():
                database.connection.close()
        connection = psycopg.connect(self._conninfo, autocommit=True, prepare_threshold=None)
        return _begun(PostgresDatabase(connection, {BATCHES.name: "last_time"}), statement)

    def _take_idle(self) -> PostgresDatabase | None:
        with contextlib.suppress(IndexError):  # another thread may take the last one at any moment
            return self._idle.pop()
        return None


def _begun(database: PostgresDatabase, statement: str) -> PostgresDatabase:
    try:
        database.connection.execute(statement.encode())
    except psycopg.Error:
        if not database.connection.broken:  # a broken one is closed already
            database.connection.close()
        raise
    return database


def _may_be_starting(error: psycopg.Error) -> bool:
    """libpq gives a failed connection no error code. A server that refuses us says FATAL, as does one that starts."""
    text = str(error)
    is_refusal = "password" in text or ("FATAL" in text and "the database system is" not in text)
    return isinstance(error, psycopg.OperationalError) and not is_refusal
