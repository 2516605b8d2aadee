"""New trace and span ids."""

import random
from typing import Final

_BYTES_AT_ONCE: Final = 4096


class _Digits:
    """Random hex digits, made in bulk. Only the event loop takes any."""

    def __init__(self) -> None:
        self._digits = ""
        self._taken = 0

    def take(self, count: int) -> str:
        if self._taken + count > len(self._digits):
            self._digits = random.randbytes(_BYTES_AT_ONCE).hex()
            self._taken = 0
        self._taken += count
        return self._digits[self._taken - count : self._taken]


_digits: Final = _Digits()


def new_trace_id() -> str:
    return _digits.take(32)


def new_span_id() -> str:
    return _digits.take(16)
