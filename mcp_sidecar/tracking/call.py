"""What is remembered of one logical `tools/call`. All but `Call.payload` is redacted or hashed."""

from msgspec import Struct

from mcp_sidecar.model.entry import Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.tracking.states import IDLE, NEXT_STATES, RUNNING, WAITS_FOR_INPUT, State

NO_KEYS = frozenset[str]()


class Wait(Struct, frozen=True, gc=False):
    """How a call that has no open exchange is found again, and what happens if it is not."""

    key: str  # what its retry or its polls are known by
    last_heard: float
    deadline: float
    fallback_reason: str | None = None  # what it ends with at the deadline; without one it is abandoned
    fallback_status: int | None = None


class Task(Struct, gc=False):
    """The task that a call has become."""

    caller: str | None
    status: str  # as last reported in an event
    status_since: float
    asked: frozenset[str] = NO_KEYS  # the keys of all its requests for input so far
    answered_at: float | None = None  # when the client last answered one in this wait
    # The server has not said `working` since it last asked for input. Some never do.
    reports_input: bool = False
    updated: float = 0  # its latest `lastUpdatedAt`, by the server's clock
    clock_skew: float | None = None  # our clock minus the server's
    ttl: float | None = None


class Call(Struct, eq=False, weakref=True):
    id: str
    first_event: Event  # its later events are copies of this one
    started: float
    sampled: bool
    is_known_tool: bool | None = None  # None until its start has been counted
    request_bytes: int = 0
    payload: Payload | None = None
    state: State = RUNNING

    # A plain call leaves the rest as it is.
    since: float = 0  # when it entered its state
    input_seconds: float = 0
    idle_seconds: float = 0
    rounds: int = 0
    response_bytes: int = 0  # of its earlier exchanges
    unanswered: frozenset[str] = NO_KEYS  # hashed, since some servers put the task id in their keys
    open_questions: int = 0  # requests from the server that the client has yet to answer
    wait: Wait | None = None
    task: Task | None = None
    owner: str | None = None  # the instance that watches its deadline; set once its state is worth saving

    def enter(self, state: State, at: float) -> None:
        if state == self.state:
            return
        if state not in NEXT_STATES[self.state]:
            raise ValueError(f"a call cannot go from {self.state} to {state}")
        at = max(at, self.since)
        if self.state in WAITS_FOR_INPUT:
            self.input_seconds += at - self.since
        elif self.state in IDLE:
            self.idle_seconds += at - self.since
        self.state = state
        self.since = at
