"""Simulated traffic: how often a difference is found that is not there, and how often one is missed."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from mcp_sidecar.model.event import Event
from mcp_sidecar.query.chance import chance_of_higher_share
from mcp_sidecar.query.comparison import compare_releases
from mcp_sidecar.query.factors import factors_of_tool
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.store.rows import update
from mcp_sidecar.store.source import Filter, Page
from tests.reports.test_rows import InMemory

RUNS = 100


class Simulated(InMemory):
    def page(self, *_):
        return Page([], 0, more=False)


def simulate(rng, calls, failure_rates, tools):
    """So many calls under each of the releases A and B. Everything else about a call is drawn at random."""
    events = []
    for release, failures in zip("AB", failure_rates, strict=True):
        for _ in range(calls):
            time = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=len(events))
            call = {
                "release": release,
                "call_id": str(len(events)),
                "tool": f"tool-{rng.randrange(tools)}",
                "client": f"client-{rng.randrange(4)}",
                "tenant": f"tenant-{rng.randrange(10)}",
                "subject": f"user-{rng.randrange(100)}",
                "arguments": {name: "string(1)" for name in "abcd" if rng.random() < 0.4},
            }
            draw = rng.random()
            name, outcome, reason = "tool.finished", "success", "ok"
            if draw < failures:
                outcome, reason = "tool_error", "crashed"
            elif draw > 0.92:
                name, outcome, reason = "tool.rejected", "invalid_input", "invalid_arguments"
            measures = {"server_ms": rng.lognormvariate(4, 1.2), "result_bytes": int(rng.lognormvariate(8, 1.5))}
            instance = f"pod-{rng.randrange(3)}"
            events.append(Event(1, "tool.started", time, "shop", instance, **call))
            events.append(Event(1, name, time, "shop", instance, outcome=outcome, reason=reason, **call, **measures))
    source = Simulated("simulated")
    update.add_events(source.db, events)
    return Trail([source])


def alarms(calls, failure_rates, tools):
    rng = random.Random(calls)
    worse, factors = 0, []
    for _ in range(RUNS):
        trail = simulate(rng, calls, failure_rates, tools)
        worse += compare_releases(trail, Filter(), "A", "B").verdict == "worse"
        found = factors_of_tool(trail, Filter(tool=("tool-0",))).values()
        factors.append({(factor.field, factor.value) for common in found for factor in common.factors})
    return worse, factors


@pytest.mark.parametrize(("calls", "failures", "tools"), [(60, 0.2, 1), (300, 0.1, 4)])
def test_without_a_real_difference_false_alarms_are_rare(calls, failures, tools):
    worse, factors = alarms(calls, (failures, failures), tools)
    assert worse < 0.05 * RUNS
    assert sum(map(bool, factors)) < 0.05 * RUNS


def test_a_rise_from_2_to_10_percent_over_500_calls_is_found():
    worse, factors = alarms(500, (0.02, 0.10), 1)
    assert worse > 0.9 * RUNS
    assert sum(("release", "B") in found for found in factors) > 0.9 * RUNS


def test_the_exact_test_gives_the_textbook_figures():
    # Fisher's lady tasting tea: all four cups right is 1 in 70, and three or more is 17 in 70.
    assert chance_of_higher_share(4, 4, 0, 4) == pytest.approx(1 / 70)
    assert chance_of_higher_share(3, 4, 1, 4) == pytest.approx(17 / 70)
