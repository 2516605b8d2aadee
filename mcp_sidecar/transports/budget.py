"""The limit on bytes held in memory for all connections together."""

import contextlib
from pathlib import Path

from mcp_sidecar.health import Health

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Each exchange may always hold this much, so that a few large bodies cannot blind us to all the small ones.
_ALLOWANCE = 16384
# At its peak a body exists three times: in chunks, whole, and spliced or on its way out.
_COPIES = 3


def container_limit() -> int | None:
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            return int(Path(path).read_text())
    return None


class Budget:
    def __init__(self, limit: int, health: Health) -> None:
        self._health = health
        self._limit = min(limit, (container_limit() or 2 * limit) // 2)

    def take(self, size: int, held: int) -> bool:
        """Reserve `size` more bytes for a holder of `held`, if there is room for them and for its copies."""
        held += size
        if held > _ALLOWANCE and self._health.buffered_bytes + size + (_COPIES - 1) * held > self._limit:
            return False
        self._health.buffered_bytes += size
        return True

    def give_back(self, size: int) -> None:
        self._health.buffered_bytes -= size

    def room(self) -> int:
        """The size of one more body that would fit."""
        return max(_ALLOWANCE, (self._limit - self._health.buffered_bytes) // _COPIES)
