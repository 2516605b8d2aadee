"""Readings as the text that Prometheus scrapes."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from mcp_sidecar.export.metrics.families import FAMILIES, Family
from mcp_sidecar.export.metrics.series import Distribution, Reading
from mcp_sidecar.model.lean_imports import deferring

with deferring("html", "mmap"):  # for the library's own server, and for its multiprocess mode
    from prometheus_client import PROCESS_COLLECTOR, Metric
    from prometheus_client.exposition import choose_encoder
    from prometheus_client.registry import Collector
    from prometheus_client.samples import Exemplar, Sample

_END = b"# EOF\n"  # closes OpenMetrics, and only that
_SAMPLES_PER_SLICE = 64


class _Metrics(Collector):
    def __init__(self, *metrics: Metric) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


class Exposition:
    """Encodes a slice of series at a time.

    The encoder holds several copies of all that it is given, and takes some 10 µs a line. Slices keep its memory small
    and let the event loop run in between. A slice that has not changed since the last scrape is not encoded again.
    """

    def __init__(self, server: str) -> None:
        self._server = server
        self._last_slices: dict[int, bytes] = {}  # compressed, by a hash of their format and readings

    def render(self, readings: Mapping[Family, Sequence[Reading]], accept: str) -> tuple[bytes, str]:
        encode, content_type = choose_encoder(accept)
        body = io.BytesIO()
        slices = {}
        for family in FAMILIES:
            heading = self._encode(encode, family, ())
            body.write(heading)
            series = readings.get(family, ())
            step = _SAMPLES_PER_SLICE // (len(family.buckets) + 1)
            for start in range(0, len(series), step):
                part = series[start : start + step]
                key = hash((content_type, *part))
                if (packed := self._last_slices.get(key)) is None:
                    packed = zlib.compress(self._encode(encode, family, part).removeprefix(heading), 1)
                slices[key] = packed
                body.write(zlib.decompress(packed))  # zlib releases the GIL
        self._last_slices = slices
        body.write(encode(_Metrics(*self._process_metrics())))
        return body.getvalue(), content_type

    def _encode(self, encode: Callable[[Collector], bytes], family: Family, readings: Sequence[Reading]) -> bytes:
        metric = Metric(family.name.removesuffix("_total"), family.help, family.type)
        metric.samples = [sample for reading in readings for sample in _samples(reading, self._server)]
        return encode(_Metrics(metric)).removesuffix(_END)

    def _process_metrics(self) -> Iterator[Metric]:
        for metric in PROCESS_COLLECTOR.collect():
            metric.samples = [sample._replace(labels={"server": self._server}) for sample in metric.samples]
            yield metric


def _samples(reading: Reading, server: str) -> Iterator[Sample]:
    family, label_values, value = reading
    labels = {name: text for name, text in zip(family.labels, label_values, strict=True) if text} | {"server": server}
    if not isinstance(value, Distribution):
        yield Sample(family.name, labels, value)
        return
    bounds = (*map(str, family.buckets), "+Inf")
    for bound, count, latest in zip(bounds, accumulate(value.counts), value.exemplars, strict=True):
        exemplar = None
        if latest:
            trace_id, span_id, observed, at = latest
            exemplar = Exemplar({"trace_id": trace_id, "span_id": span_id}, observed, at)
        yield Sample(f"{family.name}_bucket", labels | {"le": bound}, count, None, exemplar)
    yield Sample(f"{family.name}_count", labels, sum(value.counts))
    yield Sample(f"{family.name}_sum", labels, value.total)
