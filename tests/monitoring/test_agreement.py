"""On a real Prometheus, the rules and dashboards give the figures that `mcp-sidecar tools` gives."""

import contextlib
import json
import math
import random

import pytest
import yaml

from tests.monitoring.programs import RULES
from tests.monitoring.stack import Stack
from tests.monitoring.test_live import TARGETS, interpolate
from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli
from tests.support.wire import Client, Upstream, http_request, post

pytestmark = pytest.mark.xdist_group("agreement")

REPLIES = {
    "success": m.text_result(),
    "bad-input": m.error(-32602, "Invalid params"),
    "forbidden": m.tool_failure("permission denied for table pay"),
    "throttled": m.tool_failure("Request failed with status code 429"),
    "declined": m.tool_failure("Order was not found"),
    "dependency": m.tool_failure("connect ECONNREFUSED 192.0.2.1:5432"),
    "hidden": m.text_result('{"success": false, "error": "upstream answered 503 Service Unavailable"}'),
    "unexplained": m.tool_failure("oh dear"),
    "question": m.input_required(),
}
KINDS = (*REPLIES, "hang", "reset")
RECORDED = {
    rule["record"]: rule["expr"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
    if "record" in rule
}


def answer(request, peer):
    if request.json["method"] == "tools/list":
        peer.reply(m.result(tools=[m.tool(name) for name in ("mixed", "asks", "hangs", "idle")]))
        return
    kind = KINDS[request.json["params"]["arguments"]["limit"]]
    if kind == "hang":
        peer.wait_until_closed()
    elif kind == "reset":
        peer.reset()
    else:
        peer.reply(REPLIES[kind])


def send(sidecar, upstream, tool, kind):
    message = m.call(tool, arguments={"query": "disk", "limit": KINDS.index(kind)})
    if kind != "hang":
        post(sidecar.port, message)
        return
    received = len(upstream.requests)
    with Client(sidecar.port) as client:
        client.send(http_request(message))
        eventually(lambda: len(upstream.requests) > received)


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """A function that runs PromQL, by tool, and the reports of `tools`."""
    calls = [("mixed", kind) for kind in KINDS + tuple(random.Random(1).choices(KINDS, k=50))]
    calls += [("asks", "question")] * 9 + [("asks", "bad-input")]
    calls += [("hangs", "hang"), ("hangs", "success")] * 3
    calls += [(f"invented_{number}", "unexplained") for number in range(20)]
    with Stack(tmp_path_factory.mktemp("agreement")) as stack, contextlib.closing(Upstream(answer)) as upstream:
        sidecar = stack.start_sidecar(upstream.url)
        post(sidecar.port, m.stateless("tools/list"))
        sidecar.wait_for("catalog.listed", 4)
        stack.start_prometheus()
        stack.wait(lambda: stack.query('mcp_tool_started_total{tool="mixed", namespace="shop"}'))
        for tool, kind in calls:
            send(sidecar, upstream, tool, kind)

        # increase() extrapolates past the last scrape, so it is exact only at the time of one.
        complete = f'sum(mcp_requests_total{{namespace="shop"}}) == {len(calls) + 1}'
        scraped = f'timestamp(mcp_sidecar_build_info{{namespace="shop"}}) and on () {complete}'
        at = stack.wait(lambda: stack.query(scraped))[0]["value"][1]

        def by_tool(expression):
            """The sidecar is scraped twice, and this takes the series that have a namespace."""
            series = stack.query(expression, time=at)
            values = {
                each["metric"].get("tool"): float(each["value"][1])
                for each in series
                if each["metric"].get("namespace")
            }
            return {tool: value for tool, value in values.items() if not math.isnan(value)}

        assert sidecar.stop() == 0
        reports = json.loads(run_cli("tools", "--json", "--data-dir", sidecar.data_dir).stdout)
        yield by_tool, {report["tool"]: report for report in reports}


def panel(name):
    return interpolate(TARGETS[f"mcp-{name} / A"]["expr"], namespace="shop")


def share(part, whole):
    return part / whole if whole else None


def finished(report):
    return report["calls"] - report["open"] - report["rejected"]


def dependency_failures(report):
    return sum(count for reason, count in report["reasons"].items() if reason.startswith("dependency_"))


FIGURES = {
    "calls": (RECORDED["tool:mcp_started:increase5m"], lambda report: report["calls"]),
    "rejected": (RECORDED["tool:mcp_tool_rejected_ratio:5m"], lambda report: report["rejected_ratio"]),
    "invalid": (RECORDED["tool:mcp_tool_invalid_input_ratio:5m"], lambda report: report["invalid_input_ratio"]),
    "rejected gauge": ("mcp_tool_rejected_ratio", lambda report: report["rejected_ratio"]),
    "invalid gauge": ("mcp_tool_invalid_input_ratio", lambda report: report["invalid_input_ratio"]),
    "rejected panel": (panel("overview / Rejected ratio"), lambda report: report["rejected_ratio"]),
    "invalid panel": (panel("tools / Invalid-input ratio"), lambda report: report["invalid_input_ratio"]),
    "failed": (panel("tools / Failed ratio"), lambda report: report["failed_ratio"]),
    "cause unknown": (panel("errors / Cause unknown"), lambda report: share(report["cause_unknown"], report["failed"])),
    "gave up": (panel("errors / Callers gave up"), lambda report: share(report["gave_up"], finished(report))),
    "dependency": (
        panel("errors / Failed by a dependency"),
        lambda report: share(dependency_failures(report), finished(report)),
    ),
    "input": (
        panel("tasks / Call input ratio"),
        lambda report: (report["inputs"] or {}).get("input_ratio") or None,
    ),
    "server time": (
        "sum by (namespace, tool) (mcp_tool_server_seconds_sum)",
        lambda report: report["server_ms"] / 1000 or None,
    ),
    "result size": ("mcp_tool_result_bytes_sum", lambda report: report["total_result_bytes"] or None),
}


@pytest.mark.parametrize("name", FIGURES)
def test_each_tool_has_one_figure(figures, name):
    by_tool, reports = figures
    expression, from_report = FIGURES[name]
    expected = {tool: value for tool, report in reports.items() if (value := from_report(report)) is not None}
    assert any(expected.values())
    assert by_tool(expression) == pytest.approx(expected, abs=1e-4)  # the reports round to four places


def test_the_error_budget_counts_the_calls_that_the_reports_call_failed(figures):
    by_tool, reports = figures
    failed = sum(report["failed"] for report in reports.values())
    succeeded = sum(report["outcomes"].get("success", 0) for report in reports.values())
    assert by_tool(RECORDED["server:mcp_failed:increase5m"]) == {None: pytest.approx(failed)}
    assert by_tool(RECORDED["server:mcp_budgeted:increase5m"]) == {None: pytest.approx(failed + succeeded)}


def test_the_figures_are_those_of_the_calls_that_were_sent(figures):
    _, reports = figures
    assert reports.keys() == {"mixed", "asks", "hangs", "idle", "_other"}
    assert reports["asks"]["rejected_ratio"] == 0.1
    assert (reports["hangs"]["gave_up"], reports["_other"]["rejected"]) == (3, 20)
    assert len(reports["mixed"]["outcomes"]) == 8
