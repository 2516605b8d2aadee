"""The open connections of one listener: what they share, and the cap on their number."""

import contextlib
import logging
import math
import sys
from typing import Generic, Protocol, TypeVar

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget, container_limit
from mcp_sidecar.net.relay import NewRelay
from mcp_sidecar.settings import Settings

log = logging.getLogger(__name__)

_OTHER_DESCRIPTORS = 192  # for the admin port, the store, the exporters and children
_BYTES_A_CONNECTION = 128 * 1024  # the most that one holds, TLS included, when the budget is spent
_FIRST_REQUEST_SECONDS = 1.0
_WARN_EVERY_SECONDS = 60


def allow_many_connections() -> None:
    """Each open stream takes two descriptors, and the usual soft limit is 1,024."""
    import resource  # not on Windows, where we must get as far as saying so

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 20)), hard))


def connection_cap(wanted: int) -> int:
    """As many as descriptors and memory allow. Each may need a second descriptor, for the upstream."""
    import resource  # not on Windows, where we must get as far as saying so

    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if descriptors != resource.RLIM_INFINITY:
        wanted = min(wanted, max(descriptors // 4, (descriptors - _OTHER_DESCRIPTORS) // 2) - descriptors // 16)
    return min(wanted, (container_limit() or sys.maxsize) // _BYTES_A_CONNECTION)


class CappedConnection(Protocol):
    has_been_served: bool
    quiet_since: float

    @property
    def awaits_client(self) -> bool:
        """No request of its has reached the backend, so closing it loses no reply."""

    def abort(self) -> None: ...


class Connection(CappedConnection, Protocol):
    deadline: float
    is_closing: bool

    @property
    def is_busy(self) -> bool: ...

    def time_out(self) -> None: ...

    def shut_down(self) -> None: ...


Kind = TypeVar("Kind", bound=CappedConnection)


class CappedConnections(Generic[Kind]):
    def __init__(self, wanted: int, health: Health) -> None:
        self.health = health
        self.now = 0.0  # the listener's coarse clock
        self.open: dict[Kind, None] = {}  # the oldest first
        self._cap = connection_cap(wanted)
        self._warned_at = -math.inf

    def add(self, connection: Kind) -> None:
        self.open[connection] = None
        if len(self.open) > self._cap:
            self._shed(self._idlest() or [connection])
        self.health.connections = len(self.open)

    def remove(self, connection: Kind) -> None:
        self.open.pop(connection, None)
        self.health.connections = len(self.open)

    def _idlest(self) -> list[Kind]:
        """Several, so that a flood does not cost a search for each. Those that never sent a request go first."""
        waiting = [connection for connection in self.open if connection.awaits_client]
        # The newest may not have had the time to send theirs.
        unserved = [connection for connection in waiting if not connection.has_been_served]
        newest = unserved[-(self._cap // 8 or 1) :]
        spared = {connection for connection in newest if self.now - connection.quiet_since < _FIRST_REQUEST_SECONDS}
        waiting = [connection for connection in waiting if connection not in spared]
        waiting.sort(key=lambda connection: (connection.has_been_served, connection.quiet_since))
        idlest = waiting[: self._cap // 64 or 1]
        return [connection for connection in idlest if not connection.has_been_served] or idlest

    def _shed(self, connections: list[Kind]) -> None:
        for connection in connections:
            self.health.refused["max_connections"] += 1
            self.remove(connection)
            connection.abort()
        if self.now - self._warned_at > _WARN_EVERY_SECONDS:
            self._warned_at = self.now
            log.warning("%d connections are open, so the idlest are closed; see --max-connections", self._cap)


class Connections(CappedConnections[Connection]):
    def __init__(self, settings: Settings, new_relay: NewRelay, budget: Budget, health: Health, scheme: bytes) -> None:
        super().__init__(settings.max_connections, health)
        self.settings = settings
        self.new_relay = new_relay
        self.budget = budget
        self.scheme = scheme
        self.is_draining = False
