"""What a set of records covers."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.store.stamp import Stamp


class InstanceCoverage(Struct):
    instance: str
    server: str
    records: int
    first_seq: int
    last_seq: int
    first_time: datetime
    last_time: datetime


class Summary(Struct):
    records: int
    first_time: datetime | None
    last_time: datetime | None
    instances: list[InstanceCoverage]


class Coverage:
    def __init__(self) -> None:
        self._instances: dict[str, InstanceCoverage] = {}

    def add(self, stamps: Sequence[Stamp]) -> None:
        by_instance: dict[str, list[Stamp]] = {}
        for stamp in stamps:
            by_instance.setdefault(stamp.instance, []).append(stamp)
        for instance, own in by_instance.items():
            seqs = [stamp.seq for stamp in own]
            times = [stamp.time for stamp in own]
            self.merge(
                InstanceCoverage(instance, own[0].server, len(own), min(seqs), max(seqs), min(times), max(times))
            )

    def merge(self, part: InstanceCoverage) -> None:
        whole = self._instances.get(part.instance)
        if whole is None:
            self._instances[part.instance] = replace(part)
            return
        whole.records += part.records
        whole.first_seq = min(whole.first_seq, part.first_seq)
        whole.last_seq = max(whole.last_seq, part.last_seq)
        whole.first_time = min(whole.first_time, part.first_time)
        whole.last_time = max(whole.last_time, part.last_time)

    def summary(self) -> Summary:
        parts = sorted(self._instances.values(), key=lambda part: part.first_time)
        return Summary(
            records=sum(part.records for part in parts),
            first_time=parts[0].first_time if parts else None,
            last_time=max((part.last_time for part in parts), default=None),
            instances=parts,
        )
