"""What may become a label value. A client cannot grow a label set, or fill it with names that it then leaves idle."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Final

from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.export.metrics.series import Group, Reading
from mcp_sidecar.model.revisions import REVISIONS

UNKNOWN: Final = "_unknown"

METHODS: Final = frozenset(
    """initialize server/discover ping tools/list tools/call prompts/list prompts/get completion/complete
    resources/list resources/templates/list resources/read resources/subscribe resources/unsubscribe logging/setLevel
    tasks/get tasks/result tasks/list tasks/update tasks/cancel subscriptions/listen
    elicitation/create sampling/createMessage roots/list
    notifications/initialized notifications/cancelled notifications/progress notifications/message
    notifications/roots/list_changed notifications/tools/list_changed notifications/prompts/list_changed
    notifications/resources/list_changed notifications/resources/updated notifications/elicitation/complete
    notifications/subscriptions/acknowledged notifications/tasks notifications/tasks/status""".split()  # noqa: SIM905
)
KEYWORDS: Final = frozenset(
    """type enum const required dependentRequired additionalProperties unevaluatedProperties propertyNames
    minProperties maxProperties minItems maxItems uniqueItems contains items additionalItems unevaluatedItems
    minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
    anyOf oneOf not""".split()  # noqa: SIM905
)
# JSON-RPC's own codes, and those that a revision of MCP or a release candidate has given a meaning.
ERROR_CODES: Final = frozenset({-32700, *range(-32603, -32599), *range(-32004, -31999), *range(-32022, -32019), -32042})
TASK_ENDS: Final = ("completed", "failed", "cancelled")
TASK_STATES: Final = ("working", "input_required")

_LONGEST: Final = 128  # the specification's limit for a tool name
_REVISION: Final = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_MOST_REVISIONS: Final = 16


def printable(name: str) -> str:
    """A lone surrogate or a control character in one label would make the whole scrape fail."""
    name = name[:_LONGEST]
    return name if name.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in name)


class Revisions(dict[str | None, str]):
    """The label of each protocol version: those we know, and later ones once the server has named them."""

    def __init__(self) -> None:
        super().__init__({None: UNKNOWN} | {revision: revision for revision in REVISIONS})

    def __missing__(self, _: str) -> str:
        return OTHER

    def add(self, revision: str) -> None:
        if len(self) <= _MOST_REVISIONS and _REVISION.fullmatch(revision):
            self[revision] = revision


class Busiest:
    """Series for at most `cap` names that come from traffic. All other names share the label `_other`.

    The first names to arrive get a label. Once the cap is reached, a name that is used twice as much as the quietest
    labelled one replaces it, so invented names keep a label only by outdoing real traffic. Replacements are limited,
    because each one is a new series to Prometheus.
    """

    _PERIOD_SECONDS = 600
    _SWAPS_PER_PERIOD = 10
    _USES_BETWEEN_COMPARISONS = 8
    _CANDIDATES_PER_LABEL = 4

    def __init__(self, cap: int, *labels: str) -> None:
        self.other = Group(*labels, OTHER)
        self._cap = cap
        self._labels = labels
        self._groups: dict[str, Group] = {}
        self._uses: dict[str, int] = {}
        self._candidates: Counter[str] = Counter()
        self._swaps_left = 0
        self._period_ends = float("-inf")

    def share_in_use(self) -> float:
        return len(self._groups) / max(self._cap, 1)

    def find(self, name: str) -> Group:
        """The name's group if it has one. This does not count as a use."""
        return self._groups.get(printable(name), self.other)

    def use(self, name: str, now: float) -> Group:
        if now >= self._period_ends:
            self._begin_period(now)
        if name not in self._uses:
            name = printable(name)
            if name not in self._uses and not self._admit(name):
                return self.other
        self._uses[name] += 1
        return self._groups[name]

    def read(self) -> Iterator[Reading]:
        for group in (*self._groups.values(), self.other):
            yield from group.read()

    def _begin_period(self, now: float) -> None:
        self._uses = {name: uses // 2 for name, uses in self._uses.items()}
        self._swaps_left = self._SWAPS_PER_PERIOD
        self._period_ends = now + self._PERIOD_SECONDS

    def _admit(self, name: str) -> bool:
        if name in (OTHER, "") or (len(self._groups) >= self._cap and not self._make_room_for(name)):
            return False
        self._groups[name] = Group(*self._labels, name)
        self._uses[name] = self._candidates.pop(name, 0)
        return True

    def _make_room_for(self, name: str) -> bool:
        self._candidates[name] += 1
        uses = self._candidates[name]
        if len(self._candidates) > self._cap * self._CANDIDATES_PER_LABEL:
            # The Misra-Gries summary: frequent names outlast any number of rare ones, in bounded memory.
            self._candidates = Counter({other: count - 1 for other, count in self._candidates.items() if count > 1})
        if uses % self._USES_BETWEEN_COMPARISONS or not self._swaps_left or not self._uses:
            return False
        quietest = min(self._uses, key=self._uses.__getitem__)
        if uses <= 2 * self._uses[quietest]:
            return False
        self._groups.pop(quietest)
        self._uses.pop(quietest)
        self._swaps_left -= 1
        return True
