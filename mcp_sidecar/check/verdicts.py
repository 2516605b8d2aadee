"""What a check is, and how it ends."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from mcp_sidecar.check.probe import Probe

Status = Literal["pass", "fail", "skip"]
Procedure = Callable[["Probe"], Awaitable[str]]

NO_AGREEMENT = "no revision was agreed on"


class Failed(Exception):
    """Each argument is a line of evidence."""


class Skipped(Exception):
    """The argument says why nothing can be concluded, and what would change that."""


def fail_on(faults: Sequence[str]) -> None:
    if faults:
        raise Failed(*faults)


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


class Result(Struct):
    id: str
    revision: str
    status: Status
    evidence: tuple[str, ...]
    rule: str
    source: str

    @property
    def dimension(self) -> str:
        return self.id.partition(".")[0]
