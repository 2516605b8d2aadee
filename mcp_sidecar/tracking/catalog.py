"""The tools that the server has listed, and the names that it has vouched for."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import Raw

from mcp_sidecar.model.event import Change
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.protocol.definitions import definition_hash
from mcp_sidecar.protocol.messages import read_items, read_value, text
from mcp_sidecar.protocol.peers import FIRST_STATELESS_REVISION, HANDSHAKE_REVISIONS
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.results import Listing
from mcp_sidecar.protocol.schemas import Schema
from mcp_sidecar.tracking.exchange import Exchange
from mcp_sidecar.tracking.history import History, common_part
from mcp_sidecar.tracking.reporter import Reporter
from mcp_sidecar.tracking.resources import Resources

_MAX_TOOLS = 10_000
_MAX_DEFINITION_BYTES = 262144
_MAX_VIEWERS = 64
_FAILURES_OF_A_REAL_TOOL = 3
_REVISIONS = HANDSHAKE_REVISIONS | {FIRST_STATELESS_REVISION}


@dataclass(slots=True)
class Edition:
    """A tool as it is listed to one revision."""

    hash: str  # with the revision
    wire_hash: int  # of its bytes, to pass over an unchanged listing quickly
    output: Schema | None
    is_told: bool = False  # it has been compared with the one remembered


@dataclass(slots=True)
class Tool:
    hash: str  # of the part that is the same in every revision
    input_schema: dict[str, Any]
    input: Schema
    announced: str | None = None  # the hash in its last `catalog.listed`
    is_safe_to_repeat: bool = False
    editions: dict[str, Edition] = field(default_factory=dict)
    # By caller, the edition they last saw; the latest caller last.
    viewers: dict[str, str] = field(default_factory=dict)
    # Callers who saw it once, and then got a whole list without it.
    missed_by: set[str] = field(default_factory=set)

    def is_news(self, edition: Edition, viewer: str) -> bool:
        """A server may show each caller another definition, and going from one to the other is no change."""
        if edition.is_told:
            return False
        if seen := self.viewers.get(viewer):
            return seen != edition.hash
        return edition.hash not in self.viewers.values()

    def shown_to(self, edition: Edition, viewer: str) -> None:
        self.missed_by.discard(viewer)
        self.viewers.pop(viewer, None)
        self.viewers[viewer] = edition.hash
        if len(self.viewers) > _MAX_VIEWERS:
            del self.viewers[next(iter(self.viewers))]


def revision_of(exchange: Exchange) -> str:
    version = exchange.facts.protocol_version
    return version if version and version in _REVISIONS else "other"


class Catalog:
    def __init__(self, max_labels: int, reporter: Reporter, history: History) -> None:
        self._max_labels, self._reporter, self._history = max_labels, reporter, history
        self.tools: dict[str, Tool] = {}
        self.resources = Resources()
        self.vouched: set[str] = set()
        self._by_wire_hash: dict[int, str] = {}
        self._admitted = Counter[str]()  # unlisted names, by what showed that they exist
        self._failures = Counter[str]()  # by the ref of a name that is not known yet
        self._has_complete_list = False

    def is_unlisted(self, name: str | None) -> bool:
        return self._has_complete_list and name not in self.vouched

    def vouch(self, name: str | None, reason: str) -> bool:
        """Whether `name` may be a label, now that the server has answered for it with `reason`."""
        if name is None or name in self.vouched:
            return name is not None
        if reason in ("ok", "invalid_output"):
            return self._admit(name, "success", self._max_labels)
        if reason != "invalid_arguments" and VERDICTS[reason].outcome not in ("tool_error", "declined"):
            return False
        # A failure may mean "no such tool" in words that we do not know. Such names get two small shares of their own.
        share = self._max_labels / 20
        if not self.tools and self._admit(name, "failure", share):
            return True
        if len(self._failures) >= _MAX_TOOLS:
            self._failures.clear()
        self._failures[ref_of(name)] += 1
        return self._failures[ref_of(name)] >= _FAILURES_OF_A_REAL_TOOL and self._admit(name, "repeated failure", share)

    def _admit(self, name: str, evidence: str, limit: float) -> bool:
        if self._admitted[evidence] >= limit:
            return False
        self._admitted[evidence] += 1
        self.vouched.add(name)
        return True

    def learn(self, listing: Listing, exchange: Exchange, at: float) -> None:
        viewer, revision, listed = _viewer(exchange), revision_of(exchange), set[str]()
        for raw in read_items(listing.tools)[:_MAX_TOOLS]:
            wire_hash = hash((revision, bytes(raw)))
            name = self._by_wire_hash.get(wire_hash) or self._read(raw, wire_hash, revision, listed)
            if name and name not in listed:
                listed.add(name)
                tool = self.tools[name]
                edition = tool.editions[revision]
                if tool.is_news(edition, viewer):
                    edition.is_told = True
                    self._tell(name, raw, exchange, at)
                tool.shown_to(edition, viewer)
        if listing.next_cursor is None and exchange.request.params.cursor is None:
            self._has_complete_list = True
            for tool in map(self.tools.__getitem__, self.tools.keys() - listed):
                if tool.viewers.pop(viewer, None) and len(tool.missed_by) < _MAX_VIEWERS:
                    tool.missed_by.add(viewer)

    def _read(self, raw: Raw, wire_hash: int, revision: str, listed: set[str]) -> str | None:
        """Takes in a definition, unless this listing has had one of that name."""
        definition = _object(read_value(raw) if len(raw) <= _MAX_DEFINITION_BYTES else None)
        name = text(definition.get("name"))
        if not name or name in listed or (name not in self.tools and len(self.tools) >= _MAX_TOOLS):
            return None
        takes, gives, hints = (_object(definition.get(key)) for key in ("inputSchema", "outputSchema", "annotations"))
        common_hash, tool = definition_hash(common_part(definition)), self.tools.get(name)
        if tool is None:
            tool = self.tools[name] = Tool(common_hash, takes, Schema(takes))
        elif tool.hash != common_hash:
            self._forget(name)
            tool = self.tools[name] = Tool(common_hash, takes, Schema(takes), tool.announced, viewers=tool.viewers)
        if hints:
            tool.is_safe_to_repeat = True in (hints.get("readOnlyHint"), hints.get("idempotentHint"))
        if before := tool.editions.get(revision):
            del self._by_wire_hash[before.wire_hash]
        edition_hash = f"{revision} {definition_hash(definition)}"
        tool.editions[revision] = Edition(edition_hash, wire_hash, Schema(gives) if gives else None)
        self._by_wire_hash[wire_hash] = name
        self.vouched.add(name)  # past the cap too: the metrics sink lets a listed tool displace one that only answered
        return name

    def _tell(self, name: str, raw: Raw, exchange: Exchange, at: float) -> None:
        tool = self.tools[name]
        fields = {"tool": name, "definition_hash": tool.hash, "definition_bytes": len(raw)}
        if tool.announced != tool.hash:
            tool.announced = tool.hash
            self._reporter.note(exchange.facts, "catalog.listed", at, exchange.payload, True, **fields)
        changed = partial(self._report_changes, exchange, at, fields)
        self._history.listed(read_value(raw), revision_of(exchange), exchange.payload.credentials, changed)

    def disowned(self, name: str | None, exchange: Exchange, at: float) -> None:
        """The server does not know a tool. It was removed only if it also left the list of a caller who had it."""
        if name in self.tools and _viewer(exchange) in self.tools[name].missed_by:
            self._forget(name)
            self._history.removed(name, exchange.payload.credentials, partial(self._report_changes, exchange, at, {}))

    def _forget(self, name: str) -> None:
        for edition in self.tools.pop(name).editions.values():
            del self._by_wire_hash[edition.wire_hash]

    def _report_changes(
        self, exchange: Exchange, at: float, fields: dict[str, Any], changes: tuple[Change, ...]
    ) -> None:
        fields = fields | {"changes": changes, "breaking": any(change.breaking for change in changes)}
        self._reporter.note(exchange.facts, "tool.changed", at, exchange.payload, True, **fields)


def _object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def _viewer(exchange: Exchange) -> str:
    identity = exchange.origin.identity
    return ref_of(f"{identity.caller_key} {identity.tenant} {identity.scopes} {revision_of(exchange)}")
