"""Readings as the text that Prometheus scrapes."""

import io
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client import PROCESS_COLLECTOR, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.samples import Exemplar, Sample
from prometheus_client.utils import floatToGoString

from mcp_sidecar.sinks.metrics.families import FAMILIES, Family
from mcp_sidecar.sinks.metrics.series import Distribution, Reading

_END = b"# EOF\n"  # closes OpenMetrics, and only that
_SAMPLES_A_SLICE = 64


class _Metrics(Collector):
    def __init__(self, *metrics: Metric) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def expose(readings: Mapping[Family, Sequence[Reading]], server: str, accept: str) -> tuple[bytes, str]:
    encode, content_type = choose_encoder(accept)
    body = io.BytesIO()
    for family in FAMILIES:
        body.writelines(_encode_in_slices(family, readings.get(family, ()), server, encode))
    process = list(PROCESS_COLLECTOR.collect())
    for metric in process:
        metric.samples = [sample._replace(labels={"server": server}) for sample in metric.samples]
    body.write(encode(_Metrics(*process)))
    return body.getvalue(), content_type


def _encode_in_slices(
    family: Family, readings: Sequence[Reading], server: str, encode: Callable[[Collector], bytes]
) -> Iterator[bytes]:
    """The encoder holds several copies of all that it is given, and the GIL, so it is given a little at a time."""
    metric = Metric(family.name.removesuffix("_total"), family.help, family.type)
    heading = encode(_Metrics(metric)).removesuffix(_END)
    yield heading
    step = _SAMPLES_A_SLICE // (len(family.buckets) + 1)
    for start in range(0, len(readings), step):
        metric.samples = [sample for reading in readings[start : start + step] for sample in _samples(reading, server)]
        yield encode(_Metrics(metric)).removeprefix(heading).removesuffix(_END)
        time.sleep(0)  # lets the event loop in


def _samples(reading: Reading, server: str) -> Iterator[Sample]:
    family, label_values, value = reading
    labels = {name: text for name, text in zip(family.labels, label_values, strict=True) if text} | {"server": server}
    if not isinstance(value, Distribution):
        yield Sample(family.name, labels, value)
        return
    bounds = (*family.buckets, float("inf"))
    for bound, count, example in zip(bounds, accumulate(value.counts), value.examples, strict=True):
        exemplar = example and Exemplar({"trace_id": example[0], "span_id": example[1]}, example[2], example[3])
        yield Sample(f"{family.name}_bucket", labels | {"le": floatToGoString(bound)}, count, None, exemplar)
    yield Sample(f"{family.name}_count", labels, sum(value.counts))
    yield Sample(f"{family.name}_sum", labels, value.total)
