"""Where the tracker leaves what should outlive the process, or be seen by other replicas."""

from collections.abc import Callable
from typing import Protocol

from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.continuations import ContinuationKeys
from mcp_sidecar.tracking.exchange import Origin


class StoredCalls(Protocol):
    """What a store may ask of the tracker, which alone changes calls. `waiting.WaitingCalls` explains each method."""

    keys: ContinuationKeys

    def find(self, request: Request, origin: Origin) -> Call | None: ...
    def take(self, request: Request, origin: Origin) -> Call | None: ...
    def get(self, key: str, call_id: str) -> Call | None: ...
    def owned(self) -> list[Call]: ...
    def is_open_here(self, call: Call) -> bool: ...
    def claim(self, call: Call) -> None: ...
    def save(self, call: Call) -> None: ...
    def restore(self, call: Call) -> None: ...
    def inherit(self, call: Call) -> None: ...
    def refresh(self, call: Call, newer: Call) -> None: ...
    def end_interrupted(self, call: Call, now: float, reason: str) -> None: ...
    def forget(self, call: Call) -> None: ...


class CallStore:
    """This one stores nothing. No method may wait: a store that does I/O queues it."""

    def attach(self, calls: StoredCalls) -> None:
        """The tracker calls this once, as it starts."""

    def is_complete_since(self, when: float) -> bool:
        """Whether we would know of any call that another replica has started or continued since then."""
        return False

    def save(self, call: Call) -> None:
        """The state of a call that waits, or once did, has changed."""

    def exclusively(self, call: Call, step: Callable[[], None]) -> None:
        """Runs `step`, now or soon, with the call up to date and no other replica changing it."""
        step()

    def swap_definition(self, name: str, record: bytes, replaced: Callable[[bytes | None], None]) -> None:
        """Remembers a tool's definition, and calls `replaced`, now or soon, with the one remembered before."""
        replaced(None)
