"""Tells a hub from the other sources of `audit export` and `audit verify`."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from mcp_sidecar.query.logs import STDIN, LogFile
from mcp_sidecar.query.manifest import manifest_path
from mcp_sidecar.store.local import LocalStore
from mcp_sidecar.store.source import Source

if TYPE_CHECKING:
    from mcp_sidecar.hub.remote import RemoteHub


class _Signature(msgspec.Struct):
    signature: str


def hub_behind(source: Source, token: str | None) -> "RemoteHub | None":
    if isinstance(source, LocalStore):
        return None
    from mcp_sidecar.hub.remote import RemoteHub  # aiohttp is slow to import

    source.status()  # one that cannot be reached says so in the same words as for any command
    hub = RemoteHub(source.name, token)
    return hub if hub.exists() else None


def is_hub_export(log: LogFile) -> bool:
    """By what its manifest claims, unchecked."""
    try:
        return log.path != STDIN and bool(
            msgspec.json.decode(manifest_path(Path(log.path)).read_bytes(), type=_Signature)
        )
    except (OSError, ValueError):
        return False
