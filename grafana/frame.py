"""What every dashboard has around its panels: variables, links, and marks for releases and changed tools."""

from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from grafana.panels import IN_SERVERS, IN_TOOLS, PROMETHEUS, console_url, scrape_status
from grafana.promql import SERVER, TOOL


def _choice(label: str, query: str, everything: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).label(label.title()).datasource(PROMETHEUS).query(query)
    variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(models.VariableSort.ALPHABETICAL_ASC)
    return variable.multi(True).include_all(True).all_value(everything).current(_ALL)


_ALL = models.VariableOption(selected=True, text="All", value="$__all")


class _Annotation(models.AnnotationQuery):
    """A mark at the time that the expression gives, in seconds. The SDK lacks the fields that Prometheus adds."""

    def __init__(self, name: str, colour: str, expression: str, label: str = "tool") -> None:
        super().__init__(
            name=name, datasource=PROMETHEUS, icon_color=colour, expr=f"{expression} * 1000", built_in=None
        )
        self._label = label

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {
            "titleFormat": self.name,
            "textFormat": "{{" + self._label + "}} on {{server}}",
            "tagKeys": f"server,{self._label}",
            "useValueForTime": True,
            "step": "60s",
        }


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


# A release that some pod has in this step and none had just before. That marks a rollback too.
_RELEASE = f"mcp_server_release_info{{{IN_SERVERS}}}"
_NEW_RELEASE = (
    f"timestamp(group by ({SERVER}, release) (last_over_time({_RELEASE}[$__interval]))"
    f" unless group by ({SERVER}, release) (last_over_time({_RELEASE}[5m] offset $__interval)))"
)


def frame(
    name: str, title: str, description: str, panels: Sequence[Any], console_page: str, variables: Sequence[Any] = ()
) -> models.Dashboard:
    board = dashboard.Dashboard(f"MCP / {title}").uid(f"mcp-{name}").description(description).tags(["mcp-sidecar"])
    board.time("now-30m", "now").refresh("30s").timezone("browser").tooltip(models.DashboardCursorSync.CROSSHAIR)
    siblings = dashboard.DashboardLink("MCP").type(models.DashboardLinkType.DASHBOARDS).tags(["mcp-sidecar"])
    board.link(siblings.include_vars(True).keep_time(True))
    console = dashboard.DashboardLink("Console").type(models.DashboardLinkType.LINK).icon("external link")
    board.link(console.url(console_url(console_page)).target_blank(True))
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    # `.*` also matches series that have no namespace. `.+` does not match log lines that name no server.
    board.with_variable(_choice("namespace", "label_values(mcp_sidecar_build_info, namespace)", ".*"))
    board.with_variable(
        _choice("server", 'label_values(mcp_sidecar_build_info{namespace=~"$namespace"}, server)', ".+")
    )
    board.with_variable(_choice("tool", f"label_values(mcp_tool_started_total{{{IN_SERVERS}}}, tool)", ".*"))
    for variable in variables:
        board.with_variable(variable)
    board.with_variable(dashboard.TextBoxVariable("console").label("Console").default_value("${consoleUrl}"))
    board.with_panel(scrape_status().id(len(panels) + 1))
    for position, panel in enumerate(panels, 1):
        board.with_panel(panel.id(position))
    built = board.build()
    # Grafana places panels by their coordinates. The file lists them by id, with the main ones first.
    built.panels = sorted(built.panels or (), key=lambda panel: panel.id_val or 0)
    built.annotations = models.AnnotationContainer(
        [
            _Annotation("Breaking change", "red", _last_change("true")),
            _Annotation("Compatible change", "blue", _last_change("false")),
            _Annotation("New definition", "orange", _NEW_HASH),
            _Annotation("Release", "purple", _NEW_RELEASE, "release"),
        ]
    )
    return built
