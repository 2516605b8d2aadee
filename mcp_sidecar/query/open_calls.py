"""The calls that are open, and what each is doing."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting.derive import STATE_AFTER
from mcp_sidecar.counting.rows import Row
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import MAX_ANSWER_ROWS, Filter, Query

_MAX_OPEN_CALLS = 10_000


class OpenCall(Struct):
    call: Row
    state: str  # running, input_required or task_working
    since: int
    stranded: bool  # its sidecar has died, and no other has taken the call over


class OpenCalls(Struct):
    calls: list[OpenCall]  # the latest first
    counts: dict[str, int]  # by state, without the stranded ones
    more: bool  # there are more than were looked at


def find_open_calls(trail: Trail, where: Filter) -> OpenCalls:
    """As they stood at `until`. Leave `since` out to include those that started long ago."""
    calls = trail.rows(Query(where, match={"outcome": ("",)}, limit=_MAX_OPEN_CALLS))
    if not calls:
        return OpenCalls([], {}, more=False)
    period = Filter(server=where.server, since=calls[-1].time, until=where.until)
    steps = trail.rows(Query(period, ("step",), findable=True, limit=MAX_ANSWER_ROWS))
    # Steps of one millisecond have no order, but a task asks for input only after it was created.
    steps.sort(key=lambda step: (step.time, step.event != "task.created"))
    latest_step = {(step.server, step.id): step for step in steps}
    stranded = stranded_among(trail, {call.id: call.instance for call in calls}, where.until)
    found = []
    for call in calls:
        step = latest_step.get((call.server, call.id)) or replace(call, event="tool.started")
        call.task_ref = step.task_ref
        found.append(OpenCall(call, STATE_AFTER[step.event], step.time, call.id in stranded))
    counts = Counter(each.state for each in found if not each.stranded)
    return OpenCalls(found, dict(counts), more=len(calls) == _MAX_OPEN_CALLS)


def stranded_among(trail: Trail, instances: dict[str, str], until: int | None) -> set[str]:
    """Of some open calls, each with its instance, those whose sidecar has died and was not heard from after `until`."""
    stranded = instances.keys() & trail.status().stranded_calls
    if not stranded or until is None:
        return stranded
    later = Filter(instance=tuple({instances[call_id] for call_id in stranded}), since=until + 1)
    alive_then = {total.instance for total in trail.totals(Query(later, (), by=("instance",)))}
    return {call_id for call_id in stranded if instances[call_id] not in alive_then}
