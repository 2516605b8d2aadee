"""Masks secrets in text, looking through percent-encoding and JSON escapes."""

import bisect
import re
import threading
from collections.abc import Sequence

from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.assignments import assignment_hint, find_assignments
from mcp_sidecar.redaction.echoes import Echoes
from mcp_sidecar.redaction.escapes import ESCAPE_HINT, before_unescaping, readings
from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.patterns import RULE_NAMES, Finding, Patterns
from mcp_sidecar.redaction.urls import outside_sign_in_links
from mcp_sidecar.settings import Settings

# Text that is already a marker is left alone. The set is fixed, so nobody can hide a secret inside a false one.
MARKERS = {rule: f"[redacted:{rule}]" for rule in ("credential", "key", "schema", "prose", *RULE_NAMES, "error")}
ELLIPSIS = "…"
# How far past a cut the text is read, so that a secret which straddles the cut is recognised.
LOOKAHEAD = 1024
_NAME_LOOKAHEAD = 256
_SHORTEST_IN_A_NAME = 16
# The numbers of the hints.
_HAS_ESCAPE = 0
_HAS_ASSIGNMENT = 1
_BETWEEN_TEXTS = "\n\0\n"  # every rule takes it for the end of one text and the start of the next

_MARKER = re.compile(b"|".join(re.escape(marker.encode()) for marker in MARKERS.values()))
_RANK = {rule: rank for rank, rule in enumerate(("credential", *RULE_NAMES, "key"))}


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

    def __init__(self, settings: Settings, health: Health, secrets: Sequence[str] = ()) -> None:
        # A short value may be an ordinary word, as in PARTITION_KEY=customer, so it is not masked in names.
        long_secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_IN_A_NAME]
        self._in_prose = Echoes(secrets) if secrets else None
        self._in_names = Echoes(long_secrets, prose=False) if long_secrets else None
        self.keys = SecretKeys(settings.redact_key)
        self._patterns = Patterns(settings.redact_pattern, [ESCAPE_HINT, assignment_hint(self.keys)])
        self._counts = health.redactions
        self._counting = threading.Lock()
        self._counts.update(dict.fromkeys(MARKERS, 0))  # no thread adds a key while the metrics are read

    def marker(self, rule: str) -> str:
        """Counts one redaction."""
        with self._counting:
            self._counts[rule] += 1
        return MARKERS[rule]

    def is_clean(self, texts: Sequence[str], echoes: Echoes | None) -> bool:
        """True only if `mask` would change none of the texts. It costs about as much as masking one."""
        if self._patterns.has_custom:  # an operator's pattern may be anchored to the ends of a text
            return False
        try:
            data = _BETWEEN_TEXTS.join(texts).encode()
        except UnicodeEncodeError:
            return False
        matching = self._patterns.matching(data)
        for reading in readings(data) if _HAS_ESCAPE in matching else (data,):
            if reading is not data:
                matching = self._patterns.matching(reading)
            if matching and max(matching) > _HAS_ESCAPE:
                return False
            if (echoes and echoes.find(reading)) or (self._in_prose and self._in_prose.find(reading)):
                return False
        return True

    def find(
        self,
        data: bytes,
        echoes: Echoes | None,
        prose: bool = True,
        spare: frozenset[str] = frozenset(),
        keep_sign_in_links: bool = False,
    ) -> list[Finding]:
        """What to mask, in order and without overlaps. The rules in `spare` do not apply."""
        found: list[Finding] = []
        own_secrets = self._in_prose if prose else self._in_names
        matching_as_is = self._patterns.matching(data)
        for reading in reversed(list(readings(data))) if _HAS_ESCAPE in matching_as_is else (data,):
            if found:
                found = before_unescaping(found, reading)
            matching = matching_as_is if reading is data else self._patterns.matching(reading)
            found += self._patterns.find(reading, matching)
            if _HAS_ASSIGNMENT in matching:
                found += find_assignments(reading, self.keys, prose)
            if own_secrets:
                found += own_secrets.find(reading)
            if echoes:
                found += echoes.find(reading)
        if not found:
            return found
        if keep_sign_in_links:
            found = outside_sign_in_links(found, data, self.keys)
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
        window = size + (LOOKAHEAD if prose else _NAME_LOOKAHEAD)
        data = text[:window].encode(errors="replace")[:window]
        found = self.find(data, echoes, prose, spare)
        if not found and len(data) <= size:
            return data.decode()
        shown_whole = len(data) <= size or (len(data) < window and found and found[-1][1] == len(data))
        masked = self.apply(data, found, 0, len(data) if shown_whole else size).decode(errors="ignore")
        return shorten(masked if shown_whole else masked + ELLIPSIS, size)
