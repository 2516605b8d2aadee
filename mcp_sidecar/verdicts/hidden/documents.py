"""Whether a JSON result is an error, or a record that has one in it."""

import re
from typing import Any

from mcp_sidecar.verdicts import cues
from mcp_sidecar.verdicts.causes import cause_in
from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.hidden.sentences import (
    TELLS_OF_SHUTTING,
    TELLS_OF_SUCCESS,
    is_error_sentence,
    opens_as_error,
    tells_what_failed,
)
from mcp_sidecar.verdicts.hidden.tool_kinds import ToolKind, kind_of
from mcp_sidecar.verdicts.records import Asked
from mcp_sidecar.verdicts.wording import flattened

# Keys are compared in lower case, without underscores.
_ERROR_KEYS = frozenset(
    {"error", "errors", "err", "errormessage", "errormessages", "errormsg", "errmsg", "errordescription", "exception"}
)
_MESSAGE_KEYS = frozenset({"message", "msg", "reason", "detail", "details", "title", "description", "errorcode"})
_STATUS_KEYS = ("status", "statuscode", "httpstatus", "code", "errorcode")
_ENVELOPE_KEYS = re.compile(
    r"error.*|status.*|http.*|code|success|ok|iserror|result|object|type|kind|body|headers|url|path|method|timestamp"
    r"|tool|operation|action|context|request.*|trace.*|stack|suggest.*|hints?|help|doc.*|retry.*|meta.*|available.*"
    r"|toolname|arguments|args|parameters|params|note|apiversion|correlationid|category|jsonrpc|errcode|errno"
    r"|endpoint|response|version"
    r"|(?:valid|supported|allowed|expected|provided|received|troubleshoot|solution|recommend|example|next|tip).*"
)
_RECORD_KEYS = re.compile(
    r"(?:created|updated|started|finished|completed|ended|stopped)(?:at|on)?|(?:start|end)time|conclusion|level"
    r"|severity|state|warnings|attempts|steps|author|assignee|id|uid|uuid|occurrences"
)
_FAILED_WORK_KEYS = re.compile(r".*(?:at|on|time|ed)|conclusion|attempts|steps|author|assignee")
_KEYS_OF_A_FINDING = frozenset({"line", "row", "file", "count", "timestamp", "level", "severity", "rule"})
_SUCCESS_KEYS = ("success", "succeeded", "ok")
_TEXT_KEYS = ("text", "content", "data", "output")
_OUTPUT_KEYS = frozenset({*_TEXT_KEYS, "stderr", "result", "code"})
_NO_ERROR = ("none", "None", "null", "ok", "OK", "false", "0")
_REFUSED_STATUSES = (None, "failed", "failure", "fail", "denied", "invalid")
_FINDINGS_KEYS = ("valid", "isvalid", "passed", "healthy")  # the errors are what a check found
_KIND_KEYS = ("status", "result", "object", "type")
_FAILED_STATUS = re.compile(r"(?:\w{1,30}_)?(?:error|not_found)|forbidden|unauthorized|rate_limited", re.IGNORECASE)
_ERROR_STATUS = re.compile(r"[45]\d\d")
_WEIGHTS: dict[type, int] = {list: 3, dict: 2, str: 1}
_MAX_MEMBERS = 40


class _Members:
    """What the top level of an object says of an error."""

    def __init__(self, document: dict[Any, Any]) -> None:
        values = {str(key).lower().replace("_", "").replace(" ", ""): value for key, value in document.items()}
        if "jsonrpc" in values:
            values.pop("id", None)
        if type(data := values.get("data")) is dict and type(data.get("status")) is int and "code" in values:
            values["status"] = values.pop("data")["status"]
        self.values = values
        self.filled = {key for key, value in values.items() if _is_filled(value)}
        self.errors = {key for key in self.filled & _ERROR_KEYS if _is_an_error(values[key])}
        self.has_message = bool(self.errors or self.filled & _MESSAGE_KEYS)
        self.is_cleared = values.get("success") is True or values.get("ok") is True
        self.is_flagged = any(values.get(key) is False for key in _SUCCESS_KEYS) or values.get("iserror") is True
        self.is_flagged |= values.get("status") is False and "message" in self.filled
        self.is_flagged |= values.get("error") is True
        has_exit_code = any(type(values.get(key)) is int and values[key] > 0 for key in ("exitcode", "returncode"))
        self.is_flagged |= has_exit_code and "stderr" in self.filled and "stdout" not in self.filled
        self.says_error = any(
            type(kind := values.get(key)) is str and _FAILED_STATUS.fullmatch(kind) for key in _KIND_KEYS
        )
        self.has_status = any(_is_error_status(values.get(key)) for key in _STATUS_KEYS)
        # Whatever else it holds is a sign of a record.
        self.others = {key for key in self.filled - _ERROR_KEYS - _MESSAGE_KEYS if not _ENVELOPE_KEYS.fullmatch(key)}

    def may_be_error(self) -> bool:
        if self.is_cleared or any(key in self.values for key in _FINDINGS_KEYS):
            return False
        is_bare_message = self.has_message and not self.others
        return bool(self.errors) or self.is_flagged or self.says_error or self.has_status or is_bare_message

    def weight(self, keys: set[str]) -> int:
        """How much content these members are. Errors often come with a timing or a count."""
        return sum(_WEIGHTS.get(type(self.values[key]), 0) for key in keys)


def is_error_document(document: Any, asked: Asked, *, is_introduced: bool = False) -> bool:
    """`is_introduced`: it stands under a heading or a key, so it is an error only if it holds nothing else."""
    if type(document) is list:
        return len(document) == 1 and _is_error_row(document[0], asked)
    if type(document) is not dict or len(document) > _MAX_MEMBERS:
        return False
    wrapped = document.get("result") or document.get("response")
    if wrapped and not is_introduced and (len(document) == 1 or (type(wrapped) is dict and "request" in document)):
        if type(wrapped) is dict:
            return _is_error_object(wrapped, asked, False)
        return is_error_sentence(wrapped, asked) if type(wrapped) is str else is_error_document(wrapped, asked)
    if len(document) == 1 and not is_introduced:
        ((key, inner),) = document.items()
        if type(inner) is str and key in _TEXT_KEYS:
            return not kind_of(asked.tool).returns_content and opens_as_error(inner) and is_error_sentence(inner, asked)
        if type(inner) is dict and str(key).endswith(("Result", "Response")):
            return _is_error_object(inner, asked, False)
        if type(inner) is dict and (key == "data" or (key not in _ERROR_KEYS and [key] == Sent(asked).values[:1])):
            return _is_error_object(inner, asked, True)
    return _is_error_object(document, asked, is_introduced)


def _is_error_row(row: Any, asked: Asked) -> bool:
    """A query can select a column named `error`."""
    if type(row) is not dict or len(row) > 3 or type(message := row.get("error")) is not str:
        return False
    sent = Sent(asked)
    is_alone = all(
        key == "error" or (key, value) == ("success", False) or value in sent.values for key, value in row.items()
    )
    return tells_what_failed(message) or (is_alone and not sent.has_word("error"))


def _is_error_object(document: dict[Any, Any], asked: Asked, is_introduced: bool) -> bool:
    if len(document) > _MAX_MEMBERS:
        return False
    members = _Members(document)
    if not members.may_be_error():
        return False
    sent = Sent(asked)
    kind = kind_of(asked.tool)
    values = members.values
    repeated = {key for key in members.filled if type(values[key]) in (str, int) and str(values[key]) in sent.values}
    others = members.others - repeated
    if repeated & members.errors or (is_introduced and others):
        return False
    if _is_a_record(members, others, kind) or (kind.lists_errors and members.errors == {"errors"}):
        return False
    if members.is_flagged:
        may_explain = bool(members.filled & _OUTPUT_KEYS) or members.has_status
        return members.has_message or (may_explain and cause_in(flattened(document), sent) is not None)
    if "data" in others and "errors" in members.errors:
        return False  # GraphQL: with some data, the errors are about a part
    statuses = (str(value).lower() for key, value in values.items() if key.endswith("status"))
    is_failed_work = kind.reports_on_work and any(status in ("failed", "failure") for status in statuses)
    if members.says_error and members.has_message and kind.changes:
        return True  # a tool that changes something has no stored record to show
    if (kind.returns_value or is_failed_work) and not members.has_status:
        return not others and any(_is_own_error(str(values[key]), sent) for key in members.errors)
    if members.errors:
        has_content = any(type(values[key]) is not str for key in others if members.weight({key}))
        is_told = not has_content and any(tells_what_failed(str(values[key])) for key in members.errors)
        return members.weight(others) <= (5 if is_told else 2)
    if members.has_status or members.says_error:
        is_explained = members.has_message or "statustext" in members.filled
        is_bare = others <= {"data", "text"} and (members.has_status or len(members.filled) > 1)
        return is_bare or (is_explained and members.weight(others) <= 2)
    is_its_answer = kind.checks or kind.reports_on_work or (kind.shuts and TELLS_OF_SHUTTING.search(str(values)))
    return not (is_its_answer or is_introduced) and _is_bare_error(values, asked, sent)


def _is_a_record(members: _Members, others: set[str], kind: ToolKind) -> bool:
    """`others` leaves out the members that repeat an argument, as an error's `id` may."""
    if members.is_flagged:
        keys = {key for key in others if _RECORD_KEYS.fullmatch(key)}
        if members.errors and not kind.reports_on_work:
            return any(map(_FAILED_WORK_KEYS.fullmatch, keys))
        return bool(keys)
    if "name" in others and any(key.startswith("duration") for key in others):
        return True
    is_only_an_error = bool(members.errors) and not (others or "status" in members.filled or kind.reports_on_work)
    return not is_only_an_error and any(map(_RECORD_KEYS.fullmatch, members.others))


def _is_error_status(value: Any) -> bool:
    return type(value) in (int, str) and _ERROR_STATUS.fullmatch(str(value)) is not None


def _is_an_error(value: Any) -> bool:
    """Not a count, a margin of error, or a list of what a check found."""
    if type(value) is list and type(value[0]) is dict:
        return _KEYS_OF_A_FINDING.isdisjoint(value[0])
    return type(value) not in (int, float) and value not in _NO_ERROR


def _is_filled(value: Any) -> bool:
    """`"data": {"rows": []}` holds nothing."""
    return any(value.values()) if type(value) is dict else bool(value)


def _is_own_error(message: str, sent: Sent) -> bool:
    return tells_what_failed(message) or sent.is_mentioned_in(message)


def _is_bare_error(members: dict[str, Any], asked: Asked, sent: Sent) -> bool:
    """A backend's error body that was passed on: a message and perhaps a code, with nothing that says `error`."""
    message = next(filter(None, map(members.get, ("message", "detail", "msg", "errorsummary"))), None)
    message = message or (members.get("status") and members.get("reason"))
    if type(message) is list and type(message[0]) is dict:
        return "loc" in message[0] and "msg" in message[0]  # FastAPI's answer to bad input
    if type(message) is not str or members.get("status") not in _REFUSED_STATUSES:
        return False
    if is_error_sentence(message, asked):
        return True
    cause = None if TELLS_OF_SUCCESS.search(message) else cause_in(flattened(members), sent)
    if cause is None or members.get("code") in (0, 200, "0", "200", "ok", "OK", "success"):
        return False
    is_coded = "code" in members or "status" in members or message.lower().endswith("server error")
    return is_coded or (cause.cue not in cues.WEAK and cause.reason not in ("not_found", "conflict"))
