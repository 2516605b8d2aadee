"""When the C library keeps freed memory, and when it gives it back."""

import asyncio
import ctypes
import platform
import time
from typing import Final

_M_TRIM_THRESHOLD: Final = -1
_M_MMAP_THRESHOLD: Final = -3
_M_ARENA_MAX: Final = -8
_LARGEST_REUSED: Final = 2 << 20
_MOST_KEPT_FREE: Final = 16 << 20
_LOOK_EVERY_SECONDS: Final = 0.25
_BUSY_SHARE: Final = 0.2  # of a core


def reuse_freed_buffers() -> None:
    """By default glibc returns a freed buffer to the kernel at once, and the next large body faults every page in.

    That costs more than copying the body. It also gives each thread a heap whose free space no other can use.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_FREE)


async def release_after_bursts() -> None:
    """Whenever a busy spell is over, such as start-up, gives the kernel back what the heap holds unused."""
    if platform.libc_ver()[0] != "glibc":
        return
    trim = ctypes.CDLL(None).malloc_trim
    was_busy = True
    while True:
        before = time.process_time()
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
        is_busy = time.process_time() - before > _BUSY_SHARE * _LOOK_EVERY_SECONDS
        if was_busy and not is_busy:
            trim(0)
        was_busy = is_busy
