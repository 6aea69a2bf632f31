"""A run over several problems, in the cluster."""

import json

from tests.support import dashboards, sweeps
from tests.support.cluster_runs import Runs


def test_two_runners_make_a_table_that_is_read_from_outside(cluster, namespace, tmp_path):
    runs = Runs(cluster, namespace)
    document = sweeps.replay(problems={"maxConfigurations": 3}, device={"count": 2})
    document["spec"]["problems"]["dimensions"] = [{"name": "size", "values": [1, 16, 64, 1024]}]
    name = runs.apply(document)
    status = runs.complete(name)
    assert status["trials"]["total"] == 80  # 20 for each, so the CRD has filled in no budget.
    assert (status["table"]["tuned"], status["table"]["configurations"]) == (4, 3)
    queries = dashboards.panel_queries(namespace=namespace, run=name)
    dashboards.await_data(cluster, {t: q for t, q in queries.items() if dashboards.OF_TABLES in q})

    rows = json.loads(runs.isotune("table", name, "-o", "json").stdout)["rows"]
    assert [row["problem"]["size"] for row in rows] == [1, 16, 64, 1024]
    runs.isotune("export", name, "--format", "table", "--out", "out", cwd=tmp_path)
    exported = json.loads((tmp_path / "out/table.json").read_text())["rows"]
    assert [row["parameters"] for row in exported] == [row["parameters"] for row in rows]
