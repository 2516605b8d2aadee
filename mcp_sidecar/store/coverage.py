"""What a set of records covers."""

from datetime import datetime

from msgspec import Struct

from mcp_sidecar.model.event import Event


class InstanceCoverage(Struct):
    instance: str
    server: str
    records: int
    first_seq: int
    last_seq: int
    first_time: datetime
    last_time: datetime


class Coverage:
    def __init__(self) -> None:
        self._instances: dict[str, InstanceCoverage] = {}

    def add(self, event: Event) -> None:
        seq, time = event.seq or 0, event.time
        span = self._instances.get(event.instance)
        if span is None:
            span = self._instances[event.instance] = InstanceCoverage(
                event.instance, event.server, 0, seq, seq, time, time
            )
        span.records += 1
        if seq > span.last_seq:
            span.last_seq = seq
        elif seq < span.first_seq:
            span.first_seq = seq
        if time > span.last_time:
            span.last_time = time
        elif time < span.first_time:
            span.first_time = time

    def summary(self) -> "Summary":
        spans = sorted(self._instances.values(), key=lambda span: span.first_time)
        return Summary(
            records=sum(span.records for span in spans),
            first_time=spans[0].first_time if spans else None,
            last_time=max((span.last_time for span in spans), default=None),
            instances=spans,
        )


class Summary(Struct):
    records: int
    first_time: datetime | None
    last_time: datetime | None
    instances: list[InstanceCoverage]
