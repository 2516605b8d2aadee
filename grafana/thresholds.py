"""Every adjustable number in the rules and dashboards. Elsewhere each is written `${name}`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Value = float | str

# `helm --set` makes a string of any number with a point in it.
_SHARE = {"type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": r"^(0(\.[0-9]+)?|1(\.0+)?)$"}
_NUMBER = {"type": ["number", "string"], "minimum": 0, "pattern": r"^(0|[1-9][0-9]*)(\.[0-9]+)?$"}
_DURATION = {"type": "string", "pattern": "^[1-9][0-9]*[smhd]$"}
_OUTCOME = "(tool_error|unavailable|unknown|cancelled)"
_OUTCOMES = {"type": "string", "pattern": rf"^{_OUTCOME}(\|{_OUTCOME})*$"}
_URL = {"type": "string", "pattern": r"^[A-Za-z0-9/][A-Za-z0-9:/._~%?=&+@-]*$"}


class Threshold(NamedTuple):
    default: Value
    schema: dict[str, Any]
    help: str


THRESHOLDS = {
    "minCalls": Threshold(20, _NUMBER, "Calls that a window must hold before a ratio of them can alert."),
    "minTasks": Threshold(10, _NUMBER, "Tasks that an hour must hold before their input ratio can alert."),
    "sustain": Threshold("5m", _DURATION, "How long a condition must hold before it alerts."),
    "downFor": Threshold("2m", _DURATION, "The same, for the critical alerts and a sidecar that is down."),
    "invalidInputRatio": Threshold(0.2, _SHARE, "A tool's calls rejected for invalid input."),
    "riseFactor": Threshold(3, _NUMBER, "How many times its own past day a ratio must be to count as rising."),
    "riseFloor": Threshold(0.05, _SHARE, "The lowest invalid-input ratio that can count as rising."),
    "deniedRatio": Threshold(0.25, _SHARE, "A server's calls that are denied."),
    "protocolErrorRatio": Threshold(0.1, _SHARE, "A server's calls rejected for a protocol error."),
    "refusedRequestRatio": Threshold(0.5, _SHARE, "Either of those two, among requests of every method."),
    "inputRatio": Threshold(0.5, _NUMBER, "Requests for input a task; or a call, if that is also rising."),
    "inputRounds": Threshold(1.5, _NUMBER, "Rounds of input a call, whatever its past."),
    "successObjective": Threshold(0.99, _SHARE, "The share of finished calls that should not fail."),
    "failedOutcomes": Threshold("tool_error|unavailable|unknown", _OUTCOMES, "The outcomes that spend the budget."),
    "latencySeconds": Threshold(10, _NUMBER, "The 95th percentile of a tool's server time, without tasks."),
    "unknownOutcomes": Threshold(3, _NUMBER, "Calls in 15 minutes that may or may not have run."),
    "waitSeconds": Threshold(1800, _NUMBER, "The oldest wait for input. Keep it below the sidecar's abandon-after."),
    "stalledFor": Threshold("30m", _DURATION, "How long a tool may have calls at work and finish none."),
    "abandonedRatio": Threshold(0.2, _SHARE, "A tool's calls that are abandoned, over an hour."),
    "runbookUrl": Threshold("docs/runbooks.md", _URL, "Where your people can read the runbooks."),
}
DEFAULTS = {name: threshold.default for name, threshold in THRESHOLDS.items()}
SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": list(THRESHOLDS),
    "properties": {name: each.schema | {"description": each.help} for name, each in THRESHOLDS.items()},
}


def fill(text: str, values: Mapping[str, Value]) -> str:
    """As the chart's `fill` template does. A placeholder that is a whole JSON string becomes a bare number."""
    for name, value in values.items():
        text = text.replace(f'"#${{{name}}}"', str(value)).replace(f"${{{name}}}", str(value))
    return text


def json_number(name: str) -> Any:
    """Stands for a threshold where JSON wants a number."""
    return f"#${{{name}}}"
