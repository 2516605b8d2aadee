"""The few kinds of panel that the dashboards are made of."""

import re
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.thresholds import json_number

IN_SERVERS = 'namespace=~"$namespace", server=~"$server"'
IN_TOOLS = f'{IN_SERVERS}, tool=~"$tool"'
PROMETHEUS = models.DataSourceRef("prometheus", "${datasource}")

# An expression and its legend.
Query = tuple[str, str]

_OUTCOME_COLOURS = {
    "success": "green",
    "declined": "super-light-green",
    "tool_error": "red",
    "unavailable": "dark-red",
    "unknown": "purple",
    "cancelled": "text",
    "invalid_input": "orange",
    "denied": "blue",
    "protocol_error": "yellow",
    "throttled": "light-purple",
}


def console_url(page: str, **filters: str) -> str:
    """A page of the hub's console, over the dashboard's time range."""
    query = {"since": "${__from}", "until": "${__to}"} | filters
    return f"${{console:raw}}/#/{page}?" + "&".join(f"{name}={value}" for name, value in query.items())


def _link_to_console(panel: Any, labels: list[str], prefix: str) -> None:
    """A click on a series or a row opens its calls in the console. `prefix` is where Grafana keeps the labels."""

    def value(label: str) -> str:
        return f"${{{prefix}.{label}:percentencode}}"

    if "error_ref" in labels:
        url = console_url(f"errors/{value('error_ref')}", server=value("server"))
    elif "tool" in labels:
        url = console_url(f"tools/{value('tool')}", server=value("server"))
    elif "tenant" in labels:
        url = console_url("calls", server=value("server"), tenant=value("tenant"))
    else:
        return
    panel.data_links([dashboard.DashboardLink("Open in the console").url(url).target_blank(True)])


def _described(panel: Any, title: str, description: str, unit: str, span: int, height: int) -> Any:
    return panel.title(title).description(description).datasource(PROMETHEUS).unit(unit).span(span).height(height)


def _steps(threshold: Any) -> dashboard.ThresholdsConfig:
    steps = [models.Threshold(None, "green")] + ([models.Threshold(threshold, "red")] if threshold is not None else [])
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)


def graph(
    title: str,
    description: str,
    unit: str,
    *queries: Query,
    span: int = 12,
    threshold: str | None = None,
    stacked: bool = False,
    exemplars: bool = False,
) -> timeseries.Panel:
    panel: timeseries.Panel = _described(timeseries.Panel(), title, description, unit, span, 8)
    panel.min(0).line_width(2).fill_opacity(40 if stacked else 5).show_points(styles.VisibilityMode.AUTO)
    panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    panel.legend(legend.placement(styles.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING))
    for ref, (expression, name) in zip("ABCDEF", queries, strict=False):
        query = prometheus.Dataquery().ref_id(ref).expr(expression).legend_format(name).range()
        panel.with_target(query.exemplar(exemplars))
    _link_to_console(panel, re.findall(r"{{(\w+)}}", queries[0][1]), "__field.labels")
    if threshold:
        # The soft maximum keeps the line in view while all is well.
        panel.thresholds(_steps(json_number(threshold))).axis_soft_max(json_number(threshold))
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED))
    if stacked:
        panel.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    if any(name == "{{outcome}}" for _, name in queries):
        for outcome, colour in _OUTCOME_COLOURS.items():
            fixed = models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
            panel.override_by_name(outcome, [fixed])
    return panel


def number(title: str, description: str, unit: str, expression: str, *, red_from: Any = None) -> stat.Panel:
    panel: stat.Panel = _described(stat.Panel(), title, description, unit, 3, 4)
    panel.with_target(prometheus.Dataquery().ref_id("A").expr(expression).instant())
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).graph_mode(styles.BigValueGraphMode.NONE)
    panel.color_mode(styles.BigValueColorMode.NONE if red_from is None else styles.BigValueColorMode.VALUE)
    return panel.thresholds(_steps(red_from)).no_value("–")  # noqa: RUF001


def listing(title: str, description: str, unit: str, column: str, expression: str, *, span: int = 12) -> table.Panel:
    """One row a series, with the largest value first."""
    panel: table.Panel = _described(table.Panel(), title, description, "none", span, 8)
    # On the whole table, a date unit would have the labels read as dates too.
    panel.override_by_name(column, [models.DynamicConfigValue("unit", unit)])
    panel.with_target(prometheus.Dataquery().ref_id("A").expr(expression).instant().format(PromQueryFormat.TABLE))
    grouping = re.findall(r"by \((.*?)\)", expression)[0]
    _link_to_console(panel, grouping.split(", "), "__data.fields")
    organize = {"excludeByName": {"Time": True}, "renameByName": {"Value": column}}
    panel.with_transformation(models.DataTransformerConfig("organize", options=organize))
    return panel.sort_by([common.TableSortByFieldState().display_name(column).desc(True)]).no_value("None")


_WHAT_TO_CHECK = (
    "No sidecar is being scraped. Check the data source, namespace and server above. Then check that the PodMonitor"
    " has the labels that your Prometheus selects (for kube-prometheus-stack, release=ITS-HELM-RELEASE),"
    " and that Prometheus's Targets page shows the admin port as up."
)


def scrape_status() -> stat.Panel:
    """One line at the top of each dashboard, so that an empty one says what to check."""
    description = "If this is empty, so is the rest of the dashboard."
    panel: stat.Panel = _described(stat.Panel(), "Sidecars being scraped", description, "none", 24, 3)
    panel.with_target(
        prometheus.Dataquery().ref_id("A").expr(f"count(mcp_sidecar_build_info{{{IN_SERVERS}}})").instant()
    )
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).graph_mode(styles.BigValueGraphMode.NONE)
    panel.text(common.VizTextDisplayOptions().value_size(14)).color_mode(styles.BigValueColorMode.NONE)
    return panel.no_value(_WHAT_TO_CHECK)
