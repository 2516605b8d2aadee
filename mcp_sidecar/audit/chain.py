"""The keyed hash chain.

A `mac` is a link and a tag. The link repeats the start of the previous record's tag, and the tag is a keyed BLAKE2b of
the whole line, link included. So each record can be checked alone, also after its predecessors have expired.
"""

import hashlib
import hmac

import msgspec

from mcp_sidecar.events import Event

_LINK_DIGITS, _TAG_DIGITS = 8, 32
_END = b'"}'

# Sorted keys, so that a record which a log collector has re-serialised can be put back into the form that was sealed.
encode = msgspec.json.Encoder(order="deterministic").encode


class Chain:
    """The records of one instance."""

    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2b(key=key, digest_size=_TAG_DIGITS // 2, person=b"audit chain")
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
        keyed = self._keyed.copy()
        keyed.update(unsealed)
        return keyed.hexdigest()


def follows(mac: str, previous_mac: str) -> bool:
    return previous_mac.startswith(mac[:_LINK_DIGITS], _LINK_DIGITS)
