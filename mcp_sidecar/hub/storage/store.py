"""Everything that changes the hub's database. Each method is one transaction, and blocks."""

import logging
import secrets
import time
from collections.abc import Callable, Sequence

from mcp_sidecar.hub.batch import Batch
from mcp_sidecar.hub.evidence.signing import Signer, new_private_pem, read_text
from mcp_sidecar.hub.storage import backend as tables
from mcp_sidecar.hub.storage import retention
from mcp_sidecar.hub.storage.append import LAST_BATCH, Appender
from mcp_sidecar.hub.storage.backend import Backend
from mcp_sidecar.hub.storage.checkpoints import Notary, last_statement
from mcp_sidecar.hub.storage.sqlite import SqliteBackend
from mcp_sidecar.model.clock import DAY, SECOND, now_ms
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.packing import Packer
from mcp_sidecar.store.rows import blocks, update
from mcp_sidecar.store.rows.schema import Database, counter, create_tables, set_counter

log = logging.getLogger(__name__)

LAST_CHECKED = "hub_last_checked"  # a counter: when a hub last made a checkpoint, or found that none was needed
_BELIEVED_TIME = "hub_believed_time"  # a counter: the time by which retention last went
_BELIEVED_STEP = DAY
_JUMP_BELIEVED_AFTER_SECONDS = 6 * 3600

# Sidecars ship about once a second. A minute that is summarised sooner would have to be done again.
_LATE_RECORDS = 5 * SECOND


def backend_of(settings: Settings) -> Backend:
    if not settings.database_url:
        return SqliteBackend(settings.state_dir)
    try:
        from mcp_sidecar.hub.storage.postgres import PostgresBackend
    except ImportError:
        raise UsageError("--database-url needs psycopg: in a clone, run pip install '.[postgres]'") from None
    return PostgresBackend(settings.database_url)


class HubStore:
    def __init__(self, settings: Settings, backend: Backend, publish: Callable[[bytes], None]) -> None:
        """Creates the tables if need be. `publish` gets each signed statement, once it is committed."""
        self.backend = backend
        self.silent_after = int(settings.silent_after * SECOND)
        self._publish = publish
        self._interval = int(settings.checkpoint_interval * SECOND)
        self._max_age = int(settings.retention * SECOND)
        self._max_bytes = settings.retention_size
        self._packer = Packer()
        self._last_believed_at = time.monotonic()
        signer = Signer(read_text(settings.signing_key)) if settings.signing_key else None
        with backend.writing() as db:
            create_tables(db)
            if not backend.has_tables(db):
                _create_tables(backend, db)
            facts = dict(db.execute("SELECT name, value FROM hub"))
            if int(facts["format"]) > tables.FORMAT_VERSION:
                raise UsageError(f"{backend.name} has format {facts['format']}, from a newer mcp-sidecar: upgrade")
            self.signer = signer or _stored_signer(db, facts)
            # Old statements stay checkable after a change of key.
            db.execute(
                "INSERT INTO hub VALUES (?, ?) ON CONFLICT (name) DO NOTHING",
                (f"public_key {self.signer.key_id}", self.signer.public_pem),
            )
        self.hub_id: str = facts["id"]
        self._notary = Notary(self.hub_id, self.signer, self.silent_after)

    def append(self, batches: Sequence[Batch]) -> None:
        with self.backend.writing() as db:
            Appender(self.backend, db, self._packer, now_ms()).append(batches)

    def checkpoint(self) -> tuple[int, int]:
        """Returns the last statement's number, and the last batch, which it covers."""
        with self.backend.writing() as db:
            lines = self._notary.checkpoint(db, now_ms())
            covered = last_statement(db)[0], counter(db, LAST_BATCH)
        self._publish_all(lines)
        return covered

    def summarise(self) -> bool:
        """Builds a block and some roll-ups, and says whether there was anything to build."""
        until = now_ms() - _LATE_RECORDS
        with self.backend.reading() as db:
            is_block_due = blocks.next_to_build(db, until) is not None
            stale = update.stale_slots(db, until, 50)
        if is_block_due:
            with self.backend.writing() as db:
                blocks.build_next(db, until)
        if stale:
            with self.backend.writing() as db:
                # Senders wait meanwhile, so a busy slot gets a transaction to itself.
                update.summarise(db, until, 1 if max(rows for *_, rows in stale) > 10_000 else len(stale))
        return is_block_due or bool(stale)

    def tidy(self) -> None:
        """A checkpoint and retention, if one of the hubs has not just seen to them."""
        with self.backend.reading() as db:
            if not self._is_due(db):
                return
        with self.backend.writing() as db:
            if not self._is_due(db):
                return
            now = now_ms()
            set_counter(db, LAST_CHECKED, now)
            lines = self._notary.checkpoint(db, now)
            if note := retention.remove_by_age(self.backend, db, self._expired_before(db, now)):
                lines.append(self._notary.append(db, note, now))
            used = self.backend.bytes_used(db) or 0
            if used > self._max_bytes and (note := retention.remove_by_size(db, used, self._max_bytes)):
                lines.append(self._notary.append(db, note, now))
        self._publish_all(lines)

    def _is_due(self, db: Database) -> bool:
        is_too_large = (self.backend.bytes_used(db) or 0) > self._max_bytes
        return is_too_large or abs(now_ms() - counter(db, LAST_CHECKED)) >= self._interval

    def _expired_before(self, db: Database, now: int) -> int:
        """A clock that has jumped far ahead removes nothing, until it has stayed there for some hours."""
        believed = counter(db, _BELIEVED_TIME) or now
        if now <= believed + self._interval + _BELIEVED_STEP:
            self._last_believed_at = time.monotonic()
            believed = now
        elif time.monotonic() - self._last_believed_at > _JUMP_BELIEVED_AFTER_SECONDS:
            believed = now
        set_counter(db, _BELIEVED_TIME, believed)
        step = self.backend.expiry_step(self._max_age)
        return (believed - self._max_age) // step * step

    def _publish_all(self, lines: list[bytes]) -> None:
        for line in lines:
            self._publish(line)


def _create_tables(backend: Backend, db: Database) -> None:
    backend.create_batches(db)
    for table in (tables.FACTS, tables.SEGMENTS, tables.INSTANCES, tables.STATEMENTS):
        db.create(table)
    for index in tables.INDEXES:
        db.execute(f"CREATE INDEX {index}")
    db.insert(tables.FACTS, [("id", secrets.token_hex(8)), ("format", str(tables.FORMAT_VERSION))])


def _stored_signer(db: Database, facts: dict[str, str]) -> Signer:
    if "private_key" not in facts:
        if any(name.startswith("public_key") for name in facts):
            raise UsageError("this database has been signed with a --signing-key: pass that, or a new one")
        facts["private_key"] = new_private_pem().decode()
        db.insert(tables.FACTS, [("private_key", facts["private_key"])])
    log.info("the signing key is kept in the database; for evidence against its administrators, pass --signing-key")
    return Signer(facts["private_key"].encode())
