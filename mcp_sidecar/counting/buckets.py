"""Percentiles of times and sizes, estimated from buckets so that they can be added up."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

# Upper bounds, in microseconds or bytes. Stored rows hold an index into these, so they must never change.
BOUNDS = tuple(int(digits * 10**power) for power in range(2, 10) for digits in (1, 1.5, 2, 3, 5, 7))

bucket_of = partial(bisect_left, BOUNDS)


class Bucket(NamedTuple):
    number: int
    values: int
    total: int
    maximum: int


def percentile(buckets: Iterable[Bucket], share: float) -> float:
    """There must be at least one value, and each bucket may come only once.

    A bucket's values are taken to lie evenly around their mean, so a tool that always takes 305 ms gets just that.
    """
    ordered = sorted(buckets)
    rank = share * sum(bucket.values for bucket in ordered)
    for bucket in ordered:
        if rank <= bucket.values:
            break
        rank -= bucket.values
    mean = bucket.total / bucket.values
    lowest = BOUNDS[bucket.number - 1] if bucket.number else 0
    spread = max(0.0, min(mean - lowest, bucket.maximum - mean))
    return mean + spread * (2 * min(1.0, rank / bucket.values) - 1)
