"""promtool on the rules and on the canary analysis's queries."""

import json
import re

import pytest
import yaml

from tests.monitoring.alert_cases import CASES, ROLLED_OUT, calls, failing, refused, rounds, steady, tasks
from tests.monitoring.programs import ROOT, RULES, promtool_test, run, series

ANALYSIS = yaml.safe_load((ROOT / "deploy/argo/analysis-template.yaml").read_text())["spec"]


def test_promtool_passes_the_rules():
    run("promtool", "check", "rules", "--lint=all", "--lint-fatal", RULES)


def test_every_alert_has_a_firing_and_a_silent_case():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    assert {case.alert for case in CASES if case.summary} == alerts
    assert {case.alert for case in CASES if not case.summary} == alerts


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.alert}-{case.name}")
def test_alert(case, tmp_path):
    """The same server name in two namespaces, and in none, gives three alerts of their own."""
    places = [{"server": "shop"}, {"server": "shop", "namespace": "eu"}, {"server": "shop", "namespace": "us"}]
    annotations = {"summary": case.summary, "runbook_url": f"docs/runbooks.md#{case.alert.lower()}"}
    expected = [{"exp_labels": place | case.labels, "exp_annotations": annotations} for place in places]
    check = {"alertname": case.alert, "eval_time": f"{case.minute}m", "exp_alerts": expected if case.summary else []}
    inputs = [each for place in places for each in series(case.series, **place)]
    promtool_test(tmp_path, {"input_series": inputs, "alert_rule_test": [check]})


def value_is(expression, value):
    """Rounded, because promtool compares floats exactly."""
    samples = [] if value is None else [{"labels": "{}", "value": round(value * 1000)}]
    return {"expr": f"sum(round(1000 * ({expression})))", "eval_time": "15m", "exp_samples": samples}


def test_recorded_ratios_weigh_replicas_by_their_traffic(tmp_path):
    busy = calls(steady(90), steady(10), steady(20)) + tasks(steady(3), steady(0))
    quiet = calls(steady(10), steady(10)) + tasks(steady(1), steady(1))
    inputs = series(busy, server="shop", instance="a") + series(quiet, server="shop", instance="b")
    inputs += series(f'mcp_tool_input_required_total{{tool="search"}} {steady(5)}', server="shop", instance="a")
    inputs += series(calls(steady(0)) + tasks(steady(0), steady(0)), server="idle")
    checks = [
        value_is('tool:mcp_tool_rejected_ratio:5m{server="shop"}', 0.4),
        value_is('tool:mcp_tool_invalid_input_ratio:5m{server="shop"}', 0.25),
        value_is('tool:mcp_task_input_ratio:1h{server="shop"}', 0.25),
        value_is('tool:mcp_tool_input_ratio:1h{server="shop"}', 0.05),
        value_is('count({__name__=~"tool:.*_ratio:.*", server="idle"})', None),
    ]
    promtool_test(tmp_path, {"input_series": inputs, "promql_expr_test": checks})


def test_a_definition_that_came_with_a_new_pod_is_annotated_once(tmp_path):
    notes = json.loads((ROOT / "grafana/dashboards/overview.json").read_text())["annotations"]["list"]
    (query,) = [re.sub(r"\$\w+", ".*", note["expr"]) for note in notes if note["name"] == "New definition"]
    marked = {62: [{"labels": '{server="shop",tool="search"}', "value": 62 * 60_000}]}
    checks = [{"expr": query, "eval_time": f"{at}m", "exp_samples": marked.get(at, [])} for at in (0, 61, 62, 63)]
    promtool_test(tmp_path, {"input_series": series(ROLLED_OUT, server="shop"), "promql_expr_test": checks})


def test_a_rollout_and_its_rollback_are_each_annotated_once(tmp_path):
    notes = json.loads((ROOT / "grafana/dashboards/overview.json").read_text())["annotations"]["list"]
    (query,) = [note["expr"] for note in notes if note["name"] == "Release"]
    query = re.sub(r"\$\w+", ".*", query.replace("$__interval", "1m"))
    pods = """
    mcp_server_release_info{release="v1",instance="a"} 1x11 stale
    mcp_server_release_info{release="v2",instance="b"} _x10 1x20 stale
    mcp_server_release_info{release="v2",instance="c"} _x12 1x18 stale
    mcp_server_release_info{release="v1",instance="d"} _x30 1x10
    """
    marked = {10: "v2", 30: "v1"}
    checks = [{"expr": query, "eval_time": f"{at}m", "exp_samples": []} for at in range(1, 40) if at not in marked]
    for at, release in marked.items():
        sample = {"labels": f'{{server="shop",release="{release}"}}', "value": at * 60_000}
        checks.append({"expr": query, "eval_time": f"{at}m", "exp_samples": [sample]})
    promtool_test(tmp_path, {"input_series": series(pods, server="shop"), "promql_expr_test": checks})


NO_TASKS = tasks(steady(0), steady(0))


@pytest.mark.parametrize(
    ("metric", "canary", "stable", "value"),
    [
        ("invalid-input-ratio", calls(steady(10), steady(5)), calls(steady(900)), 0.5),
        ("invalid-input-ratio", calls(steady(10)), calls(steady(900), steady(900)), 0),
        ("invalid-input-ratio", calls(steady(1), steady(1)), calls(steady(900)), None),
        ("invalid-input-ratio", "", calls(steady(900)), None),
        ("task-input-ratio", tasks(steady(4), steady(3)), tasks(steady(90), steady(0)), 0.75),
        ("task-input-ratio", calls(steady(10)) + NO_TASKS, tasks(steady(90), steady(0)), None),
        ("task-input-ratio", calls(steady(10)) + NO_TASKS, NO_TASKS, 0),
        ("task-input-ratio", "", NO_TASKS, None),
        ("tool-input-ratio", rounds(steady(10), steady(8)), rounds(steady(900), steady(0)), 0.8),
        ("tool-input-ratio", "", rounds(steady(900), steady(0)), None),
        ("failed-ratio-rise", failing(steady(3), steady(7)), failing(steady(10), steady(90)), 0.2),
        ("failed-ratio-rise", failing(steady(5), steady(5)), failing(steady(50), steady(50)), 0),
        ("failed-ratio-rise", failing(steady(5), steady(5)), "", 0.5),
        ("failed-ratio-rise", failing(steady(1), steady(0)), failing(steady(0), steady(90)), None),
        ("unsuccessful-ratio-rise", refused(steady(10), steady(0)), refused(steady(10), steady(90)), 0.9),
        ("unsuccessful-ratio-rise", "", refused(steady(10), steady(90)), None),
    ],
    ids=lambda value: "" if "mcp_" in str(value) else None,
)
def test_the_canary_is_judged_alone_and_too_little_traffic_gives_no_result(tmp_path, metric, canary, stable, value):
    arguments = {each["name"]: each.get("value") for each in ANALYSIS["args"]}
    arguments |= {"server": "shop", "namespace": "eu", "canary-hash": "new"}
    (measured,) = [each for each in ANALYSIS["metrics"] if each["name"] == metric]
    query = re.sub(r"\{\{args\.([\w-]+)}}", lambda use: arguments[use[1]], measured["provider"]["prometheus"]["query"])
    inputs = series(canary, server="shop", namespace="eu", rollouts_pod_template_hash="new")
    inputs += series(stable, server="shop", namespace="eu", rollouts_pod_template_hash="old")
    promtool_test(tmp_path, {"input_series": inputs, "promql_expr_test": [value_is(query, value)]})
    # With both conditions false, Argo Rollouts calls a measurement inconclusive.
    assert all(measured[key].startswith("len(result) > 0 && ") for key in ("successCondition", "failureCondition"))
