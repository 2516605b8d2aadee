"""Reads a call's arguments once, for their shape and for a keyed hash that is equal for equal arguments."""

import hashlib
from typing import Any, Final

import msgspec
from msgspec import Raw

from mcp_sidecar.protocol.lenient_json import REFUSED
from mcp_sidecar.protocol.members import checked_members
from mcp_sidecar.redaction.keyed import subkey

SMALL: Final = 16 * 1024  # arguments of up to this size are built whole
MOST_NAMES: Final = 64
# Hashing takes about a millisecond for each MiB. A hash of only a part would call different arguments equal.
_LARGEST_HASHED: Final = 4 << 20
_LARGEST_READ: Final = 8 << 20  # merely skipping dense JSON takes about 3 ms for each MiB

_decode: Final = msgspec.json.Decoder().decode
_encode_sorted: Final = msgspec.json.Encoder(order="sorted").encode


def read_arguments(raw: Raw) -> Any:
    """Large members stay `Raw`. Raises one of `REFUSED` for JSON that is odd, huge, or large with many members."""
    if len(raw) <= SMALL:
        return _decode(raw)
    if len(raw) > _LARGEST_READ:
        raise ValueError("too large to read")
    members = checked_members(raw, MOST_NAMES)
    return {name: _decode(value) if len(value) <= SMALL else value for name, value in members.items()}


class ArgumentRefs:
    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2b(key=subkey(key, "arguments"), digest_size=8)

    def of_value(self, arguments: Any, raw: Raw) -> str | None:
        """The same whatever the order of keys, the spacing and the escapes, except inside a large member."""
        if len(raw) > SMALL:
            if len(raw) > _LARGEST_HASHED:
                return None
            arguments = {name: self._in_short(value) for name, value in arguments.items()}
        try:
            return self._hash(_encode_sorted(arguments))
        except REFUSED:
            return self._hash(raw)

    def of_bytes(self, raw: Raw) -> str | None:
        return self._hash(raw) if len(raw) <= _LARGEST_HASHED else None

    def _in_short(self, member: Any) -> Any:
        """A large member is hashed where it lies. No JSON value starts with #, so none is taken for its hash."""
        return Raw(f"#{self._hash(member)}") if type(member) is Raw else member

    def _hash(self, data: bytes | Raw) -> str:
        digest = self._keyed.copy()
        digest.update(data)
        return digest.hexdigest()
