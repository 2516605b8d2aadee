"""The open connections of one listener, and what they share."""

from typing import Protocol

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.relay import NewRelay
from mcp_sidecar.settings import Settings


class Connection(Protocol):
    deadline: float
    is_closing: bool

    @property
    def is_busy(self) -> bool: ...

    def time_out(self) -> None: ...

    def shut_down(self) -> None: ...


class Connections:
    def __init__(self, settings: Settings, new_relay: NewRelay, budget: Budget, health: Health, scheme: bytes) -> None:
        self.settings = settings
        self.new_relay = new_relay
        self.budget = budget
        self.health = health
        self.scheme = scheme
        self.is_draining = False
        self.now = 0.0  # the listener's coarse clock
        self.open: set[Connection] = set()

    def add(self, connection: Connection) -> None:
        self.open.add(connection)
        self.health.connections = len(self.open)

    def remove(self, connection: Connection) -> None:
        self.open.discard(connection)
        self.health.connections = len(self.open)
