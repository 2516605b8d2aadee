"""The query API: each name under `/api/` reads its parameters and runs one report."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from mcp_sidecar import __version__
from mcp_sidecar.console.calls import Listing, list_calls
from mcp_sidecar.console.options import Options
from mcp_sidecar.console.overview import overview, servers
from mcp_sidecar.console.parameters import Parameters, Refusal
from mcp_sidecar.console.problems import error_budget
from mcp_sidecar.console.series import series_of
from mcp_sidecar.model.clock import now_ms
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.client_report import report_clients
from mcp_sidecar.query.comparison import compare_releases
from mcp_sidecar.query.error_report import add_example, report_errors
from mcp_sidecar.query.factors import factors_of_error, factors_of_tool
from mcp_sidecar.query.release_report import report_releases
from mcp_sidecar.query.remote import WirePage
from mcp_sidecar.query.run_report import report_runs
from mcp_sidecar.query.story import find_story
from mcp_sidecar.query.tool_report import report_tools
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.query.usage_report import UsageField, UsageSort, report_usage
from mcp_sidecar.store.source import Filter, Order, Query, Source, Time

_STORY_EVENTS = 1000
_RANKED = 100
_SUGGESTED_VALUES = 50
# A source that hangs takes seconds to give up on, so it is not asked again by each query of a page.
_DOWN_FOR_SECONDS = 10


class Answer(NamedTuple):
    status: int
    body: bytes
    sources_down: dict[str, str]  # the cause, by name


class _Tolerance(Struct):
    partial: bool = False  # answer without the sources that are down, as long as one is up


class _Position(Struct):
    cursor: int | None = None
    backward: bool = False


class _Lookup(Struct):
    id: str
    until: Time | None = None


class _Question(Struct):
    query: str


class _Field(Struct):
    field: Literal["server", "tool", "tenant", "subject", "client", "release"]


class _Releases(Struct):
    before: str
    after: str


class _RunOrder(Struct):
    sort: Order = "repeats"


class _UsageOrder(Struct):
    by: UsageField = "tenant"
    sort: UsageSort = "calls"


class Queries:
    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        self._sources = sources
        self._options = options
        self._down: dict[str, str] = {}
        self._retry_at = 0.0
        self._routes: dict[str, Callable[[Trail, Parameters], object]] = {
            "about": self._about,
            "servers": lambda trail, given: servers(trail, given.scope(), options.thresholds),
            "overview": lambda trail, given: overview(trail, given.scope(), options.thresholds),
            "series": lambda trail, given: series_of(trail, given.scope()),
            "calls": _calls,
            "values": _values,
            "trace": _trace,
            "tools": _tools,
            "errors": _errors,
            "releases": lambda trail, given: report_releases(trail, given.scope()),
            "compare": _compare,
            "runs": _runs,
            "usage": _usage,
            "clients": lambda trail, given: report_clients(trail, given.scope()),
            # What `--from URL` reads
            "events": _events,
            "totals": lambda trail, given: trail.totals(_query(given)),
            "rows": lambda trail, given: trail.rows(_query(given)),
            "status": lambda trail, _: trail.status(),
        }

    def answer(self, name: str, pairs: list[tuple[str, str]]) -> Answer:
        try:
            if name not in self._routes:
                raise Refusal(404, f"There is no such query; use {', '.join(self._routes)}.")
            return self._run(self._routes[name], Parameters(pairs))
        except Refusal as refusal:
            status, message = refusal.status, refusal.message
        except (msgspec.DecodeError, OverflowError, UnicodeError) as error:
            status, message = 400, f"Bad parameter: {error}."
        except UsageError as error:
            status, message = 503, str(error)
            self._down = {}
        return Answer(status, msgspec.json.encode({"error": message}), {})

    def _run(self, report: Callable[[Trail, Parameters], object], given: Parameters) -> Answer:
        is_partial = given.read(_Tolerance, last=False).partial
        trail = Trail(self._sources, tolerant=is_partial)
        if is_partial and time.monotonic() < self._retry_at:
            trail.unavailable.update(self._down)
        known = len(trail.unavailable)
        body = msgspec.json.encode(report(trail, given))
        if len(trail.unavailable) > known:
            self._down = trail.unavailable
            self._retry_at = time.monotonic() + _DOWN_FOR_SECONDS
        return Answer(200, body, trail.unavailable)

    def _about(self, trail: Trail, _: Parameters) -> object:
        of_servers = trail.totals(Query(kinds=(), by=("server",)))
        thresholds = self._options.thresholds
        return {
            "version": __version__,
            "now": now_ms(),
            "first_time": min((total.first for total in of_servers), default=None),
            "last_time": max((total.last for total in of_servers), default=None),
            "servers": sorted(total.server for total in of_servers),
            "trace_url": self._options.trace_url,
            "thresholds": msgspec.to_builtins(thresholds) | {"failed_ratio": error_budget(thresholds)},
        }


def _calls(trail: Trail, given: Parameters) -> object:
    listing = given.read(Listing, last=False)
    return list_calls(trail, given.scope(), listing)


def _values(trail: Trail, given: Parameters) -> object:
    field = given.read(_Field, last=False).field
    totals = trail.totals(Query(given.scope(), by=(field,), limit=_SUGGESTED_VALUES))
    return [{"value": value, "calls": total.count} for total in totals if (value := getattr(total, field))]


def _trace(trail: Trail, given: Parameters) -> object:
    lookup = given.read(_Lookup)
    story = find_story(trail, lookup.id, _STORY_EVENTS, lookup.until)
    if story is None:
        raise Refusal(404, "No event has that id.")
    return story


def _tools(trail: Trail, given: Parameters) -> object:
    where = given.scope()
    reports = report_tools(trail, where)
    for report in reports if len(where.tool) == 1 else ():
        report.common_factors = factors_of_tool(trail, replace(where, server=(report.server,)))
    return reports


def _errors(trail: Trail, given: Parameters) -> object:
    where = given.scope()
    groups = report_errors(trail, where)
    for group in groups if len(where.error_ref) == 1 else ():
        add_example(trail, where, group)
        group.common_factors = factors_of_error(trail, where, where.error_ref[0])
    return groups


def _compare(trail: Trail, given: Parameters) -> object:
    releases = given.read(_Releases, last=False)
    return compare_releases(trail, given.scope(), releases.before, releases.after)


def _runs(trail: Trail, given: Parameters) -> object:
    order = given.read(_RunOrder, last=False)
    return report_runs(trail, given.scope(), _RANKED, order.sort)


def _usage(trail: Trail, given: Parameters) -> object:
    order = given.read(_UsageOrder, last=False)
    return report_usage(trail, given.scope(), order.by, _RANKED, order.sort)


def _events(trail: Trail, given: Parameters) -> object:
    position = given.read(_Position, last=False)
    source, *others = trail.sources
    if others:
        raise Refusal(400, "This console merges several sources: read events from those.")
    page = source.page(given.read(Filter), position.cursor, position.backward)
    return WirePage([Raw(record.line) for record in page.records], page.cursor, page.more, page.newest, page.damaged)


def _query(given: Parameters) -> Query:
    return msgspec.json.decode(given.read(_Question).query, type=Query)
