"""A set of sequence numbers that takes no more room than its gaps."""

from bisect import bisect_right
from itertools import pairwise


class Runs:
    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []

    def add(self, number: int) -> bool:
        """False if it was there already."""
        firsts, lasts = self._firsts, self._lasts
        at = bisect_right(firsts, number)
        if at and number <= lasts[at - 1]:
            return False
        if at and lasts[at - 1] == number - 1:
            lasts[at - 1] = number
        else:
            firsts.insert(at, number)
            lasts.insert(at, number)
            at += 1
        if at < len(firsts) and firsts[at] == number + 1:
            del firsts[at], lasts[at - 1]
        return True

    def holds(self, first: int, last: int) -> bool:
        at = bisect_right(self._firsts, first)
        return at > 0 and last <= self._lasts[at - 1]

    def gaps(self) -> list[tuple[int, int]]:
        runs = zip(self._firsts, self._lasts, strict=True)
        return [(before[1] + 1, after[0] - 1) for before, after in pairwise(runs)]
