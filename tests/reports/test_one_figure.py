"""One thing has one figure: in the metrics, the commands, the console's API and a rebuild from stdout."""

import json
import random
import urllib.request
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.audit.records import answer, command, stored
from tests.reports.server import Client, Obliging
from tests.support import messages as m
from tests.support.sidecar import eventually

BAD_INPUT = m.tool_failure("Input validation error: 'query' is a required property")
ENDINGS = (
    m.text_result(),
    m.text_result("x" * 3000),
    BAD_INPUT,
    m.tool_failure("connect ECONNREFUSED 10.1.2.3:5432"),
    m.tool_failure("Request failed with status code 429"),
    m.tool_failure("ENOENT: no such file or directory"),
    m.tool_failure("Oops"),
)


def act(rng, client, number):
    tool = rng.choice(("search", "search", "fetch", "unlisted", f"invented_{number}"))
    who = {"X_Tenant": rng.choice("ab"), "X_User": rng.choice("uvw"), "X_Run_Id": f"run-{rng.randrange(4)}"}
    arguments, goes_on = {"query": f"q{number}"}, rng.random() < 0.6
    kind = rng.choice(("plain", "plain", "plain", "input", "task", "list", "stray"))
    if kind == "list":
        client.list_tools()
    elif kind == "stray":
        client.send(m.stateless("tasks/get", taskId="nobody's"), m.task_status("nobody's", "completed"))
    elif tool.startswith("invented"):
        client.call(tool, m.tool_failure(f"Unknown tool: {tool}"), **who)
    elif kind == "plain":
        client.call(tool, rng.choice(ENDINGS), rng.choice((arguments, {})), **who)
    elif kind == "input":
        client.call(tool, m.input_required(state=f"s{number}"), arguments, **who)
        if goes_on:
            retry = m.call(tool, 2, arguments, requestState=f"s{number}", inputResponses=m.answers("name"))
            client.send(retry, rng.choice(ENDINGS), **who)
    else:
        task = f"task-{number}"
        client.call(tool, m.task_created(task), arguments, **who)
        for status in ("input_required", "working", "completed")[: 3 if goes_on else 1]:
            asks = ["name"] * (status == "input_required")
            client.send(m.stateless("tasks/get", taskId=task), m.task_status(task, status, asks=asks), **who)


def settle(sidecar, client):
    client.send(m.stateless("ping"), m.result(done=True))
    sidecar.wait_for("request.finished", method="ping")
    eventually(lambda: stored(sidecar.data_dir, "--method", "ping"))


def scraped(sidecar):
    samples = [each for family in text_string_to_metric_families(sidecar.metrics_text()) for each in family.samples]
    return lambda name, **labels: sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@pytest.mark.parametrize("seed", range(4))
def test_for_arbitrary_traffic_every_reader_gives_the_same_figures(proxied, tmp_path, seed):
    sidecar, client = proxied("--tenant-header", "X-Tenant", "--subject-header", "X-User", "--release", "v1")
    rng = random.Random(seed)
    for number in range(150):
        act(rng, client, number)
    settle(sidecar, client)
    metric = scraped(sidecar)
    (tmp_path / "pod.log").write_text("".join(sidecar.stdout))

    reports = {}
    for report in (["tools"], ["errors"], ["runs"], ["releases"], ["clients"], ["top", "--by", "tenant"]):
        sources = (sidecar.data_dir, tmp_path / "pod.log", sidecar.console_url)
        first, *others = (answer(*report, "--from", source) for source in sources)
        assert first
        assert others == [first, first]
        reports[report[0]] = first
    with urllib.request.urlopen(f"{sidecar.console_url}/api/tools") as response:
        assert json.load(response) == reports["tools"]

    for tool in reports["tools"]:
        name, inputs = tool["tool"], tool["inputs"] or Counter()
        assert tool["calls"] == metric("mcp_tool_started_total", tool=name)
        assert tool["rejected"] == metric("mcp_tool_rejected_total", tool=name)
        assert (tool["rejected_ratio"] or 0) == pytest.approx(metric("mcp_tool_rejected_ratio", tool=name), abs=1e-4)
        assert (tool["invalid_input_ratio"] or 0) == pytest.approx(
            metric("mcp_tool_invalid_input_ratio", tool=name), abs=1e-4
        )
        for reason, calls in tool["reasons"].items():
            ended = ("mcp_tool_finished_total", "mcp_tool_rejected_total")
            assert calls == sum(metric(each, tool=name, reason=reason) for each in ended)
        assert tool["open"] == metric("mcp_tool_open_calls", tool=name)
        assert tool["server_ms"] == pytest.approx(metric("mcp_tool_server_seconds_sum", tool=name) * 1000)
        assert tool["total_result_bytes"] == metric("mcp_tool_result_bytes_sum", tool=name)
        assert inputs["input_rounds"] == metric("mcp_tool_input_required_total", tool=name)
        assert inputs["tasks"] == metric("mcp_task_created_total", tool=name)
        assert inputs["task_inputs"] == metric("mcp_task_input_total", tool=name)

    started = len(sidecar.events("tool.started"))
    assert started == metric("mcp_tool_started_total") > 80
    for name in ("tools", "runs", "releases", "top"):
        assert sum(each["calls"] for each in reports[name]) == started
        assert sum(each["rejected"] for each in reports[name]) == len(sidecar.events("tool.rejected"))
        assert sum(each["failed"] for each in reports[name]) == len(
            sidecar.events("tool.finished", outcome="tool_error")
        )
    ended = sidecar.events("tool.finished") + sidecar.events("tool.rejected")
    refs = Counter(event["error_ref"] for event in ended if "error_ref" in event and "correlated" not in event)
    assert {group["error_ref"]: group["calls"] for group in reports["errors"]} == refs


def test_calls_that_wait_for_input_are_in_the_rejected_ratio(proxied):
    sidecar, client = proxied()
    client.list_tools()
    for number in range(9):
        client.call(reply=m.input_required(state=f"state-{number}"))
    client.call(reply=BAD_INPUT)
    settle(sidecar, client)
    (report,) = answer("tools", "search", "--from", sidecar.data_dir)
    assert report["rejected_ratio"] == sidecar.metric("mcp_tool_rejected_ratio", tool="search") == 0.1


def test_invented_names_do_not_hide_a_real_tool(proxied):
    sidecar, client = proxied("--max-tool-labels", 100)
    for number in range(150):
        client.call(f"invented_{number}", m.tool_failure("Oops"))
    client.call("real")
    settle(sidecar, client)
    calls = {report["tool"]: report["calls"] for report in answer("tools", "--from", sidecar.data_dir)}
    assert calls["real"] == 1
    assert calls["_other"] >= 140


def test_a_server_that_is_down_shows_as_errors(start_sidecar, unused_tcp_port):
    sidecar = start_sidecar("--upstream", unused_tcp_port)
    with Obliging() as elsewhere:
        for _ in range(10):
            Client(sidecar, elsewhere).call()
        settle(sidecar, Client(sidecar, elsewhere))
    header, row = command("tools", "--from", sidecar.data_dir).stdout.splitlines()[:2]
    assert row[: header.index("ERRORS") + len("ERRORS")].split()[-1] == "10"


def test_the_size_of_a_result_leaves_out_its_meta(proxied):
    sidecar, client = proxied()
    client.call(reply=m.text_result("done", _meta={"icon": "x" * 8000}))
    settle(sidecar, client)
    (report,) = answer("tools", "--from", sidecar.data_dir)
    assert 4 <= report["mean_result_bytes"] < 100
