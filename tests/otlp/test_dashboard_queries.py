"""The Loki and Tempo queries cannot be run here, so this checks that real records have what they select by."""

import contextlib
import json
import re
from pathlib import Path

from tests.support import messages as m
from tests.support.wire import Upstream, post

BOARD = json.loads((Path(__file__).parents[2] / "grafana/dashboards/events.json").read_text())
TARGETS = {panel["title"]: panel["targets"][0] for panel in BOARD["panels"]}


def answer(request, peer):
    params = request.json["params"]
    if request.json["method"] == "tasks/get":
        peer.reply(m.task_status("t-1", "failed", error={"code": -32603, "message": "Internal error"}))
    elif params["name"] == "slow":
        peer.reply(m.task_created("t-1"))
    elif params["name"] == "picky":
        peer.reply(m.tool_failure("Invalid branch type: everything"))
    else:
        peer.reply(m.tool_failure("connect ECONNREFUSED 192.0.2.1:5432"))


def test_the_traces_of_failed_calls_include_a_failed_task_and_no_rejection(start_sidecar, collector):
    headers = {"X-Request-Id": "request-1", "X-Run-Id": "run-1"}
    with contextlib.closing(Upstream(answer)) as upstream:
        sidecar = start_sidecar("--upstream", upstream.url, env=collector.env)
        for message in (m.call("picky"), m.call("broken"), m.call("slow"), m.stateless("tasks/get", taskId="t-1")):
            post(sidecar.port, message, headers)
        [task] = collector.wait_for_spans(name="task slow")
    spans = collector.spans()
    [created] = collector.spans(name="tools/call slow")
    [poll] = collector.spans(name="tasks/get")
    assert (task["kind"], task["status"], poll["status"]) == ("INTERNAL", "ERROR", "UNSET")
    assert (task["trace_id"], task["parent_id"]) == (created["trace_id"], created["span_id"])

    query = TARGETS["Traces of failed calls"]["query"].partition(" | select")[0]
    outcomes = re.search(r'span\.mcp_sidecar\.outcome=~"(.*?)"', query)[1].split("|")
    failed = [span for span in spans if span["attributes"].get("mcp_sidecar.outcome") in outcomes]
    assert [span["attributes"]["gen_ai.tool.name"] for span in failed] == ["broken", "slow"]
    for span in failed:
        assert set(re.findall(r"span\.([\w.]+)", query)) <= span["attributes"].keys()
        assert set(re.findall(r"resource\.([\w.]+)", query)) <= span["resource"].keys()

    marker = re.search(r"\|= `(.*?)`", TARGETS["Events"]["expr"])[1]
    assert all(marker in record["body"] for record in collector.wait_for_logs(4))


def test_a_failed_task_in_a_trace_that_is_not_sampled_gets_no_span(start_sidecar, collector):
    with contextlib.closing(Upstream(answer)) as upstream:
        sidecar = start_sidecar("--upstream", upstream.url, env=collector.env | {"OTEL_TRACES_SAMPLER": "always_off"})
        post(sidecar.port, m.call("slow"))
        post(sidecar.port, m.stateless("tasks/get", taskId="t-1"))
        sidecar.wait_for("tool.finished", outcome="tool_error")
        assert sidecar.stop() == 0
    assert collector.spans() == []
