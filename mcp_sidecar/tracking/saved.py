"""A call as it is kept in the audit store and in Redis.

Replicas of different versions read each other's calls during a rollout, so names and meanings here never change, and
a new field needs a default. Times are by the wall clock.
"""

import msgspec
from msgspec import Struct, field

from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.results import TERMINAL_TASK_STATES
from mcp_sidecar.tracking import states as s
from mcp_sidecar.tracking.call import Call, Task, Wait


class _Saved(Struct, omit_defaults=True):
    id: str
    first_event: Event = field(name="facts")
    started: float
    sampled: bool
    is_known_tool: bool | None = field(default=None, name="vouched")
    state: str = "running"  # coarser than a call's own; the other fields tell the rest
    since: float = 0
    input_seconds: float = field(default=0, name="waited")
    idle_seconds: float = field(default=0, name="idled")
    rounds: int = 0
    request_bytes: int = 0
    response_bytes: int = 0
    unanswered: frozenset[str] = field(default_factory=frozenset)
    open_questions: int = 0
    owner: str | None = field(default=None, name="holder")

    key: str | None = None
    last_heard: float = field(default=0, name="task_seen")
    deadline: float = 0
    fallback_reason: str | None = field(default=None, name="parting")
    fallback_status: int | None = field(default=None, name="parting_status")

    caller: str | None = None
    task_status: str | None = None
    task_status_since: float = 0
    asked: frozenset[str] = field(default_factory=frozenset)
    answered_at: float | None = None
    reports_input: bool = field(default=False, name="says_input")
    task_updated: float = 0
    clock_skew: float | None = None
    ttl: float | None = None


_SAVED_STATES = {
    s.RUNNING: "running",
    s.ASKING: "input_required",
    s.AWAITING_INPUT: "input_required",
    s.AWAITING_RESEND: "between_rounds",
    s.TASK_WORKING: "task_working",
    s.TASK_INPUT: "input_required",
    s.TASK_ANSWERED: "input_required",
    s.TASK_CANCELLING: "task_working",
    s.TASK_FINISHED: "between_rounds",
    s.ENDED: "ended",
}
# The fields that a call has under the same names.
_COMMON = [name for name in _Saved.__struct_fields__ if name in Call.__struct_fields__ and name != "state"]
_TIMES = ("started", "since", "last_heard", "deadline", "task_status_since", "answered_at")
_decode = msgspec.json.Decoder(_Saved).decode


def dump(call: Call, clock_offset: float) -> bytes:
    """`clock_offset` is the wall clock minus the tracker's."""
    saved = _Saved(state=_SAVED_STATES[call.state], **{name: getattr(call, name) for name in _COMMON})
    if wait := call.wait:
        saved.key = wait.key
        saved.last_heard = wait.last_heard
        saved.deadline = wait.deadline
        saved.fallback_reason = wait.fallback_reason
        saved.fallback_status = wait.fallback_status
    if task := call.task:
        saved.caller = task.caller
        saved.task_status = task.status
        saved.task_status_since = task.status_since
        saved.asked = task.asked
        saved.answered_at = task.answered_at
        saved.reports_input = task.reports_input
        saved.task_updated = task.updated
        saved.clock_skew = task.clock_skew
        saved.ttl = task.ttl
    if clock_offset:
        _shift(saved, clock_offset)
    return msgspec.json.encode(saved)


def load(data: bytes | None, clock_offset: float) -> Call | None:
    """None where there is no state, or a damaged one."""
    try:
        saved = _decode(data or b"")
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if clock_offset:
        _shift(saved, -clock_offset)
    call = Call(state=_state_of(saved), **{name: getattr(saved, name) for name in _COMMON})
    if saved.key and call.state not in s.IN_FLIGHT:
        last_heard = max(saved.last_heard, saved.since)
        call.wait = Wait(saved.key, last_heard, saved.deadline, saved.fallback_reason, saved.fallback_status)
    if saved.task_status:
        call.task = Task(
            caller=saved.caller,
            status=saved.task_status,
            status_since=saved.task_status_since,
            asked=saved.asked,
            answered_at=saved.answered_at,
            reports_input=saved.reports_input,
            updated=saved.task_updated,
            clock_skew=saved.clock_skew,
            ttl=saved.ttl,
        )
    if call.state == s.TASK_INPUT and saved.answered_at and not (saved.unanswered or saved.open_questions):
        call.enter(s.TASK_ANSWERED, saved.answered_at)
    return call


def _state_of(saved: _Saved) -> s.State:
    if saved.state == "ended":
        return s.ENDED
    if saved.key is None:
        return s.ASKING if saved.state == "input_required" else s.RUNNING
    if saved.task_status is None:
        return s.AWAITING_INPUT if saved.state == "input_required" else s.AWAITING_RESEND
    if saved.task_status in TERMINAL_TASK_STATES:
        return s.TASK_FINISHED
    if saved.state == "input_required":
        return s.TASK_INPUT
    return s.TASK_CANCELLING if saved.fallback_reason == "client_cancelled" else s.TASK_WORKING


def _shift(saved: _Saved, seconds: float) -> None:
    for name in _TIMES:
        if time := getattr(saved, name):
            setattr(saved, name, time + seconds)
    if saved.clock_skew is not None:
        saved.clock_skew += seconds
