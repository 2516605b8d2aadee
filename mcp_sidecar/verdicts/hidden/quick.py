"""The quick test that most successes end at, before anything is decoded."""

import re
import string
from typing import Final

from mcp_sidecar.verdicts import languages

START_BYTES: Final = 512
_LINE_BYTES: Final = 128

_LETTERS: Final = string.ascii_letters.encode()
_TO_WORDS: Final = bytes(ord(chr(byte).lower()) if byte in _LETTERS else 32 for byte in range(256))
_TELLING: Final = """
not no t cannot unable invalid denied forbidden unauthorized unauthorised required missing must unknown only unsupported
limit limited exceeded timed timeout refused http status blocked fatal unavailable many bad insufficient expired outside
disabled unreachable wrong problem sorry already please should expected unexpected too exceeds err rejected traceback
econnrefused econnreset etimedout enotfound enoent eacces eperm errno attribute returned responded
range unrecognized incorrect malformed illegal refusing throttled violation oops empty needs unsuccessful
erreur fehler fehlgeschlagen nicht introuvable impossible invalide falha denegado negado verweigert
"""
_TELLING_WORDS: Final = frozenset(_TELLING.split())
_BACKSLASH: Final = ord("\\")
_CROSS_MARKS: Final = ('"\u274c'.encode(), rb'"\u274c')
_TELLING_KEY: Final = re.compile(rb"message|detail|msg|reason|not_found")
_TELLING_MEMBER: Final = re.compile(rb'[\'"]:\s?(?:[Ff]alse|[45]\d\d\b)|ode\\?":\s?[1-9]')


def may_be_failure(start: bytes) -> bool:
    """`start` is the start of a JSON string or object, as on the wire."""
    words = start.translate(_TO_WORDS).decode()  # `in` is several times faster on str than on bytes
    if "erro" in words or "fail" in words or "exception" in words:
        return True
    if not start.startswith((b'"{', b"{")):
        if start.startswith(_CROSS_MARKS):
            return True
        if start.startswith((b'"[{', b'"[\\n', b'"|')):
            return False  # a list or a table
        line = words[:_LINE_BYTES]
        has_escapes = _BACKSLASH in start
        if has_escapes:
            line = start[:_LINE_BYTES].replace(b"\\n", b" ").translate(_TO_WORDS).decode()
        if not _TELLING_WORDS.isdisjoint(line.split()):
            return True
        may_be_foreign = not start.isascii() or (has_escapes and start.find(b"\\u", 0, _LINE_BYTES) >= 0)
        return may_be_foreign and _has_foreign_telling_word(start)
    if len(start) < START_BYTES and _TELLING_KEY.search(start):
        return True
    has_flag = "succe" in words or " ok " in words or "status" in words or "code" in words
    return has_flag and (" not found " in words or _TELLING_MEMBER.search(start) is not None)


def _has_foreign_telling_word(start: bytes) -> bool:
    """JSON may hold other scripts as they are, or as escapes."""
    line = start[: 2 * _LINE_BYTES].decode("raw_unicode_escape" if start.isascii() else "utf-8", "ignore")
    return languages.TELLING.search(line) is not None
