"""Refuses a line in which another JSON reader could find a different event than we do.

Readers differ on whether the first or the last of two equal keys counts, and some take `Server` for `server`.
"""

import json
from typing import Any

from mcp_sidecar.model.event import Change, Event, Violation
from mcp_sidecar.store.chain import encode

_FIELDS = frozenset(Event.__struct_fields__)
_FIELDS_OF_ITEMS = {
    "violations": frozenset(Violation.__struct_fields__),
    "changes": frozenset(Change.__struct_fields__),
}


def check_unambiguous(line: bytes, event: Event) -> None:
    """`event` is what we have read from `line`. Raises ValueError."""
    if encode(event) == line:  # as a sidecar writes it
        return
    members = _decode(line.decode())
    _check_spelling(members, _FIELDS)
    for name, fields in _FIELDS_OF_ITEMS.items():
        for item in members.get(name) or ():
            _check_spelling(item, fields)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("one of its objects has a member twice")
    return members


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_int=str, parse_float=str).decode


def _check_spelling(members: dict[str, Any], fields: frozenset[str]) -> None:
    for key in members.keys() - fields:
        # By way of capitals, since that also turns the long s and the dotless i into the usual letters.
        if (field := key.upper().lower()) in fields:
            raise ValueError(f"it has `{field}` in other capitals")
