"""Moves records from the outbox to the hub, on a thread of its own, so that no call waits for it."""

import asyncio
import logging
import random
import threading
import time

from msgspec.structs import replace

from mcp_sidecar.export.shipping.client import BATCH_BYTES, HubClient
from mcp_sidecar.export.shipping.outbox import Cursor, Outbox, Unsent
from mcp_sidecar.export.shipping.wire import Receipt
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.health import Health, HubProgress
from mcp_sidecar.settings import Settings

log = logging.getLogger(__name__)

_NAME = "hub"
_EVERY_SECONDS = 1.0
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 15.0
_LONGEST_RETRY_AT_STOP_SECONDS = 0.5
_COMPLAIN_EVERY_SECONDS = 60


class Shipper:
    def __init__(self, settings: Settings, server: str, instance: str, health: Health) -> None:
        if not settings.store:
            raise UsageError("--hub ships events from the audit store: leave out --store off")
        self._client = HubClient(settings)
        self._outbox = Outbox(settings.state_dir, server, self._client.url)
        self._server = server
        self._instance = instance
        self._health = health
        self._progress = health.hub = HubProgress()
        health.dropped[_NAME] += 0
        health.errors[_NAME] += 0
        self._next_seq = 1  # of this instance, the first that is neither acknowledged nor counted as lost
        self._heartbeat_due = 0.0
        self._flush_seconds = settings.hub_flush_timeout
        self._complained_at: dict[str, float] = {}
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        # A daemon, because a disk that hangs must not keep the process alive.
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._run(),), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Call after the store has been closed. Ships the rest, for at most `--hub-flush-timeout`."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(self._flush_seconds + 1)

    async def _run(self) -> None:
        async with self._client:
            shipping = asyncio.create_task(self._ship_for_ever())
            await self._stopping.wait()
            # A request on a dead connection, or a long back-off, would use up the time that is left.
            shipping.cancel()
            await asyncio.wait([shipping])
            try:
                await asyncio.wait_for(self._catch_up(_LONGEST_RETRY_AT_STOP_SECONDS), self._flush_seconds)
            except TimeoutError:
                log.warning("stopping with records that the hub has not taken; a run on the same --data-dir sends them")

    async def _ship_for_ever(self) -> None:
        while True:
            await self._catch_up(_LONGEST_RETRY_SECONDS)
            await asyncio.sleep(_EVERY_SECONDS)

    async def _catch_up(self, longest_retry: float) -> None:
        retry = _FIRST_RETRY_SECONDS
        while True:
            try:
                has_more = await self._ship_once()
            except Exception as error:  # nobody awaits this task, so an error that ended it would go unseen
                self._health.errors[_NAME] += 1
                self._complain("failure", f"cannot ship to the hub at {self._client.url}, and will try again: {error}")
                # Jitter keeps a fleet from coming back all at once.
                await asyncio.sleep(retry * random.uniform(0.5, 1))
                retry = min(retry * 2, longest_retry)
                continue
            if not has_more:
                return
            retry = _FIRST_RETRY_SECONDS

    async def _ship_once(self) -> bool:
        """Whether there is more to send."""
        unsent = self._outbox.read(BATCH_BYTES)
        if unsent.stretches:
            self._progress.waiting_since = unsent.stretches[0][0].time.timestamp()
        cursor = unsent.cursor
        if unsent.lines or time.monotonic() >= self._heartbeat_due:
            receipt = await self._client.send(self._server, unsent.lines, self._instance)
            self._heartbeat_due = time.monotonic() + receipt.heartbeat_seconds
            if cursor.hub and receipt.hub != cursor.hub:
                log.warning("the hub has a new database, so the whole store is sent again")
                self._outbox.save(Cursor(hub=receipt.hub))
                return True
            cursor = replace(cursor, hub=receipt.hub)
            self._count(unsent, receipt)
        self._outbox.save(cursor)
        if not unsent.more:
            self._progress.waiting_since = None
        return unsent.more

    def _count(self, unsent: Unsent, receipt: Receipt) -> None:
        self._progress.shipped += receipt.stored + receipt.repeated
        self._health.dropped[_NAME] += receipt.refused
        for refusal in receipt.refusals[:1]:
            self._complain("refusal", f"the hub refused {receipt.refused} records: {refusal.reason}")
        for first, count in unsent.stretches:
            if first.instance != self._instance:
                continue
            if (lost := first.seq - self._next_seq) > 0:
                self._health.dropped[_NAME] += lost
                self._complain("loss", f"{lost} records were not in the store any more when the hub could take them")
            self._next_seq = max(self._next_seq, first.seq + count)

    def _complain(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if now - self._complained_at.get(topic, float("-inf")) > _COMPLAIN_EVERY_SECONDS:
            self._complained_at[topic] = now
            log.warning("%s", message)
