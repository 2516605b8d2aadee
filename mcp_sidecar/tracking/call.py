"""The state of one logical `tools/call`, however many exchanges it takes."""

import msgspec
from msgspec import Struct, field

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.report import Payload

RUNNING = "running"
INPUT_REQUIRED = "input_required"
TASK_WORKING = "task_working"
BETWEEN_ROUNDS = "between_rounds"  # the client is to send the request again, and nobody was asked for anything
ENDED = "ended"


class Call(Struct, eq=False, omit_defaults=True, weakref=True):
    """Stored and shared as JSON, so new fields need defaults. All but `payload` is redacted or hashed."""

    id: str
    facts: Event  # its first event, which later ones are copied from
    started: float
    sampled: bool
    vouched: bool | None = None  # None until its start is counted
    state: str = RUNNING
    since: float = 0  # when it entered that state
    waited: float = 0  # seconds spent waiting for input
    idled: float = 0  # seconds that were neither that nor the server's
    rounds: int = 0
    request_bytes: int = 0
    response_bytes: int = 0
    payload: Payload | None = None

    # While no exchange is open
    key: str | None = None  # what its continuation will be known by
    caller: str | None = None
    deadline: float = 0
    parting: str | None = None  # the reason it ends with at the deadline, if not abandonment
    parting_status: int | None = None
    holder: str | None = None  # the instance that watches the deadline; set once it has waited

    # Input. Keys are hashed, since some servers put the task id in them.
    asked: frozenset[str] = field(default_factory=frozenset)
    unanswered: frozenset[str] = field(default_factory=frozenset)
    answered_at: float | None = None
    open_questions: int = 0  # requests from the server that the client has yet to answer

    # Its task
    task_status: str | None = None
    task_status_since: float = 0
    says_input: bool = False  # the server has not said `working` since it last asked; some never do
    task_updated: float = 0  # by the server's clock
    task_seen: float = 0
    ttl: float | None = None


_decode = msgspec.json.Decoder(Call).decode


def dump(call: Call) -> bytes:
    return msgspec.json.encode(msgspec.structs.replace(call, payload=None))


def load(state: bytes | None) -> Call | None:
    """None where there is no state, or a damaged one."""
    try:
        return _decode(state) if state else None
    except msgspec.DecodeError:
        return None


def catch_up(call: Call, newer: Call) -> None:
    """Take on the state that another replica has left."""
    for name in Call.__struct_fields__:
        if name != "payload":
            setattr(call, name, getattr(newer, name))
