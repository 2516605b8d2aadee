"""One tool's series and ratios, and which tools have them."""

from collections.abc import Iterator
from typing import Final

from mcp_sidecar.counting import rules
from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.export.metrics import families as f
from mcp_sidecar.export.metrics.labels import KEYWORDS, TASK_ENDS, Busiest, printable
from mcp_sidecar.export.metrics.series import Group, Key, Reading, Window
from mcp_sidecar.model.event import Event, Violation
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.settings import Settings

# The fields of a tool's two windows.
_CALLS, INVALID, OTHERWISE_REJECTED = range(3)
INPUT_ROUNDS, TASKS, TASK_INPUTS = range(1, 4)

_ENDED: Final = {"tool.finished": f.FINISHED, "tool.rejected": f.REJECTED}
ENDINGS: Final[dict[str | None, Key]] = {
    reason: (_ENDED[verdict.event], verdict.outcome, reason) if verdict.event in _ENDED else (f.ABANDONED, reason)
    for reason, verdict in VERDICTS.items()
}

# rate() misses the event that creates a series, so counters start at zero. Every ending makes some fifty series a
# tool, so in a very long tool list the later tools start with the likeliest endings only.
_TOOLS_WITH_EVERY_ZERO: Final = 100
_LIKELY_REASONS: Final = (
    "ok",
    "is_error",
    "invalid_arguments",
    "forbidden",
    "connect_refused",
    "upstream_reset",
    "no_input",
)
_EVENTS: Final[list[Key]] = [(f.INPUT_REQUIRED,), (f.TASK_CREATED,), (f.TASK_INPUT,), (f.LOOPS,)]
_LIKELY_ZEROS: Final = dict.fromkeys(
    [*_EVENTS, *map(ENDINGS.__getitem__, _LIKELY_REASONS), (f.TASK_FINISHED, "completed")], 0
)
_EVERY_ZERO: Final = dict.fromkeys(
    [*_EVENTS, *ENDINGS.values(), *((f.TASK_FINISHED, status) for status in TASK_ENDS)], 0
)

_ARGUMENTS_PER_TOOL: Final = 20
_ERROR_GROUPS_PER_TOOL: Final = 10
# With these keywords the path is a name that the caller chose.
_UNDECLARED_ARGUMENT: Final = ("additionalProperties", "unevaluatedProperties")


class Tool(Group):
    def __init__(self, name: str, settings: Settings, zeros: dict[Key, int]) -> None:
        super().__init__(name)
        self.name = name
        self.values.update(zeros)
        self.rejections = Window(settings.ratio_window, 3)
        self.inputs = Window(settings.input_ratio_window, 4)
        self.started = 0
        # Starts are frequent, so they enter the windows together, when a slot of either window ends.
        self.slot_ends = float("-inf")
        self._slot_began = 0.0
        self._started_in_windows = 0
        # Made at first use, since most tools of a long list are never called.
        self._arguments: Busiest | None = None
        self._error_groups: Busiest | None = None

    def advance_windows(self, now: float) -> None:
        """Must be called once `slot_ends` has passed, before anything more is counted."""
        recent = self.started - self._started_in_windows
        for window in (self.rejections, self.inputs):
            if recent:
                window.add(_CALLS, self._slot_began, recent)
            window.add(_CALLS, now, 0)
        self._started_in_windows = self.started
        self._slot_began = now
        self.slot_ends = min(self.rejections.slot_ends, self.inputs.slot_ends)

    def count_violation(self, violation: Violation, now: float) -> None:
        if self._arguments is None:
            self._arguments = Busiest(_ARGUMENTS_PER_TOOL, self.name)
        argument = self._arguments.use("*" if violation.keyword in _UNDECLARED_ARGUMENT else violation.path, now)
        argument.values[f.VIOLATIONS, violation.keyword if violation.keyword in KEYWORDS else OTHER] += 1

    def count_error(self, error_ref: str, event: Event, now: float) -> None:
        if self._error_groups is None:
            self._error_groups = Busiest(_ERROR_GROUPS_PER_TOOL, self.name)
        group = self._error_groups.use(error_ref, now)
        if group is self._error_groups.other:
            summary = ""
        elif group.values:
            # A summary leaves out the caller's own words, so it can vary. Keeping the first keeps the series bounded.
            summary = next(iter(group.values))[-1]
        else:
            summary = printable(event.error_summary or "")
        group.values[f.ERROR_GROUPS, event.reason, summary] += 1

    def read(self) -> Iterator[Reading]:
        yield f.STARTED, self.labels, self.started
        yield from super().read()
        for busiest in (self._arguments, self._error_groups):
            if busiest is not None:
                yield from busiest.read()

    def ratios(self, now: float) -> Iterator[Reading]:
        if self.started:  # a tool that was never called needs no memory for its windows
            self.advance_windows(now)
        started, invalid, otherwise_rejected = self.rejections.totals(now)
        rejected = invalid + otherwise_rejected
        calls, rounds, tasks, task_inputs = self.inputs.totals(now)
        for family, value in (
            (f.REJECTED_RATIO, rules.rejected_ratio(rejected, started)),
            (f.INVALID_INPUT_RATIO, rules.invalid_input_ratio(invalid, rejected, started)),
            (f.TOOL_INPUT_RATIO, rules.ratio(rounds, calls)),
            (f.TASK_INPUT_RATIO, rules.ratio(task_inputs, tasks)),
        ):
            if value is not None:
                yield family, self.labels, value


class Tools:
    """The tools that have a label. All others are counted in `other`."""

    def __init__(self, settings: Settings) -> None:
        self.by_name: dict[str, Tool] = {}
        self.other = Tool(OTHER, settings, _EVERY_ZERO)
        self._settings = settings
        self._cap = settings.max_tool_labels
        self._unlisted: dict[str, None] = {}

    def share_in_use(self) -> float:
        return len(self.by_name) / max(self._cap, 1)

    def label_of(self, name: str | None) -> str:
        return self.by_name.get(printable(name or ""), self.other).name

    def admit(self, name: str | None, *, listed: bool) -> Tool:
        """Gives a known tool a label if there is room."""
        if not name or name == OTHER:
            return self.other
        name = printable(name)
        tools = self.by_name
        if name not in tools:
            # A server that answers to any name makes invented ones look known, so those give way to listed tools.
            if len(tools) >= self._cap and listed and self._unlisted:
                del tools[self._unlisted.popitem()[0]]
            if len(tools) >= self._cap:
                return self.other
            zeros = _EVERY_ZERO if len(tools) < _TOOLS_WITH_EVERY_ZERO else _LIKELY_ZEROS
            tools[name] = Tool(name, self._settings, zeros)
            self._unlisted[name] = None
        if listed:
            self._unlisted.pop(name, None)
        return tools[name]
