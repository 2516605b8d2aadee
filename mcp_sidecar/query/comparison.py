"""Is one release worse than another? Only a difference that is both large and unlikely to be chance says so."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mcp_sidecar.counting import figures
from mcp_sidecar.counting.buckets import Bucket, percentile
from mcp_sidecar.counting.derive import DEFINITION_EVENTS
from mcp_sidecar.counting.figures import Figures, Latency, ResultSize, grouped_by
from mcp_sidecar.counting.rows import Kind, Total
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Change
from mcp_sidecar.query.chance import chance_of_higher_share, chance_of_higher_values
from mcp_sidecar.query.changes import ToolKey, change_events, tool_key
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Query

Share = tuple[int, int]  # so many, of so many

# Stands for every call and request of a server. A release that does not start has no tool in common with the last.
ALL_REQUESTS = "_all"
MIN_CALLS = 30

# How often two releases that do not differ may be said to, over all their tools and measures together.
_FALSE_ALARMS = 0.04


class _Large(NamedTuple):
    """A worsening is large if it is so by both."""

    factor: float
    difference: float


_LARGE_RATIO = _Large(1.5, 0.02)
# Clients probe for methods and revisions, so the share of all requests that is refused moves with who is calling.
_LARGE_RATIO_OF_ALL_REFUSED = _Large(2, 0.25)
_LARGE_TIME_MS = _Large(1.5, 25)
_LARGE_SIZE = _Large(2, 4096)


class Side(Figures):
    """A tool under one release."""

    latency: Latency | None = None
    result_size: ResultSize | None = None
    task_input_ratio: float | None = None


class Worsening(Struct):
    measure: str  # failed_ratio, rejected_ratio, gave_up_ratio, unknown_tool_ratio, p50_ms, p95_ms or p95_bytes
    before: float
    after: float
    chance: float  # of so large a difference, were the releases alike


class NewError(Struct):
    error_ref: str
    error_summary: str
    reason: str
    calls: int


class ToolComparison(Struct):
    server: str
    tool: str
    before: Side
    after: Side
    too_few: bool  # to rule out a worsening
    worse: list[Worsening] = []
    new_errors: list[NewError] = []
    definition_changed: bool = False
    changes: list[Change] = []


class Comparison(Struct):
    before: str
    after: str
    verdict: str  # worse, no_worse or too_few
    tools: list[ToolComparison]  # the worse ones first


class _Totals(NamedTuple):
    endings: Sequence[Total] = ()
    times: Sequence[Total] = ()
    sizes: Sequence[Total] = ()
    definitions: Sequence[Total] = ()
    steps: Sequence[Total] = ()


def compare_releases(trail: Trail, where: Filter, before: str, after: str) -> Comparison:
    if before == after:
        raise UsageError(f"both releases are {before!r}: name two different ones")
    old, new = (_totals_by_tool(trail, replace(where, release=(release,))) for release in (before, after))
    for release, totals in ((before, old), (after, new)):
        if not totals:
            raise UsageError(
                f"release {release!r} has had no traffic here: `mcp-sidecar releases` lists those that have"
            )
    servers = {server for server, _ in old} & {server for server, _ in new}
    if not servers:
        raise UsageError(f"{before!r} and {after!r} are releases of different servers")
    keys = sorted(key for key in old | new if key[0] in servers)
    changes = change_events(trail, Filter(server=where.server, tool=where.tool, release=(after,), until=where.until))
    compared = [_compare(key, old.get(key, _Totals()), new.get(key, _Totals())) for key in keys]
    tests = sum(tried for _, tried in compared)
    tools = [tool for tool, _ in compared if tool.before.calls or tool.after.calls or tool.definition_changed]
    for tool in tools:
        tool.worse = [each for each in tool.worse if each.chance * tests < _FALSE_ALARMS]
        tool.changes = [each for event in changes.get((tool.server, tool.tool), ()) for each in event.changes or ()]
        tool.definition_changed |= bool(tool.changes)
    tools.sort(key=lambda tool: (not tool.worse, tool.tool == ALL_REQUESTS, -tool.after.calls))
    verdict = "too_few" if all(tool.too_few for tool in tools if tool.tool != ALL_REQUESTS) else "no_worse"
    return Comparison(before, after, "worse" if any(tool.worse for tool in tools) else verdict, tools)


def _totals_by_tool(trail: Trail, where: Filter) -> dict[ToolKey, _Totals]:
    def ask(wanted: Filter, kinds: tuple[Kind, ...], *by: str) -> list[Total]:
        return trail.totals(Query(wanted, kinds, by=("server", "tool", *by)))

    endings = ask(where, ("call", "request"), "kind", "outcome", "reason", "error_ref", "error_summary")
    listed = Filter(event=DEFINITION_EVENTS, server=where.server, release=where.release, tool=where.tool)
    parts = [
        grouped_by(totals, tool_key)
        for totals in (
            [total for total in endings if total.kind == "call"],
            ask(where, ("call",), "time_bucket"),
            ask(where, ("call",), "size_bucket"),
            ask(listed, ("note",), "detail"),
            ask(where, ("step",), "event"),
        )
    ]
    tools = {key: _Totals(*(part.get(key, ()) for part in parts)) for part in parts for key in part}
    for server, totals in grouped_by(endings, attrgetter("server")).items():
        tools[server, ALL_REQUESTS] = _Totals([replace(total, started=total.count, error_ref="") for total in totals])
    return tools


def _compare(key: ToolKey, old: _Totals, new: _Totals) -> tuple[ToolComparison, int]:
    """With every large worsening, whatever its chance, and the number of tests that were made."""
    before, after = _side(old), _side(new)
    tool = ToolComparison(*key, before, after, too_few=min(before.calls, after.calls) < MIN_CALLS)
    known = {total.error_ref for total in old.endings} | {""}
    for ref, totals in grouped_by(new.endings, attrgetter("error_ref")).items():
        if ref not in known:
            commonest = max(totals, key=attrgetter("count", "reason", "error_summary"))
            calls = sum(total.count for total in totals)
            tool.new_errors.append(NewError(ref, commonest.error_summary, commonest.reason, calls))
    tool.new_errors.sort(key=lambda error: (-error.calls, error.error_ref))
    if old.definitions and new.definitions:
        hashes = [max(each.definitions, key=attrgetter("last")).detail for each in (old, new)]
        tool.definition_changed = hashes[0] != hashes[1]
    tests = _tests_of_server if key[1] == ALL_REQUESTS else _tests_of_tool
    results = list(tests(before, after, old, new)) if before.calls and after.calls else []
    tool.worse = [worsening for worsening in results if worsening]
    return tool, len(results)


def _side(totals: _Totals) -> Side:
    side = Side(figures.latency_of(totals.times), figures.result_size_of(totals.sizes))
    side.count(totals.endings)
    side.task_input_ratio = figures.input_figures_of(totals.steps, side.calls).task_input_ratio
    return side


def _failed(side: Figures) -> Share:
    return side.failed, side.failed + side.outcomes.get("success", 0)


def _rejected(side: Figures) -> Share:
    return side.rejected, max(side.calls, side.rejected)


def _gave_up(side: Figures) -> Share:
    return side.gave_up, max(side.calls, side.gave_up)


def _to_unknown_tools(totals: _Totals) -> Share:
    calls = figures.figures_of(total for total in totals.endings if total.kind == "call")
    return calls.reasons.get("unknown_tool", 0), calls.calls


def _tests_of_server(before: Side, after: Side, old: _Totals, new: _Totals) -> Iterator[Worsening | None]:
    """What no single tool shows: the release does not start, turns its callers away, or lacks a tool that they use."""
    failures = _higher_share("failed_ratio", _failed(before), _failed(after))
    is_real = failures and _is_large(_failed_ratio_expected(old, new), failures.after, _LARGE_RATIO)
    yield failures if is_real else None
    yield _higher_share("rejected_ratio", _rejected(before), _rejected(after), _LARGE_RATIO_OF_ALL_REFUSED)
    yield _higher_share("unknown_tool_ratio", _to_unknown_tools(old), _to_unknown_tools(new))


def _failed_ratio_expected(old: _Totals, new: _Totals) -> float:
    """Had each tool gone on failing as it did. More calls to a tool that always failed are not the release's fault."""

    def shares(totals: _Totals) -> dict[tuple[str, str], Share]:
        groups = grouped_by(totals.endings, attrgetter("kind", "tool"))
        return {key: _failed(figures.figures_of(group)) for key, group in groups.items()}

    ratios = {key: hits / size for key, (hits, size) in shares(old).items() if size}
    sizes = {key: size for key, (_, size) in shares(new).items()}
    return sum(size * ratios.get(key, 0) for key, size in sizes.items()) / sum(sizes.values())


def _tests_of_tool(before: Side, after: Side, old: _Totals, new: _Totals) -> Iterator[Worsening | None]:
    for measure, share_of in (("failed_ratio", _failed), ("rejected_ratio", _rejected), ("gave_up_ratio", _gave_up)):
        yield _higher_share(measure, share_of(before), share_of(after))
    times = figures.time_buckets(old.times), figures.time_buckets(new.times)
    yield _higher_values("p50_ms", *times, 0.5, 1000, _LARGE_TIME_MS) or _higher_values(
        "p95_ms", *times, 0.95, 1000, _LARGE_TIME_MS
    )
    yield _higher_values(
        "p95_bytes", figures.size_buckets(old.sizes), figures.size_buckets(new.sizes), 0.95, 1, _LARGE_SIZE
    )


def _higher_share(measure: str, before: Share, after: Share, large: _Large = _LARGE_RATIO) -> Worsening | None:
    if not before[1] or not after[1]:
        return None
    old, new = (round(hits / size, 4) for hits, size in (before, after))
    return Worsening(measure, old, new, chance_of_higher_share(*after, *before)) if _is_large(old, new, large) else None


def _higher_values(
    measure: str, before: list[Bucket], after: list[Bucket], share: float, unit: int, large: _Large
) -> Worsening | None:
    if not before or not after:
        return None
    old, new = (round(percentile(buckets, share) / unit, 2) for buckets in (before, after))
    return Worsening(measure, old, new, chance_of_higher_values(after, before)) if _is_large(old, new, large) else None


def _is_large(before: float, after: float, large: _Large) -> bool:
    return after >= before * large.factor and after - before >= large.difference
