"""A bounded queue and a thread, which keep a sink's I/O away from traffic."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from mcp_sidecar.model.health import Health

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_COMPLAIN_EVERY_SECONDS = 60
_BATCH_BYTES = 300_000  # this much leaves without waiting, which keeps a busy process small


class Worker(Generic[Item]):
    """Hands queued items to `write` on a thread of its own. What does not fit, or fails, is dropped and counted.

    Keep `write` to I/O: while it runs Python code, it takes the GIL from the event loop.
    """

    def __init__(
        self,
        name: str,
        write: Callable[[list[Item]], None],
        health: Health,
        *,
        interval: float,
        max_bytes: int,
    ) -> None:
        self._name = name
        self._write = write
        self._health = health
        self._interval = interval
        self._max_bytes = max_bytes
        self._items: list[Item] = []
        self._records = self._bytes = self._records_in_write = 0
        self._complained_at = float("-inf")
        self._lock = threading.Lock()
        self._has_items = threading.Event()
        self._hurry = threading.Event()
        self._closing = False
        health.dropped[name] += 0  # exported from the start, so that rate() sees the first drop
        # A daemon, because a write to a blocked pipe must not keep the process alive.
        self._thread = threading.Thread(target=self._run, name=f"sink-{name}", daemon=True)
        self._thread.start()

    def put(self, item: Item, *, records: int, size: int) -> None:
        """Queue `item`, which stands for `records` events or spans and takes `size` bytes."""
        with self._lock:
            if self._items and self._bytes + size > self._max_bytes:
                self._health.dropped[self._name] += records
                return
            if not self._items:
                self._has_items.set()
            self._items.append(item)
            self._records += records
            self._bytes += size
            if self._bytes > _BATCH_BYTES:
                self._hurry.set()

    def close(self, timeout: float) -> None:
        self._closing = True
        self._has_items.set()
        self._hurry.set()
        self._thread.join(timeout)
        with self._lock:
            self._health.dropped[self._name] += self._records + self._records_in_write

    def _run(self) -> None:
        while self._items or not self._closing:
            if not self._closing:
                self._has_items.wait()
                self._hurry.wait(self._interval)
            with self._lock:
                self._has_items.clear()
                self._hurry.clear()
                items = self._items
                self._items = []
                self._records_in_write = self._records
                self._records = 0
                self._bytes = 0
            try:
                if items:
                    self._write(items)
            except Exception as error:
                self._drop(error)
            self._records_in_write = 0
            del items

    def _drop(self, error: Exception) -> None:
        with self._lock:
            self._health.dropped[self._name] += self._records_in_write
        if time.monotonic() - self._complained_at > _COMPLAIN_EVERY_SECONDS:
            self._complained_at = time.monotonic()
            log.warning("the %s sink is dropping records: %s", self._name, error)
