"""Every adjustable number in the rules and dashboards. Elsewhere each is written `${name}`."""

from collections.abc import Mapping
from dataclasses import Field
from typing import Any, NamedTuple

from mcp_sidecar.counting.rules import FAILED_OUTCOMES
from mcp_sidecar.settings.thresholds import DECLARED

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


def _shared_with_console(declared: Field[Any]) -> Threshold:
    assert isinstance(declared.default, int | float)
    return Threshold(declared.default, _SHARE if declared.metadata["is_share"] else _NUMBER, declared.metadata["help"])


THRESHOLDS = {name: _shared_with_console(declared) for name, declared in DECLARED.items()} | {
    "sustain": Threshold("5m", _DURATION, "How long a condition must hold before it alerts."),
    "downFor": Threshold("2m", _DURATION, "The same, for the critical alerts and a sidecar that is down."),
    "stalledFor": Threshold("30m", _DURATION, "How long a tool may have calls in progress and finish none."),
    "failedOutcomes": Threshold("|".join(sorted(FAILED_OUTCOMES)), _OUTCOMES, "The outcomes that spend the budget."),
    "runbookUrl": Threshold("docs/runbooks.md", _URL, "Where your people can read the runbooks."),
    "consoleUrl": Threshold("http://localhost:9467", _URL, "The hub's console, which the dashboards link to."),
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
