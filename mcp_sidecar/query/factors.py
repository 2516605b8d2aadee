"""What failing calls have in common that the others do not."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from itertools import count
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting import rules
from mcp_sidecar.counting.figures import counts_by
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
_SAMPLE_SIZE = 10_000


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
    of_tools = replace(where, server=servers, tool=tools)
    return _compare_groups(trail, of_tools, "error_ref", [{error_ref}])[0]


def factors_of_tool(trail: Trail, where: Filter) -> dict[str, CommonFactors]:
    """For its `failed` and its `rejected` calls, where it has any. Their causes differ, so they are kept apart."""
    failed, rejected = _compare_groups(trail, where, "reason", [rules.FAILED_REASONS, rules.REJECTED_REASONS])
    return {name: found for name, found in (("failed", failed), ("rejected", rejected)) if found.calls}


def compare(failing: Sequence[Total], others: Sequence[Total]) -> list[Factor]:
    """For each field, the value that stands out most, if it stands out by more than chance among so many values."""
    sizes = [_size(failing), _size(others)]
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


def _compare_groups(trail: Trail, where: Filter, field: str, groups: Sequence[Set[str]]) -> list[CommonFactors]:
    """Each group, which is the ended calls with one of those values of the field, against all the other ended calls."""
    query = Query(replace(where, outcome=(), reason=(), error_ref=()), by=("reason", field))
    ended = [total for total in trail.totals(query) if total.reason]
    value_of = attrgetter(field)
    sizes = [_size(total for total in ended if value_of(total) in group) for group in groups]
    query = replace(query, by=(*_FIELDS, "argument_names", *query.by))
    queries = [replace(query, sample=_sample_step(_size(ended)))]
    if queries[0].sample > 1:  # a rare group would be too small in the sample of all calls
        queries.append(replace(query, match={field: tuple(set[str]().union(*groups))}, sample=_sample_step(sum(sizes))))
    # A row that stands for many has no instance, and nothing else to compare either.
    samples = [[total for total in each if total.reason and total.instance] for each in trail.totals_of_each(queries)]
    found = []
    for group, size in zip(groups, sizes, strict=True):
        failing = [total for total in samples[-1] if value_of(total) in group]
        others = [total for total in samples[0] if value_of(total) not in group]
        too_few = min(_size(failing), _size(others)) < _MIN_CALLS
        factors = [] if too_few else compare(failing, others)
        found.append(CommonFactors(size, _size(ended) - size, factors, too_few, sampled=len(samples) > 1))
    return found


def _size(totals: Iterable[Total]) -> int:
    return sum(total.count for total in totals)


def _sample_step(calls: int) -> int:
    """A sample goes by the millisecond, and a prime stays out of step with calls that come at round intervals."""
    lowest = math.ceil(calls / _SAMPLE_SIZE)
    if lowest <= 1:
        return 1
    return next(n for n in count(lowest) if n not in (2, 5) and all(n % d for d in range(2, math.isqrt(n) + 1)))


def _tally(totals: Sequence[Total]) -> Counter[tuple[str, str]]:
    tally: Counter[tuple[str, str]] = Counter()
    for field in _FIELDS:
        tally.update({(field, value): calls for value, calls in counts_by(totals, attrgetter(field)).items()})
    for names, calls in counts_by(totals, attrgetter("argument_names")).items():
        tally.update({("argument", name): calls for name in split(names)})
    return tally
