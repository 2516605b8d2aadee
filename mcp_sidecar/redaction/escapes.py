"""Looks through percent-encoding, JSON's escapes and their like."""

import bisect
import re
from collections.abc import Iterator

from mcp_sidecar.redaction.patterns import Finding

_ESCAPE = re.compile(
    rb"%[0-9a-fA-F]{2}|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
    rb"""|\\x[0-9a-fA-F]{2}|\\[nrt"'\\/]|&(?:amp|quot);|\x1b\[[0-9;]{0,32}m"""
)
ESCAPE_HINT = r"%[0-9a-fA-F]|\\|&(?:amp|quot);|\x1b"  # in RE2's syntax; it matches wherever `_ESCAPE` does
_NAMED_ESCAPES = {rb"\n": b"\n", rb"\r": b"\r", rb"\t": b"\t", b"&amp;": b"&", b"&quot;": b'"'}
_LAYERS = 3


def _unescape(match: re.Match[bytes]) -> bytes:
    escape = match[0]
    if escape.startswith((b"%", rb"\x")):
        return bytes((int(escape[-2:], 16),))
    if escape.startswith(rb"\u"):
        return bytes.fromhex(escape.replace(rb"\u", b"").decode()).decode("utf-16-be", "replace").encode()
    if escape.startswith(b"\x1b"):  # a colour, as loggers put between a key and its value
        return b""
    return _NAMED_ESCAPES.get(escape, escape[1:])


def readings(data: bytes) -> Iterator[bytes]:
    """The text, then the text with one more layer of escapes undone, while there are any."""
    yield data
    for _ in range(_LAYERS):
        data, escapes = _ESCAPE.subn(_unescape, data)
        if not escapes:
            return
        yield data


def before_unescaping(found: list[Finding], source: bytes) -> list[Finding]:
    """Where the findings in the next reading of `source` lie in `source` itself."""
    ends = [0]
    shifts = [0]
    for match in _ESCAPE.finditer(source):
        shifts.append(shifts[-1] + len(match[0]) - len(_unescape(match)))
        ends.append(match.end() - shifts[-1])
    return [
        (start + shifts[bisect.bisect(ends, start) - 1], end + shifts[bisect.bisect(ends, end) - 1], rule)
        for start, end, rule in found
    ]
