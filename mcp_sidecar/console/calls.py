"""The list of calls: those that are open, however long ago they started, and a page of those that have ended."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from mcp_sidecar.console.health import EVERY_METHOD
from mcp_sidecar.console.parameters import Refusal
from mcp_sidecar.console.problems import REASONS_OF_KIND
from mcp_sidecar.counting.rows import Kind, Row
from mcp_sidecar.model.clock import HOUR
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.query.open_calls import OpenCall, find_open_calls
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

_PAGE = 100
_OPEN_ABOVE_ENDED = 10
_OPEN_ALONE = 1000
_START_BEFORE_NOTE = HOUR  # how far back the call of a violation or a finding is looked for
_ENDED = tuple(sorted({verdict.outcome for verdict in VERDICTS.values()}))
_STATES = {
    "open": ("running", "task_working", "input_required"),
    "waiting": ("task_working", "input_required"),
    **{state: (state,) for state in ("running", "task_working", "input_required", "stranded")},
}
_KINDS_OF_METHOD: dict[tuple[str, ...], tuple[Kind, ...]] = {("any",): EVERY_METHOD, ("other",): ("request",)}


class Listing(Struct):
    state: Literal["open", "running", "task_working", "input_required", "waiting", "stranded"] | None = None
    before: Annotated[str, Meta(pattern=r"^[0-9]{1,15}-")] | None = None  # the `older` of the previous page
    violation: str | None = None  # a keyword, a space and a path
    finding: str | None = None  # its kind


class ListedCall(Struct):
    call: Row
    state: str  # ended, stranded, or an open call's state
    since: int  # in that state
    violations: list[str] = []  # each a keyword and a path


class CallList(Struct):
    open: list[ListedCall]  # the longest first
    open_count: int
    ended: list[ListedCall]  # by their start, the latest first
    ended_count: int
    stranded_count: int = 0
    older: str | None = None


def list_calls(trail: Trail, where: Filter, listing: Listing) -> CallList:
    """`outcome` may also be `failed`, `rejected` or `gave_up`, and `method` may be `any` or `other`."""
    if listing.violation or listing.finding:
        return _list_by_note(trail, where, listing)
    query = _query(where)
    unended = []
    if "call" in query.kinds and not _by_ending(where):
        unended = unended_calls(trail, query.where)
    open_calls = [each for each in unended if _state(each) in _STATES[listing.state or "open"]]
    if listing.state:
        return CallList(longest_open(open_calls, _OPEN_ALONE), len(open_calls), [], 0)

    page, older = _page(trail, query, listing)
    return CallList(
        open=[] if listing.before else longest_open(open_calls, _OPEN_ABOVE_ENDED),
        open_count=len(open_calls),
        ended=_ended(trail, page),
        ended_count=sum(total.count for total in trail.totals(query)),
        stranded_count=sum(each.stranded for each in unended),
        older=older,
    )


def _list_by_note(trail: Trail, where: Filter, listing: Listing) -> CallList:
    """The calls and requests that have a violation or a finding. Each of those is a row with the id of its call."""
    if listing.state or _by_ending(where) or (listing.violation and listing.finding):
        raise Refusal(400, "Filter by one of a violation, a finding, and the state or outcome of a call.")
    where = _query(where).where
    if listing.finding:
        query = Query(where, ("note",), match={"event": ("compat.finding",), "detail": (listing.finding,)})
    else:
        query = Query(where, ("violation",), match={"detail": (listing.violation or "",)})
    notes, older = _page(trail, query, listing)
    calls = {}
    if notes:
        period = Filter(since=notes[-1].time - _START_BEFORE_NOTE, until=where.until)
        ids = tuple({note.id for note in notes})
        found = trail.rows(Query(period, EVERY_METHOD, match={"id": ids}, limit=len(ids)))
        calls = {(row.server, row.id): row for row in found}
    # Without its call's row, a note still says who called what, and when.
    by_call = {(note.server, note.id): note for note in notes}
    page = [calls.get(key, note) for key, note in by_call.items()]
    return CallList([], 0, _ended(trail, page), sum(total.count for total in trail.totals(query)), older=older)


def _page(trail: Trail, query: Query, listing: Listing) -> tuple[list[Row], str | None]:
    """The rows, and where the next page starts if there is one."""
    time, _, call_id = (listing.before or "").partition("-")
    rows = trail.rows(replace(query, after=(int(time), call_id) if time else None, limit=_PAGE + 1))
    page = rows[:_PAGE]
    return page, f"{page[-1].time}-{page[-1].id}" if len(rows) > _PAGE else None


def _ended(trail: Trail, rows: Sequence[Row]) -> list[ListedCall]:
    violations = _violations(trail, rows)
    return [ListedCall(row, "ended", row.ended, violations.get(row.id, [])) for row in rows]


def _by_ending(where: Filter) -> bool:
    return bool(where.outcome or where.reason or where.error_ref)


def unended_calls(trail: Trail, where: Filter) -> list[OpenCall]:
    """Open calls of any age. Stranded ones stay until they expire, so only those that started in the period count."""
    found = find_open_calls(trail, replace(where, since=None))
    return [each for each in found.calls if not each.stranded or each.call.time >= (where.since or 0)]


def longest_open(calls: Sequence[OpenCall], limit: int) -> list[ListedCall]:
    ordered = sorted(calls, key=lambda each: (each.call.time, each.call.id))
    return [ListedCall(each.call, _state(each), each.since) for each in ordered[:limit]]


def _state(call: OpenCall) -> str:
    return "stranded" if call.stranded else call.state


def _query(where: Filter) -> Query:
    match = {"outcome": _ENDED}
    if len(where.outcome) == 1 and (reasons := REASONS_OF_KIND.get(where.outcome[0])):
        match["reason"] = tuple(reasons)
        where = replace(where, outcome=())
    kinds: tuple[Kind, ...] = ("call",)
    if where.method in _KINDS_OF_METHOD:
        kinds = _KINDS_OF_METHOD[where.method]
        where = replace(where, method=())
    elif set(where.method) - {"tools/call"}:
        kinds = EVERY_METHOD
    return Query(where, kinds, match=match)


def _violations(trail: Trail, calls: Sequence[Row]) -> dict[str, list[str]]:
    rejected = [call for call in calls if call.outcome == "invalid_input" and call.ended]
    found: dict[str, list[str]] = {}
    if rejected:
        period = Filter(since=min(call.ended for call in rejected), until=max(call.ended for call in rejected))
        for row in trail.rows(Query(period, ("violation",), match={"id": tuple(call.id for call in rejected)})):
            found.setdefault(row.id, []).append(row.detail)
    return found
