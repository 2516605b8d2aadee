"""The operator's own verdicts, and what they would do to an event that is already recorded."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

import re2

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.settings.verdict_rules import VerdictRule
from mcp_sidecar.verdicts.records import Preview

TEXT_LOOKED_AT = 1000
JUDGED_METHODS = ("tools/call", "resources/read", "prompts/get")
RULED_OUTCOMES = ("invalid_input", "denied", "throttled", "declined", "tool_error")


class _Rule:
    def __init__(self, rule: VerdictRule, finds: Callable[[str], object] | None) -> None:
        self.reason = rule.reason
        self._tool = rule.tool
        self._ref = rule.ref
        self.finds = finds
        # A rule that takes any text is about the failures of its tool, and must not turn every success into one.
        self.reads_successes = finds is not None and rule.ref is None and rule.reason != "ok" and not finds("")

    def covers(self, tool: str | None, error_ref: str | None) -> bool:
        return self._ref in (None, error_ref) and (self._tool is None or fnmatchcase(tool or "", self._tool))


class Rules:
    """The first rule that matches decides. Those of `--verdict-rule` come before those of `--rejection-rule`."""

    def __init__(self, verdict_rules: Iterable[VerdictRule], rejection_rules: Iterable[tuple[str, str]] = ()) -> None:
        self._rules = [_Rule(rule, _anywhere(rule.text) if rule.text else None) for rule in verdict_rules]
        self._rules += [_Rule(VerdictRule(reason), _at_start(pattern)) for reason, pattern in rejection_rules]
        self.reads_successes = any(rule.reads_successes for rule in self._rules)

    def for_failure(self, tool: str | None, error_ref: str | None, text: str) -> str | None:
        start = _start_of(text)
        for rule in self._rules:
            if rule.covers(tool, error_ref) and (rule.finds is None or rule.finds(start)):
                return rule.reason
        return None

    def makes_a_failure_of(self, tool: str | None, text: str) -> bool:
        """Whether a rule takes up a result that looks like a success."""
        start = _start_of(text)
        return any(
            rule.reads_successes and rule.covers(tool, None) and rule.finds and rule.finds(start)
            for rule in self._rules
        )

    def preview(self, event: Event) -> Preview | None:
        """What the rules make of a recorded failure. None if they leave it alone."""
        if not _is_open_to_rules(event):
            return None
        for rule in self._rules:
            if not rule.covers(event.tool, event.error_ref):
                continue
            is_certain = rule.finds is None or event.error_text is not None
            if rule.finds is None or rule.finds(_start_of(event.error_text or event.error_summary or "")):
                return Preview(rule.reason, is_certain) if rule.reason != event.reason else None
        return None

    def needs_error_text(self, event: Event) -> bool:
        """Whether a pattern might match this failure, whose text was not captured."""
        return (
            event.error_text is None
            and _is_open_to_rules(event)
            and any(rule.finds and rule.covers(event.tool, event.error_ref) for rule in self._rules)
        )


def _is_open_to_rules(event: Event) -> bool:
    """A rule reads a tool's answer. It does not overrule the server's HTTP status, or an error of the protocol."""
    is_settled = event.evidence == "status" or event.reason in ("elicitation_required", "overloaded", "too_large")
    return event.outcome in RULED_OUTCOMES and event.method in (None, *JUDGED_METHODS) and not is_settled


def _start_of(text: str) -> str:
    return text[:TEXT_LOOKED_AT].encode(errors="replace").decode()  # RE2 refuses a lone surrogate


def _anywhere(pattern: str) -> Callable[[str], object]:
    options = re2.Options()
    options.log_errors = False
    try:
        search: Callable[[str], object] = re2.compile(pattern, options).search
    except re2.error as error:
        problem = error.args[0].decode(errors="replace")
        raise UsageError(f"--verdict-rule: {pattern!r} is not an RE2 pattern: {problem}") from None
    return search


def _at_start(pattern: str) -> Callable[[str], object]:
    try:
        return re.compile(pattern).match
    except re.error as error:
        raise UsageError(f"--rejection-rule: {pattern!r} is not a regular expression: {error}") from None
