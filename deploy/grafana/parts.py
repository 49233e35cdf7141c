"""The panels, variables and frame that the dashboards share."""

from grafana.queries import select, stored
from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")

Query = tuple[str, str]  # a legend, and PromQL
Panel = stat.Panel | table.Panel | timeseries.Panel


def variable(name: str, series: str, label: str, everything: bool = False) -> dashboard.QueryVariable:
    chooser = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.NATURAL_DESC if label == "version" else models.VariableSort.NATURAL_ASC)
    )
    if everything:
        chooser.include_all(True).all_value(".*").current(models.VariableOption(text="All", value="$__all"))
    return chooser


def frame(name: str, description: str, halts_of: str = 'agent=~".+"') -> dashboard.Dashboard:
    halted = select("gate_halted", halts_of)
    before = f"last_over_time({halted}[15m] offset $__interval)"
    halts = f"{stored(halted, 'agent, version')} == 1 unless {stored(before, 'agent, version')} == 1"
    related = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"spangate / {name}")
        .uid(f"spangate-{name.split()[0].lower()}")
        .description(description)
        .tags(["spangate"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(related.tags(["spangate"]).keep_time(True).include_vars(True))
        .annotation(
            dashboard.AnnotationQuery().name("Halts").datasource(SOURCE).icon_color("red").expr(halts)
        )
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("namespace", "spangate_build_info", "namespace", everything=True))
        .with_variable(variable("page", select("page_info"), "url").hide(models.VariableHide.HIDE_VARIABLE))
    )


def link(title: str, path: str) -> dashboard.DashboardLink:
    url = "${page:raw}" + path
    return dashboard.DashboardLink(title).type(models.DashboardLinkType.LINK).url(url).target_blank(True)


def colour(name: str) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": name})]


def figure(title: str, about: str, unit: str, *queries: Query, width: int = 6) -> stat.Panel:
    """Instant queries, since the last point of a range may be long stale."""
    panel = (
        stat.Panel()
        .graph_mode(styles.BigValueGraphMode.NONE)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("text"))
        .text_mode(styles.BigValueTextMode.VALUE_AND_NAME)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )
    _fill(panel, title, about, width, 5, [target.instant() for target in _targets(queries)])
    return panel.unit(unit)


def chart(
    title: str, about: str, unit: str, *queries: Query, width: int = 12, exemplars: bool = False
) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().legend(legend.display_mode(styles.LegendDisplayMode.LIST)).min(0)
    panel.tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
    targets = [target.range() for target in _targets(queries)]
    targets[0].exemplar(exemplars)
    _fill(panel, title, about, width, 8, targets)
    return panel.unit(unit)


def grid(title: str, about: str, *columns: tuple[str, str, str], width: int = 12) -> table.Panel:
    """Each column is a heading, a unit and a query. Rows are the queries' labels."""
    targets = _targets([(heading, query) for heading, _, query in columns])
    panel = table.Panel()
    _fill(panel, title, about, width, 8, [t.instant().format(PromQueryFormat.TABLE) for t in targets])
    names = {f"Value #{heading}": heading for heading, _, _ in columns}
    tidy = {"excludeByName": {"Time": True}, "renameByName": names}
    panel.with_transformation(models.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(models.DataTransformerConfig(id_val="organize", options=tidy))
    for heading, unit, _ in columns:
        panel.override_by_name(heading, [models.DynamicConfigValue("unit", unit)])
    return panel


def _targets(queries: tuple[Query, ...] | list[Query]) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().datasource(SOURCE).expr(query).legend_format(legend).ref_id(_name(legend))
        for legend, query in queries
    ]


def _name(legend: str) -> str:
    return legend.replace("{", "").replace("}", "")


def _fill(
    panel: Panel, title: str, about: str, width: int, height: int, targets: list[prometheus.Dataquery]
) -> None:
    panel.title(title).description(about).datasource(SOURCE).span(width).height(height).targets(targets)
