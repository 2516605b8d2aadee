"""Markdown on stdout, progress on stderr."""

import statistics
import sys
from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def progress(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def spread(values: Sequence[float]) -> str:
    """The median of the rounds, and their range."""
    middle = number(statistics.median(values))
    return middle if len(values) == 1 else f"{middle} ({number(min(values))} to {number(max(values))})"


def against(
    ours: Sequence[float], theirs: Sequence[float], needed: float | None, goal: float | None
) -> tuple[str, ...]:
    """Cells: the ratio of the medians, the two targets, and the verdict."""
    targets = [f"{target:.2g}x" if target else "" for target in (needed, goal)]
    if min(statistics.median(ours), statistics.median(theirs)) <= 0:
        return "", *targets, "too noisy to tell"
    ratio = statistics.median(ours) / statistics.median(theirs)
    if goal and ratio <= goal:
        verdict = "goal met"
    elif needed:
        verdict = "met" if ratio <= needed else "MISSED"
    else:
        verdict = "goal missed"
    return f"{ratio:.3g}x", *targets, verdict
