"""Whose fault was it? Turns a reply into a judgement, going from strong evidence to weak.

1. The server's HTTP status, the protocol's error codes, and authentication challenges.
2. The operator's rules.
3. The tool list.
4. The words of an SDK.
5. The error's own message, then a general code such as -32602.
6. A breach of the tool's schema.

Where none of these shows the cause, the reason is `is_error` or `internal_error`, and there is no evidence.
"""

import re
from fnmatch import fnmatchcase
from typing import Final

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.outcomes import CAUSE_UNKNOWN_REASONS, VERDICTS
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.messages import text
from mcp_sidecar.protocol.results import challenge_in, first_text, raw_start, text_start
from mcp_sidecar.protocol.views import Block, Error, Result
from mcp_sidecar.settings import Settings
from mcp_sidecar.verdicts import cues, hidden
from mcp_sidecar.verdicts.breaches import Breaches, violations_in
from mcp_sidecar.verdicts.causes import Cause, cause_in
from mcp_sidecar.verdicts.cues import faults
from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.groups import group_named, group_of
from mcp_sidecar.verdicts.hidden import quick
from mcp_sidecar.verdicts.protocol_errors import general_reason, settled_reason
from mcp_sidecar.verdicts.records import Asked, HttpReply, Judgement
from mcp_sidecar.verdicts.rules import JUDGED_METHODS, Rules
from mcp_sidecar.verdicts.sdks import reason_in_sdk_words
from mcp_sidecar.verdicts.statuses import WORDS_LOOKED_AT, reason_for_challenge, reason_for_status, required_scopes
from mcp_sidecar.verdicts.wording import ECHO, MAX_JSON, WRAPPER, message_of

_NOT_FAILURES: Final = ("success", "cancelled", "abandoned")
_CODE_IN_TEXT: Final = re.compile(r"MCP error (-32602): ")
_NO_SUCH_METHOD: Final = re.compile(r"\b(\w{1,64})\.\w{1,64} is not a function")
_NAMES_THE_CODE: Final = re.compile(
    r"(?:invalid request|method not found|invalid params|internal error)\b", re.IGNORECASE
)
# These are also what code does when it is given arguments that nothing has checked.
_SYMPTOMS: Final = (faults.RUNTIME_FAULT, faults.EXCEPTION, faults.UNREADABLE_JSON)


class Judge:
    def __init__(self, settings: Settings) -> None:
        self._rules = Rules(settings.verdict_rule, settings.rejection_rule)
        self._trusted_tools = settings.ignore_hidden_failures
        self._breaches = Breaches()

    def result(self, asked: Asked, result: Result, blocks: list[Block]) -> Judgement | None:
        """Judges the result of a tool. None for a plain success."""
        if result.is_error:
            return self._failed_result(asked, result, blocks)
        if self._hides_a_failure(asked, result, blocks):
            judgement = self._failed_result(asked, result, blocks)
            judgement.is_hidden = judgement.reason != "ok"
            return judgement
        self._breaches.note_success(asked)
        return None

    def error(self, asked: Asked, error: Error, http: HttpReply | None) -> Judgement:
        """Judges a JSON-RPC error, of any method."""
        error_text = text(error.message)
        code = codes.final_code(error)
        words = (error_text or "")[:WORDS_LOOKED_AT]
        judgement = Judgement("internal_error", error_text=error_text)
        settled = settled_reason(code, words, http)
        general = general_reason(code, words, http, asked)
        if settled or asked.method not in JUDGED_METHODS:
            judgement.reason, judgement.evidence = settled or general or ("internal_error", None)
            judgement.error_ref, judgement.error_summary = group_of(message_of(words), Sent(asked), None)
            return _with_scopes(judgement, http.challenge if http else None)
        details = [f"status {code}"] if code and 400 <= code < 600 else []
        if len(error.data) <= MAX_JSON:
            details.append(text_start(error.data, MAX_JSON))
        return self._decide(judgement, asked, details, general)

    def _hides_a_failure(self, asked: Asked, result: Result, blocks: list[Block]) -> bool:
        raw = blocks[0].text if blocks else result.structured_content
        may_be_failure = quick.may_be_failure(raw_start(raw, quick.START_BYTES))
        if not (may_be_failure or self._rules.reads_successes):
            return False
        start = text_start(raw, MAX_JSON)
        if self._rules.makes_a_failure_of(asked.tool, start):
            return True
        if not may_be_failure or any(fnmatchcase(asked.tool or "", glob) for glob in self._trusted_tools):
            return False
        return hidden.is_failure(start, asked, has_more_blocks=len(blocks) > 1)

    def _failed_result(self, asked: Asked, result: Result, blocks: list[Block]) -> Judgement:
        structured = text_start(result.structured_content, MAX_JSON)
        error_text = first_text(blocks) or structured or None
        judgement = Judgement("is_error", error_text=error_text)
        if challenge := challenge_in(result):
            judgement.reason = reason_for_challenge(challenge)
            judgement.evidence = "status"
            judgement.error_ref, judgement.error_summary = group_named(judgement.reason.replace("_", " "))
            return _with_scopes(judgement, challenge)
        coded = _CODE_IN_TEXT.match(error_text or "")
        general = general_reason(int(coded[1]), "", None, asked) if coded else None
        details = [structured, *(text_start(block.text, MAX_JSON) for block in blocks[1:3])]
        return self._decide(judgement, asked, details, general)

    def _decide(
        self, judgement: Judgement, asked: Asked, details: list[str], general: tuple[str, str] | None
    ) -> Judgement:
        """`details` are further parts of the reply, read only if its message shows no cause."""
        error_text = judgement.error_text or ""
        sent = Sent(asked)
        own_words = sent.without_phrases(error_text)
        message = message_of(own_words)
        may_be_sdk = asked.method == "tools/call" and not own_words.startswith(ECHO)
        by_sdk = reason_in_sdk_words(error_text) if may_be_sdk else None
        if by_sdk == "unknown_tool" and asked.schema and sent.is_mentioned_in(message.replace(asked.tool or "", "")):
            by_sdk = None  # a listed tool that looks up tools
        cause = None if by_sdk else cause_in(message, sent)
        if by_sdk == "unknown_tool":
            judgement.error_ref, judgement.error_summary = group_named("unknown tool")
        elif not message:
            judgement.error_ref, judgement.error_summary = group_named("error without a message")
        else:
            may_be_json = "{" in own_words or "[" in own_words
            description = message_of(own_words, only_description=True) if may_be_json else message
            judgement.error_ref, judgement.error_summary = group_of(description, sent, cause.status if cause else None)
        if not by_sdk and (cause is None or _NAMES_THE_CODE.fullmatch(message)):
            messages = (message_of(sent.without_phrases(detail)) for detail in details if detail)
            cause = next(filter(None, (cause_in(each, sent) for each in messages)), None)
        if cause and cause.reason == "invalid_arguments" and asked.has_asked_for_input:
            cause = None  # the tool took its arguments, so this is about an answer

        if by_rule := self._rules.for_failure(asked.tool, judgement.error_ref, error_text):
            judgement.reason, judgement.evidence = by_rule, "rule"
        elif asked.is_unlisted and not (general and general[1] == "status"):
            judgement.reason, judgement.evidence = "unknown_tool", "tool_list"
        elif by_sdk:
            judgement.reason, judgement.evidence = by_sdk, "sdk"
        elif cause and _outweighs(cause, general):
            judgement.reason, judgement.evidence = cause.reason, "text"
        elif general:
            judgement.reason, judgement.evidence = general
        self._check_schema(judgement, asked, sent, cause)
        return judgement

    def _check_schema(self, judgement: Judgement, asked: Asked, sent: Sent, cause: Cause | None) -> None:
        """Names the arguments that were refused, or blames them for a failure that nothing else explains."""
        if judgement.reason == "invalid_arguments":
            judgement.violations = violations_in(asked, sent.arguments)
            return
        is_symptom = judgement.evidence == "text" and cause is not None and cause.cue in _SYMPTOMS
        is_unexplained = judgement.reason in CAUSE_UNKNOWN_REASONS and judgement.evidence is None
        if not (is_unexplained or is_symptom) or asked.has_asked_for_input or asked.is_task or asked.schema is None:
            return
        # The SDKs that wrap a tool's errors convert "5" to 5 and drop unknown arguments, so those explain nothing.
        wrapper = WRAPPER.match(judgement.error_text or "")
        violations = violations_in(asked, sent.arguments)
        called_on = _NO_SUCH_METHOD.search((judgement.error_text or "")[:WORDS_LOOKED_AT])
        is_named = called_on is not None and any(each.path == called_on[1] for each in violations or ())
        only_grave = not is_named and (is_symptom or bool(wrapper and "tool" in wrapper[0]))
        if violations and self._breaches.is_cause(asked.schema, sent.arguments, violations, only_grave=only_grave):
            judgement.reason = "invalid_arguments"
            judgement.evidence = "schema"
            judgement.violations = violations


def judge_status(http: HttpReply, body_text: str | None) -> Judgement | None:
    """Judges an HTTP reply that brought no JSON-RPC answer. None below 300."""
    reason = reason_for_status(http, body_text)
    if reason is None:
        return None
    error_ref, summary = group_named(f"HTTP {http.status} from the server")
    return _with_scopes(Judgement(reason, "status", body_text, error_ref, summary), http.challenge)


def add_verdict(event: Event, reason: str, judgement: Judgement | None) -> None:
    """Fills in how a call or an exchange ended. A judgement for another reason was overruled, and is left out."""
    verdict = VERDICTS[reason]
    event.outcome = verdict.outcome
    event.reason = reason
    event.decision = verdict.decision
    is_failure = verdict.outcome not in _NOT_FAILURES
    if judgement is not None and judgement.reason == reason:
        event.evidence = judgement.evidence
        event.inferred = judgement.evidence == "schema" or None
        event.violations = judgement.violations
        event.required_scopes = judgement.required_scopes
        if is_failure:
            event.error_ref = judgement.error_ref
            event.error_summary = judgement.error_summary
    elif is_failure:
        event.error_ref, event.error_summary = group_named(reason.replace("_", " "))


def _outweighs(cause: Cause, general: tuple[str, str] | None) -> bool:
    """Whether the message says more than the code or status does."""
    if general is None:
        return True
    if cause.cue not in cues.WEAK:
        return cause.reason != general[0] and not (general[0] == "not_found" and cause.reason == "invalid_arguments")
    return cause.reason == "invalid_arguments" and general == ("invalid_request", "code")


def _with_scopes(judgement: Judgement, challenge: str | None) -> Judgement:
    if judgement.reason in ("insufficient_scope", "unauthenticated"):
        judgement.required_scopes = required_scopes(challenge)
    return judgement
