"""When the proxy gives back the freed memory that it has told the C library to keep."""

import asyncio
import ctypes
import platform
import time
from typing import Final

_LOOK_EVERY_SECONDS: Final = 0.25
_BUSY_SHARE: Final = 0.2  # of a core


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
