"""The hub's own tables, and the little in which SQLite and PostgreSQL differ for them."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from mcp_sidecar.model.clock import MINUTE
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.rows.schema import Database, Table

FORMAT_VERSION = 1
BATCH_SPAN = MINUTE

FACTS = Table("hub", {"name": str, "value": str}, ("name",))
# Up to 256 consecutive records of one instance and minute, compressed. Ids rise in the order of commit.
BATCHES = Table(
    "batches",
    {
        **dict.fromkeys(("id", "segment", "first_seq", "last_seq", "first_time", "last_time"), int),
        "instance": str,
        "terms": list,  # checksums of the values that its records can be looked up by
        "lines": bytes,
    },
    ("id",),
)
# Some batches of one instance and day: what a checkpoint lists, and retention removes. `checkpoint` is 0 until then.
SEGMENTS = Table(
    "segments",
    {
        **dict.fromkeys(("id", "records", "first_time", "last_time"), int),
        **dict.fromkeys(("server", "instance", "seqs", "digest"), str),
        **dict.fromkeys(("checkpoint", "last_batch", "bytes"), int),
    },
    ("id",),
)
INSTANCES = Table(
    "instances",
    {
        **dict.fromkeys(("instance", "server", "seqs", "noted_state"), str),
        **dict.fromkeys(("first_time", "last_time", "last_heard", "has_start", "has_stop"), int),
    },
    ("instance",),
)
STATEMENTS = Table("statements", {"number": int, "time": int, "kind": str, "line": str}, ("number",))

INDEXES = (
    "batches_by_seq ON batches (instance, last_seq)",
    "batches_by_first_time ON batches (first_time)",
    "batches_by_last_time ON batches (last_time)",
    "segments_by_checkpoint ON segments (checkpoint)",
    "segments_by_instance ON segments (instance, checkpoint)",
    "segments_by_time ON segments (last_time)",
    "instances_by_last_heard ON instances (last_heard)",
    # Finds the open calls without reading a year of steps, which are findable too.
    "unsettled_calls ON activity (instance) WHERE findable = 1 AND kind = 'call'",
)


class DatabaseUnavailable(UsageError):
    """Nothing of the transaction was committed, or it is not known whether it was. Trying again may work."""

    def __init__(self, message: str, is_starting: bool = False) -> None:
        super().__init__(message)
        self.is_starting = is_starting  # it is not there yet, rather than refusing us


class Backend(Protocol):
    """Any thread may use it. Each transaction has a connection to itself, which later ones use again."""

    name: str  # without a password

    def writing(self) -> AbstractContextManager[Database]:
        """A durable transaction. One runs at a time, among all the hubs on this database."""

    def reading(self) -> AbstractContextManager[Database]:
        """A transaction that sees one moment."""

    def has_tables(self, db: Database) -> bool: ...

    def create_batches(self, db: Database) -> None:
        """Create BATCHES, and the index of its terms."""

    def stored_terms(self, terms: str) -> object:
        """The value of the `terms` column for checksums in hex, with spaces between them."""

    def batches_with(
        self, db: Database, terms: Sequence[Collection[str]], condition: str, order: str, limit: int
    ) -> list[tuple[int, ...]]:
        """The id, first and last time of the batches that meet the SQL condition and have a term of each group."""

    def expiry_step(self, retention: int) -> int:
        """Records expire in steps of so many ms."""

    def drop_batches_before(self, db: Database, time: int) -> None:
        """Drop those batches from before that time which can be dropped in bulk."""

    def bytes_used(self, db: Database) -> int | None:
        """None if the size is not ours to limit."""
