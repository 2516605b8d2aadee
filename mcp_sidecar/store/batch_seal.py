"""One tag for a whole stored batch, so that verifying it need not check each of its records.

The writer adds it to a batch of consecutive records that its own process has just sealed. A batch without a valid one
is checked record by record. It is a Zstandard skippable frame (RFC 8878, 3.1.2), which a decompressor passes over.
"""

import hmac
import struct
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from mcp_sidecar.redaction.keyed import subkey

_SKIPPABLE_FRAME = 0x184D2A50
_TAG_BYTES = 16
# The frame's magic number and size, then the earliest and the latest record's time in µs. The tag follows.
_HEAD = struct.Struct("<IIqq")
_FRAME_SIZE = 16 + _TAG_BYTES
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class BatchSeal:
    def __init__(self, keys: Iterable[bytes]) -> None:
        """The first key seals, and any may have sealed."""
        self._keys = [subkey(key, "batch") for key in keys]

    def add(self, packed: bytes, earliest: datetime, latest: datetime) -> bytes:
        times = ((time - _EPOCH) // _MICROSECOND for time in (earliest, latest))
        covered = packed + _HEAD.pack(_SKIPPABLE_FRAME, _FRAME_SIZE, *times)
        return covered + _tag(self._keys[0], covered)

    def times_of(self, data: bytes) -> tuple[datetime, datetime] | None:
        """The earliest and the latest record's time, or None unless the batch is just as it was sealed."""
        covered = data[:-_TAG_BYTES]
        if not any(hmac.compare_digest(_tag(key, covered), data[-_TAG_BYTES:]) for key in self._keys):
            return None
        _, _, earliest, latest = _HEAD.unpack(covered[-_HEAD.size :])
        return _EPOCH + earliest * _MICROSECOND, _EPOCH + latest * _MICROSECOND


def _tag(key: bytes, covered: bytes) -> bytes:
    return hmac.digest(key, covered, "sha256")[:_TAG_BYTES]
