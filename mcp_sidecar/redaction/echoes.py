"""Finds known secrets, whatever their format, where they are echoed."""

import base64
import functools
import math
from collections.abc import Iterable, Iterator

from mcp_sidecar.redaction.escapes import readings
from mcp_sidecar.redaction.patterns import Finding

SHORTEST_SECRET = 4
# A shorter secret counts only as a whole word, or it would blot out parts of ordinary ones.
DISTINCTIVE = 8
_PIECE = 16
# An id may start like a secret by chance, so a name must hold the whole secret. Only a longer one is found by its ends.
_LONGEST_IN_A_NAME = 128


class Echoes:
    """In prose, a secret is also found in Base64, and by either end, because error messages shorten values."""

    def __init__(self, secrets: Iterable[str], prose: bool = True) -> None:
        plain = {secret.encode(errors="replace") for secret in secrets if len(secret) >= SHORTEST_SECRET}
        forms = plain | {secret.replace(b" ", b"+") for secret in plain}
        if prose:
            # A secret may hold something like %41, which changes when the text around it is unescaped.
            forms.update(form for secret in plain for form in readings(secret) if len(form) >= SHORTEST_SECRET)
            forms.update(form for secret in plain if len(secret) >= DISTINCTIVE for form in _in_base64(secret))
        longest_whole = _PIECE if prose else _LONGEST_IN_A_NAME
        self._whole = [form for form in forms if len(form) <= longest_whole]
        self._long = [(form, form[:_PIECE], form[-_PIECE:]) for form in forms if len(form) > longest_whole]
        self._shortest = min([_PIECE, *map(len, forms)]) if forms else math.inf

    def find(self, data: bytes) -> list[Finding]:
        if len(data) < self._shortest:
            return []
        spans: list[tuple[int, int]] = []
        for secret in self._whole:
            if secret in data:
                spans += _occurrences(data, secret)
        for secret, head, tail in self._long:
            if head in data:
                spans += _beginnings(data, secret)
            if tail in data:
                size = len(data)
                spans += [(size - end, size - start) for start, end in _beginnings(data[::-1], secret[::-1])]
        return [(start, end, "credential") for start, end in spans]


@functools.lru_cache(16)
def echoes_of(secrets: tuple[str, ...], prose: bool = True) -> Echoes | None:
    return Echoes(secrets, prose) if secrets else None


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """The characters that depend on the secret alone, at each of the three offsets it can have in a longer text."""
    for offset, skipped in enumerate((0, 2, 3)):
        yield base64.b64encode(bytes(offset) + secret)[skipped : (offset + len(secret)) * 4 // 3]


def _occurrences(data: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := data.find(secret, end)) >= 0:
        end = start + len(secret)
        if len(secret) >= DISTINCTIVE or not (data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()):
            yield start, end


def _beginnings(data: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := data.find(secret[:_PIECE], end)) >= 0:
        end = start + _PIECE
        step = _PIECE
        while step:  # find where the two differ, by doubling and halving the step
            piece = secret[end - start : end - start + step]
            if piece and data.startswith(piece, end):
                end += len(piece)
                step *= 2
            else:
                step //= 2
        yield start, end
