"""Where the tracker leaves what should outlive the process, or be seen by other replicas."""

from collections.abc import Callable

from mcp_sidecar.tracking.call import Call


class Keeper:
    """Keeps nothing. No method may wait: a keeper that does I/O queues it."""

    def saw_everything_since(self, when: float) -> bool:
        """Whether a call that went on at another replica since then would have been heard of."""
        return False

    def changed(self, call: Call) -> None:
        """The state of a call that waits, or once did, has changed."""

    def exclusively(self, call: Call, step: Callable[[], None]) -> None:
        """Run `step`, now or soon, with the call up to date and no other replica changing it."""
        step()

    def swap_definition(self, name: str, record: bytes, replaced: Callable[[bytes | None], None]) -> None:
        """Remember a tool's definition, and call `replaced`, now or soon, with the one remembered before."""
        replaced(None)
