"""What a call may hold while it waits, so that many waiting calls take little memory."""

import msgspec

from mcp_sidecar.model.event import Event

# Arguments are held for so many calls, of so many bytes each.
MAX_HOLDERS = 1000
MAX_HELD_BYTES = 65536
_SMALL_SHAPE_BYTES = 512


def lightened(facts: Event) -> Event:
    """Without a large shape of arguments, which `tool.started` has told already."""
    is_large = len(msgspec.json.encode(facts.arguments)) > _SMALL_SHAPE_BYTES
    return msgspec.structs.replace(facts, arguments=None) if is_large else facts
