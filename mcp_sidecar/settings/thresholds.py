"""The limits at which a figure counts as bad. The console, the alerts and the dashboards all take them from here."""

import math
from dataclasses import dataclass, field, fields
from typing import Any


def _share(default: float, help: str) -> Any:
    return field(default=default, metadata={"help": help, "is_share": True})


def _number(default: float, help: str) -> Any:
    return field(default=default, metadata={"help": help, "is_share": False})


@dataclass(frozen=True)
class Thresholds:
    min_calls: float = _number(20, "Calls that a window must hold before a ratio of them can alert.")
    min_tasks: float = _number(10, "Tasks that an hour must hold before their input ratio can alert.")
    invalid_input_ratio: float = _share(0.2, "A tool's calls rejected for invalid input.")
    rise_factor: float = _number(3, "A ratio is rising when it is this many times its value over the past day.")
    rise_floor: float = _share(0.05, "The lowest invalid-input ratio that can count as rising.")
    denied_ratio: float = _share(0.25, "A server's calls that are denied.")
    protocol_error_ratio: float = _share(0.1, "A server's calls rejected for a protocol error.")
    refused_request_ratio: float = _share(0.5, "Denials, or protocol errors, among requests of every method.")
    input_ratio: float = _number(0.5, "Requests for input per task. Also per call, if that ratio is rising.")
    input_rounds: float = _number(1.5, "Rounds of input per call, whether or not that ratio is rising.")
    success_objective: float = _share(0.99, "The share of finished calls that should not fail.")
    outage_ratio: float = _share(0.9, "A tool's calls that do not succeed, whatever the cause.")
    dependency_ratio: float = _share(0.1, "A tool's finished calls that fail because of a dependency.")
    cancelled_ratio: float = _share(0.2, "A tool's finished calls that the client gives up on.")
    latency_seconds: float = _number(10, "The 95th percentile of a tool's server time, without tasks.")
    unknown_outcomes: float = _number(3, "Calls in 15 minutes that may or may not have run.")
    wait_seconds: float = _number(1800, "The oldest wait for input. Keep it below the sidecar's abandon-after.")
    abandoned_ratio: float = _share(0.2, "A tool's calls that are abandoned, over an hour.")
    shipping_lag_seconds: float = _number(300, "The age of the oldest event that the hub has not acknowledged.")


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


# By the name that users write, which is the same in `--threshold` and in the monitoring chart's values.
DECLARED = {_camel_case(declared.name): declared for declared in fields(Thresholds)}


def parse_threshold(text: str) -> tuple[str, float]:
    """`invalidInputRatio=0.1` as a field of `Thresholds` and its value."""
    name, _, number = text.partition("=")
    name = _camel_case(name.strip().replace("-", "_"))
    if name not in DECLARED:
        raise ValueError(f"there is no threshold {name!r}; choose from {', '.join(DECLARED)}")
    declared = DECLARED[name]
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    is_share = declared.metadata["is_share"]
    if not 0 <= value < math.inf or (is_share and value > 1):
        expected = "a share from 0 to 1" if is_share else "a number of zero or more"
        raise ValueError(f"expected {expected}, such as {name}={declared.default}")
    return declared.name, value
