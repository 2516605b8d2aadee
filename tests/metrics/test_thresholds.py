"""The console's `--threshold` takes the names and defaults of the alerts' thresholds."""

from pathlib import Path

import pytest
import yaml

from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.thresholds import parse_threshold

CHART_VALUES = Path(__file__).parents[2] / "deploy/helm/mcp-sidecar-monitoring/values.yaml"


def test_every_number_in_the_chart_is_the_default_of_a_setting():
    chart = yaml.safe_load(CHART_VALUES.read_text())["thresholds"]
    pairs = [parse_threshold(f"{name}={value}") for name, value in chart.items() if not isinstance(value, str)]
    assert dict(pairs) == vars(Settings().thresholds)


@pytest.mark.parametrize("name", ["invalidInputRatio", "invalid_input_ratio", "invalid-input-ratio"])
def test_one_threshold_changes_and_the_rest_stay(name):
    thresholds = Settings(threshold=(parse_threshold(f"{name} = 0.35"),)).thresholds
    assert (thresholds.invalid_input_ratio, thresholds.min_calls) == (0.35, 20)


@pytest.mark.parametrize(
    "text", ["outageRatio=90", "outageRatio=90%", "minCalls=-1", "minCalls=nan", "minCalls", "x=1"]
)
def test_a_wrong_threshold_is_named(text):
    with pytest.raises(ValueError, match=text.partition("=")[0]):
        parse_threshold(text)
