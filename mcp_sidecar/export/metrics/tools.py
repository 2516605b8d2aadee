"""One tool's series and ratios, and which tools have them."""

from collections.abc import Iterator

from mcp_sidecar.export.metrics import families as f
from mcp_sidecar.export.metrics.labels import KEYWORDS, OTHER, TASK_ENDS, Busiest, printable
from mcp_sidecar.export.metrics.series import Group, Key, Reading, Window
from mcp_sidecar.model.event import Violation
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.settings import Settings

# The fields of a tool's two windows.
CALLS, INVALID, OTHERWISE_REJECTED = range(3)
INPUT_ROUNDS, TASKS, TASK_INPUTS = range(1, 4)

_ENDED = {"tool.finished": f.FINISHED, "tool.rejected": f.REJECTED}
ENDINGS: dict[str | None, Key] = {
    reason: (_ENDED[verdict.event], verdict.outcome, reason) if verdict.event in _ENDED else (f.ABANDONED, reason)
    for reason, verdict in VERDICTS.items()
}

# rate() misses the event that creates a series, so counters start at zero. With every ending that is some fifty series
# a tool, so a very long tool list gets only the likeliest endings from here on.
_TOOLS_WITH_EVERY_ZERO = 100
_LIKELY_REASONS = ("ok", "is_error", "invalid_arguments", "forbidden", "connect_refused", "upstream_reset", "no_input")
_EVENTS: list[Key] = [(f.STARTED,), (f.INPUT_REQUIRED,), (f.TASK_CREATED,), (f.TASK_INPUT,)]
_LIKELY_ZEROS = dict.fromkeys([*_EVENTS, *map(ENDINGS.__getitem__, _LIKELY_REASONS), (f.TASK_FINISHED, "completed")], 0)
_EVERY_ZERO = dict.fromkeys([*_EVENTS, *ENDINGS.values(), *((f.TASK_FINISHED, status) for status in TASK_ENDS)], 0)

_ARGUMENTS_A_TOOL = 20
_NAMED_BY_THE_CALLER = ("additionalProperties", "unevaluatedProperties")


class Tool(Group):
    def __init__(self, name: str, settings: Settings, zeros: dict[Key, int]) -> None:
        super().__init__(name)
        self.values.update(zeros)
        self.rejections = Window(settings.ratio_window, 3)
        self.inputs = Window(settings.input_ratio_window, 4)
        self._arguments: Busiest | None = None

    def count_violation(self, violation: Violation, now: float) -> None:
        if self._arguments is None:
            self._arguments = Busiest(_ARGUMENTS_A_TOOL, *self.labels)
        argument = self._arguments.use("*" if violation.keyword in _NAMED_BY_THE_CALLER else violation.path, now)
        argument.values[f.VIOLATIONS, violation.keyword if violation.keyword in KEYWORDS else OTHER] += 1

    def read(self) -> Iterator[Reading]:
        yield from super().read()
        if self._arguments is not None:
            yield from self._arguments.read()

    def ratios(self, now: float) -> Iterator[Reading]:
        calls, invalid, otherwise = self.rejections.totals(now)
        # A call's start can leave the window before its rejection does, and a share must not pass 1.
        if calls:
            yield f.REJECTED_RATIO, self.labels, min(1, (invalid + otherwise) / calls)
        if calls > otherwise:
            yield f.INVALID_INPUT_RATIO, self.labels, min(1, invalid / (calls - otherwise))
        calls, rounds, tasks, task_inputs = self.inputs.totals(now)
        if calls:
            yield f.TOOL_INPUT_RATIO, self.labels, rounds / calls
        if tasks:
            yield f.TASK_INPUT_RATIO, self.labels, task_inputs / tasks


class Tools(dict[str | None, Tool]):
    """The tools that have a label. Looking up any other name gives `other`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._unlisted: dict[str, None] = {}
        self.other = Tool(OTHER, settings, _EVERY_ZERO)

    def __missing__(self, name: str | None) -> Tool:
        return self.get(name and printable(name), self.other)

    def vouch(self, name: str | None, *, listed: bool) -> Tool:
        if not name or name == OTHER:
            return self.other
        name, cap = printable(name), self._settings.max_tool_labels
        if name not in self:
            # A server that answers to any name vouches for invented ones too, so those give way to listed tools.
            if len(self) >= cap and listed and self._unlisted:
                del self[self._unlisted.popitem()[0]]
            if len(self) >= cap:
                return self.other
            self[name] = Tool(
                name, self._settings, _EVERY_ZERO if len(self) < _TOOLS_WITH_EVERY_ZERO else _LIKELY_ZEROS
            )
            self._unlisted[name] = None
        if listed:
            self._unlisted.pop(name, None)
        return self[name]
