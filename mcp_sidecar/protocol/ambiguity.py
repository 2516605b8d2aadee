"""Tells whether another JSON parser could find a different request in the bytes that we have read.

Go's decoder takes `Name` for `name`, and parsers differ on whether the first or the last of two equal keys counts.
"""

from msgspec import Raw

from mcp_sidecar.protocol.members import checked_members
from mcp_sidecar.protocol.views import ABSENT

# The keys that say what is run.
_MESSAGE_KEYS = frozenset({"method", "params"})
_PARAMS_KEYS = frozenset({"name", "arguments", "uri"})
_MOST_KEYS = 256


def is_ambiguous(message: Raw | bytes) -> bool:
    try:
        params = _members(message, _MESSAGE_KEYS).get("params", ABSENT)
        if params and memoryview(params)[0] == ord("{"):
            _members(params, _PARAMS_KEYS)
    except (ValueError, RecursionError):
        return True
    return False


def _members(value: Raw | bytes, guarded: frozenset[str]) -> dict[str, Raw]:
    """Raises ValueError if a guarded key is repeated or in another case, or if there are too many keys to look at."""
    seen: set[str] = set()

    def check(key: str) -> None:
        if key.casefold() in guarded:
            if key not in guarded or key in seen:
                raise ValueError("ambiguous")
            seen.add(key)

    return checked_members(value, _MOST_KEYS, check)
