"""Whether a JSON result is an error, or a record that has one in it."""

import re
from typing import Any

from mcp_sidecar.verdicts import cues
from mcp_sidecar.verdicts.causes import cause_in
from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.hidden.sentences import TELLS_OF_SUCCESS, is_error_sentence, tells_what_failed
from mcp_sidecar.verdicts.hidden.tool_kinds import ToolKind
from mcp_sidecar.verdicts.records import Asked
from mcp_sidecar.verdicts.wording import flattened

# Keys are compared in lower case, without underscores.
_ERROR_KEYS = frozenset(
    {"error", "errors", "err", "errormessage", "errormessages", "errormsg", "errordescription", "exception"}
)
_MESSAGE_KEYS = frozenset({"message", "msg", "reason", "detail", "details", "title", "description", "errorcode"})
_STATUS_KEYS = ("status", "statuscode", "httpstatus", "code", "errorcode")
_ENVELOPE_KEYS = re.compile(
    r"error.*|status.*|http.*|code|success|ok|iserror|result|object|type|kind|body|headers|url|path|method|timestamp"
    r"|tool|operation|action|context|request.*|trace.*|stack|suggest.*|hints?|help|doc.*|retry.*|meta.*|available.*"
    r"|note|apiversion|correlationid|category"
)
_RECORD_KEYS = re.compile(
    r"(?:created|updated|started|finished|completed|ended|stopped)(?:at|on)?|(?:start|end)time|conclusion|level"
    r"|severity|state|warnings|attempts|steps|author|assignee|id|uuid"
)
_FINDINGS_KEYS = ("valid", "isvalid", "passed", "healthy")  # the errors are what a check found
_MAX_MEMBERS = 40


def is_error_document(document: Any, asked: Asked) -> bool:
    if type(document) is list:
        # Rows of a query can have a column named `error`, so here the message must speak for itself.
        only = document[0] if len(document) == 1 else None
        return type(only) is dict and len(only) <= 2 and tells_what_failed(str(only.get("error")))
    if type(document) is not dict or len(document) > _MAX_MEMBERS:
        return False
    wrapped = document.get("result") or document.get("response")
    if wrapped and (len(document) == 1 or (type(wrapped) is dict and "request" in document)):
        return is_error_sentence(wrapped, asked) if type(wrapped) is str else is_error_document(wrapped, asked)
    members = {str(key).lower().replace("_", ""): value for key, value in document.items()}
    if members.get("success") is True or members.get("ok") is True:
        return False
    if any(key in members for key in _FINDINGS_KEYS):
        return False
    filled = {key for key, value in members.items() if _is_filled(value)}
    has_error = any(type(members[key]) is not int for key in filled & _ERROR_KEYS)
    has_message = has_error or not filled.isdisjoint(_MESSAGE_KEYS)
    is_flagged = members.get("success") is False or members.get("ok") is False or members.get("iserror") is True
    says_error = any(members.get(key) in ("error", "ERROR", "Error") for key in ("status", "result", "object", "type"))
    has_status = any(type(code := members.get(key)) is int and 400 <= code < 600 for key in _STATUS_KEYS)
    others = {key for key in filled - _ERROR_KEYS - _MESSAGE_KEYS if not _ENVELOPE_KEYS.fullmatch(key)}
    if not (has_error or is_flagged or says_error or has_status or (has_message and not others)):
        return False

    sent = Sent(asked)
    kind = ToolKind(asked.tool)
    repeated = {key for key in filled if type(members[key]) in (str, int) and str(members[key]) in sent.values}
    if repeated & _ERROR_KEYS:
        return False
    if any(_RECORD_KEYS.fullmatch(key) for key in (others - repeated if is_flagged else others)):
        return False
    others -= repeated
    if is_flagged:
        return has_message or (bool(filled & {"stderr", "output"}) and cause_in(flattened(document), sent) is not None)
    if "data" in others and "errors" in filled:
        return False  # GraphQL: with some data, the errors are about a part
    is_failed = members.get("status") in ("failed", "FAILED", "failure")
    if not has_status and (kind.returns_value or (kind.reports_on_work and is_failed)):
        return not others and any(_is_own_error(str(members[key]), sent) for key in filled & _ERROR_KEYS)
    if has_error:
        return len(others) <= (2 if says_error or has_status else 1)
    if has_status or says_error:
        return len(others) <= 1 and (has_message or others <= {"data"}) and (has_status or len(filled) > 1)
    return not (kind.checks or kind.reports_on_work) and _is_bare_error(members, asked, sent)


def _is_filled(value: Any) -> bool:
    """`"data": {"rows": []}` holds nothing."""
    return any(value.values()) if type(value) is dict else bool(value)


def _is_own_error(message: str, sent: Sent) -> bool:
    return tells_what_failed(message) or sent.is_mentioned_in(message)


def _is_bare_error(members: dict[str, Any], asked: Asked, sent: Sent) -> bool:
    """A backend's error body that was passed on: a message and perhaps a code, with nothing that says `error`."""
    message = members.get("message", members.get("detail"))
    if type(message) is not str or members.get("status") not in (None, "failed", "failure", "fail"):
        return False
    if is_error_sentence(message, asked):
        return True
    cause = None if TELLS_OF_SUCCESS.search(message) else cause_in(flattened(members), sent)
    if cause is None or members.get("code") in (0, 200, "0", "200", "ok", "OK", "success"):
        return False
    return "code" in members or (cause.cue not in cues.WEAK and cause.reason not in ("not_found", "conflict"))
