"""What every dashboard has around its panels: variables, and links to the others."""

from grafana_foundation_sdk.builders.dashboard import (
    Dashboard,
    DashboardLink,
    DatasourceVariable,
    QueryVariable,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from scripts.dashboards.panels import SOURCE, Panel

CHOSEN = 'namespace=~"$namespace", run=~"$run"'
_TAG = "isotune"


def framed(name: str, description: str, panels: list[Panel]) -> Dashboard:
    others = DashboardLink("isotune").type(DashboardLinkType.DASHBOARDS).tags([_TAG])
    board = (
        Dashboard(f"isotune / {name}")
        .uid(f"isotune-{name.lower()}")
        .description(description)
        .tags([_TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(choice("namespace", "isotune_run_phase"))
        .with_variable(choice("run", 'isotune_run_phase{namespace=~"$namespace"}'))
    )
    for place, panel in enumerate(panels, 1):
        board.with_panel(panel.id(place))
    return board


def choice(label: str, series: str) -> QueryVariable:
    """Any of the values that these series have for the label; all at first."""
    query = f"label_values({series}, {label})"
    return (
        QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(query)
        .definition(query)
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(text="All", value="$__all"))
    )
