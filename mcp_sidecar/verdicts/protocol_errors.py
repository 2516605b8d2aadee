"""What a JSON-RPC error's code and HTTP status prove, before its message is read for a cause."""

import re

from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.verdicts.records import Asked, HttpReply
from mcp_sidecar.verdicts.statuses import ABOUT_VERSION, decisive_status, reason_for_status

_BY_CODE = {
    codes.HEADER_MISMATCH: "header_mismatch",
    codes.MISSING_CAPABILITY: "missing_capability",
    codes.UNSUPPORTED_VERSION: "unsupported_version",
    codes.URL_ELICITATION_REQUIRED: "elicitation_required",
}
_ABOUT_STATE = re.compile(r"request.?state", re.IGNORECASE)
_ABOUT_ENVELOPE = re.compile(r"\b_meta\b|io\.modelcontextprotocol/")
# Tools raise these too, so the message may show a better cause.
_GENERAL_CODES = {
    codes.INVALID_PARAMS: "invalid_arguments",
    codes.METHOD_NOT_FOUND: "unknown_method",
    codes.INVALID_REQUEST: "invalid_request",
}


def settled_reason(code: int | None, words: str, http: HttpReply | None) -> tuple[str, str] | None:
    """The reason and its evidence, where the request was refused before any tool saw it."""
    if http and (reason := decisive_status(http, words)):
        return reason, "status"
    if reason := _BY_CODE.get(code or 0):
        return reason, "code"
    if code == codes.INVALID_PARAMS:
        if _ABOUT_STATE.search(words):
            return "invalid_request_state", "code"
        if ABOUT_VERSION.search(words):
            return "unsupported_version", "code"
        return ("invalid_request", "code") if _ABOUT_ENVELOPE.search(words) else None
    by_status = reason_for_status(http, words) if http else None
    if by_status in ("session_expired", "unsupported_version") and code != codes.METHOD_NOT_FOUND:
        return by_status, "status"
    return ("invalid_request", "code") if code == codes.PARSE_ERROR else None


def general_reason(code: int | None, words: str, http: HttpReply | None, asked: Asked) -> tuple[str, str] | None:
    """The reason and its evidence, if the message shows no better one."""
    reason = _GENERAL_CODES.get(code or 0)
    if reason == "invalid_arguments":
        if asked.method.startswith("tasks/") or asked.method == "resources/read":
            return "not_found", "code"  # these take no arguments but the name of the thing
        if asked.is_continuation and not asked.is_task:
            return "invalid_request", "code"  # the arguments were accepted before, so it is about the answers
        if asked.has_asked_for_input and not asked.is_task:
            return None  # the tool has asked a question, so it ran
    if code == codes.RESOURCE_NOT_FOUND and asked.method != "tools/call":
        return "not_found", "code"
    by_status = reason_for_status(http, words) if http and reason in (None, "invalid_request") else None
    if by_status and by_status != "internal_error":
        return by_status, "status"
    return (reason, "code") if reason else None
