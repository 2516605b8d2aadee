"""The keyed hash chain.

A `mac` is a link and a tag. The link repeats the start of the previous record's tag, and the tag is an HMAC-SHA256 of
the whole line, link included. So each record can be checked alone, also after its predecessors have expired.
"""

import hashlib
import hmac

import msgspec

from mcp_sidecar.model.event import Event

_LINK_DIGITS, _TAG_DIGITS = 8, 32
_SHA256_BLOCK = 64
_END = b'"}'

# Sorted keys, so that a record which a log collector has re-serialised can be put back into the form that was sealed.
encode = msgspec.json.Encoder(order="deterministic").encode


class Chain:
    """The records of one instance."""

    def __init__(self, key: bytes) -> None:
        # The padded keys are hashed once (RFC 2104, section 4), which is a third quicker than copying an `hmac` object.
        padded = key.ljust(_SHA256_BLOCK, b"\0")
        self._inner, self._outer = (hashlib.sha256(bytes(byte ^ pad for byte in padded)) for pad in (0x36, 0x5C))
        self._seq, self._link = 0, "0" * _LINK_DIGITS

    def seal(self, event: Event) -> bytes:
        """Set `seq` and `mac`, and return the event's JSON line, without a newline."""
        event.seq, event.mac = self._seq + 1, self._link
        unsealed = encode(event)
        tag = self._tag(unsealed)
        event.mac += tag
        self._seq, self._link = event.seq, tag[:_LINK_DIGITS]
        return unsealed[:-2] + tag.encode() + _END

    def is_authentic(self, event: Event, line: bytes) -> bool:
        """Whether this key sealed `event`, which was read from `line`."""
        return self._is_sealed(line) or self._is_sealed(encode(event))

    def _is_sealed(self, line: bytes) -> bool:
        cut = -_TAG_DIGITS - len(_END)
        return hmac.compare_digest(self._tag(line[:cut] + _END).encode() + _END, line[cut:])

    def _tag(self, unsealed: bytes) -> str:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(unsealed)
        outer.update(inner.digest())
        return outer.hexdigest()[:_TAG_DIGITS]


def follows(mac: str, previous_mac: str) -> bool:
    return previous_mac.startswith(mac[:_LINK_DIGITS], _LINK_DIGITS)
