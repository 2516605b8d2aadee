"""The standard samplers, as plain functions: the SDK's need a context object for each request."""

import math
from collections.abc import Callable

from mcp_sidecar.export.otlp.environment import Environment
from mcp_sidecar.settings import values

# Takes the trace id in hex and the parent's sampled flag, which is None for a root.
Sampler = Callable[[str, bool | None], bool]

_ROOT_SAMPLERS = ("always_on", "always_off", "traceidratio")
_sampler_name = values.choice(*_ROOT_SAMPLERS, *(f"parentbased_{name}" for name in _ROOT_SAMPLERS))


def sampler_from_environment() -> Sampler:
    environment = Environment()
    name = environment.optional(("OTEL_TRACES_SAMPLER",), _sampler_name, "parentbased_always_on")
    root = name.removeprefix("parentbased_")
    follows_parent = root != name
    if root == "traceidratio":
        ratio = environment.optional(("OTEL_TRACES_SAMPLER_ARG",), _ratio, "1")
    else:
        ratio = 1.0 if root == "always_on" else 0.0
    # As in the SDK, a trace is kept if the low 64 bits of its id are under this bound.
    bound = round(ratio * 2**64)
    keeps_all = ratio == 1

    def sampled(trace_id: str, parent_sampled: bool | None) -> bool:
        if follows_parent and parent_sampled is not None:
            return parent_sampled
        return keeps_all or int(trace_id[16:], 16) < bound

    return sampled


def _ratio(text: str) -> float:
    try:
        ratio = float(text)
    except ValueError:
        ratio = math.nan
    if not 0 <= ratio <= 1:
        raise ValueError("expected a number from 0 to 1, such as 0.25")
    return ratio
