"""What a store can be asked, whether it is on this disk or behind a sidecar's console."""

from collections.abc import Callable, Collection
from operator import attrgetter
from typing import NamedTuple, Protocol

from msgspec import Struct

from mcp_sidecar.model.event import Event
from mcp_sidecar.store.counts import Count, CountQuery
from mcp_sidecar.store.database import milliseconds
from mcp_sidecar.store.index import FACET_FIELDS, ID_FIELDS

ids_of = attrgetter(*ID_FIELDS)


class Record(NamedTuple):
    event: Event
    line: bytes  # as it was sealed


class Filter(Struct, frozen=True, omit_defaults=True):
    """An event must have one of the values of each field that is set. Times are ms since the epoch, inclusive."""

    id: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    server: tuple[str, ...] = ()
    tool: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    tenant: tuple[str, ...] = ()
    client: tuple[str, ...] = ()
    outcome: tuple[str, ...] = ()
    reason: tuple[str, ...] = ()
    since: int | None = None
    until: int | None = None

    def wanted(self) -> list[Collection[str]]:
        return [values for name in ("id", *FACET_FIELDS) if (values := getattr(self, name))]

    def matcher(self) -> Callable[[Event], bool]:
        facets = [(name, frozenset(values)) for name in FACET_FIELDS if (values := getattr(self, name))]
        ids, since, until = frozenset(self.id), self.since, self.until

        def matches(event: Event) -> bool:
            for name, values in facets:
                if getattr(event, name) not in values:
                    return False
            if ids and ids.isdisjoint(ids_of(event)):
                return False
            if since is not None and milliseconds(event.time) < since:
                return False
            return until is None or milliseconds(event.time) <= until

        return matches


class Page(Struct):
    """A bounded part of an answer. It may be empty and still have more after it."""

    records: list[Record]
    cursor: int  # pass it to get the next page; going forward, also to get what is stored later
    more: bool
    newest: int = 0  # the cursor from which to follow
    damaged: int = 0  # batches and lines that could not be read


class OpenCall(Struct):
    started: Event
    state: str
    since: int


class Status(Struct):
    store_id: str
    first_time: int | None = None
    last_time: int | None = None
    open_counts: dict[str, int] = {}  # by state
    open_calls: list[OpenCall] = []  # the oldest and the newest, if there are many


class Source(Protocol):
    name: str

    def page(self, wanted: Filter, cursor: int | None = None, backward: bool = False) -> Page: ...

    def counts(self, query: CountQuery) -> list[Count]: ...

    def status(self) -> Status: ...
