"""The ledger through upgrades and a restore, and in PostgreSQL. Each test restores the release."""

import base64

import pytest

from tests.support import conda
from tests.support.cluster import layout, lifecycle
from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE
from tests.support.cluster.shell import run
from tests.support.cluster_runs import more_than, slow

OPERATOR = ("--namespace", RELEASE_NAMESPACE, f"deployment/{RELEASE}")


@pytest.fixture
def runs(restored_runs):
    return restored_runs


def helm_3(cluster, *arguments):
    program = conda.install("kubernetes-helm==3.19.0") / "helm"
    environment = {"KUBECACHEDIR": layout.STATE / "kubectl-cache", "NO_PROXY": "*", "no_proxy": "*"}
    config = ("--kubeconfig", layout.KUBECONFIG)
    run(*cluster.node.enter("net"), program, *config, *arguments, env=environment)


def test_upgrades_by_helm_3_and_4_in_mid_run_lose_nothing(cluster, runs):
    runs.apply(slow(5000))
    trials, [pod] = more_than(runs, []), runs.pods("slow")

    upgrade = ("upgrade", RELEASE, layout.CHART, "-n", RELEASE_NAMESPACE, "--reuse-values")
    helm_3(cluster, *upgrade, "--set", "operator.podAnnotations.helm=three")
    lifecycle.wait_for_operator(cluster)
    trials = more_than(runs, more_than(runs, trials))

    cluster.install_chart("--set", "operator.podAnnotations.helm=four")
    lifecycle.wait_for_operator(cluster)
    more_than(runs, more_than(runs, trials))
    [same] = runs.pods("slow")
    assert (same["metadata"]["uid"], same["status"]["phase"]) == (pod["metadata"]["uid"], "Running")


def test_a_run_makes_up_what_came_after_a_restored_backup(cluster, runs):
    def in_operator(script, given=None):
        return cluster.kubectl(
            "exec", "-i", *OPERATOR, "--", "sh", "-c", script, input=given
        ).stdout

    runs.complete(runs.apply(slow(2)))
    kept, saved = runs.trials("slow"), in_operator("python -m isotune.ledger backup | base64")
    assert base64.b64decode(saved).startswith(b"SQLite format 3")
    runs.patch("slow", {"search": {"maxTrials": 3}})
    lost = more_than(runs, kept)[-1]

    in_operator("base64 -d | python -m isotune.ledger restore", saved)
    cluster.kubectl("rollout", "restart", *OPERATOR)
    lifecycle.wait_for_operator(cluster)

    again = more_than(runs, kept)[-1]
    assert again["key"] == lost["key"]
    assert again["startedAt"] > lost["startedAt"]


def stored(runs, name, reason):
    """The rest of the run's status, once its `Stored` condition has this reason."""
    runs.wait_for_reason(name, "Stored", reason)
    status = runs.status(name)
    return status | {"conditions": [c for c in status["conditions"] if c["type"] != "Stored"]}


def test_the_ledger_lives_in_postgresql_and_outlives_its_restart(cluster, server, runs):
    earlier = slow(1) | {"metadata": {"name": "earlier"}}
    finished, url = runs.complete(runs.apply(earlier)), server.create()
    secret = ("secret", "generic", "ledger", "-n", RELEASE_NAMESPACE, f"--from-literal=uri={url}")
    cluster.kubectl("create", *secret)
    cluster.install_chart("--set", "database.urlSecret.name=ledger")
    lifecycle.wait_for_operator(cluster)

    runs.apply(slow(20))
    trials = more_than(runs, [])
    server.stop()
    try:
        assert stored(runs, "slow", "LedgerUnavailable")["trials"]["total"] < 20
    finally:
        server.start()

    status = runs.complete("slow")
    assert (status["trials"]["total"], "Stored" in str(status["conditions"])) == (20, False)
    # The new database doesn't know this one, which must neither start again nor lose its status.
    kept = stored(runs, "earlier", "NotInLedger")
    # A runner's last account of its time may come after the run is complete.
    settled = finished.keys() - {"timeSpent", "deviceBusy", "advice", "devices"}
    assert all(kept[each] == finished[each] for each in settled), (kept, finished)
    assert "best" in settled and kept["devices"] and kept["timeSpent"]
    assert [each for each in runs.trials("slow") if each in trials] == trials
    query = "SELECT count(*) FROM trials JOIN runs ON run = uid WHERE name = 'slow'"
    assert server.client("psql", "-At", url.rpartition("/")[2], "-c", query).stdout == "20\n"
