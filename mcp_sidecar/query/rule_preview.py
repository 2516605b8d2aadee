"""What verdict rules would make of the failures that are recorded."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.model.event import TERMINAL_EVENTS
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter
from mcp_sidecar.verdicts.rules import RULED_OUTCOMES, Rules


class VerdictChange(Struct, frozen=True):
    error_ref: str | None
    error_summary: str | None
    tool: str | None  # or the method, for what is no tool call
    outcome: str
    reason: str
    new_outcome: str
    new_reason: str
    certain: bool  # false where a pattern matched the summary, since the text was not captured
    calls: int = 0


def preview_rules(trail: Trail, where: Filter, rules: Rules) -> tuple[list[VerdictChange], int]:
    """The changes, the largest first, and the number of other failures whose text a pattern would have needed."""
    changes = Counter[VerdictChange]()
    summaries: dict[str | None, str | None] = {}
    undecided = 0
    for event, _ in trail.records(replace(where, outcome=where.outcome or RULED_OUTCOMES)):
        ends_a_request = event.event == "request.finished" and event.method != "tools/call"
        if not (event.event in TERMINAL_EVENTS or ends_a_request):
            continue
        preview = rules.preview(event)
        if preview is None:
            undecided += rules.needs_error_text(event)
            continue
        change = VerdictChange(
            event.error_ref,
            summaries.setdefault(event.error_ref, event.error_summary),
            event.tool or event.method,
            event.outcome or "",
            event.reason or "",
            VERDICTS[preview.reason].outcome,
            preview.reason,
            preview.is_certain,
        )
        changes[change] += 1
    return [replace(change, calls=calls) for change, calls in changes.most_common()], undecided
