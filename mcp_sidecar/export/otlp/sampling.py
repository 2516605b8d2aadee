"""The standard samplers, as plain functions: the SDK's need a context object for each request."""

import os
from collections.abc import Callable

from mcp_sidecar.model.errors import UsageError

# Takes the trace id in hex and the parent's sampled flag, which is None for a root.
Sampler = Callable[[str, bool | None], bool]

_ROOT_SAMPLERS = ("always_on", "always_off", "traceidratio")


def sampler_from_environment() -> Sampler:
    name = os.environ.get("OTEL_TRACES_SAMPLER", "").strip().lower() or "parentbased_always_on"
    root = name.removeprefix("parentbased_")
    if root not in _ROOT_SAMPLERS:
        raise UsageError(
            f"OTEL_TRACES_SAMPLER: {name!r} is not supported; use one of {', '.join(_ROOT_SAMPLERS)},"
            " with or without parentbased_ before it"
        )
    follows_parent = root != name
    ratio = _ratio() if root == "traceidratio" else float(root == "always_on")
    # As in the SDK, a trace is kept if the low 64 bits of its id are under this bound.
    bound = round(ratio * 2**64)
    keeps_all = ratio == 1

    def sampled(trace_id: str, parent_sampled: bool | None) -> bool:
        if follows_parent and parent_sampled is not None:
            return parent_sampled
        return keeps_all or int(trace_id[16:], 16) < bound

    return sampled


def _ratio() -> float:
    text = os.environ.get("OTEL_TRACES_SAMPLER_ARG", "").strip() or "1"
    try:
        if 0 <= (ratio := float(text)) <= 1:
            return ratio
    except ValueError:
        pass
    raise UsageError(f"OTEL_TRACES_SAMPLER_ARG: {text!r} is not a ratio; use a number from 0 to 1, such as 0.25")
