"""Some events as the store takes them: their lines, and the little else that it needs to know of them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Final

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.getter import getter_of
from mcp_sidecar.store.index import checksums_of

# Large enough to compress well; small enough to search quickly, and to hold the GIL only briefly.
BATCH_EVENTS: Final = 256

# A call's id, the event's name and time, and the line if it is that of `tool.started`.
CallStep = tuple[str, str, datetime, bytes]

_fields_of: Final = getter_of(("event", "call_id", "time", "instance"))


class Chunk:
    """Made while the events are in the processor's cache, so that they can be freed long before they are written."""

    def __init__(self, events: Sequence[Event], lines: Sequence[bytes]) -> None:
        """There must be an event, and at most `BATCH_EVENTS`."""
        first = events[0]
        self.count = len(events)
        self.lines = b"\n".join(lines)
        self.checksums = checksums_of(events)
        self.key_id = first.key_id
        self.first_seq = first.seq or 0
        self.last_seq = events[-1].seq or 0
        self.call_steps: list[CallStep] = []
        instances = set[str]()
        times: list[datetime] = []
        for index, event in enumerate(events):
            name, call_id, time, instance = _fields_of(event)
            instances.add(instance)
            times.append(time)
            if call_id is not None:
                self.call_steps.append((call_id, name, time, lines[index] if name == "tool.started" else b""))
        times.sort()
        self.earliest = times[0]
        self.latest = times[-1]
        self.instance = first.instance if len(instances) == 1 else None


def chunks_of(events: Sequence[Event], lines: Sequence[bytes]) -> list[Chunk]:
    starts = range(0, len(events), BATCH_EVENTS)
    return [Chunk(events[start : start + BATCH_EVENTS], lines[start : start + BATCH_EVENTS]) for start in starts]


def batches_of(chunks: list[Chunk]) -> Iterator[list[Chunk]]:
    """Runs of chunks that fit in one batch."""
    batch: list[Chunk] = []
    count = 0
    for chunk in chunks:
        if count + chunk.count > BATCH_EVENTS:
            yield batch
            batch = []
            count = 0
        batch.append(chunk)
        count += chunk.count
    if batch:
        yield batch
