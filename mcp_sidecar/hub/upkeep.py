"""What the hub does with its database by itself: opening, checkpoints, retention and roll-ups."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from mcp_sidecar.hub.evidence.statements import InstanceStatus
from mcp_sidecar.hub.metrics import Metrics
from mcp_sidecar.hub.storage.backend import DatabaseUnavailable
from mcp_sidecar.hub.storage.instances import instances_where
from mcp_sidecar.hub.storage.store import LAST_CHECKED, HubStore, backend_of
from mcp_sidecar.hub.writer import Writer
from mcp_sidecar.model.clock import HOUR, now_ms
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.rows.schema import counter

log = logging.getLogger(__name__)

_TIDY_EVERY_SECONDS = 2.0
_WAIT_FOR_DATABASE_SECONDS = 30
_LAST_CHECKPOINT_SECONDS = 5
_LATELY = HOUR


async def open_store(settings: Settings, publish: Callable[[bytes], None]) -> HubStore:
    """A database that starts together with the hub gets some time."""
    backend = backend_of(settings)
    give_up_at = time.monotonic() + _WAIT_FOR_DATABASE_SECONDS
    while True:
        try:
            return await asyncio.to_thread(HubStore, settings, backend, publish)
        except DatabaseUnavailable as error:
            if not error.is_starting or time.monotonic() > give_up_at:
                raise
            log.warning("waiting for the database: %s", error)
            await asyncio.sleep(1)


async def keep_tidy(writer: Writer, store: HubStore, metrics: Metrics, checkpoint_interval: float) -> None:
    every = min(_TIDY_EVERY_SECONDS, checkpoint_interval)
    while True:
        try:
            await writer.run(store.tidy)
            metrics.show(*await writer.run(lambda: _heard_lately(store)))
            metrics.is_ready = True
            until = time.monotonic() + every
            while time.monotonic() < until and await writer.run(store.summarise):
                pass  # senders get their turns in between
            await asyncio.sleep(until - time.monotonic())
            continue
        except DatabaseUnavailable as error:
            if metrics.is_ready:
                log.warning("%s", error)
            metrics.is_ready = False
        except Exception:
            log.exception("the hub could not tidy its database")
        await asyncio.sleep(every)


def _heard_lately(store: HubStore) -> tuple[list[InstanceStatus], int]:
    silent_before = now_ms() - store.silent_after
    with store.backend.reading() as db:
        instances = instances_where(db, "last_heard >= ?", (max(1, silent_before - _LATELY),))
        return [instance.status(silent_before) for instance in instances], counter(db, LAST_CHECKED)


async def last_checkpoint(writer: Writer, store: HubStore) -> None:
    with contextlib.suppress(DatabaseUnavailable, TimeoutError):
        await asyncio.wait_for(writer.run(store.checkpoint), _LAST_CHECKPOINT_SECONDS)
