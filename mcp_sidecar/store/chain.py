"""The keyed hash chain.

A `mac` is a link and a tag. The link repeats the start of the previous record's tag, and the tag is an HMAC-SHA256 of
the whole line, link included. So each record can be checked alone, also after its predecessors have expired.
"""

import hmac
from collections.abc import Iterable
from typing import Final

import msgspec

from mcp_sidecar.model.event import Event

_LINK_DIGITS: Final = 8
_TAG_DIGITS: Final = 32
_END: Final = b'"}'
_TAG_START: Final = -_TAG_DIGITS - len(_END)

# Sorted keys, so that a record which a log collector has re-serialised can be put back into the form that was sealed.
encode: Final = msgspec.json.Encoder(order="deterministic").encode


def key_id(key: bytes) -> str:
    """The name of a key in the records that it seals. It tells no more about the key than a tag does."""
    return hmac.digest(key, b"key_id", "sha256")[:4].hex()


def follows(mac: str, previous_mac: str) -> bool:
    return previous_mac.startswith(mac[:_LINK_DIGITS], _LINK_DIGITS)


def _tag(keyed: hmac.HMAC, unsealed: bytes) -> str:
    # `hmac.digest` would give up the GIL for each record, and the event loop would wait to get it back.
    digest = keyed.copy()
    digest.update(unsealed)
    return digest.hexdigest()[:_TAG_DIGITS]


class Chain:
    """Seals the records of one instance."""

    def __init__(self, key: bytes) -> None:
        self._keyed = hmac.new(key, digestmod="sha256")
        self._key_id = key_id(key)
        self._seq = 0
        self._link = "0" * _LINK_DIGITS

    def seal(self, event: Event) -> bytes:
        """Set `key_id`, `seq` and `mac`, and return the event's JSON line, without a newline."""
        event.key_id = self._key_id
        event.seq = seq = self._seq + 1
        event.mac = link = self._link
        unsealed = encode(event)
        tag = _tag(self._keyed, unsealed)
        event.mac = link + tag
        self._seq = seq
        self._link = tag[:_LINK_DIGITS]
        return b"%b%b%b" % (unsealed[:-2], tag.encode(), _END)


class Keyring:
    """The keys that records are checked against."""

    def __init__(self, keys: Iterable[bytes]) -> None:
        self._keyed = [hmac.new(key, digestmod="sha256") for key in keys]

    def has_sealed(self, line: bytes) -> bool:
        """Whether one of the keys sealed exactly these bytes."""
        unsealed = line[:_TAG_START] + _END
        for keyed in self._keyed:
            if hmac.compare_digest(_tag(keyed, unsealed).encode() + _END, line[_TAG_START:]):
                if keyed is not self._keyed[0]:  # the next record most likely has the same key
                    self._keyed.remove(keyed)
                    self._keyed.insert(0, keyed)
                return True
        return False
