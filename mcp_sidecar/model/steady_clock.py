"""A clock that never jumps. Durations and deadlines go by it, and only what is written out goes by the wall clock."""

import time
from typing import Final

_EPOCH: Final = time.time() - time.monotonic()
_SMALLEST_JUMP: Final = 0.25  # less may be only the pause between reading the two clocks
_offset = 0.0


def now() -> float:
    """Seconds since the epoch, as the wall clock had them when the process started."""
    return _EPOCH + time.monotonic()


def wall_offset() -> float:
    """The wall clock minus `now()`. It is zero until the wall clock is set, or the machine sleeps."""
    global _offset
    difference = time.time() - now()
    if abs(difference - _offset) > _SMALLEST_JUMP:
        _offset = difference
    return _offset
