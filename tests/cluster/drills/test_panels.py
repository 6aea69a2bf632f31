"""Every panel of the dashboards, drawn with Grafana's components."""

from tests.support import dashboards, sweeps
from tests.support.cluster_runs import Runs
from tests.support.panels import draw
from tests.support.runs import REPOSITORY


def test_every_panel_draws_from_real_runs(cluster, namespace, tmp_path):
    runs = Runs(cluster, namespace)
    runs.isotune("submit", REPOSITORY / "examples/saxpy.yaml")
    runs.complete(runs.apply(sweeps.replay()))
    runs.complete("saxpy")
    dashboards.await_data(cluster, dashboards.panel_queries(namespace=namespace))
    assert len(draw(cluster, tmp_path, namespace=namespace)) == len(dashboards.BOARDS)
