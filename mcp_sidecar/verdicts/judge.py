"""Whose fault was it? Turns a reply into a judgement."""

import re

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.messages import read_value, text
from mcp_sidecar.protocol.results import Block, Error, Result, first_text
from mcp_sidecar.settings import Settings
from mcp_sidecar.verdicts.records import Asked, HttpReply, Judgement
from mcp_sidecar.verdicts.sdks import RejectionRules
from mcp_sidecar.verdicts.statuses import ABOUT_VERSION, WORDS_LOOKED_AT, decisive_status, reason_for_status

_BY_CODE = {
    codes.HEADER_MISMATCH: "header_mismatch",
    codes.MISSING_CAPABILITY: "missing_capability",
    codes.UNSUPPORTED_VERSION: "unsupported_version",
    codes.URL_ELICITATION_REQUIRED: "elicitation_required",
}
_ABOUT_STATE = re.compile(r"request.?state", re.IGNORECASE)
_ABOUT_ENVELOPE = re.compile(r"\b_meta\b|io\.modelcontextprotocol/")
_ABOUT_PROMPT = re.compile(r"unknown prompt|prompt (?:\S+ )?not found", re.IGNORECASE)
_MAX_CHECKED_BYTES = 262144


class Judge:
    def __init__(self, settings: Settings) -> None:
        self._rules = RejectionRules(settings.rejection_rule)

    def result(self, asked: Asked, result: Result, blocks: list[Block]) -> Judgement | None:
        """Judges the result of a tool. None for a plain success."""
        if not result.is_error:
            return None
        error_text = first_text(blocks)
        reason = self._rules.reason_for(error_text)
        return _explained(Judgement(reason or "is_error", error_text=error_text), reason is not None, asked)

    def error(self, asked: Asked, error: Error, http: HttpReply | None) -> Judgement:
        """Judges a JSON-RPC error, of any method."""
        of_tool, error_text = asked.method == "tools/call", text(error.message)
        code, words = codes.final_code(error), (error_text or "")[:WORDS_LOOKED_AT]
        reason = (http and decisive_status(http, words)) or _BY_CODE.get(code or 0)
        by_words = self._rules.reason_for(words) if of_tool else None
        reason = reason or by_words or _by_code(code, words, of_tool)
        if http and reason in (None, "invalid_request"):
            by_status = reason_for_status(http, words)
            reason = reason if by_status == "internal_error" else by_status or reason
        if reason == "invalid_arguments":
            is_unknown_prompt = asked.method == "prompts/get" and _ABOUT_PROMPT.search(words)
            if asked.method.startswith("tasks/") or asked.method == "resources/read" or is_unknown_prompt:
                reason = "not_found"
            elif not (asked.is_task or by_words) and asked.is_continuation:
                reason = "invalid_request"
            elif not (asked.is_task or by_words) and asked.has_asked_for_input:
                reason = "internal_error"
        return _explained(Judgement(reason or "internal_error", error_text=error_text), reason is not None, asked)


def judge_status(http: HttpReply, body_text: str | None) -> Judgement | None:
    """Judges an HTTP reply that brought no JSON-RPC answer. None below 300."""
    reason = reason_for_status(http, body_text)
    return Judgement(reason, "status", body_text) if reason else None


def add_verdict(event: Event, reason: str, judgement: Judgement | None) -> None:
    """Fills in how a call or an exchange ended. A judgement for another reason was overruled, and is left out."""
    verdict = VERDICTS[reason]
    event.outcome = verdict.outcome
    event.reason = reason
    event.decision = verdict.decision
    if judgement is not None and judgement.reason == reason:
        event.evidence = judgement.evidence
        event.inferred = judgement.evidence == "schema" or None
        event.violations = judgement.violations
        event.error_ref = judgement.error_ref
        event.error_summary = judgement.error_summary


def _by_code(code: int | None, words: str, of_tool: bool) -> str | None:
    if code == codes.INVALID_PARAMS:
        if _ABOUT_STATE.search(words):
            return "invalid_request_state"
        if ABOUT_VERSION.search(words):
            return "unsupported_version"
        return "invalid_request" if _ABOUT_ENVELOPE.search(words) else "invalid_arguments"
    if code == codes.METHOD_NOT_FOUND:
        return "unknown_method"
    if code == codes.RESOURCE_NOT_FOUND and not of_tool:
        return "not_found"
    return "invalid_request" if code in (codes.INVALID_REQUEST, codes.PARSE_ERROR) else None


def _explained(judgement: Judgement, is_sure: bool, asked: Asked) -> Judgement:
    if (is_sure or asked.has_asked_for_input or asked.is_task) and judgement.reason != "invalid_arguments":
        return judgement
    if asked.schema is None or not asked.arguments or len(asked.arguments) > _MAX_CHECKED_BYTES:
        return judgement
    value = read_value(asked.arguments)
    judgement.violations = asked.schema.violations({} if value is None else value) or None
    if judgement.violations and not is_sure:
        judgement.reason = "invalid_arguments"
        judgement.evidence = "schema"
    return judgement
