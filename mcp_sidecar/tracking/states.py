"""The states of a call, and the ways between them.

A plain call is RUNNING, and then ENDED (calls.py). Input rounds add three states (rounds.py), and a task five
(tasks.py). Only those modules, and waiting.py, change a call.

The rules:
- A call that started ends exactly once. Whatever is heard of it later changes nothing.
- Its start is counted once, under the label that its end will have.
- A call whose start we never saw is reported the same way, marked uncorrelated, and is never abandoned.
- Each moment of a call is the server's time, a wait for input, or neither.
"""

from typing import Final, Literal

State = Literal[
    "running",
    "asking",
    "awaiting_input",
    "awaiting_resend",
    "task_working",
    "task_input",
    "task_answered",
    "task_cancelling",
    "task_finished",
    "ended",
]

RUNNING: Final = "running"  # the server has the request
ENDED: Final = "ended"

ASKING: Final = "asking"  # the server still has the request, and has sent the client a request for input
AWAITING_INPUT: Final = "awaiting_input"  # the client is to send the request again, with input
AWAITING_RESEND: Final = "awaiting_resend"  # the client is to send the request again, and was asked for nothing

TASK_WORKING: Final = "task_working"
TASK_INPUT: Final = "task_input"  # the task waits for input
TASK_ANSWERED: Final = "task_answered"  # the server has acknowledged all input, but no poll has shown it go on
TASK_CANCELLING: Final = "task_cancelling"  # the server has acknowledged a cancellation, which it may not honour
TASK_FINISHED: Final = "task_finished"  # its last status is known, and its result has yet to be fetched

NEXT_STATES: Final[dict[State, tuple[State, ...]]] = {
    RUNNING: (ENDED, ASKING, AWAITING_INPUT, AWAITING_RESEND, TASK_WORKING),
    ASKING: (ENDED, RUNNING, AWAITING_INPUT, AWAITING_RESEND, TASK_WORKING),
    AWAITING_INPUT: (ENDED, RUNNING),
    AWAITING_RESEND: (ENDED, RUNNING),
    TASK_WORKING: (ENDED, TASK_INPUT, TASK_CANCELLING, TASK_FINISHED),
    TASK_INPUT: (ENDED, TASK_WORKING, TASK_ANSWERED, TASK_CANCELLING, TASK_FINISHED),
    TASK_ANSWERED: (ENDED, TASK_WORKING, TASK_INPUT, TASK_CANCELLING, TASK_FINISHED),
    TASK_CANCELLING: (ENDED, TASK_INPUT, TASK_FINISHED),
    TASK_FINISHED: (ENDED,),
    ENDED: (),
}

IN_FLIGHT: Final = frozenset({RUNNING, ASKING})  # a `tools/call` exchange is open
TASK_STATES: Final = frozenset({TASK_WORKING, TASK_INPUT, TASK_ANSWERED, TASK_CANCELLING, TASK_FINISHED})
# Time in these states is `wait_ms`, and time in the idle ones is in `duration_ms` alone. The rest is `server_ms`.
WAITS_FOR_INPUT: Final = frozenset({ASKING, AWAITING_INPUT, TASK_INPUT})
IDLE: Final = frozenset({AWAITING_RESEND, TASK_FINISHED})
