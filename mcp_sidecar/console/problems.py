"""What is wrong with a group of calls, by the alerts' thresholds, and how much each thing matters."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from mcp_sidecar.counting import rules
from mcp_sidecar.counting.figures import counts_by, figures_of
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.model.clock import SECOND
from mcp_sidecar.query.open_calls import OpenCall
from mcp_sidecar.settings.thresholds import Thresholds

# A failure is lost work. A refusal may be meant, and a model often puts its own bad input right.
_WEIGHTS = {
    "failed": 1.0,
    "hanging": 0.9,
    "gave_up": 0.9,
    "denied": 0.6,
    "protocol_error": 0.6,
    "throttled": 0.6,
    "invalid_input": 0.4,
    "abandoned": 0.3,
    "slow": 0.1,
    "waiting": 0.1,
}


class Problem(Struct, omit_defaults=True):
    kind: str  # an outcome, or another key of _WEIGHTS
    count: int
    share: float
    is_of_requests: bool = False  # its figures take in every method, not tool calls alone
    # The main cause: the commonest reason, and its commonest error group
    reason: str = ""
    reason_count: int = 0
    error_ref: str = ""
    error_summary: str = ""

    @property
    def harm(self) -> float:
        """The share counts for more than the number: a small tool that always fails outranks a busy one's mistakes."""
        return _WEIGHTS[self.kind] * self.share * math.log2(1 + self.count)


def worst_first(problems: Sequence[Problem]) -> list[Problem]:
    return sorted(problems, key=attrgetter("harm"), reverse=True)


def problems_of_calls(totals: Sequence[Total], thresholds: Thresholds) -> Iterator[Problem]:
    """From totals of calls that are grouped by `outcome` and `reason`."""
    figures = figures_of(totals)

    def share_of(count: int) -> float | None:
        return rules.rejected_ratio(count, figures.calls)

    def outcome(name: str, limit: float) -> tuple[str, float | None, float]:
        return name, share_of(figures.outcomes.get(name, 0)), limit

    for kind, share, limit in (
        ("failed", figures.failed_ratio, error_budget(thresholds)),
        ("gave_up", share_of(figures.gave_up), thresholds.cancelled_ratio),
        ("invalid_input", figures.invalid_input_ratio, thresholds.invalid_input_ratio),
        outcome("denied", thresholds.denied_ratio),
        outcome("throttled", thresholds.denied_ratio),
        outcome("protocol_error", thresholds.protocol_error_ratio),
        outcome("abandoned", thresholds.abandoned_ratio),
    ):
        if share is not None and share > limit:
            yield problem_of(kind, totals, share)


def problems_of_requests(totals: Sequence[Total], thresholds: Thresholds) -> Iterator[Problem]:
    """Among requests of every method. Many are refused in the normal course of a sign-in or a probe for a revision."""
    figures = figures_of(totals)
    if figures.failed_ratio is not None and figures.failed_ratio > error_budget(thresholds):
        yield problem_of("failed", totals, figures.failed_ratio, is_of_requests=True)
    for kind in ("denied", "throttled", "protocol_error"):
        share = rules.ratio(figures.outcomes.get(kind, 0), sum(figures.outcomes.values()))
        if share is not None and share > thresholds.refused_request_ratio:
            yield problem_of(kind, totals, share, is_of_requests=True)


def problems_of_open_calls(
    open_calls: Sequence[OpenCall], calls: int, until: int, thresholds: Thresholds
) -> Iterator[Problem]:
    """A call that hangs has no outcome yet, so no ratio shows it."""
    for kind, state, seconds in (
        ("hanging", "running", thresholds.latency_seconds),
        ("waiting", "input_required", thresholds.wait_seconds),
    ):
        count = sum(
            each.state == state and not each.stranded and until - each.since > seconds * SECOND for each in open_calls
        )
        if count:
            yield Problem(kind, count, count / max(calls, count))


def problem_of(kind: str, totals: Sequence[Total], share: float, is_of_requests: bool = False) -> Problem:
    """`totals` must hold some calls of that kind."""
    affected = list(filter(_is_of_kind(kind), totals))
    reasons = counts_by(affected, attrgetter("reason"))
    reason, reason_count = next(iter(reasons.items()))
    of_reason = [total for total in affected if total.reason == reason]
    error_ref, error_count = next(iter(counts_by(of_reason, attrgetter("error_ref")).items()))
    problem = Problem(kind, sum(reasons.values()), share, is_of_requests, reason, reason_count)
    if error_ref and 2 * error_count > reason_count:
        problem.error_ref = error_ref
        problem.error_summary = next(total.error_summary for total in of_reason if total.error_ref == error_ref)
    return problem


def error_budget(thresholds: Thresholds) -> float:
    return round(1 - thresholds.success_objective, 9)


# The figures that go by reasons, where the others go by one outcome.
REASONS_OF_KIND = {"failed": rules.FAILED_REASONS, "rejected": rules.REJECTED_REASONS, "gave_up": rules.GAVE_UP_REASONS}


def _is_of_kind(kind: str) -> Callable[[Total], bool]:
    if reasons := REASONS_OF_KIND.get(kind):
        return lambda total: total.reason in reasons
    return lambda total: total.outcome == kind
