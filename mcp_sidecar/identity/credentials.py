"""The secrets that a request carries in its headers and its query."""

import base64
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, unquote_plus

from mcp_sidecar.redaction.echoes import DISTINCTIVE, SHORTEST_SECRET
from mcp_sidecar.redaction.keys import SecretKeys

_API_KEY = re.compile(
    r"(?:^|[-_])(?:api[-_]?(?:key|token)|(?:auth|access)[-_]?token|subscription-key)$|^(?:key|token)$"
)
_PIECE = re.compile(r'[^\s,;"=]+')
_LONGEST_SCHEME = 20


def split_authorization(value: str) -> tuple[str, str]:
    """The scheme in lower case, and the rest. A token that was sent bare has the scheme ""."""
    scheme, _, token = value.strip().partition(" ")
    return (scheme.lower(), token.strip()) if token and len(scheme) <= _LONGEST_SCHEME else ("", value.strip())


def decode_basic(token: str) -> tuple[str, str]:
    try:
        user, _, password = base64.b64decode(token + "==").decode(errors="replace").partition(":")
    except ValueError:
        return "", ""
    return user, password


def query_pairs(query: str) -> list[tuple[str, str]]:
    """Values are as they were sent. A piece with no `=` is a value."""
    pieces = (piece.partition("=") for piece in query.split("&") if piece)
    return [(name, value) if equals else ("", name) for name, equals, value in pieces]


def api_key(headers: Mapping[str, str], query: str) -> str | None:
    """The credential that stands for the caller when there is no Authorization."""
    candidates = [*sorted(headers.items()), *((name.lower(), unquote(value)) for name, value in query_pairs(query))]
    return next((value for name, value in candidates if value and _API_KEY.search(name)), None)


def credentials_of(headers: Mapping[str, str], query: str, keys: SecretKeys) -> tuple[str, ...]:
    """`headers` are those with a credential's name."""
    secrets: list[str] = []
    pairs = query_pairs(query)
    for name, value in headers.items():
        if name == "cookie":
            cookies = (cookie.strip().partition("=") for cookie in value.split(";"))
            pairs += [(key, text.strip('"')) if equals else ("", key) for key, equals, text in cookies]
        else:
            secrets += _in_header(value)
    for name, value in pairs:
        # `v=2` and `lang=en` must not blot those characters out of everything else.
        if len(value) >= DISTINCTIVE or keys.is_credential(name):
            secrets += [value, unquote(value), unquote_plus(value)]
    return tuple(dict.fromkeys(secret for secret in secrets if len(secret) >= SHORTEST_SECRET))


def _in_header(value: str) -> Iterator[str]:
    scheme, token = split_authorization(value)
    yield token
    if len(scheme) >= DISTINCTIVE:  # so long a first word may be a secret itself, the first of a list
        yield value.split()[0].rstrip(",")
    yield from (piece for piece in _PIECE.findall(token) if len(piece) >= 2 * DISTINCTIVE)
    if token.count(".") == 2 and len(signature := token.rpartition(".")[2]) >= DISTINCTIVE:
        yield signature
    if scheme == "basic":
        user, password = decode_basic(token)
        yield from (f"{user}:{password}", password)
        if len(user) >= 2 * DISTINCTIVE or len(password) < SHORTEST_SECRET:  # some APIs take their key as the user
            yield user
