"""What the hub knows of each sidecar process."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from mcp_sidecar.hub.evidence.statements import InstanceStatus, Ranges, State
from mcp_sidecar.hub.storage.backend import INSTANCES
from mcp_sidecar.store.rows.schema import Database, placeholders, quoted
from mcp_sidecar.store.seq_set import SeqSet

_LISTED_GAPS = 100

decode_ranges = msgspec.json.Decoder(Ranges).decode


def encode_ranges(runs: SeqSet) -> str:
    return msgspec.json.encode(runs.ranges()).decode()


class Instance(Struct):
    """A row of INSTANCES."""

    instance: str
    server: str
    seqs: str = "[]"  # all that ever arrived, so that a record which retention has removed is not taken again
    noted_state: str = ""  # in the latest checkpoint that names it
    first_time: int = 0
    last_time: int = 0
    last_heard: int = 0
    has_start: int = 0
    has_stop: int = 0

    def status(self, silent_before: int) -> InstanceStatus:
        ranges = decode_ranges(self.seqs)
        records = sum(last - first + 1 for first, last in ranges)
        last_seq = ranges[-1][1] if ranges else 0
        return InstanceStatus(
            instance=self.instance,
            server=self.server,
            state=self._state(silent_before),
            records=records,
            last_seq=last_seq,
            first_time=self.first_time,
            last_time=self.last_time,
            last_heard=self.last_heard or None,
            missing=last_seq - records,
            gaps=SeqSet([(0, 0), *ranges]).gaps()[:_LISTED_GAPS],
        )

    def _state(self, silent_before: int) -> State:
        if self.has_stop:
            return "stopped"
        if self.last_heard >= silent_before:
            return "running"
        return "silent" if self.last_heard or self.has_start else "imported"


def instances_where(db: Database, condition: str, parameters: Sequence[Any] = ()) -> list[Instance]:
    query = f"SELECT {quoted(INSTANCES.columns)} FROM instances WHERE {condition}"
    return [Instance(*row) for row in db.execute(query, parameters)]


def save(db: Database, instance: Instance) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in list(INSTANCES.columns)[2:])
    db.execute(
        f"INSERT INTO instances VALUES ({placeholders([*INSTANCES.columns])})"
        f" ON CONFLICT (instance) DO UPDATE SET {changes}",
        msgspec.structs.astuple(instance),
    )
