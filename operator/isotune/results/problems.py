"""What a run timed, and how, for telling whether two runs timed the same thing."""

import json
from collections.abc import Iterator, Mapping

from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec
from isotune.schema.workloads.tvm import TvmWorkload

# An OpenCL device may be a CPU or a GPU, and the status doesn't say which.
_ABSENT_CACHE = {"cpu": "warm", "cuda": "cold"}
_ABSENT_ATTRIBUTES = {"stride": 1, "padding": 0, "dilation": 1, "axis": -1, "epsilon": 1e-5}


def problem(run: TuningRun) -> dict[str, object]:
    """With defaults filled in, so that spelling one out makes no difference."""
    workload, measurement = run.spec.workload, run.spec.measurement
    found: dict[str, object] = {"The workload": workload.kind}
    if not (workload.command or workload.replay):
        kind = run.status.devices[-1].kind if run.status and run.status.devices else ""
        cache, clock = _ABSENT_CACHE.get(kind, "the device's default"), "device"
        if workload.python:
            cache, clock = "warm", "wall"
        found["measurement.cache"] = measurement.cache or cache
        found["measurement.clock"] = measurement.clock or clock
    if tvm := workload.tvm:
        found["tvm.operator"] = tvm.operator or "absent"
        if tvm.operator:
            found |= {"tvm.shapes": tvm.shapes, "tvm.dtype": tvm.dtype}
            found |= {f"tvm.attributes.{name}": each for name, each in _attributes(tvm).items()}
    return found


def sizes(spec: Spec) -> dict[str, object]:
    """These often set the problem's size, but may be the very change that is being judged."""
    constants = (each for each in spec.space.parameters if each.count() == 1)
    arguments = spec.workload.kernel.arguments if spec.workload.kernel else []
    return {
        **{f"The parameter {each.name}": each.first() for each in constants},
        **{f"The shape of {each.name}": each.shape or [] for each in arguments},
    }


def differences(a: Mapping[str, object], b: Mapping[str, object]) -> Iterator[str]:
    """A sentence for each thing that both have, but not alike."""
    for name in a:
        if name in b and a[name] != b[name]:
            yield f"{name} was {_shown(a[name])} in A, and {_shown(b[name])} in B."


def _attributes(tvm: TvmWorkload) -> dict[str, float]:
    found = _ABSENT_ATTRIBUTES | (tvm.attributes.to_json() if tvm.attributes else {})
    if tvm.shapes and found["axis"] >= 0:
        found["axis"] -= len(tvm.shapes[0])
    return found


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
