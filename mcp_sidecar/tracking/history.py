"""Compares a tool's definition with the one remembered, which may be another process's or another replica's."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from mcp_sidecar.model.event import Change
from mcp_sidecar.protocol.definitions import compare_definitions, definition_hash
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.tracking.call_store import CallStore

# Masks secrets in a text, given the credentials of the request that it came with.
Mask = Callable[[str, Sequence[str]], str]
OnChanges = Callable[[tuple[Change, ...]], None]

# SDKs add, drop or wrap the other fields to suit the client's revision, so those are compared within one revision.
_IN_EVERY_REVISION = ("name", "description", "inputSchema")


class _Record(msgspec.Struct):
    """Part of a definition as it is stored and shared: redacted, beside the hash of the original. Empty if removed."""

    hash: str
    definition: dict[str, Any]


def common_part(definition: dict[str, Any]) -> dict[str, Any]:
    return {name: definition[name] for name in _IN_EVERY_REVISION if name in definition}


class History:
    def __init__(self, store: CallStore, mask: Mask) -> None:
        self._store = store
        self._mask = mask
        self._stored_hashes: dict[str, str] = {}  # by key, the hash that this process last put there

    def listed(self, definition: dict[str, Any], revision: str, credentials: Sequence[str], changed: OnChanges) -> None:
        """Calls `changed`, now or soon, if there are changes."""
        name = self._mask(definition["name"], credentials)
        rest = {
            field: value for field, value in definition.items() if field not in (*_IN_EVERY_REVISION, "_meta", "icons")
        }

        def compare_the_rest(common: tuple[Change, ...]) -> None:
            def report(others: tuple[Change, ...]) -> None:
                if common or others:
                    changed(tuple(sorted(common + others, key=lambda change: not change.breaking)))

            self._swap(f"{name}\n{revision}", self._record(rest, credentials), report)

        self._swap(name, self._record(common_part(definition), credentials), compare_the_rest)

    def removed(self, name: str, credentials: Sequence[str], changed: OnChanges) -> None:
        self._swap(
            self._mask(name, credentials), _Record("", {}), lambda changes: changed(changes) if changes else None
        )

    def _swap(self, key: str, record: _Record, compared: OnChanges) -> None:
        def replaced(stored: bytes | None) -> None:
            compared(_differences(msgspec.json.decode(stored, type=_Record), record) if stored else ())

        # In a rolling update an old replica must not put its definition back over a new replica's.
        if self._stored_hashes.get(key) == record.hash:
            compared(())
        else:
            self._stored_hashes[key] = record.hash
            self._store.swap_definition(key, msgspec.json.encode(record), replaced)

    def _record(self, part: dict[str, Any], credentials: Sequence[str]) -> _Record:
        return _Record(definition_hash(part), self._scrubbed(part, credentials))

    def _scrubbed(self, value: Any, credentials: Sequence[str], *, names_arguments: bool = False) -> Any:
        """A definition without secrets. A default or an example may be a real value, so it is hashed or left out."""
        if type(value) is str:
            return self._mask(value, credentials)
        if type(value) is list:
            return [self._scrubbed(item, credentials) for item in value]
        if type(value) is not dict:
            return value
        return {
            self._mask(key, credentials): f"#{ref_of(item)[:6]}"
            if key == "default" and type(item) is str
            else self._scrubbed(item, credentials, names_arguments=key == "properties" and not names_arguments)
            for key, item in value.items()
            if names_arguments or key != "examples"
        }


def _differences(before: _Record, after: _Record) -> tuple[Change, ...]:
    if before.hash == after.hash:
        return ()
    if not (before.hash and after.hash):
        return (Change("", "tool_removed" if before.hash else "tool_restored", bool(before.hash)),)
    # With no difference left to see, it was in something that redaction has taken out.
    return compare_definitions(before.definition, after.definition) or (Change("", "rewritten", False),)
