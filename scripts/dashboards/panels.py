"""The few kinds of panel that the dashboards are made of. Each has a unit and a description."""

from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models.dashboard import (
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")

Queries = dict[str, str]
"""PromQL, by legend."""
Panel = timeseries.Panel | stat.Panel | bargauge.Panel
_Panel = TypeVar("_Panel", timeseries.Panel, stat.Panel, bargauge.Panel)


def lines(title: str, description: str, unit: str, queries: Queries) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(styles.TooltipDisplayMode.MULTI)
        .sort(styles.SortOrder.DESCENDING)
    )
    panel = _filled(timeseries.Panel(), title, description, unit, queries)
    return panel.span(12).height(8).line_width(2).legend(legend).tooltip(tooltip)


def counts(title: str, description: str, queries: Queries) -> timeseries.Panel:
    """Whole numbers. Without a soft maximum, the axis of a line at zero goes up to 100."""
    panel = lines(title, description, "short", queries).min(0).axis_soft_max(4).decimals(0)
    return panel.line_interpolation(styles.LineInterpolation.STEP_AFTER)


def stacked(panel: timeseries.Panel) -> timeseries.Panel:
    """Areas, since lines with equal values hide each other."""
    stacking = common.StackingConfig().mode(styles.StackingMode.NORMAL).group("A")
    points = styles.VisibilityMode.NEVER
    return panel.stacking(stacking).line_width(0).fill_opacity(70).show_points(points)


def with_colours(panel: timeseries.Panel, by_legend: dict[str, str]) -> timeseries.Panel:
    """Grafana otherwise colours lines in their order, and the first is green even for Failed."""
    for legend, colour in by_legend.items():
        fixed = DynamicConfigValue(id_val="color", value=_fixed(colour).build())
        panel.override_by_name(legend, [fixed])
    return panel


def bars(title: str, description: str, unit: str, label: str, series: str) -> bargauge.Panel:
    """One bar for each value of the label, at the end of the time range."""
    queries = {"{{" + label + "}}": f"sum by ({label}) ({series})"}
    return (
        _filled(bargauge.Panel(), title, description, unit, queries)
        .span(12)
        .height(8)
        .min(0)
        # Or a lone bar would go without its name.
        .display_name("${__field.labels." + label + "}")
        .orientation(styles.VizOrientation.HORIZONTAL)
        .display_mode(styles.BarGaugeDisplayMode.BASIC)
        # Or the text grows and shrinks with the number of bars.
        .name_placement(styles.BarGaugeNamePlacement.LEFT)
        # With a size for the names too, Grafana clips those of thin bars.
        .text(common.VizTextDisplayOptions().value_size(16))
        .sizing(styles.BarGaugeSizing.MANUAL)
        .min_viz_height(14)
        .max_viz_height(40)
        .color_scheme(_fixed("blue"))
        .reduce_options(_latest())
    )


def number(title: str, description: str, unit: str, query: str) -> stat.Panel:
    return (
        _filled(stat.Panel(), title, description, unit, {title: query})
        .span(6)
        .height(4)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .color_scheme(_fixed("blue"))
        .reduce_options(_latest())
    )


def coloured(panel: stat.Panel, below: str, limit: float, above: str) -> stat.Panel:
    steps = [Threshold(color=below), Threshold(value=limit, color=above)]
    return panel.color_scheme(dashboard.FieldColor().mode(FieldColorModeId.THRESHOLDS)).thresholds(
        dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps)
    )


def _filled(panel: _Panel, title: str, description: str, unit: str, queries: Queries) -> _Panel:
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        query = query.range() if isinstance(panel, timeseries.Panel) else query.instant()
        panel.with_target(query.datasource(SOURCE))
    return panel.title(title).description(description).unit(unit).datasource(SOURCE)


def _fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color(colour)


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"]).values(False)
