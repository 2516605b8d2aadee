"""What may become a label value. A client can neither grow a label set nor hold its places with idle names."""

import re
from collections import Counter
from collections.abc import Iterator

from mcp_sidecar.export.metrics.series import Group, Reading

OTHER = "_other"
UNKNOWN = "_unknown"

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
METHODS = frozenset(
    """initialize server/discover ping tools/list tools/call prompts/list prompts/get completion/complete
    resources/list resources/templates/list resources/read resources/subscribe resources/unsubscribe logging/setLevel
    tasks/get tasks/result tasks/list tasks/update tasks/cancel subscriptions/listen
    elicitation/create sampling/createMessage roots/list
    notifications/initialized notifications/cancelled notifications/progress notifications/message
    notifications/roots/list_changed notifications/tools/list_changed notifications/prompts/list_changed
    notifications/resources/list_changed notifications/resources/updated notifications/elicitation/complete
    notifications/subscriptions/acknowledged notifications/tasks notifications/tasks/status""".split()  # noqa: SIM905
)
KEYWORDS = frozenset(
    """type enum const required dependentRequired additionalProperties unevaluatedProperties propertyNames
    minProperties maxProperties minItems maxItems uniqueItems contains items additionalItems unevaluatedItems
    minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
    anyOf oneOf not""".split()  # noqa: SIM905
)
# JSON-RPC's own codes, and those that a revision of MCP or a release candidate has given a meaning.
ERROR_CODES = frozenset({-32700, *range(-32603, -32599), *range(-32004, -31999), *range(-32022, -32019), -32042})
TASK_ENDS = ("completed", "failed", "cancelled")
TASK_STATES = ("working", "input_required")

_LONGEST = 128  # the specification's limit for a tool name
_REVISION = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_MOST_REVISIONS = 16


def printable(name: str) -> str:
    """A lone surrogate or a control character in one label would cost the whole scrape."""
    name = name[:_LONGEST]
    return name if name.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in name)


class Revisions(dict[str | None, str]):
    """The label of each protocol version: those we know, and later ones once the server has named them."""

    def __init__(self) -> None:
        super().__init__({None: UNKNOWN} | {revision: revision for revision in REVISIONS})

    def __missing__(self, _: str) -> str:
        return OTHER

    def vouch(self, revision: str) -> None:
        if len(self) <= _MOST_REVISIONS and _REVISION.fullmatch(revision):
            self[revision] = revision


class Busiest:
    """A group for each of at most `cap` names that nobody can vouch for.

    First come is first served. Once the places are full, a name that is used twice as much as the quietest holder takes
    its place, so invented names keep theirs only by outdoing real traffic. Swaps are rationed, because each one is a
    new series to Prometheus.
    """

    _PERIOD_SECONDS = 600
    _SWAPS_A_PERIOD = 10
    _USES_A_CHALLENGE = 8
    _WAITING_A_PLACE = 4

    def __init__(self, cap: int, *labels: str) -> None:
        self._cap, self._labels = cap, labels
        self._groups: dict[str, Group] = {}
        self._other = Group(*labels, OTHER)
        self._uses: dict[str, int] = {}
        self._waiting: Counter[str] = Counter()
        self._swaps_left, self._period_ends = 0, float("-inf")

    def __len__(self) -> int:
        return len(self._groups)

    def find(self, name: str) -> Group:
        """The name's group if it has one, without earning it any."""
        return self._groups.get(printable(name), self._other)

    def use(self, name: str, now: float) -> Group:
        if now >= self._period_ends:
            self._begin_period(now)
        if name not in self._uses:
            name = printable(name)
            if name not in self._uses and not self._admit(name):
                return self._other
        self._uses[name] += 1
        return self._groups[name]

    def read(self) -> Iterator[Reading]:
        for group in (*self._groups.values(), self._other):
            yield from group.read()

    def _begin_period(self, now: float) -> None:
        self._uses = {name: uses // 2 for name, uses in self._uses.items()}
        self._swaps_left, self._period_ends = self._SWAPS_A_PERIOD, now + self._PERIOD_SECONDS

    def _admit(self, name: str) -> bool:
        if name in (OTHER, "") or (len(self._groups) >= self._cap and not self._displace_for(name)):
            return False
        self._groups[name] = Group(*self._labels, name)
        self._uses[name] = self._waiting.pop(name, 0)
        return True

    def _displace_for(self, name: str) -> bool:
        self._waiting[name] += 1
        uses = self._waiting[name]
        if len(self._waiting) > self._cap * self._WAITING_A_PLACE:
            # Misra and Gries's summary: frequent names outlast any number of rare ones, in bounded memory.
            self._waiting = Counter({other: count - 1 for other, count in self._waiting.items() if count > 1})
        if uses % self._USES_A_CHALLENGE or not self._swaps_left or not self._uses:
            return False
        quietest = min(self._uses, key=self._uses.__getitem__)
        if uses <= 2 * self._uses[quietest]:
            return False
        del self._groups[quietest], self._uses[quietest]
        self._swaps_left -= 1
        return True
