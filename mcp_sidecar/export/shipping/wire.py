"""What a sender and the hub agree on. docs/hub.md describes the exchange."""

from msgspec import Struct

PATH = "/v1/records"
CONTENT_TYPE = "application/x-ndjson"

MAX_LINE_BYTES = 1 << 20
MAX_BATCH_BYTES = 4 << 20  # both as sent and after decompression
MAX_BATCH_LINES = 10_000
MAX_BATCH_INSTANCES = 100


class Refusal(Struct):
    line: int  # from 1
    reason: str


class Receipt(Struct):
    """Sent once the batch is committed. A refused record would be refused again, so nothing in it needs another try."""

    hub: str  # names the database, so that a sender notices a new and empty one
    heartbeat_seconds: float  # how often the hub wants to hear from an idle sender
    stored: int = 0
    repeated: int = 0
    refused: int = 0
    refusals: list[Refusal] = []  # the first few


class Failure(Struct):
    """The body of every answer but 200. Nothing of the batch was stored."""

    error: str
