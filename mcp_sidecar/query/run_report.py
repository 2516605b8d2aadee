"""Runs: what one agent did in one conversation, over every server."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import attrgetter

from mcp_sidecar.counting.figures import Figures, counts_by, grouped_by, summed
from mcp_sidecar.counting.rows import Total
from mcp_sidecar.counting.runs import BY_CALLER, BY_ID, BY_SESSION, PAUSE, caller_of, next_span
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.query.chosen import totals_of
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.source import Filter, Order, Query

# Of a caller's five-minute spans and of other runs together. They are looked at in the order that was asked for.
_MAX_CANDIDATES = 10_000
_DETAILS = ("server", "tool", "tenant", "subject", "client", "outcome", "reason")


class Run(Figures):
    run_id: str | None
    inferred: bool  # it has no id, so its calls were grouped by `grouped_by`
    grouped_by: str  # run_id, session or caller
    session_ref: str | None
    loop: bool
    repeats: int  # in a loop: the most calls in a row that only repeated earlier ones
    loop_tool: str | None
    first_seen: datetime
    last_seen: datetime
    servers: dict[str, int]
    tools: dict[str, int]
    tenants: dict[str, int]
    subjects: dict[str, int]
    clients: dict[str, int]
    partial: bool = False  # it has more calls than these: the period has too many runs to follow it further


def report_runs(trail: Trail, where: Filter, limit: int, order: Order = "repeats") -> list[Run]:
    """The first so many by that measure, and then the latest. By default, loops come first."""
    query = Query(where, by=("run",), order=order, limit=max(limit, _MAX_CANDIDATES))
    candidates = trail.totals(query)
    by_order = attrgetter(order, "last", "run")
    runs = sorted(_whole_runs(candidates), key=lambda spans: by_order(summed(spans)), reverse=True)[:limit]
    (totals_of_spans,) = totals_of(trail, where, "run", [span for spans in runs for span in spans], _DETAILS)
    details = grouped_by(totals_of_spans, attrgetter("run"))
    neighbours = _neighbours(trail, where, runs) if len(candidates) == query.limit else {}
    found = []
    for spans in runs:
        if totals := [each for span in spans for each in details.get(span.run, ())]:
            run = _run(totals)
            run.partial = _goes_on(spans, neighbours)
            found.append(run)
    return found


def _neighbours(trail: Trail, where: Filter, runs: list[list[Total]]) -> dict[str, Total]:
    """The spans just before and after each run of a caller, if they have calls."""
    wanted = []
    for spans in runs:
        first = spans[0]
        last = spans[-1]
        if first.run.startswith(BY_CALLER):
            wanted.append(Total(run=next_span(first.run, -1), first=first.first - PAUSE, last=first.first))
            wanted.append(Total(run=next_span(last.run, 1), first=last.last, last=last.last + PAUSE))
    (totals,) = totals_of(trail, where, "run", wanted, ())
    return {total.run: total for total in totals}


def _goes_on(spans: list[Total], neighbours: dict[str, Total]) -> bool:
    if not spans[0].run.startswith(BY_CALLER):
        return False
    before = neighbours.get(next_span(spans[0].run, -1))
    after = neighbours.get(next_span(spans[-1].run, 1))
    began_earlier = before is not None and spans[0].first - before.last <= PAUSE
    return began_earlier or (after is not None and after.first - spans[-1].last <= PAUSE)


def _whole_runs(totals: Sequence[Total]) -> Iterator[list[Total]]:
    """A caller's spans are one run for as long as no pause lies between them."""
    yield from ([total] for total in totals if total.run.startswith((BY_ID, BY_SESSION)))
    of_callers = (total for total in totals if total.run.startswith(BY_CALLER))
    for spans in grouped_by(of_callers, lambda total: caller_of(total.run)).values():
        run: list[Total] = []
        for span in sorted(spans, key=attrgetter("first")):
            if run and span.first - run[-1].last > PAUSE:
                yield run
                run = []
            run.append(span)
        yield run


def _run(totals: list[Total]) -> Run:
    kind, name = totals[0].run[0], totals[0].run[1:]
    looping = max(totals, key=attrgetter("repeats", "count", "tool"))

    def counts(field: str) -> dict[str, int]:
        return {name: calls for name, calls in counts_by(totals, attrgetter(field)).items() if name}

    run = Run(
        run_id=name if kind == BY_ID else None,
        inferred=kind != BY_ID,
        grouped_by={BY_ID: "run_id", BY_SESSION: "session", BY_CALLER: "caller"}[kind],
        session_ref=name if kind == BY_SESSION else None,
        loop=looping.repeats > 0,
        repeats=looping.repeats,
        loop_tool=looping.tool if looping.repeats else None,
        first_seen=moment_of(min(total.first for total in totals)),
        last_seen=moment_of(max(total.last for total in totals)),
        servers=counts("server"),
        tools=counts("tool"),
        tenants=counts("tenant"),
        subjects=counts("subject"),
        clients=counts("client"),
    )
    run.count(totals)
    return run
