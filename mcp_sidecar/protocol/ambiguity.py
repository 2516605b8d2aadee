"""Tells whether another JSON parser could find a different request in the bytes that we have read.

Go's decoder takes `Name` for `name`, and parsers differ on whether the first or the last of two equal keys counts.
"""

from msgspec import Raw

from mcp_sidecar.protocol.members import checked_members
from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.protocol.views import ABSENT

# The keys that say what is run.
_MESSAGE_KEYS = frozenset({"method", "params"})
_PARAMS_KEYS = frozenset({"name", "arguments", "uri"})
_MOST_KEYS = 256
_LONG_S = "\N{LATIN SMALL LETTER LONG S}".encode()  # the one other letter that folds into any of these keys


def is_plainly_unambiguous(source: bytes, request: Request) -> bool:
    """A quick test for the usual request: each key that matters occurs just where we have read it."""
    text = source.lower()
    params = request.params
    names = int(params.name is not None)
    if request.meta.client_info:
        names += bytes(request.meta.client_info).count(b'"name"')
    return (
        text.count(b'"name"') == names
        and text.count(b'"method"') == 1
        and text.count(b'"params"') == bool(request.raw_params)
        and text.count(b'"arguments"') == bool(params.arguments)
        and (request.method == "tools/call" or text.count(b'"uri"') == (params.uri is not None))
        and (0x5C not in text or b"\\u0" not in text)  # an escape can spell any key
        and (text.isascii() or _LONG_S not in text)
    )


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
