"""The queries that the rules, the dashboards and the canary analysis share, so that all three mean the same."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from mcp_sidecar.counting.rules import GAVE_UP_REASONS
from mcp_sidecar.model.outcomes import CAUSE_UNKNOWN_REASONS, DEPENDENCY_REASONS

SERVER = "namespace, server"
TOOL = "namespace, server, tool"

# A reply that was too large to inspect says nothing about the server.
_INSPECTED = 'reason!="not_inspected"'


@dataclass(frozen=True)
class Scope:
    """Which series to take, what to group them by, and how far to look back."""

    by: str
    window: str
    matchers: str = ""

    def select(self, metric: str, *matchers: str) -> str:
        inside = ", ".join(filter(None, (self.matchers, *matchers)))
        return f"{metric}{{{inside}}}" if inside else metric

    def sum(self, expression: str) -> str:
        return f"sum by ({self.by}) ({expression})" if self.by else f"sum({expression})"

    def rate(self, metric: str, *matchers: str) -> str:
        return self.sum(f"rate({self.select(metric, *matchers)}[{self.window}])")

    def increase(self, metric: str, *matchers: str) -> str:
        return self.sum(f"increase({self.select(metric, *matchers)}[{self.window}])")

    def occurrences(self, metric: str, *matchers: str) -> str:
        """An increase for counters that cannot start at zero. A series that is new in the window counts in full."""
        series = self.select(metric, *matchers)
        window = self.window
        new = f"last_over_time({series}[{window}]) unless last_over_time({series}[1h] offset {window})"
        return self.sum(f"({new}) or increase({series}[{window}])")

    def quantile(self, share: float, histogram: str, *matchers: str) -> str:
        buckets = replace(self, by=f"{self.by}, le").rate(f"{histogram}_bucket", *matchers)
        return f"histogram_quantile({share}, {buckets})"

    def calls(self) -> str:
        return self.increase("mcp_tool_started_total")

    def tasks(self) -> str:
        return self.increase("mcp_task_created_total")

    def rejected(self, *matchers: str) -> str:
        return self.increase("mcp_tool_rejected_total", *matchers)

    def invalid(self) -> str:
        return self.rejected('outcome="invalid_input"')

    def judged(self) -> str:
        """Calls that got as far as having their input looked at."""
        otherwise = self.rejected('outcome!="invalid_input"')
        return f"({self.calls()} - {otherwise})"

    def rejected_ratio(self) -> str:
        return share(self.rejected(), self.calls())

    def invalid_input_ratio(self) -> str:
        return share(self.invalid(), self.judged())

    def task_input_ratio(self) -> str:
        return ratio(self.increase("mcp_task_input_total"), self.tasks())

    def tool_input_ratio(self) -> str:
        return ratio(self.increase("mcp_tool_input_required_total"), self.calls())

    def finished(self, *matchers: str) -> str:
        return self.increase("mcp_tool_finished_total", *matchers, _INSPECTED)

    def ended(self, *matchers: str) -> str:
        """Calls that finished or were rejected. Abandoned calls are the client's doing, and are left out."""
        return self.increase("", '__name__=~"mcp_tool_finished_total|mcp_tool_rejected_total"', *matchers, _INSPECTED)

    def failed(self) -> str:
        return self.finished('outcome=~"${failedOutcomes}"')

    def budgeted(self) -> str:
        """The calls that the error budget is a share of. Declined, cancelled and rejected ones are not among them."""
        return self.finished('outcome=~"success|${failedOutcomes}"')

    def failed_ratio(self) -> str:
        return share(self.failed(), self.budgeted())

    def unsuccessful_ratio(self) -> str:
        return share(self.ended('outcome!="success"'), self.ended())

    def dependency_ratio(self) -> str:
        return share(self.finished(_reasons(DEPENDENCY_REASONS)), self.finished())

    def gave_up_ratio(self) -> str:
        return share(self.finished(_reasons(GAVE_UP_REASONS)), self.finished())

    def cause_unknown_ratio(self) -> str:
        return share(self.finished(_reasons(CAUSE_UNKNOWN_REASONS)), self.failed())


def _reasons(reasons: Iterable[str]) -> str:
    return f'reason=~"{"|".join(sorted(reasons))}"'


def ratio(part: str, whole: str) -> str:
    """Absent, not NaN, where the denominator is zero."""
    return f"{part} / ({whole} > 0)"


def share(part: str, whole: str) -> str:
    """A call's start can fall just outside the window that holds its end, and a share must not pass 1."""
    return f"clamp_max({ratio(part, whole)}, 1)"
