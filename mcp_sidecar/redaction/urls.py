"""What is secret in a URL's path, and what is public in a sign-in link's query."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from mcp_sidecar.redaction.echoes import DISTINCTIVE
from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.patterns import Finding

_LONG_SEGMENT = 16
_MOST_SEGMENTS = 16
# A word or two in camel case, perhaps with a version or a number; or a short number.
_WORD = r"(?:[A-Za-z][a-z]{0,14}+(?:[A-Z][a-z]{2,14}+){0,3}+(?:\d{1,4}+(?:(?:alpha|beta)\d?)?)?+|\d{1,4}+)"
_WORDS = re.compile(rf"[@.~]?{_WORD}(?:[-_.]{_WORD})*+")
_HAS_DIGIT_AND_LETTER = re.compile(r"(?=.*\d).*[A-Za-z]")

_LINK = re.compile(rb"""https?://[^\s"<>?]*+(\?[^\s"<>]++)""")
_PARAMETER = re.compile(rb"[?&]([\w.-]++)=([^&#]*+)")
_SECRET_PARAMETERS = frozenset({"code", "device_code"})


def secrets_in_path(path: str) -> list[str]:
    """The segments that look like a key and not like words, as in /KEY/v2/mcp."""
    secrets: list[str] = []
    for segment in path.split("/", _MOST_SEGMENTS)[:_MOST_SEGMENTS]:
        if len(segment) < DISTINCTIVE or _WORDS.fullmatch(segment):
            continue
        if len(segment) >= _LONG_SEGMENT or _HAS_DIGIT_AND_LETTER.match(segment):
            secrets += dict.fromkeys((segment, unquote(segment)))
    return secrets


def outside_sign_in_links(found: list[Finding], data: bytes, keys: SecretKeys) -> list[Finding]:
    """Without the findings that would only break an OAuth link which the user has to open."""
    public = bytearray(len(data))
    for start, end in _public_values(data, keys):
        public[start:end] = b"\1" * (end - start)
    return [(start, end, rule) for start, end, rule in found if rule != "query" or public.find(0, start, end) >= 0]


def _public_values(data: bytes, keys: SecretKeys) -> Iterator[tuple[int, int]]:
    for link in _LINK.finditer(data):
        parameters = [(match[1].decode(), match.span(2)) for match in _PARAMETER.finditer(data, *link.span(1))]
        names = {name for name, _ in parameters}
        asks_for_a_code = not names.isdisjoint(("code_challenge", "response_type", "redirect_uri", "state", "scope"))
        if "user_code" in names or ("client_id" in names and (asks_for_a_code or "request_uri" in names)):
            yield from (
                span for name, span in parameters if name not in _SECRET_PARAMETERS and not keys.is_credential(name)
            )
