"""The committed dashboards, rules and reference tables agree with the code."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from grafana import generate
from grafana.rules import ALERTS, GROUPS
from grafana.thresholds import THRESHOLDS
from mcp_sidecar.export.metrics.families import FAMILIES

ROOT = Path(__file__).parents[2]
FILES = generate.files()


def rows(page, first_cell):
    lines = (ROOT / "docs" / page).read_text().splitlines()
    table = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines if line.startswith("| `")]
    return [row for row in table if re.fullmatch(f"`{first_cell}`", row[0])]


def test_the_committed_files_are_current():
    assert [name for name, text in FILES.items() if (ROOT / name).read_text() != text] == [], "run `make dashboards`"
    assert {path.relative_to(ROOT).as_posix() for path in ROOT.glob("grafana/dashboards/*")} <= FILES.keys()


def test_every_metric_in_a_query_is_exported():
    """A misspelt name is no error to Prometheus, and a panel that falls back to zero would hide it."""
    suffixes = {"histogram": ("_bucket", "_sum", "_count")}
    exported = {family.name + suffix for family in FAMILIES for suffix in suffixes.get(family.type, ("",))}
    exported.add("mcp_sidecar_hub_instances")  # the hub's own; tests/monitoring/test_live.py finds it on a real one
    used = {name for text in FILES.values() for name in re.findall(r"(?<![:\w])mcp_\w+", text)}
    assert used - exported == {"mcp_method_name", "mcp_sidecar"}  # a label, and the prefix of span attributes


def test_the_metrics_page_lists_every_metric():
    documented = [(name, kind, labels, meaning) for name, kind, labels, meaning in rows("metrics.md", r"mcp_\w+")]
    assert documented == [
        (f"`{family.name}`", family.type, ", ".join(f"`{label}`" for label in family.labels), family.help)
        for family in FAMILIES
    ]


def test_the_monitoring_page_lists_every_threshold_and_recorded_series():
    assert rows("monitoring.md", "[a-z][A-Za-z]+") == [
        [f"`{name}`", f"`{each.default}`".replace("|", r"\|"), each.help] for name, each in THRESHOLDS.items()
    ]
    recorded = {rule["record"] for group in GROUPS for rule in group["rules"] if "record" in rule}
    assert {row[0].strip("`") for row in rows("monitoring.md", r"\w+:.*")} == {r for r in recorded if "_ratio" in r}


def test_every_alert_has_a_runbook():
    assert sorted(re.findall(r"^### (\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)) == sorted(ALERTS)


def test_the_overview_leads_with_the_two_ratios_and_draws_their_thresholds():
    overview = json.loads(FILES["grafana/dashboards/overview.json"])
    assert overview["uid"] == "mcp-overview"
    assert {"datasource", "server", "tool"} <= {variable["name"] for variable in overview["templating"]["list"]}
    leading = {panel["title"]: panel["fieldConfig"]["defaults"] for panel in overview["panels"][:2]}
    assert {title: shown["thresholds"]["steps"][-1]["value"] for title, shown in leading.items()} == {
        "Rejected ratio": 0.2,
        "Task input ratio": 0.5,
    }
    assert all(shown["custom"]["thresholdsStyle"]["mode"] == "dashed" for shown in leading.values())


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("grafana/")])
def test_a_dashboard_says_at_the_top_what_to_check_when_it_is_empty_and_links_to_the_console(name):
    board = json.loads(FILES[name])
    (top,) = [panel for panel in board["panels"] if panel["gridPos"]["y"] == 0]
    assert "PodMonitor" in top["fieldConfig"]["defaults"]["noValue"]
    variables = {variable["name"]: variable for variable in board["templating"]["list"]}
    assert variables["console"]["query"] == "http://localhost:9467"
    assert board["links"][-1]["url"].startswith("${console:raw}/#/")
    assert {name for name in re.findall(r"\$\{?(\w+)", FILES[name]) if not name.startswith("__")} <= variables.keys()


def test_a_threshold_changes_the_rules_the_dashboards_and_the_canary_together(tmp_path):
    result = CliRunner().invoke(generate.main, ["--output", tmp_path, "--set", "invalidInputRatio=0.37"])
    assert result.exit_code == 0
    for name in ("rules/mcp-sidecar.rules.yml", "argo/analysis-template.yaml", "../grafana/dashboards/overview.json"):
        assert "0.37" in (tmp_path / "deploy" / name).read_text()


@pytest.mark.parametrize("pair", ["invalidInputRatio=20", "invalidInputRatio=20%", "sustain=5", "sustain", "nope=1"])
def test_a_wrong_threshold_is_named_and_nothing_is_written(tmp_path, pair):
    result = CliRunner().invoke(generate.main, ["--output", tmp_path, "--set", pair])
    assert result.exit_code == 2
    assert pair.partition("=")[0] in result.output
    assert list(tmp_path.iterdir()) == []
