"""The chaos test with two replicas, PostgreSQL and two nodes, each of which fails too."""

import contextlib
import os

import pytest

from tests.support.cluster import lifecycle, second_node
from tests.support.cluster.chaos import Chaos, check, inflict
from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE
from tests.support.cluster.receipts import Receipts

FAULTS = int(os.environ.get("CHAOS_FAULTS", "25"))
# The slower a fault is to recover from, the rarer it is.
KINDS = (
    *["kill runner", "evict"] * 5,
    *["restart database"] * 5,
    *["kill operator", "kill leader", "cut off"] * 3,
    "restart API server",
    "lose node",
)
VALUES = "database.urlSecret.name=ledger,operator.resources.requests.cpu=10m"


class WiderChaos(Chaos):
    def __init__(self, runs, receipts, server, nodes):
        super().__init__(runs, receipts)
        self.server, self.nodes = server, nodes
        nodes.enter_context(second_node.started(runs.cluster))

    def strike(self, kind):
        cluster = self.runs.cluster
        cluster.eventually(self.keep_two_runs_going, timeout=180)
        if kind == "kill leader":
            return cluster.eventually(self.kill_leader, timeout=180)
        if kind == "restart database":
            self.server.stop()
            return self.server.start()
        if kind == "lose node":
            self.nodes.close()
            self.nodes.enter_context(second_node.started(cluster))
            return None
        return super().strike(kind)

    def kill_leader(self):
        lease = self.runs.cluster.get("lease", RELEASE, RELEASE_NAMESPACE)
        with contextlib.suppress(TimeoutError):
            return self.faults.kill_operator(lease["spec"].get("holderIdentity", ""), timeout=1)
        return None


@pytest.mark.timeout(900 + 30 * FAULTS)
def test_runs_lose_and_double_nothing(cluster, server, restored_runs):
    secret = ("secret", "generic", "ledger", f"--from-literal=uri={server.create()}")
    cluster.kubectl("create", *secret, "--namespace", RELEASE_NAMESPACE)
    cluster.install_chart("--set", f"{VALUES},operator.replicas=2")
    lifecycle.wait_for_operator(cluster)
    with contextlib.closing(Receipts(restored_runs.namespace)) as receipts:
        with contextlib.ExitStack() as nodes:
            chaos = WiderChaos(restored_runs, receipts, server, nodes)
            inflict(chaos, KINDS, FAULTS)
        chaos.faults.wait_until_healed()
        # The cluster's Prometheus scrapes the Service, and only the leader has the runs' series.
        cluster.install_chart("--set", VALUES)
        lifecycle.wait_for_operator(cluster)
        check(chaos)
