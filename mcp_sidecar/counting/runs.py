"""Which run a call belongs to, and when a run is a loop."""

from mcp_sidecar.model.clock import MINUTE
from mcp_sidecar.model.event import Event

# A run is a loop once it has made this many calls in a row that it had made before, and got the same answers.
LOOP_REPEATS = 20
# Without an id or a session, a caller who is silent for longer than this begins another run.
PAUSE = 5 * MINUTE

# A row's `run` starts with one of these. A caller's calls are kept in spans no longer than a pause, whatever order
# they arrive in, and the report joins the spans.
BY_ID = "i"
BY_SESSION = "s"
BY_CALLER = "c"


def run_of(event: Event, time: int) -> str:
    if event.run_id:
        return BY_ID + event.run_id
    if event.session_ref:
        return BY_SESSION + event.session_ref
    return f"{BY_CALLER}{time // PAUSE}\n{event.tenant or ''}\n{event.subject or ''}\n{event.client or ''}"


def next_span(run: str, step: int) -> str:
    """Of a run that starts with BY_CALLER: the same caller's, so many spans later."""
    number, _, caller = run.removeprefix(BY_CALLER).partition("\n")
    return f"{BY_CALLER}{int(number) + step}\n{caller}"


def caller_of(run: str) -> str:
    """Of a run that starts with BY_CALLER."""
    return run.partition("\n")[2]
