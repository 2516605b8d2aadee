"""A real Prometheus scrapes the demo, feeds every panel and alerts a real Alertmanager."""

import json
import math
import re
import time

import pytest

from tests.monitoring.programs import ROOT, run
from tests.monitoring.stack import Stack, get

pytestmark = pytest.mark.xdist_group("live")

BOARDS = [json.loads(path.read_text()) for path in sorted(ROOT.glob("grafana/dashboards/*.json"))]
TARGETS = {
    f"{board['uid']} / {panel['title']} / {target['refId']}": target
    for board in BOARDS
    for panel in board["panels"]
    if panel["datasource"]["type"] == "prometheus"
    for target in panel["targets"]
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as running:
        running.start()
        yield running


def interpolate(expression, **chosen):
    """As Grafana does, with every variable at All unless it is chosen."""
    values = {each["name"]: each.get("allValue") for each in BOARDS[0]["templating"]["list"]}
    values |= {"__rate_interval": "1m", "__range": "1800s", "__interval": "1m"} | chosen
    return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], expression)


def has_data(stack, expression):
    return any(math.isfinite(float(each["value"][1])) for each in stack.query(expression))


@pytest.mark.parametrize("chosen", [{}, {"namespace": ""}, {"namespace": "shop", "server": "demo"}], ids=str)
def test_every_query_of_every_panel_returns_data(stack, chosen):
    empty = {name: interpolate(target["expr"], **chosen) for name, target in TARGETS.items()}

    def all_answered():
        for name in [name for name, expression in empty.items() if has_data(stack, expression)]:
            del empty[name]
        return not empty

    stack.wait(all_answered, lambda: "\n".join(f"{name}: {expression}" for name, expression in empty.items()))


def test_no_panel_ignores_the_server_variable(stack):
    for name, target in TARGETS.items():
        assert stack.query(interpolate(target["expr"], server="another")) == [], name


def test_the_variables_offer_the_demo(stack):
    offered = {}
    for variable in BOARDS[0]["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", interpolate(variable["query"])).groups()
            offered[label] = get(f"{stack.prometheus}/api/v1/label/{label}/values", **{"match[]": selector})["data"]
    assert (offered["namespace"], offered["server"]) == (["shop"], ["demo"])
    assert "_other" in offered["tool"]
    assert "restart_everything" not in offered["tool"]  # the demo's clients make that one up


def test_the_changed_tool_is_annotated_and_alerted(stack):
    notes = {note["name"]: interpolate(note["expr"], namespace="shop") for note in BOARDS[0]["annotations"]["list"]}
    (marked,) = stack.wait(lambda: stack.query(notes["Breaking change"]))
    assert marked["metric"]["tool"] == "search_incidents"
    assert float(marked["value"][1]) == pytest.approx(time.time() * 1000, abs=600_000)
    assert stack.query(notes["Compatible change"]) == stack.query(notes["New definition"]) == []
    stack.wait(lambda: stack.alerts("McpToolBreakingChange", tool="search_incidents", server="demo"))
    stack.wait(lambda: stack.alerts("McpCompatFinding", client="nightly-script"))


def test_the_bad_release_is_annotated_and_the_loop_is_alerted(stack):
    (note,) = [note for note in BOARDS[0]["annotations"]["list"] if note["name"] == "Release"]
    marks = interpolate(note["expr"], namespace="shop")
    stack.wait(lambda: "1.1.0" in {mark["metric"]["release"] for mark in stack.query(marks)})
    stack.wait(lambda: stack.alerts("McpAgentLooping", tool="incident_details", server="demo"))


def test_the_hub_takes_the_events_and_counts_the_sidecar_as_running(stack):
    stack.wait(lambda: stack.query("mcp_sidecar_hub_shipped_total > 0"))
    stack.wait(lambda: stack.query('mcp_sidecar_hub_instances{server="demo", state="running"} == 1'))
    assert stack.query('mcp_sidecar_hub_instances{server="demo", state="silent"} == 0')


def test_an_exemplar_leads_to_the_events_of_its_call(stack):
    expression = interpolate(TARGETS["mcp-overview / Latency / A"]["expr"])
    url, now = f"{stack.prometheus}/api/v1/query_exemplars", time.time()
    found = stack.wait(lambda: get(url, query=expression, start=now - 600, end=now + 600)["data"])
    (event,) = stack.sidecar.wait_for(span_id=found[0]["exemplars"][0]["labels"]["span_id"])[-1:]
    assert found[0]["exemplars"][0]["labels"]["trace_id"] in (event["trace_id"], event.get("exchange_trace_id"))
    assert event["method"] == "tools/call"


def test_promtool_passes_the_metrics(stack):
    stack.sidecar.wait_for("task.finished")
    run("promtool", "check", "metrics", input=stack.sidecar.metrics_text())


def test_a_surge_of_bad_arguments_reaches_alertmanager(stack):
    assert stack.alerts("McpInvalidInputHigh", tool="service_health") == []
    stack.send_traffic("surge", "--bad-share", "1", "--rate", "20")
    alerts = stack.wait(lambda: len(found := stack.alerts("McpInvalidInputHigh", tool="service_health")) == 2 and found)
    assert {alert["labels"].get("namespace") for alert in alerts} == {None, "shop"}
    assert re.fullmatch(r"service_health on demo rejects [\d.]+% of .*", alerts[0]["annotations"]["summary"])
    assert stack.alerts("McpServerDown") == stack.alerts("McpTelemetryDropped") == []
    groups = get(f"{stack.prometheus}/api/v1/rules")["data"]["groups"]
    assert [rule["lastError"] for group in groups for rule in group["rules"] if rule["health"] == "err"] == []
