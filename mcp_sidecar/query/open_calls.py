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
    stranded: bool  # no sidecar here will end it: its own has died, or it went on at another replica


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
    """Of some calls that were open at `until`, each with its instance, those that no sidecar here will end."""
    status = trail.status()
    of_dead = instances.keys() & status.stranded_calls
    forgotten = set() if status.watched_calls is None else instances.keys() - {*status.watched_calls, *of_dead}
    if forgotten:
        # Either they have ended since, or they ended at a replica that is not among the sources.
        unended = trail.rows(Query(Filter(until=until), match={"outcome": ("",)}, latest=True, limit=_MAX_OPEN_CALLS))
        forgotten &= {call.id for call in unended}
    if of_dead and until is not None:
        later = Filter(instance=tuple({instances[call_id] for call_id in of_dead}), since=until + 1)
        alive_then = {total.instance for total in trail.totals(Query(later, (), by=("instance",)))}
        of_dead = {call_id for call_id in of_dead if instances[call_id] not in alive_then}
    return of_dead | forgotten
