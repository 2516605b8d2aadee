"""Things that end at a given time unless they are heard from again."""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

EXPIRIES_AT_ONCE = 500  # so that a flood of them does not hold up traffic

Item = TypeVar("Item", bound=Hashable)


class Deadlines(Generic[Item]):
    def __init__(self) -> None:
        self._due = OrderedDict[Item, tuple[float, int]]()  # the longest silent first
        self._items: dict[int, Item] = {}
        # Holds numbers, not items, so that a stale entry keeps nothing alive.
        self._heap: list[tuple[float, int]] = []
        self._numbers = itertools.count()

    def __len__(self) -> int:
        return len(self._due)

    def __iter__(self) -> Iterator[Item]:
        return iter(list(self._due))

    def set(self, item: Item, deadline: float) -> None:
        self.discard(item)
        entry = self._due[item] = (deadline, next(self._numbers))
        self._items[entry[1]] = item
        heapq.heappush(self._heap, entry)
        if len(self._heap) > 2 * len(self._due) + 64:
            self._heap = list(self._due.values())
            heapq.heapify(self._heap)

    def discard(self, item: Item) -> None:
        if entry := self._due.pop(item, None):
            del self._items[entry[1]]

    def pop_longest_silent(self) -> Item:
        """Makes room. Going by deadline instead would let a flood of long deadlines push out every new, short one."""
        item, (_, number) = self._due.popitem(last=False)
        del self._items[number]
        return item

    def pop_due(self, now: float) -> Item | None:
        """The item with the earliest deadline, if that is not after `now`."""
        while self._heap and self._heap[0][0] <= now:
            item = self._items.pop(heapq.heappop(self._heap)[1], None)
            if item is not None:
                del self._due[item]
                return item
        return None
