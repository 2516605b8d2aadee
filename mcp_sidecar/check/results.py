"""How a check ends."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Status = Literal["pass", "fail", "skip"]

NO_AGREEMENT = "no revision was agreed on"


class Failed(Exception):
    """Each argument is a line of evidence."""


class Skipped(Exception):
    """The argument says why nothing can be concluded, and what would change that."""


def fail_on(faults: Sequence[str]) -> None:
    if faults:
        raise Failed(*faults)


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
