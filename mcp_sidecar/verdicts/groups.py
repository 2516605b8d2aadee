"""An error's group: its message with every value taken out, and a hash of that.

Nothing is masked here. A summary is built up from words of a fixed vocabulary, declared argument names and an HTTP
status, and then loses any word that the call's values hold.
"""

import hashlib
import re
from collections.abc import Iterator

from mcp_sidecar.verdicts.echoes import Sent, occurrences
from mcp_sidecar.verdicts.vocabulary import FILLERS, vocabulary
from mcp_sidecar.verdicts.wording import ECHO, plain, without_advice

_MAX_WORDS = 20
_MAX_SUMMARY = 200
_MAX_ECHOES = 256
_VALUE = "<value>"
_OTHER_TEXT = "<text>"

_TOKEN = re.compile(
    # The quotes around a nested message are passed over, so that its words count.
    r"""(?P<nested>["']?\b(?i:message|msg|error|reason|details?|stderr|code|type)["']?(?::|=|\() ?b?["'](?=\w))"""
    r"""|(?P<quoted>(?<![^\s(\[{=:,|])(?:'[^\n]{0,300}?'|"[^\n]{0,300}?"|`[^`\n]{0,300}`)(?!\w))"""
    r"|(?P<row>(?:(?<==)|(?<=contains ))\([^\n]{0,600}\))"  # how SQL errors quote stored values
    r"|(?P<url>\b[a-z]{2,12}://[^\s'\"<>]*)"
    r"|(?P<address>(?:\b\d{1,3}(?:\.\d{1,3}){3}|\blocalhost\b|\[?::1\]?)(?::\d{1,5})?|\b[A-Za-z][\w.-]{0,80}:\d{2,5}\b)"
    r"|(?P<markup></?[A-Za-z!][^<>\n]{0,80}>)"
    rf"|(?P<word>[\w{ECHO}/\\~$@](?:[\w{ECHO}/\\~$@%+-]|[.'](?=[\w{ECHO}]))*)"
    r"|(?P<mark>[:,;.](?=\s)|\n)"
)
# A name such as `NotFoundError` or `rate_limit_exceeded` is a code. One such as `user_table` is somebody's data.
_CODE_WORD = re.compile(
    "error|exception|err|not|no|non|invalid|denied|failed|failure|exceeded|limited|only|refused|reset|required|missing"
    "|unknown|exists|expired|insufficient|unavailable|timeout|timed|many|bad|unsupported|illegal|exhausted"
)
# A name from inside a query can be a word of the vocabulary, as in `permission denied for table users`.
_UNQUOTED_NAME = re.compile(
    r"(\b(?:table|column|relation|view|schema|database|index|collection|key|field|function|branch|name|named):? )"
    r"([a-z0-9]{1,64})(?=[.,;)]|$| (?:does|not|is|has|was)\b)",
    re.IGNORECASE | re.MULTILINE,
)
# Pydantic counts its errors, names its model, and ends each with the input. The field and the complaint are enough.
_PYDANTIC_HEADING = re.compile(r"\b\d{1,4} validation errors? for \S{1,200}\n")
_PYDANTIC_INPUT = re.compile(r" \[type=.*|^ {4}For further information.*", re.MULTILINE)
_BEFORE_INDENT = re.compile(r"\n  (?=\S)")
_MARKS = (":", ",", ";")
_ABOUT_STRAY_NAMES = re.compile(r"unexpected|unknown|unrecogni|additional|extra", re.IGNORECASE)


def group_of(message: str, sent: Sent, status: int | None) -> tuple[str, str]:
    """The `error_ref` and `error_summary` of a message from `wording.message_of`."""
    text = without_advice(_without_echoes(_without_pydantic_detail(message), sent))
    is_about_stray_names = _ABOUT_STRAY_NAMES.search(text) is not None
    # A name that the tool does not declare is the caller's own text.
    stray_names = {*sent.names} - sent.declared_names if is_about_stray_names or sent.declared_names else set()
    # The hash must not depend on whether this replica has seen the tool's schema, so it goes by the call's own names.
    hashed_names = () if is_about_stray_names else sent.names
    hashed: list[str] = []
    shown: list[str] = []
    for kind, token in _tokens(text):
        is_code = kind == "word" and (token == str(status) or _is_in_vocabulary(token))
        is_name = kind in ("word", "quoted")
        if (is_code and token.lower() not in FILLERS) or (is_name and token in hashed_names):
            hashed.append(token.lower())
        if is_code or (is_name and token in sent.declared_names):
            _append(shown, token if token not in stray_names and _may_be_shown(token, sent) else _VALUE)
        else:
            _append(shown, _placeholder(kind, token))
        if len(hashed) == _MAX_WORDS:
            break
    summary = re.sub(r" (?=[:,;])", "", " ".join(shown))
    if len(summary) > _MAX_SUMMARY:
        summary = summary[:_MAX_SUMMARY].rpartition(" ")[0]
    return _ref_of(" ".join(hashed)), summary.strip(":,; ") or _OTHER_TEXT


def group_named(summary: str) -> tuple[str, str]:
    """The group of a failure that we describe in our own words."""
    return _ref_of(summary.lower()), summary


def _ref_of(words: str) -> str:
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:12]


def _without_pydantic_detail(message: str) -> str:
    message, found = _PYDANTIC_HEADING.subn("Validation failed for ", message)
    return _BEFORE_INDENT.sub(": ", _PYDANTIC_INPUT.sub("", message)) if found else message


def _without_echoes(message: str, sent: Sent) -> str:
    values = {value.strip() for value in sent.values[:_MAX_ECHOES] if len(value) <= len(message)}
    for value in sorted(values, key=lambda value: (-len(value), value)):
        if value.isdecimal() or not any(map(str.isalnum, value)):
            continue  # numbers and punctuation are left out anyway, and a status must stay
        places = occurrences(value, message)
        # In `file not found: file` only the second is the value.
        set_apart = [at for at in places if message[max(at - 2, 0) : at].endswith(("'", '"', "`", "=", ": "))]
        for at in reversed(set_apart or places):
            message = message[:at] + ECHO + message[at + len(value) :]
    return _UNQUOTED_NAME.sub(lambda match: match[1] + ECHO if sent.has_word(match[2]) else match[0], message)


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or ""
        if kind == "nested":
            yield "mark", ":"
        elif kind == "quoted":
            yield kind, match[0][1:-1]
        elif kind == "word" and "." in match[0] and match[0].endswith(("Error", "Exception")):
            yield kind, match[0].rpartition(".")[2]
        elif kind != "markup":
            yield kind, match[0]


def _is_in_vocabulary(token: str) -> bool:
    if token.lower() in vocabulary():
        return token.isascii()
    if len(token) > 60 or not token.isascii():
        return False
    parts = plain(token).split()
    return len(parts) > 1 and vocabulary().issuperset(parts) and any(map(_CODE_WORD.fullmatch, parts))


def _may_be_shown(token: str, sent: Sent) -> bool:
    parts = re.findall(r"[a-z0-9]+", f"{token.lower()} {plain(token)}")
    return sent.is_complete and not any(map(sent.has_word, parts))


def _placeholder(kind: str, token: str) -> str:
    if kind in ("url", "address"):
        return f"<{kind}>"
    if kind == "mark":
        return token if token in _MARKS else ";"
    if kind in ("quoted", "row") or ECHO in token:
        return _VALUE
    if "/" in token or "\\" in token:
        return "<path>"
    return "<number>" if token.replace(".", "").isdecimal() else _OTHER_TEXT


def _append(shown: list[str], item: str) -> None:
    """A run of placeholders is shown as one: the most telling of them."""
    if item.startswith("<") and len(shown) > 1 and shown[-1] in _MARKS and shown[-2].startswith("<"):
        shown.pop()
    last = shown[-1] if shown else ":"
    if item.startswith("<") and last.startswith("<"):
        shown[-1] = item if last == _OTHER_TEXT else last
    elif item not in _MARKS or last not in _MARKS:
        shown.append(item)
