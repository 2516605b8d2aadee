"""Tells a result that is an error, though it lacks `isError`, from one that is about errors.

A result is an error only if it opens as one, or is a JSON object with little else in it. A log, a ticket and a failed
job have a heading, a timestamp or an identity of their own.
"""

import re
import string
from functools import cache
from typing import Any

from mcp_sidecar.verdicts.causes import cause_in
from mcp_sidecar.verdicts.echoes import Sent, occurrences
from mcp_sidecar.verdicts.records import Asked
from mcp_sidecar.verdicts.wording import message_of, parsed, plain

START_BYTES = 512
_LINE_BYTES = 160
_MAX_STATEMENT = 600
_MAX_LINES = 40

_LETTERS = string.ascii_letters.encode()
_TO_WORDS = bytes(ord(chr(byte).lower()) if byte in _LETTERS else 32 for byte in range(256))
_TELLING_WORDS = frozenset(
    b"not no t cannot unable invalid denied forbidden unauthorized unauthorised required missing must unknown only"
    b" unsupported limit limited exceeded timed timeout refused http status blocked fatal unavailable many bad".split()
)
_TELLING_MEMBER = re.compile(rb'":\s?(?:false|[45]\d\d\b)')


def may_be_failure(start: bytes) -> bool:
    """The quick test that most successes end at. `start` is the start of a JSON string or object, as on the wire."""
    words = start.translate(_TO_WORDS)
    if b"error" in words or b"fail" in words or b"exception" in words:
        return True
    if start.startswith((b'"{', b"{")):
        has_flag = b"success" in words or b" ok " in words or b"status" in words or b"code" in words
        return has_flag and _TELLING_MEMBER.search(start) is not None
    return not _TELLING_WORDS.isdisjoint(words[:_LINE_BYTES].split())


def is_failure(text: str, asked: Asked) -> bool:
    if text.lstrip().startswith(("{", "[")) and (document := parsed(text)) is not None:
        return _is_error_document(document, asked)
    return _is_error_sentence(text, asked)


# JSON

_MESSAGE_KEYS = frozenset(
    {"error", "errors", "err", "errormessage", "errormessages", "errormsg", "errordescription", "exception"}
)
_DETAIL_KEYS = frozenset({"message", "msg", "reason", "detail", "details", "title", "description", "errorcode"})
_STATUS_KEYS = ("status", "statuscode", "httpstatus", "code", "errorcode")
_ENVELOPE_KEYS = re.compile(
    r"error.*|status.*|http.*|code|success|ok|result|object|type|kind|body|headers|url|path|method|timestamp|tool"
    r"|operation|action|context|request.*|trace.*|stack|suggest.*|hints?|help|doc.*|retry.*|meta.*|available.*|note"
)
_RECORD_KEYS = re.compile(
    r"(?:created|updated|started|finished|completed|ended|stopped)(?:at|on)?|(?:start|end)time|conclusion|level"
    r"|severity|state|valid|isvalid|passed|healthy|warnings|attempts|steps|author|assignee|id|uuid"
)


def _is_error_document(document: Any, asked: Asked) -> bool:
    if type(document) is list:
        # Rows of a query can have a column named `error`, so here the message must speak for itself.
        only = document[0] if len(document) == 1 else None
        message = only.get("error") if type(only) is dict and len(only) <= 2 else None
        return type(message) is str and _openers()[0].match(message) is not None
    if type(document) is not dict:
        return False
    if len(document) == 1 and type(wrapped := document.get("result")) is dict:
        document = wrapped
    members = {key.lower().replace("_", ""): value for key, value in document.items()}
    filled = {key for key, value in members.items() if value}
    if members.get("success") is True or members.get("ok") is True:
        return False
    has_error = any(type(members[key]) is not int for key in filled & _MESSAGE_KEYS)
    has_message = has_error or not filled.isdisjoint(_DETAIL_KEYS)
    is_flagged = members.get("success") is False or members.get("ok") is False or members.get("iserror") is True
    says_error = any(str(members.get(key))[:6].lower() == "error" for key in ("status", "result", "object", "type"))
    has_status = any(type(code := members.get(key)) is int and 400 <= code < 600 for key in _STATUS_KEYS)
    if not (has_error or (has_message and (is_flagged or says_error)) or has_status):
        return False
    sent = Sent(asked)
    repeated = {key for key in filled if type(members[key]) in (str, int) and str(members[key]) in sent.values}
    if repeated & _MESSAGE_KEYS:
        return False
    others = {key for key in filled - _MESSAGE_KEYS - _DETAIL_KEYS if not _ENVELOPE_KEYS.fullmatch(key)}
    if any(_RECORD_KEYS.fullmatch(key) for key in (others - repeated if is_flagged else others)):
        return False
    if is_flagged:
        return True
    if "data" in others and "errors" in filled and type(data := members["data"]) is dict:
        return not any(data.values())  # GraphQL: with some data, the errors are about a part
    if members.get("status") in ("failed", "FAILED", "failure") and not has_status:
        # Jobs are `failed`; replies are `error`.
        return not others and any(_openers()[0].match(str(members[key])) for key in filled & _MESSAGE_KEYS)
    return len(others - repeated) <= (2 if has_error and (says_error or has_status) else 1 if has_message else 0)


# Prose

_DECORATION = re.compile(r"(?:#{1,4} (?=\W{0,4}Error\W{0,3}\n))?[^\w\"'`#\[{<|>\-]{0,8}")
_LOG_LINE = re.compile(
    r"^\W{0,2}(?:\d{4}-\d\d-\d\d[T ]\d\d|\d\d:\d\d:\d\d|(?:INFO|WARN|WARNING|DEBUG)\b)", re.MULTILINE
)
# These tools return what someone else wrote, which can be anything.
_READS_CONTENT = re.compile(
    r"\b(?:logs?|cat|tail|head|output|console|clipboard|evaluate|echo|convert|extract|ocr|transcri\w{1,6})\b"
    r"|\b(?:read|get|view|open|export|fetch|show)\b.*\b(?:files?|contents?|notes?|text|document|doc|blob|object)\b"
    r"|^(?:read|fetch)$"
)
_READS_VALUE = re.compile(r"(?:^| )h?get(?: (?:value|key|string))?$")
# For these, "not found" or "invalid" is the answer that was asked for.
_ASKS_WHETHER = re.compile(
    r"\b(?:search|find|grep|exists?|check|validate|verify|lint|test|has|is|can|diagnos\w{1,5})\b"
)


@cache
def _openers() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """A tool telling what it could not do; a label such as `Error:`; a bare statement, which needs a cause in it."""
    some_words = r"(?:(?!(?:no|last|latest|recent|top|first|most|total|found|the|common|known|\d+)\b)[\w.-]{1,30} )"
    subject = r"(?:\S{1,200}(?<!:) ){1,7}?"
    work = r"(?:job|build|tests?|pipeline|run|workflow|task|step|checks?|deploy|deployment)"
    telling = (
        rf"{some_words}{{0,2}}error (?:(?!(?:handl|track|report|logg|monitor)ing\b(?! request| tool))\w{{2,20}}ing"
        r"|while|during|when|from|in|occurred)\b[^\n]{0,300}[:.]"
        r"|an? (?:\w{1,20} )?(?:error|exception) (?:has )?occurred"
        r"|(?:failed to|unable to|could not|couldn't|cannot|can't) \w"
    )
    label = (
        rf"{some_words}{{0,3}}\w{{0,30}}(?:error|exception)(?: ?[(\[][^\n]{{1,40}}[)\]]| -?\d{{1,6}})?\**(?::| - |\n)"
        r"""|fatal: |\{'(?:error': ['"{]|success': False|status': 'error')"""
    )
    statement = (
        r"(?:invalid|unsupported|unknown|missing|unauthori[sz]ed|forbidden|not (?:found|authori[sz]ed|authenticated)"
        r"|(?:access|permission) denied|rate limit(?:ed| exceeded| reached)|too many requests|bad request|no such"
        r"|quota exceeded|connection refused|service unavailable|only|you (?:do not|don't|must|are not))\b"
        r"|(?:http |status(?:[ _]code)?: ?)[45]\d\d\b"
        rf"|(?![^\n]{{0,60}}\b{work}\b[^\n:]{{0,40}} failed)"
        rf"{some_words}{{1,4}}(?:failed(?::| with| for| because|\.| \(| -)|timed out)"
        rf"|{subject}(?:not found|(?:does not|doesn't) exist|(?:is|are) required|not (?:allowed|permitted)|must be)\b"
        r"|no (?!(?:data|result|match|content|output|information|history|text|\w{1,30}s)\b)\w{1,30}"
        r" (?:found )?(?:with|matching|named)\b"
    )
    return re.compile(telling, re.I), re.compile(label, re.I), re.compile(statement, re.I)


def _is_error_sentence(text: str, asked: Asked) -> bool:
    decoration = _DECORATION.match(text)
    text = text[decoration.end() if decoration else 0 :]
    telling, label, statement = _openers()
    opener = telling.match(text) or label.match(text) or statement.match(text)
    if opener is None or _LOG_LINE.search(text) or text.count("\n") > _MAX_LINES:
        return False
    sent = Sent(asked)
    first_line = text.partition("\n")[0][:_MAX_STATEMENT]
    if sent.has_text(first_line.strip()) and len(first_line) > len("Error:"):
        return False
    tool = plain(asked.tool or "")[:200]
    is_about_the_request = sent.is_mentioned_in(first_line) or any(
        occurrences(name, first_line) for name in sent.all_names
    )
    is_stored_value = _READS_VALUE.search(tool) and opener.re is not telling
    is_stored_text = _READS_CONTENT.search(tool) and ("\n" in text or opener.re is statement)
    if (is_stored_value or is_stored_text) and not is_about_the_request:
        return opener.re is telling and opener[0].lower().startswith(("error", "unexpected"))
    if opener.re is not statement:
        return True
    if len(text) > _MAX_STATEMENT or (cause := cause_in(message_of(text), sent)) is None:
        return False
    if opener[0].lower().endswith(("must be", "required")) and not is_about_the_request:
        return False
    return not (_ASKS_WHETHER.search(tool) and cause.cue and cause.reason in ("not_found", "invalid_arguments"))
