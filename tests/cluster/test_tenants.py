"""One namespace's runs beside the operator, the ledger and a cluster's own policies."""

import json

import pytest

from tests.support.cluster import layout
from tests.support.cluster_runs import Runs
from tests.support.runs import scripted

CPU = {"kind": "cpu"}


@pytest.fixture
def runs(cluster, namespace):
    return Runs(cluster, namespace)


def administer(cluster, *arguments, **options):
    pod = ("--namespace", layout.RELEASE_NAMESPACE, f"deployment/{layout.RELEASE}")
    command = ("python", "-m", "isotune.ledger", *arguments)
    return cluster.kubectl("exec", *pod, "--", *command, **options)


def test_a_large_run_works_as_another_user_and_is_counted_until_it_is_purged(cluster, runs):
    def used():
        rows = map(str.split, administer(cluster, "usage").stdout.splitlines())
        return next((int(each[1]) for each in rows if each[0] == runs.namespace), 0)

    identity = {"securityContext": {"runAsUser": 4321, "runAsGroup": 4321, "fsGroup": 4321}}
    document = scripted("large", 1, device=CPU, runner=identity)
    document["spec"]["files"]["loss.sh"] = """echo '{"loss": '$(id -u)'}'\n""" + "#" * 100_000
    assert runs.complete(runs.apply(document))["best"]["value"] == 4321
    assert used() > 200_000
    refused = administer(cluster, "purge", "--namespace", runs.namespace, check=False)
    assert "no deleted run" in refused.stderr

    runs.kubectl("delete", "trun", "large")
    purge = ("purge", "--namespace", runs.namespace)
    cluster.eventually(lambda: administer(cluster, *purge, check=False).returncode == 0)
    assert used() == 0


def test_a_sidecar_does_not_keep_a_failed_runners_gpu(cluster, runs):
    """The test adds the sidecar as a webhook would, while the Job is held as if in a queue."""
    held = {"labels": {"kueue.x-k8s.io/queue-name": "any"}}
    name = runs.apply(scripted("beside", 1, runner=held))
    [job] = cluster.eventually(runs.jobs)
    metadata = {key: job["metadata"][key] for key in ("labels", "ownerReferences", "annotations")}
    pod = job["spec"]["template"]["spec"]
    [runner] = pod["containers"]
    sidecar = {"name": "proxy", "image": runner["image"], "command": ["sleep", "600"]}
    sidecar["securityContext"] = runner["securityContext"]
    pod["containers"] = [runner | {"command": ["false"]}, sidecar]
    labels = {"isotune.dev/run-uid": job["metadata"]["labels"]["isotune.dev/run-uid"]}
    metadata["annotations"]["isotune.dev/order"] = metadata["annotations"][
        "isotune.dev/order"
    ].replace("1 1 ", "1 2 ", 1)
    spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
    copy = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata | {"name": "injected"}}
    runs.kubectl("create", "-f", "-", input=json.dumps(copy | {"spec": spec}))

    def replaced():
        [only] = runs.jobs()
        return only["metadata"]["name"].endswith("-1-3")

    cluster.eventually(replaced)
    cluster.eventually(lambda: not (runs.held_devices() or runs.pods(name)))
