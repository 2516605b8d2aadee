"""What failing calls have in common that the others do not."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting import rules
from mcp_sidecar.counting.rows import Total, split
from mcp_sidecar.query.chance import chance_of_higher_share
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_FIELDS = ("release", "instance", "client", "tenant", "subject", "protocol_version")
# How often calls that do not differ may be said to. A tool gets two comparisons, and both together stay under 5%.
_FALSE_ALARMS = 0.02
_MIN_DIFFERENCE = 0.1
_MAX_FACTORS = 5
_MIN_CALLS = 5
# Beyond this many calls, a sample shows the same shares to within a point.
_SAMPLE_SIZE = 20_000


class Factor(Struct):
    field: str  # a field of the event, `argument` or `missing_argument`
    value: str
    share: float  # of the failing calls
    share_of_others: float


class CommonFactors(Struct):
    calls: int  # that failed
    other_calls: int
    factors: list[Factor]  # the least likely to be chance first
    too_few: bool = False
    sampled: bool = False


def factors_of_error(trail: Trail, where: Filter, error_ref: str) -> CommonFactors:
    """Against the other calls of the tools that have this error."""
    affected = trail.totals(Query(replace(where, error_ref=(error_ref,)), by=("server", "tool")))
    if not affected:
        return CommonFactors(0, 0, [], too_few=True)
    servers = tuple({total.server for total in affected})
    tools = tuple({total.tool for total in affected})
    calls = _Calls(trail, replace(where, server=servers, tool=tools, outcome=(), reason=(), error_ref=()))
    return calls.compare("error_ref", {error_ref})


def factors_of_tool(trail: Trail, where: Filter) -> dict[str, CommonFactors]:
    """For its `failed` and its `rejected` calls, where it has any. Their causes differ, so they are kept apart."""
    calls = _Calls(trail, replace(where, outcome=(), reason=(), error_ref=()))
    kinds = {"failed": rules.FAILED_REASONS, "rejected": rules.REJECTED_REASONS}
    return {name: found for name, reasons in kinds.items() if (found := calls.compare("reason", reasons)).calls}


def compare(failing: Sequence[Total], others: Sequence[Total]) -> list[Factor]:
    """For each field, the value that stands out most, if it stands out by more than chance among so many values."""
    sizes = [sum(total.count for total in group) for group in (failing, others)]
    ours, theirs = (_tally(group) for group in (failing, others))
    for field, name in [key for key in ours | theirs if key[0] == "argument"]:
        ours["missing_argument", name] = sizes[0] - ours[field, name]
        theirs["missing_argument", name] = sizes[1] - theirs[field, name]
    values_of_field = Counter(field for field, _ in ours | theirs)
    varying = [field for field, values in values_of_field.items() if values > 1 or field not in _FIELDS]
    best: dict[object, tuple[float, Factor]] = {}
    for (field, value), hits in sorted(ours.items()):
        share = hits / sizes[0]
        share_of_others = theirs[field, value] / sizes[1]
        if share - share_of_others < _MIN_DIFFERENCE:
            continue
        chance = chance_of_higher_share(hits, sizes[0], theirs[field, value], sizes[1])
        key = field if field in _FIELDS else (field, value)
        is_real = chance * values_of_field[field] * len(varying) < _FALSE_ALARMS
        if is_real and (key not in best or chance < best[key][0]):
            best[key] = chance, Factor(field, value, round(share, 4), round(share_of_others, 4))
    ranked = sorted(best.values(), key=lambda pair: (pair[0], pair[1].share_of_others - pair[1].share))
    return [factor for _, factor in ranked[:_MAX_FACTORS]]


class _Calls:
    """The ended calls that a filter matches."""

    def __init__(self, trail: Trail, where: Filter) -> None:
        self._trail = trail
        self._where = where
        self._endings = [total for total in trail.totals(Query(where, by=("reason", "error_ref"))) if total.reason]
        self._samples: dict[str, list[Total]] = {}

    def compare(self, field: str, values: Set[str]) -> CommonFactors:
        def is_failing(total: Total) -> bool:
            return getattr(total, field) in values

        calls = _size(self._endings, is_failing)
        all_calls = _size(self._endings, bool)
        found = CommonFactors(calls, all_calls - calls, [], sampled=all_calls > _SAMPLE_SIZE)
        if min(found.calls, found.other_calls) < _MIN_CALLS:
            found.too_few = True
            return found
        by = tuple(dict.fromkeys((*_FIELDS, "argument_names", "reason", field)))
        if field not in self._samples:
            self._samples[field] = self._sample(Query(self._where, by=by), all_calls)
        failing = [total for total in self._samples[field] if is_failing(total)]
        others = [total for total in self._samples[field] if not is_failing(total)]
        if found.sampled and _size(failing, bool) < min(calls, _SAMPLE_SIZE // 20):  # too rare for the common sample
            failing = self._sample(Query(self._where, match={field: tuple(values)}, by=by), calls)
        found.too_few = min(_size(failing, bool), _size(others, bool)) < _MIN_CALLS
        found.factors = [] if found.too_few else compare(failing, others)
        return found

    def _sample(self, query: Query, calls: int) -> list[Total]:
        """Rows that stand for many have no instance, and nothing else to compare either."""
        totals = self._trail.totals(replace(query, sample=_prime_from(math.ceil(calls / _SAMPLE_SIZE))))
        return [total for total in totals if total.reason and total.instance]


def _size(totals: Sequence[Total], is_counted: Callable[[Total], bool]) -> int:
    return sum(total.count for total in totals if is_counted(total))


def _prime_from(lowest: int) -> int:
    """A sample goes by the millisecond, and a prime stays out of step with calls that come at round intervals."""
    if lowest <= 1:
        return 1
    return next(n for n in count(lowest) if n not in (2, 5) and all(n % d for d in range(2, math.isqrt(n) + 1)))


def _tally(totals: Sequence[Total]) -> Counter[tuple[str, str]]:
    tally: Counter[tuple[str, str]] = Counter()
    for total in totals:
        for trait in _traits(total):
            tally[trait] += total.count
    return tally


def _traits(total: Total) -> Iterator[tuple[str, str]]:
    yield from ((field, getattr(total, field)) for field in _FIELDS)
    yield from (("argument", name) for name in split(total.argument_names))
