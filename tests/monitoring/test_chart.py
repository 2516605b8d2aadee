"""The once-per-cluster chart gives what compose gets, with thresholds from its values."""

import json

import pytest
import yaml

from tests.monitoring.programs import ROOT, RULES, run

CHART = ROOT / "deploy/helm/mcp-sidecar-monitoring"


def render(*values):
    text = run("helm", "template", "mcp", CHART, *(f"--set={value}" for value in values)).stdout
    objects = list(filter(None, yaml.safe_load_all(text)))
    dashboards = {name: json.loads(text) for each in objects for name, text in each.get("data", {}).items()}
    return next((each for each in objects if each["kind"] == "PrometheusRule"), None), dashboards


def test_the_defaults_are_the_files_that_compose_uses():
    run("helm", "lint", "--strict", CHART)
    rules, dashboards = render()
    assert rules["spec"] == yaml.safe_load(RULES.read_text())
    assert dashboards == {
        f"mcp-{path.name}": json.loads(path.read_text()) for path in ROOT.glob("grafana/dashboards/*")
    }


def test_values_reach_the_rules_and_the_drawn_thresholds(tmp_path):
    rules, dashboards = render(
        "thresholds.invalidInputRatio=0.35",
        "thresholds.minCalls=2000000",
        "thresholds.sustain=15m",
        "thresholds.runbookUrl=https://wiki.example/mcp",
        "rules.labels.release=prometheus",
        "rules.alertLabels.team=agents",
        "rules.disabled={McpToolSlow}",
    )
    alerts = {rule["alert"]: rule for group in rules["spec"]["groups"] for rule in group["rules"] if "alert" in rule}
    alert = alerts["McpInvalidInputHigh"]
    assert "> 0.35" in alert["expr"]
    assert (alert["for"], alert["labels"]) == ("15m", {"severity": "warning", "team": "agents"})
    assert alert["annotations"]["runbook_url"] == "https://wiki.example/mcp#mcpinvalidinputhigh"
    assert "McpToolSlow" not in alerts
    assert rules["metadata"]["labels"]["release"] == "prometheus"
    assert (
        dashboards["mcp-overview.json"]["panels"][0]["fieldConfig"]["defaults"]["thresholds"]["steps"][1]["value"]
        == 0.35
    )
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules["spec"]))
    run("promtool", "check", "rules", tmp_path / "rules.yml")


def test_either_half_can_be_left_out():
    assert render("rules.enabled=false")[0] is None
    assert render("dashboards.enabled=false")[1] == {}


@pytest.mark.parametrize(
    "value",
    [
        "thresholds.invalidInputRatio=20",
        "thresholds.invalidInputRatio=20%",
        "thresholds.sustain=5",
        "thresholds.typo=1",
        "rules.disabled={McpTypo}",
    ],
)
def test_a_wrong_value_is_refused_by_name(value):
    result = run("helm", "template", CHART, f"--set={value}", check=False)
    assert result.returncode != 0
    assert value.partition("=")[0].rpartition(".")[2] in result.stderr
