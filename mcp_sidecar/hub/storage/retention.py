"""Removes whole segments, and says which in a note. Call it in a write transaction, just after a checkpoint."""

from typing import Literal

from mcp_sidecar.hub.evidence.statements import Removed, RetentionNote, Segment
from mcp_sidecar.hub.storage.backend import Backend
from mcp_sidecar.hub.storage.checkpoints import last_statement, segments_where
from mcp_sidecar.store.rows import update
from mcp_sidecar.store.rows.schema import Database, set_counter
from mcp_sidecar.store.seq_set import SeqSet

HAS_REMOVED = "hub_has_removed"  # the counter's name

# Removing a little more than is needed saves doing it again at once.
_SHARE_TO_KEEP = 0.95
_SEGMENTS_A_SERVER = 5000
_SEGMENTS_A_QUERY = 500


def remove_by_age(backend: Backend, db: Database, before: int) -> RetentionNote | None:
    # A record that is dated in the future expires by when it arrived.
    ((old_checkpoint,),) = db.execute("SELECT coalesce(max(number), 0) FROM statements WHERE time < ?", (before,))
    segments = segments_where(db, f"last_time < {before:d} OR checkpoint <= {old_checkpoint:d} ORDER BY id")
    if not segments:
        return None
    backend.drop_batches_before(db, before)
    update.expire(db, before)
    note = _remove(db, segments, "age")
    db.execute(
        "DELETE FROM instances WHERE last_heard < ?"
        " AND NOT EXISTS (SELECT 1 FROM segments WHERE segments.instance = instances.instance)",
        (before,),
    )
    return note


def remove_by_size(db: Database, used: int, max_bytes: int) -> RetentionNote | None:
    """The oldest records of whichever server has the most, so that a flood costs only its sender's history."""
    sizes: dict[str, int] = dict(db.execute("SELECT server, sum(bytes) FROM segments GROUP BY server"))
    excess = sum(sizes.values()) * (1 - max_bytes * _SHARE_TO_KEEP / used)
    oldest_last: dict[str, list[tuple[int, ...]]] = {}
    chosen: list[int] = []
    removed_until: dict[str, int] = {}
    while excess > 0 and sizes:
        server = max(sizes, key=sizes.__getitem__)
        if server not in oldest_last:
            query = "SELECT id, bytes, last_time FROM segments WHERE server = ? ORDER BY last_time LIMIT ?"
            oldest_last[server] = db.execute(query, (server, _SEGMENTS_A_SERVER))[::-1]
        if not oldest_last[server]:
            break
        segment, size, removed_until[server] = oldest_last[server].pop()
        chosen.append(segment)
        sizes[server] -= size
        excess -= size
    for server, time in removed_until.items():
        update.expire(db, time + 1, server)
    if not chosen:
        return None
    return _remove(db, segments_where(db, f"id IN ({', '.join(map(str, chosen))}) ORDER BY id"), "size")


def _remove(db: Database, segments: list[Segment], reason: Literal["age", "size"]) -> RetentionNote:
    by_instance: dict[str, list[Segment]] = {}
    for segment in segments:
        by_instance.setdefault(segment.instance, []).append(segment)
    by_time = sorted(segments, key=lambda segment: segment.last_time)
    for at in range(0, len(by_time), _SEGMENTS_A_QUERY):
        some = by_time[at : at + _SEGMENTS_A_QUERY]
        listed = ", ".join(str(segment.id) for segment in some)
        period = min(segment.first_time for segment in some), some[-1].last_time
        db.execute(f"DELETE FROM batches WHERE last_time BETWEEN ? AND ? AND segment IN ({listed})", period)
        db.execute(f"DELETE FROM segments WHERE id IN ({listed})")
    # The statements before the oldest checkpoint that still has a segment speak only of what is gone.
    ((first_kept,),) = db.execute("SELECT coalesce(min(checkpoint), ?) FROM segments", (last_statement(db)[0],))
    db.execute("DELETE FROM statements WHERE number < ?", (first_kept,))
    set_counter(db, HAS_REMOVED, 1)
    ids = SeqSet((segment.id, segment.id) for segment in segments).ranges()
    return RetentionNote(reason, ids, list(map(_summary, by_instance.values())), first_kept)


def _summary(segments: list[Segment]) -> Removed:
    return Removed(
        server=segments[0].server,
        instance=segments[0].instance,
        records=sum(segment.records for segment in segments),
        first_time=min(segment.first_time for segment in segments),
        last_time=max(segment.last_time for segment in segments),
        seqs=SeqSet(seqs for segment in segments for seqs in segment.seqs).ranges(),
    )
