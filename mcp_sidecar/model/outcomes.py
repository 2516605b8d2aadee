"""The bounded vocabulary of how a call ends."""

from msgspec import Struct

REJECTED = {
    "invalid_input": ("invalid_arguments", "unknown_tool"),
    "denied": ("unauthenticated", "forbidden", "insufficient_scope", "elicitation_required"),
    "protocol_error": (
        "unsupported_version",
        "missing_capability",
        "header_mismatch",
        "session_expired",
        "host_rejected",
        "invalid_request_state",
        "invalid_request",
        "unknown_method",
        "wrong_endpoint",
        "redirected",
        "trace_context_refused",
    ),
    "throttled": ("rate_limited", "too_large", "overloaded"),
}
FINISHED = {
    "success": ("ok",),
    "declined": ("not_found", "conflict"),
    "tool_error": (
        "dependency_failed",
        "dependency_timeout",
        "crashed",
        "invalid_output",
        "is_error",
        "internal_error",
    ),
    "unavailable": ("connect_refused", "connect_failed", "http_503"),
    "unknown": (
        "upstream_reset",
        "timeout",
        "no_answer",
        "stream_closed",
        "sidecar_restarted",
        "task_lost",
        "not_inspected",
    ),
    "cancelled": ("client_disconnected", "client_cancelled", "server_cancelled"),
}
ABANDONED = {"abandoned": ("no_input", "no_poll", "unobserved", "evicted")}

DEPENDENCY_REASONS = ("dependency_failed", "dependency_timeout")
# The call failed and nothing shows why. People are shown "cause unknown".
CAUSE_UNKNOWN_REASONS = ("is_error", "internal_error")


class Verdict(Struct, frozen=True, gc=False):
    event: str
    outcome: str
    reason: str
    decision: str | None


def _decision(outcome: str) -> str | None:
    return {"denied": "deny", "success": "allow", "declined": "allow", "tool_error": "allow"}.get(outcome)


# Each reason belongs to one outcome, so a reason alone names the verdict.
VERDICTS = {
    reason: Verdict(event, outcome, reason, _decision(outcome))
    for event, outcomes in (("tool.rejected", REJECTED), ("tool.finished", FINISHED), ("tool.abandoned", ABANDONED))
    for outcome, reasons in outcomes.items()
    for reason in reasons
}
