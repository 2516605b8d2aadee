"""The figures of a group of calls, from their totals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting import rules
from mcp_sidecar.counting.buckets import Bucket, percentile
from mcp_sidecar.counting.rows import SUMS, Total
from mcp_sidecar.model.outcomes import CAUSE_UNKNOWN_REASONS

Key = TypeVar("Key", bound=Hashable)

# A common rule of thumb for English text and JSON. Each model's tokenizer differs.
_BYTES_PER_TOKEN = 4


class Figures(Struct, kw_only=True):
    calls: int = 0  # that started
    open: int = 0
    rejected: int = 0
    failed: int = 0
    gave_up: int = 0  # the client stopped waiting
    cause_unknown: int = 0  # of the failed
    rejected_ratio: float | None = None
    invalid_input_ratio: float | None = None
    failed_ratio: float | None = None
    outcomes: dict[str, int] = {}
    reasons: dict[str, int] = {}
    server_ms: float = 0
    total_result_bytes: int = 0
    mean_result_bytes: int | None = None

    def count(self, totals: Iterable[Total]) -> None:
        """Set the figures from totals of calls that are grouped by `outcome` and `reason`."""
        totals = list(totals)
        outcomes = counts_by(totals, lambda total: total.outcome)
        reasons = counts_by(totals, lambda total: total.reason)
        self.calls = sum(total.started for total in totals)
        self.open = outcomes.pop("", 0)
        reasons.pop("", None)
        self.outcomes = outcomes
        self.reasons = reasons
        self.rejected = sum(outcomes.get(outcome, 0) for outcome in rules.REJECTED_OUTCOMES)
        self.failed = sum(reasons.get(reason, 0) for reason in rules.FAILED_REASONS)
        self.gave_up = sum(reasons.get(reason, 0) for reason in rules.GAVE_UP_REASONS)
        self.cause_unknown = sum(reasons.get(reason, 0) for reason in CAUSE_UNKNOWN_REASONS)
        invalid = outcomes.get("invalid_input", 0)
        self.rejected_ratio = rounded(rules.rejected_ratio(self.rejected, self.calls))
        self.invalid_input_ratio = rounded(rules.invalid_input_ratio(invalid, self.rejected, self.calls))
        self.failed_ratio = rounded(rules.failed_ratio(self.failed, outcomes.get("success", 0)))
        self.server_ms = sum(total.server_us for total in totals) / 1000
        self.total_result_bytes = sum(total.result_bytes for total in totals)
        if sized := sum(total.sized for total in totals):
            self.mean_result_bytes = self.total_result_bytes // sized


class InputFigures(Struct):
    """How often calls and tasks stop to ask."""

    input_rounds: int = 0
    tasks: int = 0
    task_inputs: int = 0
    input_ratio: float | None = None
    task_input_ratio: float | None = None


class Latency(Struct):
    """The server time of the calls that reached the tool. The percentiles are estimates."""

    p50_ms: float
    p95_ms: float
    p99_ms: float
    max_ms: float


class ResultSize(Struct):
    """What successful calls add to the model's context."""

    p95_bytes: int
    max_bytes: int
    max_call_id: str | None
    estimated_p95_tokens: int
    estimated_max_tokens: int


def figures_of(totals: Iterable[Total]) -> Figures:
    figures = Figures()
    figures.count(totals)
    return figures


def input_figures_of(steps: Iterable[Total], calls: int) -> InputFigures:
    """From totals of steps that are grouped by `event`."""
    events = Counter(counts_by(steps, lambda total: total.event))
    rounds = events["tool.input_required"]
    tasks = events["task.created"]
    inputs = events["task.input"]
    return InputFigures(rounds, tasks, inputs, rounded(rules.ratio(rounds, calls)), rounded(rules.ratio(inputs, tasks)))


def latency_of(totals: Iterable[Total]) -> Latency | None:
    """From totals that are grouped by `time_bucket`."""
    buckets = time_buckets(totals)
    if not buckets:
        return None
    p50, p95, p99 = (round(percentile(buckets, share) / 1000, 2) for share in (0.5, 0.95, 0.99))
    return Latency(p50, p95, p99, max(bucket.maximum for bucket in buckets) / 1000)


def time_buckets(totals: Iterable[Total]) -> list[Bucket]:
    sums = summed_by((total for total in totals if total.timed), lambda total: total.time_bucket)
    return [Bucket(number, each.timed, each.server_us, each.max_server_us) for number, each in sums.items()]


def result_size_of(totals: Iterable[Total]) -> ResultSize | None:
    """From totals that are grouped by `size_bucket`."""
    totals = [total for total in totals if total.sized]
    if not totals:
        return None
    p95 = round(percentile(size_buckets(totals), 0.95))
    largest = max(totals, key=lambda total: (total.max_result_bytes, total.largest_call))
    most = largest.max_result_bytes
    return ResultSize(p95, most, largest.largest_call or None, estimated_tokens(p95), estimated_tokens(most))


def size_buckets(totals: Iterable[Total]) -> list[Bucket]:
    sums = summed_by((total for total in totals if total.sized), lambda total: total.size_bucket)
    return [Bucket(number, each.sized, each.result_bytes, each.max_result_bytes) for number, each in sums.items()]


def estimated_tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


def rounded(share: float | None) -> float | None:
    return None if share is None else round(share, 4)


def counts_by(totals: Iterable[Total], key: Callable[[Total], str]) -> dict[str, int]:
    """The largest first."""
    counts: defaultdict[str, int] = defaultdict(int)
    for total in totals:
        counts[key(total)] += total.count
    return dict(sorted(((name, n) for name, n in counts.items() if n), key=lambda item: (-item[1], item[0])))


def grouped_by(totals: Iterable[Total], key: Callable[[Total], Key]) -> dict[Key, list[Total]]:
    groups: dict[Key, list[Total]] = {}
    for total in totals:
        groups.setdefault(key(total), []).append(total)
    return groups


def summed_by(totals: Iterable[Total], key: Callable[[Total], Key]) -> dict[Key, Total]:
    return {name: summed(group) for name, group in grouped_by(totals, key).items()}


def summed(totals: list[Total]) -> Total:
    """Several totals as one, with the dimensions of the first."""
    if len(totals) == 1:
        return totals[0]
    largest = max(totals, key=lambda total: (total.max_result_bytes, total.largest_call))
    return replace(
        totals[0],
        **{name: sum(getattr(total, name) for total in totals) for name in SUMS},
        max_server_us=max(total.max_server_us for total in totals),
        max_result_bytes=largest.max_result_bytes,
        largest_call=largest.largest_call,
        repeats=max(total.repeats for total in totals),
        first=min(total.first for total in totals),
        last=max(total.last for total in totals),
    )
