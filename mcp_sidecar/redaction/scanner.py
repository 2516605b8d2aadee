"""Masks secrets in text, looking through percent-encoding and JSON escapes."""

import bisect
import re
import threading
from collections.abc import Iterator

from mcp_sidecar.health import Health
from mcp_sidecar.redaction.assignments import find_assignments
from mcp_sidecar.redaction.echoes import Echoes
from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.patterns import RULE_NAMES, Finding, Patterns
from mcp_sidecar.settings import Settings

# A closed set: imitating a marker hides nothing, because no marker has room for data.
MARKERS = {rule: f"[redacted:{rule}]" for rule in ("credential", "key", "schema", *RULE_NAMES, "error")}
ELLIPSIS = "…"
# How far past a cut the text is read, so that a secret which straddles the cut is recognised.
LOOKAHEAD = 4096

_MARKER = re.compile(b"|".join(re.escape(marker.encode()) for marker in MARKERS.values()))
_ESCAPE = re.compile(
    rb"%[0-9a-fA-F]{2}|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
    rb"""|\\x[0-9a-fA-F]{2}|\\[nrt"'\\/]|&(?:amp|quot);|\x1b\[[0-9;]{0,32}m"""
)
_NAMED_ESCAPES = {rb"\n": b"\n", rb"\r": b"\r", rb"\t": b"\t", b"&amp;": b"&", b"&quot;": b'"'}
_LAYERS = 3
_RANK = {rule: rank for rank, rule in enumerate(("credential", *RULE_NAMES, "key"))}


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


def _before_unescaping(found: list[Finding], source: bytes) -> list[Finding]:
    ends, shifts = [0], [0]
    for match in _ESCAPE.finditer(source):
        shifts.append(shifts[-1] + len(match[0]) - len(_unescape(match)))
        ends.append(match.end() - shifts[-1])
    return [
        (start + shifts[bisect.bisect(ends, start) - 1], end + shifts[bisect.bisect(ends, end) - 1], rule)
        for start, end, rule in found
    ]


def _outside_markers(found: list[Finding], data: bytes) -> list[Finding]:
    markers = [(0, 0), *(match.span() for match in _MARKER.finditer(data))]
    return [finding for finding in found if markers[bisect.bisect(markers, (finding[0] + 1,)) - 1][1] < finding[1]]


def _merged(found: list[Finding]) -> list[Finding]:
    merged: list[Finding] = []
    for start, end, rule in sorted(found, key=lambda finding: (finding[0], _RANK[finding[2]])):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, rule))
    return merged


def shorten(text: str, size: int) -> str:
    """Masked text in at most `size` bytes, with no half marker at its end."""
    data = text.encode()
    if len(data) <= size:
        return text
    cut = max(size - len(ELLIPSIS.encode()), 0)
    cut = next((match.start() for match in _MARKER.finditer(data) if match.start() < cut < match.end()), cut)
    return data[:cut].decode(errors="ignore") + ELLIPSIS


class Scanner:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, health: Health) -> None:
        self.keys = SecretKeys(settings.redact_key)
        self._patterns = Patterns(settings.redact_pattern)
        self._counts = health.redactions
        self._counting = threading.Lock()
        self._counts.update(dict.fromkeys(MARKERS, 0))  # no thread adds a key while the metrics are read

    def marker(self, rule: str) -> str:
        """Counts one redaction."""
        with self._counting:
            self._counts[rule] += 1
        return MARKERS[rule]

    def find(
        self, data: bytes, echoes: Echoes | None, prose: bool = True, spare: frozenset[str] = frozenset()
    ) -> list[Finding]:
        """What to mask, in order and without overlaps. The rules in `spare` do not apply."""
        found: list[Finding] = []
        for reading in reversed(list(readings(data))):
            if found:
                found = _before_unescaping(found, reading)
            found += self._patterns.find(reading)
            found += find_assignments(reading, self.keys, prose)
            if echoes:
                found += echoes.find(reading)
        if not found:
            return found
        return _merged(_outside_markers([finding for finding in found if finding[2] not in spare], data))

    def apply(self, data: bytes, found: list[Finding], start: int, end: int) -> bytes:
        """`data[start:end]`, with a marker for each finding that reaches into it."""
        pieces = []
        for secret_start, secret_end, rule in found:
            if secret_end > start and secret_start < end:
                pieces += [data[start:secret_start], self.marker(rule).encode()]
                start = secret_end
        return b"".join([*pieces, data[start:end]])

    def mask(
        self, text: str, size: int, echoes: Echoes | None, prose: bool = True, spare: frozenset[str] = frozenset()
    ) -> str:
        """The masked start of `text`, in at most `size` bytes of UTF-8. Work is bounded by `size`."""
        data = text[: size + LOOKAHEAD].encode(errors="replace")[: size + LOOKAHEAD]
        found = self.find(data, echoes, prose, spare)
        shown_whole = len(data) <= size or (len(data) < size + LOOKAHEAD and found and found[-1][1] == len(data))
        masked = self.apply(data, found, 0, len(data) if shown_whole else size).decode(errors="ignore")
        return shorten(masked if shown_whole else masked + ELLIPSIS, size)
