"""Several runs under faults of five kinds. CHAOS_FAULTS and CHAOS_SEED vary them."""

import contextlib
import os

import pytest

from tests.support.cluster import lifecycle
from tests.support.cluster.chaos import Chaos, check, inflict
from tests.support.cluster.receipts import Receipts
from tests.support.cluster_runs import Runs

FAULTS = int(os.environ.get("CHAOS_FAULTS", "10"))
KINDS = ("cut off", "kill runner", "evict", "kill operator", "restart API server")


@pytest.fixture
def chaos(cluster, namespace):
    with contextlib.closing(Receipts(namespace)) as receipts:
        yield (chaos := Chaos(Runs(cluster, namespace), receipts))
    chaos.faults.wait_until_healed()
    lifecycle.wait_for_operator(cluster)


@pytest.mark.timeout(600 + 30 * FAULTS)
def test_runs_lose_and_double_nothing(chaos):
    inflict(chaos, KINDS, FAULTS)
    check(chaos)
