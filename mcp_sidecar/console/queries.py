"""The query API: each name under `/api/` reads its parameters and runs one report."""

import time
from collections.abc import Callable
from itertools import islice
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct, structs

from mcp_sidecar import __version__
from mcp_sidecar.console.overview import overview
from mcp_sidecar.model.clock import DAY, HOUR, now_ms
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import TERMINAL_EVENTS, Event
from mcp_sidecar.query.client_report import report_clients
from mcp_sidecar.query.open_calls import find_open_calls
from mcp_sidecar.query.remote import WirePage
from mcp_sidecar.query.story import find_story
from mcp_sidecar.query.tool_report import report_tools
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query, Source

Shape = TypeVar("Shape", bound=Struct)

_CALLS_LISTED = 100
_STORY_EVENTS = 1000
_SEARCH_SECONDS = 3


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class _Position(Struct):
    cursor: int | None = None
    backward: bool = False


class _Window(Struct):
    span: Annotated[int, Meta(gt=0, le=400 * DAY)] = HOUR
    until: Annotated[int, Meta(ge=0)] | None = None  # else now
    server: str | None = None
    tool: str | None = None


class _Lookup(Struct):
    id: str


class _Question(Struct):
    query: str


class _Parameters:
    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self._pairs = pairs
        self._known: set[str] = set()

    def read(self, shape: type[Shape], last: bool = True) -> Shape:
        given: dict[str, Any] = {}
        for field in structs.fields(shape):
            if values := [value for name, value in self._pairs if name == field.name]:
                given[field.name] = values if field.default == () else values[-1]
        self._known.update(shape.__struct_fields__)
        if last and (unknown := {name for name, _ in self._pairs} - self._known):
            raise _Refusal(400, f"There is no parameter {min(unknown)!r}; use {', '.join(sorted(self._known))}.")
        return msgspec.convert(given, shape, strict=False)


class Queries:
    def __init__(self, sources: list[Source], trace_url: str | None) -> None:
        self._sources = sources
        self._trace_url = trace_url
        self._routes: dict[str, Callable[[_Parameters], object]] = {
            "about": self._about,
            "overview": lambda given: overview(self._trail, _scope(given)),
            "calls": self._calls,
            "trace": self._trace,
            "tools": lambda given: report_tools(self._trail, _scope(given)),
            "clients": lambda given: report_clients(self._trail, _scope(given)),
            "events": self._events,
            "totals": lambda given: self._trail.totals(_query(given)),
            "rows": lambda given: self._trail.rows(_query(given)),
            "status": lambda _: self._trail.status(),
        }

    @property
    def _trail(self) -> Trail:
        return Trail(self._sources)

    def answer(self, name: str, parameters: list[tuple[str, str]]) -> tuple[int, bytes]:
        try:
            if name not in self._routes:
                raise _Refusal(404, f"There is no such query; use {', '.join(self._routes)}.")
            return 200, msgspec.json.encode(self._routes[name](_Parameters(parameters)))
        except _Refusal as refusal:
            status, message = refusal.status, refusal.message
        except (msgspec.DecodeError, OverflowError) as error:
            status, message = 400, f"Bad parameter: {error}."
        except UsageError as error:
            status, message = 503, str(error)
        return status, msgspec.json.encode({"error": message})

    def _about(self, _: _Parameters) -> object:
        status = self._trail.status()
        servers = sorted({row.server for row in self._trail.totals(Query(kinds=(), by=("server",)))})
        return {
            "version": __version__,
            "now": now_ms(),
            "first_time": status.first_time,
            "last_time": status.last_time,
            "servers": servers,
            "trace_url": self._trace_url,
        }

    def _trace(self, given: _Parameters) -> object:
        story = find_story(self._trail, given.read(_Lookup).id, _STORY_EVENTS)
        if story is None:
            raise _Refusal(404, "No event has that id.")
        return story

    def _calls(self, given: _Parameters) -> object:
        """The calls that are open, and the terminal events of the latest ones."""
        wanted = given.read(Filter)
        open_calls = find_open_calls(self._trail, wanted).calls[:_CALLS_LISTED]
        terminal = structs.replace(wanted, event=wanted.event or tuple(TERMINAL_EVENTS))
        records = self._trail.records(terminal, backward=True, deadline=time.monotonic() + _SEARCH_SECONDS)
        ended: list[Event] = []
        timed_out = False
        try:
            ended.extend(record.event for record in islice(records, _CALLS_LISTED + 1))
        except TimeoutError:
            timed_out = True
        over = {event.call_id for event in ended}
        return {
            "open": [call for call in open_calls if call.call.id not in over],
            "ended": ended[:_CALLS_LISTED],
            "more": len(ended) > _CALLS_LISTED,
            "timed_out": timed_out,
        }

    def _events(self, given: _Parameters) -> object:
        position, wanted = given.read(_Position, last=False), given.read(Filter)
        source, *others = self._trail.sources
        if others:
            raise _Refusal(400, "This console merges several sources: read events from those.")
        page = source.page(wanted, position.cursor, position.backward)
        return WirePage(
            [Raw(record.line) for record in page.records], page.cursor, page.more, page.newest, page.damaged
        )


def _query(given: _Parameters) -> Query:
    return msgspec.json.decode(given.read(_Question).query, type=Query)


def _scope(given: _Parameters) -> Filter:
    window, now = given.read(_Window), now_ms()
    until = min(window.until or now, now)
    server, tool = ((name,) if name else () for name in (window.server, window.tool))
    return Filter(server=server, tool=tool, since=until - window.span, until=until)
