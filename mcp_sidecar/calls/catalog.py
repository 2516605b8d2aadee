"""What the server has listed, which names it has vouched for, and how its tools have changed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw

from mcp_sidecar.calls.exchange import Exchange
from mcp_sidecar.calls.keeper import Keeper
from mcp_sidecar.calls.reporter import Reporter
from mcp_sidecar.events import Change
from mcp_sidecar.protocol.definitions import compare_definitions, definition_hash
from mcp_sidecar.protocol.messages import ABSENT, read_items, read_members, read_value, text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.results import Listing
from mcp_sidecar.protocol.schemas import Schema

# Masks secrets in a text, given the credentials of the request that it came with.
Mask = Callable[[str, Sequence[str]], str]

_MAX_ENTRIES = 10_000
_MAX_DEFINITION_BYTES = 262144
_MAX_VIEWERS = 64
_MAX_TEMPLATES = 256
_EXPRESSION = re.compile(r"\{[^{}]*\}")


class Record(msgspec.Struct):
    """A definition as it is stored and shared: redacted, beside the hash of the original."""

    hash: str
    definition: dict[str, Any]


@dataclass(slots=True)
class Tool:
    hash: str
    wire_hash: int  # of its bytes, to pass over an unchanged listing quickly
    definition: dict[str, Any]
    input_schema: dict[str, Any]
    input: Schema | None
    output: Schema | None
    # By caller, the hash they last saw. A server may show each caller another definition, and that is no change.
    viewers: dict[str, str] = field(default_factory=dict)
    # Callers who saw it once, and then got a whole list without it.
    missed_by: set[str] = field(default_factory=set)

    @property
    def is_safe_to_repeat(self) -> bool:
        hints = self.definition.get("annotations")
        return type(hints) is dict and True in (hints.get("readOnlyHint"), hints.get("idempotentHint"))


class Catalog:
    def __init__(self, max_labels: int, reporter: Reporter, keeper: Keeper, mask: Mask) -> None:
        self._max_labels, self._reporter, self._keeper, self._mask = max_labels, reporter, keeper, mask
        self.tools: dict[str, Tool] = {}
        self.vouched: set[str] = set()
        self._by_wire_hash: dict[int, str] = {}
        self._vouched_by_failure = 0
        self._resources: set[str] = set()
        self._templates: dict[str, list[str]] = {}

    def vouch(self, name: str | None, reason: str) -> bool:
        """Whether `name` may be a label, now that the server has answered for it with `reason`."""
        if name is None or name in self.vouched:
            return name is not None
        if len(self.vouched) >= self._max_labels:
            return False
        if reason in ("is_error", "internal_error"):
            # This may be "no such tool" in words that we do not know, so such names get a small share.
            if self._vouched_by_failure * 20 >= self._max_labels:
                return False
            self._vouched_by_failure += 1
        elif reason not in ("ok", "invalid_arguments", "invalid_output"):
            return False
        self.vouched.add(name)
        return True

    def learn_tools(self, listing: Listing, exchange: Exchange, at: float) -> None:
        caller = _viewer(exchange)
        listed = {self._learn_tool(raw, caller, exchange, at) for raw in read_items(listing.tools)[:_MAX_ENTRIES]}
        if listing.next_cursor is None and exchange.request.params.cursor is None:
            for name in self.tools.keys() - listed:
                if self.tools[name].viewers.pop(caller, None) and len(self.tools[name].missed_by) < _MAX_VIEWERS:
                    self.tools[name].missed_by.add(caller)

    def _learn_tool(self, raw: Raw, caller: str, exchange: Exchange, at: float) -> str | None:
        wire_hash = hash(bytes(raw))
        name = self._by_wire_hash.get(wire_hash)
        if name is None and (name := self._read_tool(raw, wire_hash, caller, exchange, at)) is None:
            return None
        tool = self.tools[name]
        if caller in tool.viewers or len(tool.viewers) < _MAX_VIEWERS:
            tool.viewers[caller] = tool.hash
        tool.missed_by.discard(caller)
        return name

    def _read_tool(self, raw: Raw, wire_hash: int, caller: str, exchange: Exchange, at: float) -> str | None:
        definition: Any = read_value(raw) if len(raw) <= _MAX_DEFINITION_BYTES else None
        name = text(definition.get("name")) if type(definition) is dict else None
        known = self.tools.get(name or "")
        if name is None or (known is None and len(self.tools) >= _MAX_ENTRIES):
            return None
        takes, gives = definition.get("inputSchema"), definition.get("outputSchema")
        tool = self.tools[name] = Tool(
            definition_hash(definition),
            wire_hash,
            definition,
            takes if type(takes) is dict else {},
            Schema(takes) if type(takes) is dict else None,
            Schema(gives) if type(gives) is dict else None,
            known.viewers if known else {},
        )
        if known:
            del self._by_wire_hash[known.wire_hash]
        self._by_wire_hash[wire_hash] = name
        if known is None or tool.hash not in (known.hash, tool.viewers.get(caller)):
            self._announce(name, tool, len(raw), exchange, at)
        return name

    def _announce(self, name: str, tool: Tool, size: int, exchange: Exchange, at: float) -> None:
        credentials, is_vouched = exchange.payload.credentials, self.vouch(name, "ok")
        record = Record(tool.hash, self._scrubbed(tool.definition, credentials))

        def note(event: str, **fields: Any) -> None:
            fields |= {"tool": name, "definition_hash": tool.hash, "definition_bytes": size}
            self._reporter.note(exchange.facts, event, at, exchange.payload, is_vouched, **fields)

        def replaced(stored: bytes) -> None:
            before = msgspec.json.decode(stored, type=Record)
            if before.hash != record.hash:
                changes = compare_definitions(before.definition, record.definition)
                if not before.definition:
                    changes = (Change("", "tool_restored", False),)
                note("tool.changed", changes=changes, breaking=any(change.breaking for change in changes))

        note("catalog.listed")
        self._keeper.swap_definition(self._mask(name, credentials), msgspec.json.encode(record), replaced)

    def disowned(self, name: str | None, exchange: Exchange, at: float) -> None:
        """The server does not know a tool. It was removed only if it also left the list of a caller who had it."""
        tool = self.tools.get(name or "")
        if name is None or tool is None or _viewer(exchange) not in tool.missed_by:
            return
        del self.tools[name], self._by_wire_hash[tool.wire_hash]

        def replaced(stored: bytes) -> None:
            if msgspec.json.decode(stored, type=Record).definition:
                fields = {"changes": (Change("", "tool_removed", True),), "breaking": True}
                self._reporter.note(
                    exchange.facts, "tool.changed", at, exchange.payload, name in self.vouched, **fields
                )

        gone = msgspec.json.encode(Record("", {}))
        self._keeper.swap_definition(self._mask(name, exchange.payload.credentials), gone, replaced)

    def _scrubbed(self, value: Any, credentials: Sequence[str], *, names_arguments: bool = False) -> Any:
        """A definition without secrets. Sample values may be real ones, so only their hashes are kept."""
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
            if names_arguments or key not in ("examples", "_meta", "icons")
        }

    def learn_resources(self, listing: Listing) -> None:
        for raw in read_items(listing.resources)[: _MAX_ENTRIES - len(self._resources)]:
            if uri := text(read_value(read_members(raw).get("uri", ABSENT))):
                self._resources.add(ref_of(uri))
        for raw in read_items(listing.resource_templates)[: _MAX_TEMPLATES - len(self._templates)]:
            if template := text(read_value(read_members(raw).get("uriTemplate", ABSENT))):
                self._templates[template] = _EXPRESSION.split(template)

    def listed_resource(self, uri: str) -> str | None:
        """The listed URI or template that `uri` matches, the most specific first."""
        if uri in self._templates or ref_of(uri) in self._resources:
            return uri
        matching = (template for template, literals in self._templates.items() if _has_in_order(uri, literals))
        return max(matching, key=lambda template: sum(map(len, self._templates[template])), default=None)


def _viewer(exchange: Exchange) -> str:
    identity = exchange.origin.identity
    return ref_of(f"{identity.caller_key} {identity.tenant} {identity.scopes}")


def _has_in_order(uri: str, literals: list[str]) -> bool:
    position = 0
    for literal in literals:
        position = uri.find(literal, position)
        if position < 0:
            return False
        position += len(literal)
    return len(literals) > 1 and uri.startswith(literals[0]) and uri.endswith(literals[-1])
