"""What the hub signs. Checkpoints and retention notes form one numbered chain. Times are ms since the epoch."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from mcp_sidecar.query.manifest import Manifest

Ranges = list[tuple[int, int]]  # each from its first number to its last
# imported: it never reported to the hub itself, and its records do not say that it started or stopped.
State = Literal["running", "stopped", "silent", "imported"]

EMPTY_DIGEST = "00" * 32
_RANGES_SHOWN = 3


class Segment(Struct):
    """Some records of one instance."""

    id: int
    records: int
    first_time: int
    last_time: int
    server: str
    instance: str
    seqs: Ranges
    digest: str  # see `extended`


class InstanceStatus(Struct):
    instance: str
    server: str
    state: State
    records: int  # ever received
    last_seq: int  # where its record ends
    first_time: int
    last_time: int
    last_heard: int | None
    missing: int  # records before `last_seq` that never arrived
    gaps: Ranges  # the first hundred


class Removed(Struct):
    server: str
    instance: str
    records: int
    first_time: int
    last_time: int
    seqs: Ranges


class Statement(Struct, tag_field="kind", kw_only=True):
    hub: str = ""
    number: int = 0
    previous: str = ""  # the signature of the statement before
    time: int = 0


class Checkpoint(Statement, tag="checkpoint"):
    segments: list[Segment]  # all that arrived since the last checkpoint
    instances: list[InstanceStatus]  # those with new records, or in a new state


class RetentionNote(Statement, tag="retention"):
    reason: Literal["age", "size"]
    segments: Ranges  # by id
    removed: list[Removed]
    first_statement_kept: int


class SignedManifest(Manifest, kw_only=True, tag_field="kind", tag="manifest"):
    """Its file also has the signed `statements` that it names."""

    hub: str
    time: int
    sha256: str  # of the export, before any compression
    first_statement: int
    last_statement: int
    last_signature: str
    # Segments that later checkpoints list arrived after the export had begun.
    last_checkpoint: int


def extended(digest: str, lines: Iterable[bytes]) -> str:
    """Each line is hashed onto the digest so far, so any hub can go on where another left off."""
    state = bytes.fromhex(digest)
    for line in lines:
        state = hashlib.sha256(state + line).digest()
    return state.hex()


def spelt_out(ranges: Ranges) -> str:
    shown = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in ranges[:_RANGES_SHOWN])
    return f"{shown} and more" if len(ranges) > _RANGES_SHOWN else shown
