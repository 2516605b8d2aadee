"""A set of sequence numbers that takes no more room than its gaps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import pairwise


class SeqSet:
    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        for first, last in ranges:
            self.add_range(first, last)

    def range_count(self) -> int:
        return len(self._firsts)

    def ranges(self) -> list[tuple[int, int]]:
        return list(zip(self._firsts, self._lasts, strict=True))

    def add(self, number: int) -> bool:
        """False if it was there already."""
        if self._lasts and self._lasts[-1] == number - 1:
            self._lasts[-1] = number
            return True
        return bool(self.add_range(number, number))

    def add_range(self, first: int, last: int) -> list[tuple[int, int]]:
        """Returns the parts of it that are new."""
        touching = slice(bisect_left(self._lasts, first - 1), bisect_right(self._firsts, last + 1))
        firsts = self._firsts[touching]
        lasts = self._lasts[touching]
        between = zip([first - 1, *lasts], [*firsts, last + 1], strict=True)
        new = [(before + 1, after - 1) for before, after in between if after - before > 1]
        self._firsts[touching] = [min([first, *firsts])]
        self._lasts[touching] = [max([last, *lasts])]
        return new

    def holds(self, first: int, last: int) -> bool:
        at = bisect_right(self._firsts, first)
        return at > 0 and last <= self._lasts[at - 1]

    def gaps(self) -> list[tuple[int, int]]:
        return [(before[1] + 1, after[0] - 1) for before, after in pairwise(self.ranges())]
