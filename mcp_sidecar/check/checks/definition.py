"""What a check is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from mcp_sidecar.check.probe import Probe

Procedure = Callable[[Probe], Awaitable[str]]


@dataclass(frozen=True)
class Check:
    """`run` returns the evidence of a pass, or raises Failed or Skipped."""

    id: str
    rule: str
    source: str
    run: Procedure
    needs_agreement: bool


def check(id: str, rule: str, source: str, needs_agreement: bool = True) -> Callable[[Procedure], Check]:
    return lambda run: Check(id, rule, source, run, needs_agreement)
