"""A second node joins, takes a run's runner, and loses its power."""

from tests.support.cluster import layout, second_node
from tests.support.cluster_runs import Runs, more_than
from tests.support.runs import scripted

BUDGET = 150


def test_a_run_ends_on_another_node_with_its_exact_budget(cluster, namespace):
    there = {"key": "kubernetes.io/hostname", "operator": "In", "values": [second_node.NAME]}
    preferred = [{"weight": 100, "preference": {"matchExpressions": [there]}}]
    # Kubernetes would otherwise wait five minutes before it gives the pod up.
    impatient = {
        "key": "node.kubernetes.io/unreachable",
        "operator": "Exists",
        "effect": "NoExecute",
    }
    runner = {
        "affinity": {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
        },
        "tolerations": [impatient | {"tolerationSeconds": 1}],
    }
    runs = Runs(cluster, namespace)
    with second_node.started(cluster) as cut_power:
        runs.apply(scripted("slow", BUDGET, runner=runner))
        cluster.eventually(lambda: runs.status("slow")["trials"]["total"], 180)
        hosts = [each["spec"]["nodeName"] for each in runs.pods("slow")]
        cut_power()
        before = more_than(runs, [])
        assert len(before) < BUDGET
        status = runs.complete("slow")
        hosts += [
            e["spec"]["nodeName"]
            for e in runs.pods("slow")
            if "deletionTimestamp" not in e["metadata"]
        ]

    trials = more_than(runs, before)
    assert [each["number"] for each in trials] == list(range(1, BUDGET + 1))
    assert {each["outcome"] for each in trials} == {"Measured"}
    assert hosts == [second_node.NAME, layout.NODE_NAME]
    assert status["trials"]["total"] == BUDGET
