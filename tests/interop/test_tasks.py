"""Tasks as real SDKs run them: the extension of 2026-07-28, and the core feature of 2025-11-25."""

import json
import re

import pytest

from tests.interop.bench import call, names, verdict

WITHOUT_INPUT = ["tool.started", "task.created", "task.finished", "tool.finished"]
WITH_INPUT = ["tool.started", "task.created", "task.input", "task.resumed", "task.finished", "tool.finished"]


def task(name="job", **arguments):
    return call(name, **arguments) | {"task": True}


def cell(server, route, client):
    return pytest.param((server, route, client), id=f"{server}-{route}-{client}", marks=pytest.mark.xdist_group(server))


@pytest.mark.parametrize(
    "cell",
    [
        cell("fastmcp", "http", "fastmcp"),
        cell("typescript2", "http", "typescript2"),
        cell("typescript2", "stdio", "typescript2"),
        cell("typescript2", "bridge", "fastmcp"),
        cell("python1_task", "http", "python1"),
        cell("python1_task", "stdio", "typescript1"),
        cell("python1_task", "bridge", "python1"),
    ],
)
def test_four_tasks_of_which_one_waits_through_five_polls_give_an_input_ratio_of_a_quarter(bench, cell):
    seen = bench.through_sidecar(*cell, [task(), task(ask=True), task(), task()], own_sidecar=True)

    results = seen.transcript["results"]
    assert [result["content"][0]["text"] for result in results] == ["done", "checkout", "done", "done"]
    assert [names(chain) for chain in seen.chains] == [WITHOUT_INPUT, WITH_INPUT, WITHOUT_INPUT, WITHOUT_INPUT]
    assert {verdict(chain) for chain in seen.chains} == {("tool.finished", "success", "ok")}
    assert len({chain[0]["trace_id"] for chain in seen.chains}) == 4

    asked = seen.chains[1]
    polls = [event for event in seen.events if event.get("method") == "tasks/get"]
    assert sum(poll.get("call_id") == asked[0]["call_id"] for poll in polls) >= 5
    assert asked[-1]["wait_ms"] > 0
    assert not [event for event in seen.events if event.get("correlated") is False]
    assert seen.findings_besides() == []
    if seen.sidecar:
        assert seen.sidecar.metric("mcp_task_input_ratio", tool="job") == 0.25

    # SDK 1 names the task in its results, and also puts that name into the ids of its own requests.
    for task_id in re.findall(r'"taskId": "([^"]+)"', json.dumps(results)):
        assert task_id not in json.dumps(seen.events)


@pytest.mark.parametrize(
    "cell",
    [
        cell("fastmcp", "http", "typescript2"),
        cell("typescript2", "http", "typescript2"),
        cell("python1_task", "http", "python1"),
    ],
)
def test_a_task_that_crashes_is_told_from_one_that_is_refused(bench, cell):
    crashed, refused = bench.through_sidecar(*cell, [task(crash=True), task(ask="perhaps")]).chains

    assert names(crashed) == WITHOUT_INPUT
    assert verdict(crashed)[:2] == ("tool.finished", "tool_error")
    assert names(refused) == ["tool.started", "tool.rejected"]
    assert verdict(refused) == ("tool.rejected", "invalid_input", "invalid_arguments")


@pytest.mark.xdist_group("everything")
def test_a_task_that_is_announced_before_it_is_created_and_reports_each_stage_is_one_chain(bench):
    research = task("simulate-research-query", topic="latency", ambiguous=True)

    seen = bench.through_sidecar("everything", "http", "typescript1", [research])

    assert seen.transcript["results"][0]["content"][0]["text"].startswith("# Research Report")
    assert [names(chain) for chain in seen.chains] == [WITH_INPUT]
    assert verdict(seen.chains[0]) == ("tool.finished", "success", "ok")
