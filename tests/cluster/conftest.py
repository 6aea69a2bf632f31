import re
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import postgresql
from tests.support.cluster import layout, lifecycle, preflight
from tests.support.cluster.layout import RELEASE_NAMESPACE
from tests.support.cluster.node_process import NodeProcess
from tests.support.cluster_runs import Runs

# `make drills` names them.
collect_ignore = ["drills"]


@pytest.fixture(scope="session")
def cluster():
    """The test cluster, with this checkout's chart and images. See docs/test-cluster.md."""
    if reason := preflight.obstacle():
        pytest.skip(reason)
    if NodeProcess.find():
        yield lifecycle.reload()
        return
    try:
        yield lifecycle.up()
    finally:
        lifecycle.down()


@pytest.fixture
def namespace(cluster, request):
    """A new namespace. After the test its pods are gone, so the next finds the node free."""
    test = re.sub("[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))
    name = f"{test[:40].strip('-')}-{secrets.token_hex(3)}"
    cluster.kubectl("create", "namespace", name)
    cluster.eventually(lambda: cluster.get("serviceaccount", "default", name))
    yield name
    # Deleting the namespace would do all this too, but only after a pause of five seconds.
    cluster.kubectl("delete", "namespace", name, "--wait=false")
    cluster.kubectl("delete", "tuningruns,jobs", "--all", "--namespace", name, "--wait=false")
    cluster.kubectl("delete", "pods", "--all", "--namespace", name, "--grace-period=1")


@pytest.fixture
def restored_runs(cluster, namespace):
    """The namespace's runs, for a test that changes the release."""
    yield Runs(cluster, namespace)
    cluster.install_chart()
    lifecycle.wait_for_operator(cluster)


@pytest.fixture
def server(cluster):
    folder = Path(tempfile.mkdtemp(prefix="isotune-pg-"))
    started = postgresql.Server(folder, layout.NODE_ADDRESS, cluster.node.enter("net"))
    yield started
    started.stop()
    shutil.rmtree(folder)
    cluster.kubectl("delete", "secret", "ledger", "-n", RELEASE_NAMESPACE, "--ignore-not-found")
