"""Writes the chain of signed statements. Call each function inside a write transaction."""

import msgspec

from mcp_sidecar.hub.evidence.signing import Signer
from mcp_sidecar.hub.evidence.statements import Checkpoint, Segment, Statement
from mcp_sidecar.hub.storage.backend import STATEMENTS
from mcp_sidecar.hub.storage.instances import decode_ranges, instances_where
from mcp_sidecar.store.rows.schema import Database


class Notary:
    def __init__(self, hub_id: str, signer: Signer, silent_after: int) -> None:
        self._hub_id = hub_id
        self._signer = signer
        self._silent_after = silent_after

    def checkpoint(self, db: Database, now: int) -> list[bytes]:
        """Signs what has changed since the last checkpoint. Returns its line, or none if nothing has."""
        segments = segments_where(db, "checkpoint = 0 ORDER BY id")
        silent_before = now - self._silent_after
        changed = instances_where(
            db,
            "instance IN (SELECT instance FROM segments WHERE checkpoint = 0)"
            " OR (noted_state = 'running' AND last_heard < ?) OR (noted_state = 'silent' AND last_heard >= ?)"
            " ORDER BY instance",
            (silent_before, silent_before),
        )
        if not changed and last_statement(db)[0]:
            return []
        statuses = [instance.status(silent_before) for instance in changed]
        for status in statuses:
            db.execute("UPDATE instances SET noted_state = ? WHERE instance = ?", (status.state, status.instance))
        checkpoint = Checkpoint(segments, statuses)
        line = self.append(db, checkpoint, now)
        db.execute("UPDATE segments SET checkpoint = ? WHERE checkpoint = 0", (checkpoint.number,))
        return [line]

    def append(self, db: Database, statement: Statement, now: int) -> bytes:
        """Numbers, links, signs and stores the statement."""
        number, time, statement.previous = last_statement(db)
        statement.hub = self._hub_id
        statement.number = number + 1
        statement.time = max(now, time)  # the hubs' clocks may differ a little
        signed = self._signer.sign(statement)
        line = msgspec.json.encode(signed)
        db.insert(STATEMENTS, [(statement.number, statement.time, signed["kind"], line.decode())])
        return line


def last_statement(db: Database) -> tuple[int, int, str]:
    """Its number, time and signature."""
    for number, time, line in db.execute("SELECT number, time, line FROM statements ORDER BY number DESC LIMIT 1"):
        return number, time, msgspec.json.decode(line)["signature"]
    return 0, 0, ""


def segments_where(db: Database, condition: str) -> list[Segment]:
    query = f"SELECT id, records, first_time, last_time, server, instance, seqs, digest FROM segments WHERE {condition}"
    return [
        Segment(id_, records, first_time, last_time, server, instance, decode_ranges(seqs), digest)
        for id_, records, first_time, last_time, server, instance, seqs, digest in db.execute(query)
    ]
