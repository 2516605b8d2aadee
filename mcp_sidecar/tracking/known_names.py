"""Which tool names may become labels. Clients invent names, so the server must first show that it has the tool."""

from collections import Counter

from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.protocol.refs import ref_of

_FAILURES_OF_A_REAL_TOOL = 3
_MAX_FAILED_NAMES = 10_000


class KnownNames:
    def __init__(self, max_labels: int) -> None:
        self.names: set[str] = set()
        self._max_labels = max_labels
        self._admitted = Counter[str]()  # how many unlisted names are known, by what showed that they exist
        self._failures = Counter[str]()  # by the ref of a name that is not known yet

    def listed(self, name: str) -> None:
        """A listed name is known even past the limit. The metrics let it displace one that has only answered."""
        self.names.add(name)

    def answered(self, name: str, reason: str, *, has_list: bool) -> bool:
        """Whether the name is known, now that a call to it has ended with `reason`."""
        if name in self.names:
            return True
        if reason in ("ok", "invalid_output"):
            return self._admit(name, "success", self._max_labels)
        if reason != "invalid_arguments" and VERDICTS[reason].outcome not in ("tool_error", "declined"):
            return False
        # A failure may mean "no such tool" in words that we do not know, so such names get two small shares.
        share = self._max_labels / 20
        if not has_list and self._admit(name, "failure", share):
            return True
        if len(self._failures) >= _MAX_FAILED_NAMES:
            self._failures.clear()
        self._failures[ref_of(name)] += 1
        return self._failures[ref_of(name)] >= _FAILURES_OF_A_REAL_TOOL and self._admit(name, "repeated failure", share)

    def _admit(self, name: str, evidence: str, limit: float) -> bool:
        if self._admitted[evidence] >= limit:
            return False
        self._admitted[evidence] += 1
        self.names.add(name)
        return True
