"""Builder pods in the real cluster, for a CUDA kernel on a stand-in GPU."""

import pytest
import yaml

from tests.support.cluster_runs import Runs
from tests.support.runs import REPOSITORY

SMALL = {"requests": {"cpu": "50m", "memory": "256Mi"}}


@pytest.fixture
def runs(cluster, namespace):
    return Runs(cluster, namespace)


def test_builders_feed_a_runner_and_their_loss_costs_no_trial(cluster, runs):
    def builders():
        return [e for e in runs.pods("saxpy") if "isotune.dev/builder" in e["metadata"]["labels"]]

    def one_that_has_built():
        names = [each["metadata"]["name"] for each in builders()]
        return next((e for e in names if " built in " in runs.kubectl("logs", e).stdout), None)

    def total():
        return runs.status("saxpy")["trials"]["total"]

    run = yaml.safe_load((REPOSITORY / "examples/saxpy.yaml").read_text())
    spec = run["spec"]
    spec["space"]["parameters"][-1]["values"] = [1]  # The stand-in does one item for each thread.
    spec["space"]["parameters"].append({"name": "SALT", "min": 1, "max": 100_000})
    spec |= {"search": {"maxTrials": 50_000, "strategy": "random"}}
    spec |= {"isolation": {"policy": "Report"}, "runner": {"resources": SMALL}}
    runs.apply(run | {"spec": spec | {"builders": {"count": 1, "resources": SMALL}}})

    first = cluster.eventually(one_that_has_built, timeout=180)
    assert cluster.eventually(lambda: runs.status("saxpy").get("builders") == 1)
    assert len(runs.held_devices()) == 1
    runs.kubectl("delete", "pod", first, "--force", "--grace-period=0")
    before = total()
    cluster.eventually(lambda: total() > before + 5)

    runs.patch("saxpy", {"suspend": True})
    cluster.eventually(lambda: not (runs.jobs() or runs.pods("saxpy")))
    trials = runs.trials("saxpy")
    assert {each["outcome"] for each in trials} <= {"Measured", "Pruned"}
