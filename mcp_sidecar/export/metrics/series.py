"""The numbers behind the metrics. They are plain, so that counting a call costs a few dictionary updates."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcp_sidecar.export.metrics.families import Family
from mcp_sidecar.model.entry import Span

# A family, then the values of the labels that its group does not supply.
Key = tuple[Any, ...]
# A trace id, a span id, the observed value and its time.
Exemplar = tuple[str, str, float, float]


class Distribution(NamedTuple):
    counts: tuple[int, ...]  # by bucket, not cumulative
    total: float
    exemplars: tuple[Exemplar | None, ...]


# A family, its label values and its value at one moment.
Reading = tuple[Family, tuple[str, ...], float | Distribution]


class Histogram:
    __slots__ = ("bounds", "counts", "exemplars", "total")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.exemplars: list[Exemplar | None] = [None] * len(self.counts)
        self.total = 0.0

    def observe(self, value: float, span: Span | None = None) -> None:
        bucket = bisect_left(self.bounds, value)
        self.counts[bucket] += 1
        self.total += value
        if span is not None and (context := span.context).sampled:
            self.exemplars[bucket] = (context.trace_id, context.span_id, value, span.end)

    def read(self) -> Distribution:
        return Distribution(tuple(self.counts), self.total, tuple(self.exemplars))


class Histograms(dict[Key, Histogram]):
    def __missing__(self, key: Key) -> Histogram:
        histogram = self[key] = Histogram(key[0].buckets)
        return histogram


class Group:
    """The series that share their first labels, such as one tool's. They come and go together."""

    def __init__(self, *labels: str) -> None:
        self.labels = labels
        self.values: defaultdict[Key, float] = defaultdict(int)
        self.histograms = Histograms()

    def read(self) -> Iterator[Reading]:
        for key, value in self.values.items():
            yield key[0], self.labels + key[1:], value
        for key, histogram in self.histograms.items():
            yield key[0], self.labels + key[1:], histogram.read()


class Window:
    """A few counts over the last `seconds`. They expire a thirtieth of the window at a time."""

    __slots__ = ("_counts", "_offset", "_slot", "_slot_seconds", "_width", "slot_ends")
    _SLOTS = 30

    def __init__(self, seconds: float, width: int) -> None:
        self._slot_seconds = seconds / self._SLOTS
        self._width = width
        self._counts = array("L")
        self._slot = 0
        self._offset = 0
        self.slot_ends = float("-inf")

    def add(self, field: int, now: float, count: int = 1) -> None:
        if now >= self.slot_ends:
            self._advance(now)
        self._counts[self._offset + field] += count

    def totals(self, now: float) -> list[int]:
        if self._counts and now >= self.slot_ends:
            self._advance(now)
        return [sum(self._counts[field :: self._width]) for field in range(self._width)]

    def _advance(self, now: float) -> None:
        slot = int(now // self._slot_seconds)
        passed = min(slot - self._slot, self._SLOTS) if self._counts else self._SLOTS
        self._counts = self._counts[passed * self._width :] + array("L", [0]) * (passed * self._width)
        self._slot = slot
        self.slot_ends = (slot + 1) * self._slot_seconds
        self._offset = len(self._counts) - self._width
