"""What the caller sent, so that an error which repeats it is not taken at its word."""

import re
import string
import unicodedata
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from mcp_sidecar.protocol.messages import read_value
from mcp_sidecar.verdicts.records import Asked
from mcp_sidecar.verdicts.wording import ECHO, MAX_JSON, written_out

MAX_ARGUMENT_BYTES = 1 << 20
_MAX_VALUES = 20_000
_MAX_NAMES = 100
_MAX_PLACES = 16
_MAX_ESCAPES = 20_000
_MAX_SEARCHED_AT_WILL = 65536
_MAX_SEARCHED = 8 << 20  # bytes of arguments, over all the phrases of one error
_MIN_PHRASE = 6
_CAMEL_CASE = re.compile(r"[a-z][A-Z]")
_MAX_SPLITS = 5000
_NEIGHBOUR = 4  # letters beside a phrase that must agree
_IDENTIFIER = re.compile(r"\b[A-Za-z0-9]{1,40}(?:[_-]|(?<=[a-z])[A-Z])[\w-]{1,200}")


# A server may change the case, spacing and escaping of what it repeats, so only letters and digits are compared.
_ALPHANUMERIC = (string.ascii_lowercase + string.digits).encode()
_SEPARATORS = b"\n,;:/|=&'\"`()[]{}"
_TO_BARS = bytes.maketrans(_SEPARATORS, b"|" * len(_SEPARATORS))
_IGNORED = bytes(byte for byte in range(256) if byte not in _ALPHANUMERIC + _SEPARATORS)
_TO_SPACES = bytes(byte if byte in _ALPHANUMERIC else 32 for byte in range(256))


class Sent:
    """The names and values in a request."""

    def __init__(self, asked: Asked) -> None:
        self._tool = asked.tool or ""
        self.declared_names = asked.schema.names if asked.schema else frozenset[str]()
        is_too_large = len(asked.arguments or b"") > MAX_ARGUMENT_BYTES
        self.arguments: Any = read_value(asked.arguments) if asked.arguments and not is_too_large else None
        self.names: list[str] = list(self.arguments) if type(self.arguments) is dict else []
        self.values = [asked.uri] if asked.uri else []
        was_read = self._collect() and (self.arguments is not None or len(asked.arguments or b"") <= len(b"null"))
        escapes = sum(value.count("%") for value in self.values)
        self.is_too_large = is_too_large or not was_read or escapes > _MAX_ESCAPES
        self._searched = 0
        # The arguments of a call that waited long, or began at another replica, are no longer held.
        self.is_complete = not self.is_too_large and (asked.arguments is not None or asked.method != "tools/call")

    def _collect(self) -> bool:
        """Gathers the values. Below the top level a key is a value too, unless the schema declares it."""
        pending = list(self.arguments.values()) if self.names else [self.arguments]
        for _ in range(_MAX_VALUES):
            if not pending:
                return True
            value = pending.pop()
            if type(value) is dict:
                self.values += [key for key in value if key not in self.declared_names]
                pending += value.values()
            elif type(value) is list:
                pending += value
            elif value is not None and value != "":
                self.values.append(str(value))
        return False

    @cached_property
    def _text(self) -> str:
        """The values as they were sent, and as a server may have decoded them."""
        text = "\n".join(self.values)
        decoded = (text if self.is_too_large else unquote(text)).replace("\\n", "\n")
        if not decoded.isascii():
            decoded = unicodedata.normalize("NFKD", decoded[:_MAX_SEARCHED_AT_WILL]) + decoded[_MAX_SEARCHED_AT_WILL:]
            decoded = written_out(decoded).encode("ascii", errors="ignore").decode()
        return (text if decoded == text else f"{text}\n{decoded}").lower()

    @cached_property
    def words(self) -> frozenset[bytes]:
        """Every run of letters and digits in the values."""
        start = "\n".join(self.values)[:_MAX_SEARCHED_AT_WILL]
        split = _CAMEL_CASE.sub(lambda match: " ".join(match[0]), start, count=_MAX_SPLITS).lower()
        return frozenset(_words_of(f"{self._text}\n{split}"))

    @cached_property
    def _letters(self) -> bytes:
        text = "\n".join(["", self._text, self._tool, *self.names, *self.declared_names, ""]).lower()
        return _squeezed(written_out(text))

    @cached_property
    def _letters_without_bars(self) -> bytes:
        return self._letters.replace(b"|", b"")

    @property
    def all_names(self) -> list[str]:
        return [name for name in (*self.names[:_MAX_NAMES], *self.declared_names) if name]

    def has_word(self, word: str) -> bool:
        return word.lower().encode() in self.words

    def has_text(self, text: str) -> bool:
        return text.lower() in self._text

    def is_mentioned_in(self, text: str) -> bool:
        """Whether `text` names one of the values."""
        spellings = (value if len(value) > 1 else f"'{value}'" for value in self.values[:_MAX_NAMES])
        return ECHO in text or any(occurrences(spelling, text) for spelling in spellings)

    def is_named_in(self, text: str) -> bool:
        """Whether `text` names an argument or one of the values."""
        return self.is_mentioned_in(text) or any(occurrences(name, text) for name in self.all_names)

    def without_phrases(self, text: str) -> str:
        """Replaces each value of several words, which could pass for advice or push the cause out of sight."""
        text, rest = text[:MAX_JSON], text[MAX_JSON:]
        phrases = {value for value in self.values[:_MAX_NAMES] if _MIN_PHRASE <= len(value) <= len(text)}
        for phrase in sorted(phrases, key=lambda phrase: (-len(phrase), phrase)):
            if " " in phrase.strip() or "::" in phrase or len(phrase) > _MAX_NAMES:
                for at in reversed(occurrences(phrase, text)):
                    text = text[:at] + ECHO + text[at + len(phrase) :]
        return text + rest

    def without_identifiers(self, text: str) -> str:
        """Replaces the likes of `rate_limit_log` where they come from the values, before they are split into words."""
        return _IDENTIFIER.sub(
            lambda match: "x" if self._has_identifier(match[0]) else match[0], text, count=_MAX_NAMES
        )

    def _has_identifier(self, identifier: str) -> bool:
        if len(self._text) > _MAX_SEARCHED_AT_WILL:
            return self.words.issuperset(_words_of(identifier.lower()))
        return self.has_text(identifier)

    def is_echo(self, text: str, start: int, end: int) -> bool:
        """Whether this phrase of `text` repeats the request.

        A ticket titled "Permission denied on login" can really be refused with "Permission denied". So the phrase must
        be all of a value or of a part of one, be quoted, or have the same neighbours as in the value.
        """
        phrase = _squeezed(text[start:end].lower()).replace(b"|", b"")
        self._searched += len(self._letters)
        if self._searched > _MAX_SEARCHED:
            return True  # it cannot be ruled out
        words = text[start:end].split()
        if len(words) > 1 and {words[0], words[-1]} <= {*self.values[:_MAX_NAMES]}:
            return True  # two values, with the server's words between them
        if not phrase or phrase not in self._letters_without_bars:
            return False
        if text[start:end].isalnum() and phrase in self.words:
            return True  # such as a table's name in a query
        before = _squeezed(text[max(start - 20, 0) : start].lower())[-_NEIGHBOUR:]
        after = _squeezed(text[end : end + 20].lower())[:_NEIGHBOUR]
        is_quoted = text[start - 1 : start] in ("'", '"', "`") or text[end : end + 1] in ("'", '"', "`")
        is_cut_short = text.startswith(("...", "\u2026"), end)
        letters = self._letters
        if is_quoted or is_cut_short or phrase not in letters:  # in the last case it spans several values or parts
            return True
        at = -1
        for _ in range(_MAX_PLACES):
            at = letters.find(phrase, at + 1)
            if at < 0:
                return False
            left = letters[max(at - _NEIGHBOUR, 0) : at]
            right = letters[at + len(phrase) : at + len(phrase) + _NEIGHBOUR]
            if _agree(left[::-1], before[::-1]) and _agree(right, after):
                return True
            if (len(before) == _NEIGHBOUR and left == before) or (len(after) == _NEIGHBOUR and right == after):
                return True
        return True


def _agree(in_value: bytes, in_error: bytes) -> bool:
    """Whether the error goes on as the value does, up to the value's next separator."""
    return in_error.startswith(in_value.partition(b"|")[0])


def _words_of(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_TO_SPACES).split()


def _squeezed(text: str) -> bytes:
    return text.encode(errors="replace").translate(_TO_BARS, _IGNORED)


def occurrences(value: str, text: str) -> list[int]:
    """Where `value` stands in `text`, other than inside a longer word."""
    found = []
    at = text.find(value)
    while at >= 0:
        end = at + len(value)
        joins_left = value[0].isalnum() and text[at - 1 : at].isalnum()
        joins_right = value[-1].isalnum() and text[end : end + 1].isalnum()
        if not (joins_left or joins_right):
            found.append(at)
        at = text.find(value, end)
    return found
