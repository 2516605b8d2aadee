"""The syntax of `--verdict-rule`: a verdict, then the conditions under which it holds."""

import re
from dataclasses import dataclass

from mcp_sidecar.model.outcomes import FINISHED

# An outcome stands for its most general reason.
_BY_OUTCOME = {
    "success": "ok",
    "invalid_input": "invalid_arguments",
    "denied": "forbidden",
    "throttled": "rate_limited",
    "declined": "not_found",
    "tool_error": "crashed",
}
_REASONS = (
    *("ok", "invalid_arguments", "unknown_tool", "unauthenticated", "forbidden", "insufficient_scope", "rate_limited"),
    *FINISHED["declined"],
    *FINISHED["tool_error"],
)
_RULE = re.compile(r"\s*(\w+)((?:\s+(?:tool|ref)=\S+)*)(?:\s+text=(.+))?\s*")
_REF = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class VerdictRule:
    reason: str
    tool: str | None = None  # a glob
    ref: str | None = None
    text: str | None = None  # an RE2 pattern


def reason(text: str) -> str:
    word = text.strip().lower()
    word = _BY_OUTCOME.get(word, word)
    if word not in _REASONS:
        raise ValueError(f"expected one of {', '.join([*_BY_OUTCOME, *_REASONS])}")
    return word


def verdict_rule(text: str) -> VerdictRule:
    match = _RULE.fullmatch(text)
    if match is None or not (match[2] or match[3]):
        raise ValueError("expected a verdict, then any of tool=NAME, ref=ERROR_REF and, last, text=REGEX")
    pairs = [condition.split("=", 1) for condition in match[2].split()]
    conditions = dict(pairs)
    if len(conditions) < len(pairs):
        raise ValueError("a rule takes one tool and one ref; write a second rule")
    if "ref" in conditions and not _REF.fullmatch(conditions["ref"]):
        raise ValueError("ref= takes an error_ref as `mcp-sidecar errors` lists it: 12 hex digits")
    return VerdictRule(reason(match[1]), conditions.get("tool"), conditions.get("ref"), match[3])
