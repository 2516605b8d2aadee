"""What an event adds to which figure. The metrics, the commands and the console all count by these rules."""

from typing import Final

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.outcomes import REJECTED, VERDICTS

# The label for names that would otherwise grow without bound.
OTHER: Final = "_other"

REJECTED_OUTCOMES: Final = frozenset(REJECTED)
# The calls that spend the error budget. A declined call is in neither this nor the rejected ratio.
FAILED_OUTCOMES: Final = frozenset({"tool_error", "unavailable", "unknown"})
# Of those, a reply that was too large to read says nothing of the server.
FAILED_REASONS: Final = frozenset(each.reason for each in VERDICTS.values() if each.outcome in FAILED_OUTCOMES) - {
    "not_inspected"
}
REJECTED_REASONS: Final = frozenset(each.reason for each in VERDICTS.values() if each.outcome in REJECTED_OUTCOMES)
# The client stopped waiting for the answer.
GAVE_UP_REASONS: Final = frozenset({"client_disconnected", "client_cancelled", "stream_closed"})


def is_counted(event: Event) -> bool:
    """A continuation of a call whose start was never seen would put more endings than starts into the ratios."""
    return event.correlated is not False


def tool_label(event: Event) -> str:
    """A name that a caller may have invented gets no figures of its own."""
    return event.tool if event.tool and event.known_tool is not False else OTHER


def starts_call(event: Event) -> bool:
    """A call's start is counted once, under the label that its ending will have.

    That is at `tool.started` for a known tool. For any other name it is at the first answer, which shows whether the
    tool exists.
    """
    if event.event == "tool.started":
        return event.known_tool is not False
    return event.late_start is True


def server_time_ms(event: Event) -> float | None:
    """The latency of a call that reached the tool. A cancelled call counts, or a tool that hangs would look fast."""
    return event.server_ms if event.event == "tool.finished" and event.outcome != "unavailable" else None


def result_size(event: Event) -> int | None:
    """What a successful call adds to the model's context. Events of version 0.1 have only the whole reply's size."""
    if event.outcome != "success":
        return None
    return event.response_bytes if event.result_bytes is None else event.result_bytes


def wait_time_ms(event: Event) -> float | None:
    """An unobserved wait is left out, since it may have ended long ago at another replica."""
    return event.wait_ms if event.wait_ms and event.reason != "unobserved" else None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def rejected_ratio(rejected: int, started: int) -> float | None:
    """A call's start can lie before the period in which it is rejected, and a share must not pass 1."""
    return ratio(min(rejected, started), started)


def invalid_input_ratio(invalid: int, rejected: int, started: int) -> float | None:
    """Of the calls whose input was looked at: those rejected for another reason are left out."""
    return rejected_ratio(invalid, started - (rejected - invalid))


def failed_ratio(failed: int, succeeded: int) -> float | None:
    """The share of the error budget's calls that failed."""
    return ratio(failed, failed + succeeded)
