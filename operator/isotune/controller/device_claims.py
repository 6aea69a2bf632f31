"""Dynamic Resource Allocation: the template from which each runner's claim on one GPU is made."""

import hashlib
import json

from isotune.controller.api_server import Object
from isotune.controller.objects import owner_reference
from isotune.schema import names
from isotune.schema.products import product_pattern
from isotune.schema.run import TuningRun

API = "/apis/resource.k8s.io/v1"
DRIVER = "gpu.nvidia.com"
WHOLE = "gpu"
"""The attribute `type` of a whole GPU. A MIG device has another."""


def template(run: TuningRun, device_class: str, model: str | None) -> Object:
    """A template can't change, so it is named for its content. It is deleted with its run."""
    attributes = f"device.attributes[{json.dumps(DRIVER)}]"
    rules = [f"device.driver == {json.dumps(DRIVER)}", f"{attributes}.type == {json.dumps(WHOLE)}"]
    if model:
        pattern = json.dumps(product_pattern(model), ensure_ascii=False)
        rules.append(f"{attributes}.productName.matches({pattern})")
    wanted = {
        "deviceClassName": device_class,
        "allocationMode": "ExactCount",
        "count": 1,
        "selectors": [{"cel": {"expression": " && ".join(rules)}}],
    }
    uid = run.metadata.uid or ""
    digest = hashlib.sha256(json.dumps([uid, wanted]).encode()).hexdigest()[:16]
    return {
        "apiVersion": API.removeprefix("/apis/"),
        "kind": "ResourceClaimTemplate",
        "metadata": {
            "name": f"isotune-{digest}",
            "labels": {names.RUN_UID_LABEL: uid},
            "ownerReferences": [owner_reference(run)],
        },
        "spec": {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": wanted}]}}},
    }
