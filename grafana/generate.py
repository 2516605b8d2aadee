"""Write the dashboards, the rules, the monitoring chart's data and the canary analysis."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import jsonschema_rs
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import walk_tree

from grafana.boards import DASHBOARDS
from grafana.canary import TEMPLATE
from grafana.rules import ALERTS, GROUPS
from grafana.thresholds import DEFAULTS, SCHEMA, THRESHOLDS, Value, fill

_CHART = "deploy/helm/mcp-sidecar-monitoring"
_NOTICE = "# Written by `python -m grafana.generate`, from grafana/{}.\n"

_CHART_VALUES = """
rules:
  # Needs the Prometheus Operator's PrometheusRule kind.
  enabled: true
  # Whatever your Prometheus's ruleSelector asks for, such as `release: kube-prometheus-stack`.
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # Alerts to leave out, by name.
  disabled: []

dashboards:
  enabled: true
  # What Grafana's dashboard sidecar looks for.
  labels:
    grafana_dashboard: "1"
  annotations: {}

thresholds:
"""


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _chart_schema() -> dict[str, Any]:
    switch = {"type": "boolean"}
    strings = {"type": "object", "additionalProperties": {"type": "string"}}
    names = {"type": "array", "items": {"enum": ALERTS}}
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | _object(
        rules=_object(enabled=switch, labels=strings, alertLabels=strings, disabled=names),
        dashboards=_object(enabled=switch, labels=strings, annotations=strings),
        thresholds=SCHEMA,
        **{"global": {"type": "object"}},  # Helm passes it to every subchart
    )


def _yaml(document: Any, source: str) -> str:
    yaml = YAML()
    text = io.StringIO()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    walk_tree(document)  # text of several lines becomes a block
    yaml.dump(document, text)
    return _NOTICE.format(source) + text.getvalue()


def files(values: Mapping[str, Value] = DEFAULTS) -> dict[str, str]:
    """The text of each file, by its path. The chart's keep their placeholders, for Helm to fill."""
    rules = _yaml({"groups": GROUPS}, "rules.py")
    thresholds = "".join(f"  # {each.help}\n  {name}: {each.default}\n" for name, each in THRESHOLDS.items())
    written = {
        "deploy/rules/mcp-sidecar.rules.yml": fill(rules, values),
        "deploy/argo/analysis-template.yaml": fill(_yaml(TEMPLATE, "canary.py"), values),
        f"{_CHART}/files/rules.yml": rules,
        f"{_CHART}/values.yaml": _NOTICE.format("thresholds.py") + _CHART_VALUES + thresholds,
        f"{_CHART}/values.schema.json": json.dumps(_chart_schema(), indent=2) + "\n",
    }
    for board in DASHBOARDS:
        name = f"{str(board.uid).removeprefix('mcp-')}.json"
        written[f"grafana/dashboards/{name}"] = fill(JSONEncoder(sort_keys=True, indent=2).encode(board), values) + "\n"
        written[f"{_CHART}/files/dashboards/{name}"] = JSONEncoder(sort_keys=True).encode(board) + "\n"
    return written


def _thresholds(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Value]:
    values = dict(DEFAULTS)
    for pair in pairs:
        name, _, text = pair.partition("=")
        if name not in THRESHOLDS:
            raise click.BadParameter(f"there is no threshold {name!r}; choose from {', '.join(THRESHOLDS)}")
        try:
            values[name] = YAML(typ="safe").load(text)
            jsonschema_rs.validate(THRESHOLDS[name].schema, values[name])
        except (YAMLError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise click.BadParameter(f"{cause}; write it like {name}={DEFAULTS[name]}") from None
    return values


@click.command(help=__doc__)
@click.option("--set", "values", metavar="NAME=VALUE", multiple=True, callback=_thresholds, help="Change a threshold.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parent.parent,
    help="Write under this folder instead of the checkout.",
)
def main(values: dict[str, Value], output: Path) -> None:
    for name, text in files(values).items():
        path = output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
