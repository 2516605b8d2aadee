"""The few kinds of panel that the dashboards are made of, and the frame around them."""

from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.promql import TOOL
from grafana.thresholds import json_number

IN_SERVERS = 'namespace=~"$namespace", server=~"$server"'
IN_TOOLS = f'{IN_SERVERS}, tool=~"$tool"'
PROMETHEUS = models.DataSourceRef("prometheus", "${datasource}")

# An expression and its legend.
Query = tuple[str, str]

_OUTCOME_COLOURS = {
    "success": "green",
    "tool_error": "red",
    "unavailable": "dark-red",
    "unknown": "purple",
    "cancelled": "text",
    "invalid_input": "orange",
    "denied": "blue",
    "protocol_error": "yellow",
    "throttled": "light-purple",
}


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
    panel: stat.Panel = _described(stat.Panel(), title, description, unit, 4, 4)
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
    organize = {"excludeByName": {"Time": True}, "renameByName": {"Value": column}}
    panel.with_transformation(models.DataTransformerConfig("organize", options=organize))
    return panel.sort_by([common.TableSortByFieldState().display_name(column).desc(True)]).no_value("None")


def _choice(label: str, query: str, everything: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).label(label.title()).datasource(PROMETHEUS).query(query)
    variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(models.VariableSort.ALPHABETICAL_ASC)
    return variable.multi(True).include_all(True).all_value(everything).current(_ALL)


_ALL = models.VariableOption(selected=True, text="All", value="$__all")


class _Changes(models.AnnotationQuery):
    """The SDK's model lacks the fields that the Prometheus data source adds to an annotation."""

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {
            "titleFormat": self.name,
            "textFormat": "{{tool}} on {{server}}",
            "tagKeys": "server,tool",
            "useValueForTime": True,
            "step": "60s",
        }


def _changes(name: str, colour: str, expression: str) -> _Changes:
    return _Changes(name=name, datasource=PROMETHEUS, icon_color=colour, expr=f"{expression} * 1000", built_in=None)


def _last_change(breaking: str) -> str:
    series = f'mcp_tool_last_change_timestamp_seconds{{{IN_TOOLS}, breaking="{breaking}"}}'
    return f"min by ({TOOL}) (last_over_time({series}[1m]))"


# For pods that start with no memory of the old definition.
_HASH = f"mcp_tool_definition_hash{{{IN_TOOLS}}}"
_KNOWN = f"last_over_time({_HASH}[1d] offset 1m)"
_NEW_HASH = (
    f'timestamp(group by ({TOOL}) (count_values by ({TOOL}) ("hash", {_HASH})'
    f' unless count_values by ({TOOL}) ("hash", {_KNOWN})) and on ({TOOL}) {_KNOWN}'
    f" unless on ({TOOL}) (time() - mcp_tool_last_change_timestamp_seconds{{{IN_TOOLS}}} < 300))"
)


def frame(
    name: str, title: str, description: str, panels: Sequence[Any], variables: Sequence[Any] = ()
) -> models.Dashboard:
    board = dashboard.Dashboard(f"MCP / {title}").uid(f"mcp-{name}").description(description).tags(["mcp-sidecar"])
    board.time("now-30m", "now").refresh("30s").timezone("browser").tooltip(models.DashboardCursorSync.CROSSHAIR)
    siblings = dashboard.DashboardLink("MCP").type(models.DashboardLinkType.DASHBOARDS).tags(["mcp-sidecar"])
    board.link(siblings.include_vars(True).keep_time(True))
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    # `.*` also matches series that have no namespace. Loki refuses it as a selector's only matcher.
    board.with_variable(_choice("namespace", "label_values(mcp_sidecar_build_info, namespace)", ".*"))
    board.with_variable(
        _choice("server", 'label_values(mcp_sidecar_build_info{namespace=~"$namespace"}, server)', ".+")
    )
    board.with_variable(_choice("tool", f"label_values(mcp_tool_started_total{{{IN_SERVERS}}}, tool)", ".*"))
    for variable in variables:
        board.with_variable(variable)
    for position, panel in enumerate(panels, 1):
        board.with_panel(panel.id(position))
    built = board.build()
    built.annotations = models.AnnotationContainer(
        [
            _changes("Breaking change", "red", _last_change("true")),
            _changes("Compatible change", "blue", _last_change("false")),
            _changes("New definition", "orange", _NEW_HASH),
        ]
    )
    return built
