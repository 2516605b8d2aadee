"""Puts an event that a log collector has rewritten back into the bytes that were sealed."""

import json
from typing import Any

import msgspec

from mcp_sidecar.model.event import Event
from mcp_sidecar.store.chain import encode

FIELDS = frozenset(Event.__struct_fields__)
SEALED_START = b'{"schema":'

# Some log stores write 7 as 7.0 or "7".
_decode_loosely = msgspec.json.Decoder(Event, strict=False).decode


def read_event(text: bytes) -> Event | None:
    try:
        event = _decode_loosely(text)
    except (ValueError, RecursionError):
        return None
    return event if event.time.tzinfo else None


def sealed_line(event: Event, text: bytes) -> bytes:
    """A line that looks untouched is kept as it is, with any field that this version does not know."""
    has_our_escapes = b"\\u" not in text and b"\\/" not in text
    is_untouched = has_our_escapes and text.startswith(SEALED_START) and text.endswith(f'"{event.mac}"}}'.encode())
    has_our_numbers = f'"seq":{event.seq},'.encode() in text
    return text if is_untouched and has_our_numbers else encode(event)


def added_fields(text: bytes, sealed: bytes) -> set[str]:
    """The fields that `text` has besides those of `sealed`.

    Raises ValueError if any JSON reader could get another value for a sealed field from `text`. Readers differ in which
    of two members of one name they take, and Go's also takes `Subject` for `subject`.
    """
    shown = json.loads(text.decode(errors="replace"), object_pairs_hook=_without_duplicates)
    truth = msgspec.json.decode(sealed)
    added = set()
    for name, value in shown.items():
        if name in FIELDS:
            if not is_same(value, truth.get(name)):
                raise ValueError(f"shows another {name} than was sealed")
        elif name.casefold() in FIELDS:
            raise ValueError(f"has a second {name.casefold()}")
        else:
            added.add(name.encode(errors="replace").decode())
    return added


def is_same(shown: Any, sealed: Any) -> bool:
    """Equal as JSON values, where a number may have been written as a float or in quotes."""
    if type(sealed) in (int, float):
        return bool(shown == sealed) if type(shown) in (int, float) else shown == str(sealed)
    if type(shown) is not type(sealed):
        return False
    if isinstance(sealed, dict):
        return shown.keys() == sealed.keys() and all(is_same(shown[name], sealed[name]) for name in sealed)
    if isinstance(sealed, list):
        return len(shown) == len(sealed) and all(map(is_same, shown, sealed))
    return bool(shown == sealed)


def _without_duplicates(members: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(members)
    if len(unique) < len(members):
        raise ValueError("has a field twice")
    return unique
