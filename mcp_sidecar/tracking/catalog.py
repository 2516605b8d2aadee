"""The tools and resources that the server has listed."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import Raw

from mcp_sidecar.model.event import Change
from mcp_sidecar.model.revisions import REVISIONS
from mcp_sidecar.protocol.definitions import definition_hash
from mcp_sidecar.protocol.messages import read_items, read_value, text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.schemas import Schema
from mcp_sidecar.protocol.views import Listing
from mcp_sidecar.tracking.exchange import Exchange
from mcp_sidecar.tracking.history import History, common_part
from mcp_sidecar.tracking.known_names import KnownNames
from mcp_sidecar.tracking.publisher import Publisher
from mcp_sidecar.tracking.resources import Resources

_MAX_TOOLS = 10_000
_MAX_DEFINITION_BYTES = 262144
_MAX_VIEWERS = 64
_MAX_WAITING_LISTINGS = 16
# Work is counted in bytes of definitions. A step takes some 10 ms.
_WORK_A_STEP = 50_000
_WORK_OF_A_NEW_TOOL = 1000
_WORK_OF_A_KNOWN_TOOL = 20

Defer = Callable[[Callable[[], None]], None]


@dataclass(slots=True)
class Edition:
    """A tool as it is listed to one revision."""

    hash: str  # with the revision
    wire_hash: int  # of its bytes, to pass over an unchanged listing quickly
    output: Schema | None
    is_reported: bool = False  # it has been compared with the one remembered


@dataclass(slots=True)
class Tool:
    hash: str  # of the part that is the same in every revision
    input_schema: dict[str, Any]
    input: Schema
    announced: str | None = None  # the hash in its last `catalog.listed`
    is_safe_to_repeat: bool = False
    has_output_schema: bool = False  # in any edition
    editions: dict[str, Edition] = field(default_factory=dict)
    # By caller, the edition they last saw; the latest caller last.
    viewers: dict[str, str] = field(default_factory=dict)
    # Callers who saw it once, and then got a whole list without it.
    missed_by: set[str] = field(default_factory=set)

    def is_new_to(self, edition: Edition, viewer: str) -> bool:
        """A server may show each caller another definition, and going from one to the other is no change."""
        if edition.is_reported:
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
    version = exchange.event.protocol_version
    return version if version and version in REVISIONS else "other"


class Catalog:
    def __init__(self, max_labels: int, publisher: Publisher, history: History, defer: Defer | None) -> None:
        self.tools: dict[str, Tool] = {}
        self._known = KnownNames(max_labels)
        self.known_names = self._known.names
        self._publisher = publisher
        self._history = history
        self._defer = defer
        self._resources = Resources()
        self._by_wire_hash: dict[int, str] = {}
        self._listings = deque[Iterator[None]]()  # those that are still being read, in order
        self._next_cursors: dict[str, None] = {}  # the refs of those that go on from a first page, oldest first
        self._has_complete_list = False
        self._last_listing: int | None = None  # a hash of the one that was read last, and of who got it

    def is_unlisted(self, name: str | None) -> bool:
        """Whether the server's whole list lacks this tool, and no answer has shown that it exists."""
        return self._has_complete_list and not self._listings and name not in self.known_names

    def learn_from_answer(self, name: str | None, reason: str) -> bool:
        """Whether the tool is known, now that a call to it has been answered with `reason`."""
        return name is not None and self._known.answered(name, reason, has_list=bool(self.tools))

    def list_changed(self) -> None:
        self._has_complete_list = False
        self._next_cursors.clear()

    def learn_resources(self, listing: Listing) -> None:
        self._resources.learn(listing)

    def listed_resource(self, uri: str) -> str | None:
        return self._resources.listed_as(uri)

    def learn_tools(self, listing: Listing, exchange: Exchange, at: float) -> None:
        """Reads a long list a little at a time, so that traffic is never held up for long."""
        if len(self._listings) >= _MAX_WAITING_LISTINGS:  # each holds its reply, and clients will list again
            self._has_complete_list = False
            return
        self._listings.append(self._read_listing(listing, exchange, at))
        if self._defer is None:
            self.finish_learning()
        elif len(self._listings) == 1:
            self._learn_some()

    def finish_learning(self) -> None:
        while self._listings:
            deque(self._listings.popleft(), maxlen=0)

    def _learn_some(self) -> None:
        try:
            if self._listings:
                next(self._listings[0])
        except StopIteration:
            self._listings.popleft()
        finally:
            if self._listings and self._defer:
                self._defer(self._learn_some)

    def _read_listing(self, listing: Listing, exchange: Exchange, at: float) -> Iterator[None]:
        """Yields whenever it has done a step's worth of work."""
        viewer = _viewer(exchange)
        cursor = exchange.request.params.cursor
        is_whole = listing.next_cursor is None and cursor is None
        fingerprint = hash((viewer, is_whole, bytes(listing.tools)))
        if fingerprint != self._last_listing:  # else reading it would change nothing
            self._last_listing = fingerprint
            yield from self._read_tools(listing.tools, is_whole, viewer, exchange, at)
        self._note_page(text(cursor), text(listing.next_cursor))

    def _read_tools(self, tools: Raw, is_whole: bool, viewer: str, exchange: Exchange, at: float) -> Iterator[None]:
        revision = revision_of(exchange)
        listed = set[str]()
        work = 0
        for raw in read_items(tools)[:_MAX_TOOLS]:
            if work > _WORK_A_STEP:
                work = 0
                yield
            wire_hash = hash((revision, bytes(raw)))
            name = self._by_wire_hash.get(wire_hash)
            work += _WORK_OF_A_KNOWN_TOOL if name else _WORK_OF_A_NEW_TOOL + len(raw)
            name = name or self._read(raw, wire_hash, revision, listed)
            if name and name not in listed:
                listed.add(name)
                tool = self.tools[name]
                edition = tool.editions[revision]
                if tool.is_new_to(edition, viewer):
                    edition.is_reported = True
                    self._publish(name, raw, exchange, at)
                tool.shown_to(edition, viewer)
        if is_whole:
            for tool in map(self.tools.__getitem__, self.tools.keys() - listed):
                if tool.viewers.pop(viewer, None) and len(tool.missed_by) < _MAX_VIEWERS:
                    tool.missed_by.add(viewer)

    def _note_page(self, cursor: str | None, next_cursor: str | None) -> None:
        """The list is complete once its pages have been followed from the first to the last."""
        if cursor is not None and ref_of(cursor) not in self._next_cursors:
            return
        if next_cursor is None:
            self._has_complete_list = len(self.tools) < _MAX_TOOLS
            return
        self._next_cursors[ref_of(next_cursor)] = None
        if len(self._next_cursors) > _MAX_VIEWERS:
            del self._next_cursors[next(iter(self._next_cursors))]

    def _read(self, raw: Raw, wire_hash: int, revision: str, listed: set[str]) -> str | None:
        """Takes in a definition, unless this listing has had one of that name."""
        definition = _object(read_value(raw) if len(raw) <= _MAX_DEFINITION_BYTES else None)
        name = text(definition.get("name"))
        if not name or name in listed or (name not in self.tools and len(self.tools) >= _MAX_TOOLS):
            return None
        input_schema = _object(definition.get("inputSchema"))
        output_schema = _object(definition.get("outputSchema"))
        hints = _object(definition.get("annotations"))
        common_hash = definition_hash(common_part(definition))
        tool = self.tools.get(name)
        if tool is None:
            tool = self.tools[name] = Tool(common_hash, input_schema, Schema(input_schema))
        elif tool.hash != common_hash:
            self._forget(name)
            tool = self.tools[name] = Tool(
                common_hash, input_schema, Schema(input_schema), tool.announced, viewers=tool.viewers
            )
        if output_schema:
            tool.has_output_schema = True
        if hints:
            tool.is_safe_to_repeat = True in (hints.get("readOnlyHint"), hints.get("idempotentHint"))
        if before := tool.editions.get(revision):
            del self._by_wire_hash[before.wire_hash]
        edition_hash = f"{revision} {definition_hash(definition)}"
        tool.editions[revision] = Edition(edition_hash, wire_hash, Schema(output_schema) if output_schema else None)
        self._by_wire_hash[wire_hash] = name
        self._known.listed(name)
        return name

    def _publish(self, name: str, raw: Raw, exchange: Exchange, at: float) -> None:
        tool = self.tools[name]
        fields = {"tool": name, "definition_hash": tool.hash, "definition_bytes": len(raw)}
        if tool.announced != tool.hash:
            tool.announced = tool.hash
            self._publisher.note(exchange.event, "catalog.listed", at, exchange.payload, **fields)
        changed = partial(self._publish_changes, exchange, at, fields)
        self._history.listed(read_value(raw), revision_of(exchange), exchange.payload.credentials, changed)

    def tool_not_found(self, name: str | None, exchange: Exchange, at: float) -> None:
        """The server does not know a tool. It was removed only if it also left the list of a caller who had it."""
        if name in self.tools and _viewer(exchange) in self.tools[name].missed_by:
            self._forget(name)
            self._last_listing = None
            self._history.removed(name, exchange.payload.credentials, partial(self._publish_changes, exchange, at, {}))

    def _forget(self, name: str) -> None:
        for edition in self.tools.pop(name).editions.values():
            del self._by_wire_hash[edition.wire_hash]

    def _publish_changes(
        self, exchange: Exchange, at: float, fields: dict[str, Any], changes: tuple[Change, ...]
    ) -> None:
        fields = fields | {"changes": changes, "breaking": any(change.breaking for change in changes)}
        self._publisher.note(exchange.event, "tool.changed", at, exchange.payload, **fields)


def _object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def _viewer(exchange: Exchange) -> str:
    identity = exchange.origin.identity
    return ref_of(f"{identity.caller_key} {identity.tenant} {identity.scopes} {revision_of(exchange)}")
