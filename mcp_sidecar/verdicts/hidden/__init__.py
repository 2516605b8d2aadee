"""Tells a result that is an error, though it lacks `isError`, from one that is about errors.

A result is an error only if it opens as one, or is a JSON object with little else in it. A log, a ticket and a failed
job have a heading, a timestamp or an identity of their own.
"""

import re
import string

from mcp_sidecar.verdicts import languages
from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.hidden.documents import is_error_document
from mcp_sidecar.verdicts.hidden.formats import decoded_again, document_in, introduced_document_in, without_fence
from mcp_sidecar.verdicts.hidden.sentences import is_error_sentence, is_from_a_program, opens_as_error
from mcp_sidecar.verdicts.hidden.tool_kinds import kind_of
from mcp_sidecar.verdicts.records import Asked

START_BYTES = 512
_LINE_BYTES = 128

_LETTERS = string.ascii_letters.encode()
_TO_WORDS = bytes(ord(chr(byte).lower()) if byte in _LETTERS else 32 for byte in range(256))
_TELLING = """
not no t cannot unable invalid denied forbidden unauthorized unauthorised required missing must unknown only unsupported
limit limited exceeded timed timeout refused http status blocked fatal unavailable many bad insufficient expired outside
disabled unreachable wrong problem sorry already please should expected unexpected too exceeds err rejected traceback
econnrefused econnreset etimedout enotfound enoent eacces eperm errno attribute returned responded
range unrecognized incorrect malformed illegal refusing throttled violation oops empty needs unsuccessful
erreur fehler fehlgeschlagen nicht introuvable impossible invalide falha denegado negado verweigert
"""
_TELLING_WORDS = frozenset(_TELLING.split())
_BACKSLASH = ord("\\")
_CROSS_MARKS = ('"\u274c'.encode(), rb'"\u274c')
_TELLING_KEY = re.compile(rb"message|detail|msg|reason|not_found")
_TELLING_MEMBER = re.compile(rb'[\'"]:\s?(?:[Ff]alse|[45]\d\d\b)|ode\\?":\s?[1-9]')


def may_be_failure(start: bytes) -> bool:
    """The quick test that most successes end at. `start` is the start of a JSON string or object, as on the wire."""
    words = start.translate(_TO_WORDS).decode()  # `in` is several times faster on str than on bytes
    if "erro" in words or "fail" in words or "exception" in words:
        return True
    if not start.startswith((b'"{', b"{")):
        if start.startswith(_CROSS_MARKS):
            return True
        if start.startswith((b'"[{', b'"[\\n', b'"|')):
            return False  # a list or a table
        line = start[:_LINE_BYTES].replace(b"\\n", b" ").translate(_TO_WORDS).decode()
        if not _TELLING_WORDS.isdisjoint(line.split()):
            return True
        may_be_foreign = not start.isascii() or (_BACKSLASH in start and start.find(b"\\u", 0, _LINE_BYTES) >= 0)
        return may_be_foreign and _has_foreign_telling_word(start)
    if len(start) < START_BYTES and _TELLING_KEY.search(start):
        return True
    has_flag = "succe" in words or " ok " in words or "status" in words or "code" in words
    return has_flag and (" not found " in words or _TELLING_MEMBER.search(start) is not None)


def _has_foreign_telling_word(start: bytes) -> bool:
    """JSON may hold other scripts as they are, or as escapes."""
    line = start[: 2 * _LINE_BYTES].decode("raw_unicode_escape" if start.isascii() else "utf-8", "ignore")
    return languages.TELLING.search(line) is not None


def is_failure(text: str, asked: Asked, *, has_more_blocks: bool) -> bool:
    text = without_fence(text)
    if not kind_of(asked.tool).returns_content:
        text = decoded_again(text)
    document = document_in(text)
    if document is not None:
        is_a_file = text.endswith("\n") and kind_of(asked.tool).returns_content
        return not is_a_file and is_error_document(document, asked) and not Sent(asked).has_text(text.strip())
    # A remark in front of further content is a warning, unless it calls itself an error.
    if (not has_more_blocks or opens_as_error(text) or is_from_a_program(text)) and is_error_sentence(text, asked):
        return True
    document = introduced_document_in(text)
    if document is None or kind_of(asked.tool).returns_content:
        return False
    return is_error_document(document, asked, is_introduced=True)
