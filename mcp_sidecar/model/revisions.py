"""The revisions of MCP that we know, newest first."""

from typing import Final

FIRST_STATELESS_REVISION: Final = "2026-07-28"
HANDSHAKE_REVISIONS: Final = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
REVISIONS: Final = (FIRST_STATELESS_REVISION, *HANDSHAKE_REVISIONS)
# What a server must assume of an HTTP request without MCP-Protocol-Version.
DEFAULT_HTTP_REVISION: Final = "2025-03-26"


def is_stateless(version: str | None) -> bool:
    """Revisions are dates, so they sort as text."""
    return version is not None and version >= FIRST_STATELESS_REVISION
