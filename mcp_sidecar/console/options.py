"""The few settings that the console needs. Its process gets these alone, and so never the audit key."""

from msgspec import Struct

from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.thresholds import Thresholds


class Options(Struct, frozen=True):
    token: str | None
    allowed_hosts: tuple[str, ...]
    trace_url: str | None
    header_timeout: float
    max_headers: int
    thresholds: Thresholds

    @classmethod
    def of(cls, settings: Settings) -> "Options":
        return cls(
            token=settings.console_token,
            allowed_hosts=settings.allowed_host,
            trace_url=settings.trace_url,
            header_timeout=settings.header_timeout,
            max_headers=settings.max_headers,
            thresholds=settings.thresholds,
        )


class Setup(Struct, frozen=True):
    """What the launcher tells the console's process, as the first line of its stdin."""

    sockets: list[int]  # listening, and inherited
    locations: list[str]
    options: Options
    idle_seconds: float
