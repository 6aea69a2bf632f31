"""Two replicas on PostgreSQL. With -s, the test prints how long each interruption lasted."""

import itertools
import time
from datetime import datetime

from tests.support.cluster import lifecycle
from tests.support.cluster.faults import Faults
from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE
from tests.support.cluster_runs import more_than, slow

SYSTEM = ("--namespace", RELEASE_NAMESPACE)
TWO = "database.urlSecret.name=ledger,operator.replicas=2,operator.resources.requests.cpu=10m"


def test_a_run_goes_on_through_a_killed_leader_and_a_rolling_upgrade(
    cluster, server, restored_runs
):
    def leader():
        return cluster.get("lease", RELEASE, RELEASE_NAMESPACE)["spec"].get("holderIdentity")

    def total():
        return runs.status("slow")["trials"]["total"]

    def reconciles_again(what, since):
        before = total()
        cluster.eventually(lambda: total() > before)
        print(f"{what}: the status moved again after {time.monotonic() - since:.1f} s")

    runs, url = restored_runs, server.create()
    cluster.kubectl("create", "secret", "generic", "ledger", *SYSTEM, f"--from-literal=uri={url}")
    cluster.install_chart("--set", TWO)
    lifecycle.wait_for_operator(cluster)
    runs.apply(slow(5000))
    trials, [pod], first = more_than(runs, []), runs.pods("slow"), cluster.eventually(leader)

    # Its pod goes too, or the restarted container would simply take its own Lease again.
    Faults(cluster, runs.namespace).kill_operator(only=first)
    killed = time.monotonic()
    cluster.kubectl("delete", "pod", first, *SYSTEM, "--force", "--grace-period=0")
    cluster.eventually(lambda: leader() not in (None, first))
    reconciles_again("the leader was killed", killed)

    lifecycle.wait_for_operator(cluster)
    budget = cluster.eventually(
        lambda: (
            (found := cluster.get("pdb", RELEASE, RELEASE_NAMESPACE)["status"])["currentHealthy"]
            == 2
            and found
        )
    )
    assert budget["disruptionsAllowed"] == 1
    second = leader()
    cluster.install_chart("--set", f"{TWO},operator.podAnnotations.upgraded=yes")
    cluster.eventually(lambda: leader() not in (None, second), 120)
    lifecycle.wait_for_operator(cluster)
    reconciles_again("the upgrade had rolled", time.monotonic())

    trials = more_than(runs, trials)
    assert [each["number"] for each in trials] == list(range(1, len(trials) + 1))
    [same] = runs.pods("slow")
    assert (same["metadata"]["uid"], same["status"]["phase"]) == (pod["metadata"]["uid"], "Running")
    starts = [datetime.fromisoformat(each["startedAt"]).timestamp() for each in trials]
    print(f"longest time between trials: {max(b - a for a, b in itertools.pairwise(starts)):.1f} s")
