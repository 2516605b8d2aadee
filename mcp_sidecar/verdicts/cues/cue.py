"""A cue, and the pieces of pattern that several cues share."""

import re
from functools import cached_property

GAP = r" (?:[^\n]{1,60}? )?"  # a name or a few words, on the same line
FEW = r" (?:\S{1,60} ){0,2}"
IS = r"(?:is |are |was |were |has |have |has been |have been )?"
COULD_NOT = r"(?:cannot|could not|failed to|unable to)"


class Cue:
    def __init__(self, name: str, reason: str, *alternatives: str) -> None:
        self.name = name
        self.reason = reason
        self._alternatives = alternatives

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiled at the first failure that gets this far, so that a process which sees none pays nothing."""
        return re.compile(rf"\b(?:{'|'.join(self._alternatives)})(?![a-z0-9])")
