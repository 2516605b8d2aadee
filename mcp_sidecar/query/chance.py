"""How likely a difference between two groups of calls is to be chance."""

import math
from collections.abc import Sequence

from mcp_sidecar.counting.buckets import Bucket


def chance_of_higher_share(hits: int, size: int, other_hits: int, other_size: int) -> float:
    """Fisher's exact test, one-sided: how often the first group would get this many hits or more, were both alike."""
    if hits * other_size <= other_hits * size:
        return 1.0  # it is at least a half, and nobody needs it more exactly
    all_hits = hits + other_hits
    term = math.exp(
        _log_choose(size, hits) + _log_choose(other_size, other_hits) - _log_choose(size + other_size, all_hits)
    )
    chance = term
    for more in range(hits, min(size, all_hits)):
        term *= (size - more) * (all_hits - more) / ((more + 1) * (other_size - all_hits + more + 1))
        chance += term
        if term <= chance * 1e-9:
            break
    return min(1.0, chance)


def chance_of_higher_values(buckets: Sequence[Bucket], other_buckets: Sequence[Bucket]) -> float:
    """The same for the share of values above each bound, corrected for the number of bounds that are tried."""
    bounds = sorted({bucket.number for bucket in (*buckets, *other_buckets)})[:-1]

    def above(group: Sequence[Bucket], bound: int) -> tuple[int, int]:
        return sum(each.values for each in group if each.number > bound), sum(each.values for each in group)

    chances = [chance_of_higher_share(*above(buckets, bound), *above(other_buckets, bound)) for bound in bounds]
    return min(1.0, min(chances) * len(chances)) if chances else 1.0


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
