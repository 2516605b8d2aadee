"""Reduces an error to the part that states its cause, and spells that in one way."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Raw

from mcp_sidecar.protocol.messages import read_value

MAX_JSON = 16384  # a longer error is read as plain text
_HEAD = 1500
_TAIL = 500
_MAX_MEMBERS = 60
_MAX_DEPTH = 5
ECHO = "\ue000"  # stands in a message for a value that the caller sent

# What SDKs put in front of whatever the tool raised.
WRAPPER = re.compile(
    r"(?:MCP error -?\d{1,6}: |(?:Error (?:executing|calling) tool|An error occurred invoking) \S{1,200}?(?:: |\.?$))*"
)
# Members of a JSON error that give advice, repeat the request or hold a stack.
_ASIDE = re.compile(
    r"suggest|hint|help|tip|advice|recommend|trouble|remed|resolution|recovery|next|doc|example|guid|solution|fix"
    r"|stack|trace|request|header|config|arg|param|input|query|url|available|valid_|options|usage|retry|time|possible",
    re.IGNORECASE,
)
# The members of a JSON error that describe it. Any other may hold somebody's data.
_DESCRIBES = re.compile(
    r"(?:.*(?:err|errors?|exception|message|messages|msg|reason|details?|code|status|type|description|causes?)"
    r"|title|text|content|result|response|body|data|path|loc|)",
    re.IGNORECASE,
)
_STACK_FRAME = re.compile(r'^[ \t]{1,12}(?:at \S.*|File ".*(?:\n {4}.*){0,2})$', re.MULTILINE)
# Advice names causes that were not seen ("check your token, or the network"), so everything from here on is left out.
_ADVICE = re.compile(
    r"(?:[.!?] |\n)[^\w\n]{0,6}(?:next(?: steps?)?:|hints?\b|tips?\b|suggest\w{0,6}|troubleshoot|note:|call log:"
    r"|(?:please )?(?:check|verify|ensure|make sure)\b|possible (?:causes|reasons|solutions)|common (?:causes|issues)"
    r"|this (?:could|may|might|can|usually|often) |for (?:more|further) (?:information|details)|if (?:you|the|this) "
    r"|available \w{1,20}(?: \w{1,20})?:|\[SQL: |LINE \d{1,6}: |\(Background on)",
    re.IGNORECASE,
)
# A list of what would have been accepted can hold any word.
_CHOICES = re.compile(
    r"(\b(?:one of|(?:valid|allowed|supported) \w{1,20}(?: are|:)|did you mean|(?:should be|expected)(?= ['\"`]))).*",
    re.IGNORECASE,
)
_URL = re.compile(r"\b[a-z]{2,12}://[^\s'\"<>]{1,500}")
_PATH = re.compile(r"(?<![\w/])(?:/[\w.@-]{1,100}){2,30}")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|_|(?<=[A-Za-z])-(?=[A-Za-z])")
_SPACES = re.compile(r"[^\S\n]+")
_SPELLINGS = (("\u2019", "'"), ("can't", "cannot"), ("can not", "cannot"), ("won't", "will not"), ("n't", " not"))


def message_of(text: str, *, only_description: bool = False) -> str:
    """A bounded part of an error, without the SDK's wrapper, JSON syntax and stack frames."""
    wrapper = WRAPPER.match(text)
    text = text[wrapper.end() if wrapper else 0 :].strip()
    if text.startswith(("{", "[")) and (document := parsed(text)):
        text = flattened(document, only_description=only_description)
    if len(text) > _HEAD + _TAIL:
        # A Python traceback ends with its cause.
        tail = text[-_TAIL:].partition("\n")[2] if "Traceback (most recent" in text[:_HEAD] else ""
        text = f"{text[:_HEAD]}\n{tail}"
    text = _STACK_FRAME.sub("", text).replace("\\n", "\n").replace('\\"', '"').replace("\\'", "'")
    return _CHOICES.sub(r"\1 '...'", text).strip()


def without_advice(message: str) -> str:
    advice = _ADVICE.search(message)
    return message[: advice.start()] if advice else message


def plain(message: str) -> str:
    """The spelling that cues are written in."""
    text = _WORD_BREAK.sub(" ", _PATH.sub("path", _URL.sub("url", message))).lower()
    return _SPACES.sub(" ", written_out(text))


def written_out(text: str) -> str:
    for contraction, in_full in _SPELLINGS:
        text = text.replace(contraction, in_full)
    return text


def parsed(text: str) -> Any:
    return read_value(Raw(text.encode(errors="replace"))) if len(text) <= MAX_JSON else None


def flattened(document: Any, *, only_description: bool = False) -> str:
    """The members of a JSON error, one a line."""
    return "\n".join(islice(_lines("", document, 0, only_description), _MAX_MEMBERS))


def _lines(key: str, value: Any, depth: int, only_description: bool) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        return
    if type(value) is dict:
        for name, member in value.items():
            if not _ASIDE.match(str(name)):
                yield from _lines(str(name), member, depth + 1, only_description)
    elif type(value) is list:
        for item in value:
            yield from _lines(key, item, depth + 1, only_description)
    elif only_description and not _DESCRIBES.fullmatch(key[-40:]):
        return
    elif type(value) is str and value:
        yield without_advice(value[:_HEAD])
    elif type(value) is int:
        yield f"{key}: {value}"
