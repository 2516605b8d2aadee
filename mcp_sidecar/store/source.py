"""What a store can be asked, wherever it is: events by a filter, and rows or their totals by a query."""

from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta, Struct

from mcp_sidecar.counting.rows import Kind, Row, Total
from mcp_sidecar.model.clock import FOREVER, milliseconds
from mcp_sidecar.model.event import Event
from mcp_sidecar.store.index import FACET_FIELDS, ID_FIELDS

MAX_ANSWER_ROWS = 100_000
# The fields of a filter that are compared with the event's, or the row's, of the same name.
MATCHED_FIELDS = (*FACET_FIELDS, "instance", "method", "client_version", "protocol_version")

Time = Annotated[int, Meta(ge=-FOREVER, le=FOREVER)]
Order = Literal["count", "server_us", "result_bytes", "repeats", "last"]

_ids_of = attrgetter(*ID_FIELDS)


class Record(NamedTuple):
    event: Event
    line: bytes  # as it was sealed


class Filter(Struct, frozen=True, omit_defaults=True):
    """One of the values of each field that is set must match. Times are ms since the epoch, inclusive.

    A call is in the period if it started in it, and is given as it stood at `until`.
    """

    id: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    server: tuple[str, ...] = ()
    instance: tuple[str, ...] = ()
    release: tuple[str, ...] = ()
    method: tuple[str, ...] = ()
    tool: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    tenant: tuple[str, ...] = ()
    client: tuple[str, ...] = ()
    client_version: tuple[str, ...] = ()
    protocol_version: tuple[str, ...] = ()
    outcome: tuple[str, ...] = ()
    reason: tuple[str, ...] = ()
    error_ref: tuple[str, ...] = ()
    since: Time | None = None
    until: Time | None = None

    def wanted(self) -> list[Collection[str]]:
        """For each indexed field that is set, its values."""
        return [values for name in ("id", *FACET_FIELDS) if (values := getattr(self, name))]

    def matcher(self) -> Callable[[Event], bool]:
        fields = [(name, frozenset(values)) for name in MATCHED_FIELDS if (values := getattr(self, name))]
        ids = frozenset(self.id)
        since = self.since
        until = self.until

        def matches(event: Event) -> bool:
            for name, values in fields:
                if getattr(event, name) not in values:
                    return False
            if ids and ids.isdisjoint(_ids_of(event)):
                return False
            if since is not None and milliseconds(event.time) < since:
                return False
            return until is None or milliseconds(event.time) <= until

        return matches


class Query(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Rows come newest first. Totals come largest first, by `order`."""

    where: Filter = Filter()
    kinds: tuple[Kind, ...] = ("call",)  # none for all
    latest: bool = False  # give calls as they stand now, not as they stood at `until`
    # Further conditions, on a dimension of text or on `id`: one of the values must match. An open call's outcome is "".
    match: dict[str, tuple[str, ...]] = {}
    findable: bool = False  # only steps, and calls of which more may be heard
    named_runs: bool = False  # only rows whose run has an id or a session
    sample: Annotated[int, Meta(ge=1, le=2**31)] = 1  # about one row in so many, always the same ones
    limit: Annotated[int, Meta(ge=0, le=MAX_ANSWER_ROWS)] = MAX_ANSWER_ROWS

    # For totals
    within: tuple[tuple[Time, Time], ...] = ()  # where the rows are known to lie, so that no others are read
    by: tuple[str, ...] = ()
    step: Annotated[int, Meta(ge=0, le=FOREVER)] = 0  # also by time. A multiple of a slot's width is much quicker
    order: Order = "count"

    # For rows: only those that come after the row with this `time` and `id`
    after: tuple[Time, str] | None = None


class Page(Struct):
    """A bounded part of an answer. It may be empty and still have more after it."""

    records: list[Record]
    cursor: int  # pass it to get the next page; going forward, also to get what is stored later
    more: bool
    newest: int = 0  # the cursor from which to follow
    damaged: int = 0  # batches and lines that could not be read


class Status(Struct):
    store_id: str
    first_time: int | None = None
    last_time: int | None = None
    stranded_calls: list[str] = []  # the ids of open calls whose sidecar has died, as far as that is known
    # The ids of all other calls that a sidecar still means to end, or None if that is not known.
    watched_calls: list[str] | None = None


class Source(Protocol):
    name: str

    def page(self, wanted: Filter, cursor: int | None = None, backward: bool = False) -> Page: ...

    def totals(self, query: Query) -> list[Total]: ...

    def rows(self, query: Query) -> list[Row]: ...

    def status(self) -> Status: ...
