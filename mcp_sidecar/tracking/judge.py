"""Whose fault was it? Turns an answer, or an HTTP status without one, into a reason from `outcomes`."""

import re

from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.messages import read_value, text
from mcp_sidecar.protocol.rejections import RejectionRules
from mcp_sidecar.protocol.results import Error, Result, content_blocks, first_text
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.catalog import Catalog
from mcp_sidecar.tracking.exchange import Answer, Stream

_BY_STATUS = {
    401: "unauthenticated",
    402: "forbidden",
    408: "timeout",
    413: "too_large",
    421: "host_rejected",
    429: "rate_limited",
    431: "too_large",
    502: "upstream_reset",
    503: "http_503",
    504: "timeout",
}
_BY_CODE = {
    codes.HEADER_MISMATCH: "header_mismatch",
    codes.MISSING_CAPABILITY: "missing_capability",
    codes.UNSUPPORTED_VERSION: "unsupported_version",
    codes.URL_ELICITATION_REQUIRED: "elicitation_required",
}
_ABOUT_HOST = re.compile(r"\b(?:host|origin)\b", re.IGNORECASE)
_ABOUT_STATE = re.compile(r"request.?state", re.IGNORECASE)
_ABOUT_ENVELOPE = re.compile(r"\b_meta\b|io\.modelcontextprotocol/")
_ABOUT_VERSION = re.compile(r"unsupported (?:mcp[- ])?protocol[- ]version", re.IGNORECASE)
_ABOUT_SESSION = re.compile(r"session|not initialized", re.IGNORECASE)
_ABOUT_PROMPT = re.compile(r"unknown prompt|prompt (?:\S+ )?not found", re.IGNORECASE)
_WORDS_LOOKED_AT = 500
_MAX_CHECKED_BYTES = 262144


def is_about_host(status: int, words: str) -> bool:
    return status == 421 or (status == 403 and bool(_ABOUT_HOST.search(words[:_WORDS_LOOKED_AT])))


def is_about_absence(method: str, words: str | None) -> bool:
    """Whether -32602 means that there is no such thing. A resource takes no arguments, and a prompt does."""
    if method == "prompts/get":
        return bool(_ABOUT_PROMPT.search((words or "")[:_WORDS_LOOKED_AT]))
    return method == "resources/read"


def reason_for_status(stream: Stream) -> str | None:
    """For an HTTP error that brought no JSON-RPC error, or one whose code says nothing."""
    status, words = stream.status or 200, (stream.body_text or "")[:_WORDS_LOOKED_AT]
    if status < 300:
        return None
    if reason := _decisive_status(stream, words):
        return reason
    if status < 400:
        return "redirected"
    if status >= 500:
        return "internal_error"
    if _ABOUT_VERSION.search(words):
        return "unsupported_version"
    if stream.origin.session_id and (status in (404, 410) or _ABOUT_SESSION.search(words)):
        return "session_expired"
    return "wrong_endpoint" if status in (404, 405) else "invalid_request"


def _decisive_status(stream: Stream, words: str) -> str | None:
    if stream.status != 403:
        return _BY_STATUS.get(stream.status or 0)
    if "insufficient_scope" in (stream.challenge or "") + words:
        return "insufficient_scope"
    return "host_rejected" if is_about_host(403, words) else "forbidden"


class Judge:
    def __init__(self, rules: RejectionRules, catalog: Catalog) -> None:
        self._rules, self._catalog = rules, catalog

    def error(self, answer: Answer, error: Error, stream: Stream | None, *, of_tool: bool) -> bool:
        """Fills in the answer. Returns whether the reason is sure, or only what remained."""
        answer.rpc_code, answer.error_text = codes.code_of(error), text(error.message)
        code, words = codes.final_code(error), (answer.error_text or "")[:_WORDS_LOOKED_AT]
        reason = (stream and _decisive_status(stream, words)) or _BY_CODE.get(code or 0)
        if not reason and of_tool:
            reason = self._rules.reason_for(words)
        if not reason:
            reason = self._by_code(code, words, of_tool)
        if stream and reason in (None, "invalid_request"):
            stream.body_text = words
            by_status = reason_for_status(stream)
            reason = reason if by_status == "internal_error" else by_status or reason
        answer.reason = reason or "internal_error"
        return reason is not None

    @staticmethod
    def _by_code(code: int | None, words: str, of_tool: bool) -> str | None:
        if code == codes.INVALID_PARAMS:
            if _ABOUT_STATE.search(words):
                return "invalid_request_state"
            if _ABOUT_VERSION.search(words):
                return "unsupported_version"
            return "invalid_request" if _ABOUT_ENVELOPE.search(words) else "invalid_arguments"
        if code == codes.METHOD_NOT_FOUND:
            return "unknown_method"
        if code == codes.RESOURCE_NOT_FOUND and not of_tool:
            return "not_found"
        return "invalid_request" if code in (codes.INVALID_REQUEST, codes.PARSE_ERROR) else None

    def tool_error(self, answer: Answer, error: Error, stream: Stream | None, call: Call) -> None:
        is_sure = self.error(answer, error, stream, of_tool=True)
        if answer.reason == "invalid_arguments" and not (call.task_status or self._rules.reason_for(answer.error_text)):
            if call.holder or call.facts.correlated is False:
                answer.reason = "invalid_request"  # these arguments were accepted before, so it is about the answers
            elif call.rounds:
                answer.reason = "internal_error"  # the tool has asked a question, so it ran
        self._explain(answer, is_sure, call)

    def tool_result(self, answer: Answer, result: Result, call: Call) -> None:
        blocks = content_blocks(result)
        answer.content_types = tuple([block.type for block in blocks if type(block.type) is str]) or None
        if result.is_error:
            answer.error_text = first_text(blocks)
            reason = self._rules.reason_for(answer.error_text)
            answer.reason = reason or "is_error"
            self._explain(answer, reason is not None, call)

    def _explain(self, answer: Answer, is_sure: bool, call: Call) -> None:
        """Check the arguments against the tool's schema, which also classifies servers whose errors all look alike."""
        has_run = bool(call.rounds or call.task_status)
        if (is_sure or has_run) and answer.reason != "invalid_arguments":
            return
        tool, arguments = self._catalog.tools.get(call.facts.tool or ""), call.payload and call.payload.arguments
        if tool is None or not arguments or len(arguments) > _MAX_CHECKED_BYTES:
            return
        value = read_value(arguments)
        answer.violations = tool.input.violations({} if value is None else value) or None
        if answer.violations and not is_sure:
            answer.reason, answer.inferred = "invalid_arguments", True
