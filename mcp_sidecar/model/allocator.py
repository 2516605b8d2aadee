"""Has the C library keep freed memory, for work that goes through large buffers one after another."""

import ctypes
import platform
from typing import Final

_M_TRIM_THRESHOLD: Final = -1
_M_MMAP_THRESHOLD: Final = -3
_M_ARENA_MAX: Final = -8
_LARGEST_REUSED: Final = 2 << 20
_MOST_KEPT_FREE: Final = 16 << 20


def reuse_freed_buffers() -> None:
    """By default glibc returns a freed buffer to the kernel at once, and the next large one faults every page in.

    That costs more than filling it. It also gives each thread a heap whose free space no other can use.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_FREE)
