"""Dynamic Resource Allocation, with the real scheduler and kubelet."""

import pytest

from tests.support.cluster import layout, lifecycle
from tests.support.gpu_driver import MODEL
from tests.support.runs import scripted

DRIVER = "gpu.nvidia.com"
API = "resource.k8s.io/v1"


def device(uuid, kind, product):
    texts = {"uuid": uuid, "type": kind, "productName": product}
    return {"name": uuid.lower(), "attributes": {k: {"string": v} for k, v in texts.items()}}


@pytest.fixture
def runs(cluster, restored_runs):
    """The scheduler takes the first device that fits, so the wrong ones come first."""
    devices = [
        device("MIG-0", "mig", MODEL),
        device("MIG-1", "mig", "Only In Parts"),
        device(layout.GPU_IDS[0], "gpu", f"{MODEL} Ti"),
        device(layout.GPU_IDS[1], "gpu", MODEL),
    ]
    pool = {"name": layout.NODE_NAME, "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": DRIVER, "nodeName": layout.NODE_NAME, "pool": pool, "devices": devices}
    items = [
        {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": DRIVER}, "spec": {}},
        {"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": "gpus"}, "spec": offer},
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "dra"},
            "handler": "dra",
        },
    ]
    objects = {"apiVersion": "v1", "kind": "List", "items": items}
    cluster.kubectl("apply", "-f", "-", input=objects)
    cluster.install_chart("--set", "gpuAllocation=dra,runner.runtimeClassName=dra")
    lifecycle.wait_for_operator(cluster)
    yield restored_runs
    cluster.kubectl("delete", "-f", "-", input=objects)


def test_a_runner_claims_one_whole_gpu_of_its_model(cluster, runs):
    def listed(kind):
        return cluster.get(kind, namespace=runs.namespace)["items"]

    runs.apply(scripted("absent", 2, device={"model": "H100"}))
    runs.apply(scripted("parts", 2, device={"model": "only-in-parts"}))
    runs.apply(scripted("whole", 2, device={"model": MODEL.upper().replace(" ", "-")}))

    [used] = runs.complete("whole")["devices"]
    assert (used["id"], used["model"]) == (layout.GPU_IDS[1], MODEL)
    [pod] = runs.pods("whole")
    assert layout.GPU_RESOURCE not in pod["spec"]["containers"][0]["resources"].get("limits", {})
    assert f"{MODEL} Ti" in runs.wait_for_reason("absent", "Scheduled", "NoSuchModel")["message"]
    assert "type mig" in runs.wait_for_reason("parts", "Scheduled", "OnlySharedGpus")["message"]
    cluster.eventually(
        lambda: not any(e["status"].get("allocation") for e in listed("resourceclaims"))
    )

    assert len(listed("resourceclaimtemplates")) == 3
    runs.kubectl("delete", "trun", "--all")
    cluster.eventually(lambda: not listed("resourceclaimtemplates") + listed("resourceclaims"))
