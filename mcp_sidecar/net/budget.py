"""The limit on bytes held in memory for all connections together."""

import contextlib
from pathlib import Path
from typing import Final, Protocol

from mcp_sidecar.model.health import Health

_CONTAINER_LIMITS: Final = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Each exchange may always hold this much, so that a few large bodies cannot blind us to all the small ones.
_ALLOWANCE: Final = 16384
# A body may exist twice for as long as its exchange lasts: whole, and spliced or on its way out. While it is
# being read, which happens to one at a time, there may be a third copy.
_LASTING_COPIES: Final = 2


def container_limit() -> int | None:
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            return int(Path(path).read_text())
    return None


class Reader(Protocol):
    def abort(self) -> None: ...


class Budget:
    def __init__(self, limit: int, health: Health) -> None:
        self._health = health
        self.limit = min(limit, (container_limit() or 2 * limit) // 2)
        self._unread: dict[Reader, int] = {}  # the longest behind first
        self._all_unread = 0

    def take(self, size: int, held: int) -> bool:
        """Reserve `size` more bytes for a body that has `held` already, if there is room for it and for its copies."""
        held += size
        if held > _ALLOWANCE and _LASTING_COPIES * (self._health.buffered_bytes + size) + held > self.limit:
            return False
        self._health.buffered_bytes += size
        return True

    def give_back(self, size: int) -> None:
        self._health.buffered_bytes -= size

    def add(self, size: int) -> None:
        """For bytes that are in memory already and cannot be refused. A negative size gives them back."""
        self._health.buffered_bytes += size

    @property
    def is_spent(self) -> bool:
        return _LASTING_COPIES * self._health.buffered_bytes > self.limit

    def fell_behind(self, reader: Reader, unread: int) -> None:
        """Bytes that wait for a client cannot be refused. Past the budget, the longest behind are cut off."""
        growth = unread - self._unread.get(reader, 0)
        self._unread[reader] = unread
        self._all_unread += growth
        self._health.buffered_bytes += growth
        while (
            len(self._unread) > 1
            and self.is_spent
            and self._all_unread > self.limit // 4  # or inspection alone could cost a client its reply
        ):
            slowest = next(each for each in self._unread if each is not reader)
            self._health.refused["max_buffered"] += 1
            self.caught_up(slowest)
            slowest.abort()

    def caught_up(self, reader: Reader) -> None:
        unread = self._unread.pop(reader, 0)
        self._all_unread -= unread
        self.give_back(unread)

    def room(self) -> int:
        """The size of one more body that would fit."""
        return max(_ALLOWANCE, (self.limit - _LASTING_COPIES * self._health.buffered_bytes) // (_LASTING_COPIES + 1))
