"""Sends records that users already have to a hub, through the port that sidecars use."""

import asyncio
from collections.abc import Callable, Iterable

from msgspec import Struct

from mcp_sidecar.export.shipping.client import BATCH_BYTES, HubClient, ShippingError
from mcp_sidecar.export.shipping.wire import Receipt
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.source import Record

_RETRY_SECONDS = (0.25, 0.5, 1, 2, 4)


class Imported(Struct):
    stored: int = 0
    repeated: int = 0
    refused: int = 0
    reasons: list[str] = []  # of the first refusals


async def import_records(client: HubClient, records: Iterable[Record], progress: Callable[[int], None]) -> Imported:
    total = Imported()
    pending: dict[str, list[bytes]] = {}  # by server
    size = 0

    async def flush() -> None:
        for server, lines in pending.items():
            receipt = await _send(client, server, lines)
            total.stored += receipt.stored
            total.repeated += receipt.repeated
            total.refused += receipt.refused
            total.reasons = list(dict.fromkeys([*total.reasons, *(each.reason for each in receipt.refusals)]))[:10]
        progress(total.stored + total.repeated)
        pending.clear()

    async with client:
        for event, line in records:
            pending.setdefault(event.server, []).append(line)
            size += len(line)
            if size >= 4 * BATCH_BYTES:
                await flush()
                size = 0
        await flush()
    return total


async def _send(client: HubClient, server: str, lines: list[bytes]) -> Receipt:
    waits = list(_RETRY_SECONDS)
    while True:
        try:
            return await client.send(server, lines)
        except ShippingError as error:
            if not waits or not error.is_temporary:
                advice = "Running the import again stores nothing twice."
                raise UsageError(f"cannot send the records of {server} to {client.url}: {error}. {advice}") from None
            await asyncio.sleep(waits.pop(0))
