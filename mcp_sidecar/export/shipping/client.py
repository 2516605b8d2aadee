"""Sends lines to a hub, for a sidecar and for `hub import` alike."""

import ssl
import sys
from collections.abc import Iterator, Sequence
from typing import Self

import aiohttp
import msgspec

from mcp_sidecar.export.shipping import wire
from mcp_sidecar.export.shipping.wire import Failure, Receipt, Refusal
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Well below the hub's limits, and below the 1 MiB at which an ingress commonly stops a body.
BATCH_BYTES = 1_000_000
_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=5)
_MAX_ANSWER_BYTES = 65_536
_NOT_A_HUB = "it is not a hub's --listen address, by default port 9466"


class ShippingError(Exception):
    """The lines may or may not be stored. Sending them again is safe."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_temporary(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


class HubClient:
    """Construct it anywhere, so that a wrong setting is reported at start. Enter it on the loop that will use it."""

    def __init__(self, settings: Settings) -> None:
        if len(settings.hub_token) > 1:
            raise UsageError("a sender has one --hub-token, and a comma in MCP_SIDECAR_HUB_TOKEN separates two")
        self.url = str(settings.hub)
        self._headers = {"Content-Type": wire.CONTENT_TYPE, "Content-Encoding": "zstd"}
        for token in settings.hub_token:
            if not (token.isascii() and token.isprintable()):
                raise UsageError("--hub-token must be printable ASCII: make one with `openssl rand -hex 32`")
            self._headers["Authorization"] = f"Bearer {token}"
        try:
            self._tls = ssl.create_default_context(cafile=settings.hub_ca) if settings.hub_ca else True
        except OSError:
            raise UsageError("--hub-ca must be a file of PEM certificates") from None
        self._compressor = zstd.ZstdCompressor(level=1)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=_TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, server: str, lines: Sequence[bytes], instance: str | None = None) -> Receipt:
        """Any number of one server's lines. With `instance`, the hub also notes that this instance is alive."""
        sender = {"server": server} | ({"instance": instance} if instance else {})
        fitting = [line for line in lines if len(line) <= wire.MAX_LINE_BYTES]
        receipts = [await self._send_batch(sender, batch) for batch in _batches(fitting)]
        return _with_oversized(_total(receipts), len(lines) - len(fitting))

    async def _send_batch(self, sender: dict[str, str], lines: list[bytes]) -> Receipt:
        try:
            return await self._post(sender, lines)
        except ShippingError as error:
            if error.status != 413 or not lines:
                raise
        # It has too many instances, or something on the way has a lower limit than the hub's.
        if len(lines) == 1:
            return _with_oversized(await self._post(sender, []), 1)
        half = len(lines) // 2
        return _total([await self._send_batch(sender, part) for part in (lines[:half], lines[half:])])

    async def _post(self, sender: dict[str, str], lines: list[bytes]) -> Receipt:
        body = self._compressor.compress(b"\n".join(lines), zstd.ZstdCompressor.FLUSH_FRAME)
        try:
            async with self._session.post(
                self.url + wire.PATH, params=sender, data=body, ssl=self._tls, allow_redirects=False
            ) as response:
                answer = b""
                while len(answer) < _MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                    answer += chunk
        except TimeoutError:
            raise ShippingError("it did not answer in time") from None
        except aiohttp.ClientError as error:
            raise ShippingError(str(error)) from None
        try:
            if response.status == 200:
                return msgspec.json.decode(answer, type=Receipt)
            reason = msgspec.json.decode(answer, type=Failure).error
        except ValueError:
            reason = _NOT_A_HUB if response.status < 500 else "it is not available"
        raise ShippingError(f"{_NOT_A_HUB if response.status == 405 else reason} ({response.status})", response.status)


def _batches(lines: list[bytes]) -> Iterator[list[bytes]]:
    """At least one, since an empty batch is a heartbeat."""
    start = size = 0
    for at, line in enumerate(lines):
        if size >= BATCH_BYTES or at - start >= wire.MAX_BATCH_LINES:
            yield lines[start:at]
            start = at
            size = 0
        size += len(line)
    yield lines[start:]


def _total(receipts: list[Receipt]) -> Receipt:
    return msgspec.structs.replace(
        receipts[0],
        stored=sum(receipt.stored for receipt in receipts),
        repeated=sum(receipt.repeated for receipt in receipts),
        refused=sum(receipt.refused for receipt in receipts),
        refusals=[refusal for receipt in receipts for refusal in receipt.refusals],
    )


def _with_oversized(receipt: Receipt, count: int) -> Receipt:
    if count:
        receipt.refused += count
        receipt.refusals.append(Refusal(0, "the record is too large to send"))
    return receipt
