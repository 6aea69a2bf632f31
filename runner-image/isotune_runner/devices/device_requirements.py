"""Whether a device is what a run asked for: a whole one, and of the right model."""

import os

from isotune.protocol.messages import Definition, Limits
from isotune.schema.names import MODEL_BY_LABEL_VARIABLE
from isotune.schema.products import same_product
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable

_REMEDY = "give the run a whole GPU, or set isolation.policy: Report to accept labelled timings"
_MPS_REMEDY = (
    "a candidate that faults or hangs there can end other clients' jobs. Give the run a whole GPU, "
    "or set isolation: {policy: Report, allowMps: true} to accept that"
)


def refusal(id: str, shared: str, *, mps: bool) -> Unavailable:
    if mps:
        return Unavailable(f"a whole GPU: {id} is shared through MPS, and {_MPS_REMEDY}")
    return Unavailable(f"a whole GPU: {id} is {shared}; {_REMEDY}")


def check(device: DeviceInfo, definition: Definition, limits: Limits) -> list[str]:
    """Labels may be absent or stale, so each runner looks for itself. Returns any warning."""
    if definition.workload.chosen.is_recorded:
        return []
    # GKE's labels name a model otherwise than its driver does.
    wanted = None if os.environ.get(MODEL_BY_LABEL_VARIABLE) else definition.model
    if wanted and not same_product(wanted, device.model):
        raise Unavailable(
            f"device.model is {wanted}, but this runner was given {device.model}; label the nodes "
            "with their GPUs' models, or choose them with runner.nodeSelector"
        )
    usage = monitor_of(device).usage()
    if not (shared := usage.shared):
        return []
    mps = usage.mps
    if definition.sampling.policy == "Strict" or (mps and not limits.allow_mps):
        raise refusal(device.id, shared, mps=mps)
    harm = ", and a faulty candidate may end their jobs" if mps else ""
    return [f"{device.id} is {shared}, so others may slow it unseen{harm}."]
