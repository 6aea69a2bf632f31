"""What a runner pod asks of its node: exactly one GPU, or whole cores."""

import math

from kubernetes.utils import parse_quantity

from isotune.controller.api_server import Object
from isotune.schema.runner import Resources
from isotune.schema.spec import Spec

_CPU_RUN_MEMORY = "4Gi"


def resources(spec: Spec, defaults: Resources | None, gpu: str) -> Object:
    own, defaults = spec.runner.resources or Resources(), defaults or Resources()
    requests, limits = own.requests.to_json(), own.limits.to_json()
    # A default request could exceed the run's own limit, so each resource comes from one side.
    named = {*requests, *limits, *(["cpu"] if spec.device_kind == "cpu" else [])}
    requests |= {k: v for k, v in defaults.requests.to_json().items() if k not in named}
    limits |= {k: v for k, v in defaults.limits.to_json().items() if k not in named}

    if spec.device_kind == "cpu":
        # The static CPU manager gives a pod cores of its own only if both of these are equal in
        # its requests and its limits, and the cores are whole.
        most = requests | limits
        cores = max(spec.device.cores, math.ceil(parse_quantity(most.get("cpu", 0))))
        exact = {"cpu": cores, "memory": most.get("memory", _CPU_RUN_MEMORY)}
    else:
        exact = {gpu: 1}
    return {"requests": requests | exact, "limits": limits | exact}
