"""What a run timed, and how, for telling whether two runs timed the same thing."""

import json
from collections.abc import Iterator, Mapping

from isotune.schema.registry import DEVICES
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec


def problem(run: TuningRun) -> dict[str, object]:
    """With defaults filled in, so that spelling one out makes no difference."""
    workload, measurement = run.spec.workload, run.spec.measurement
    found: dict[str, object] = {"The workload": workload.kind}
    if not workload.chosen.why_not_sampled:
        devices = run.status.devices if run.status else []
        device = DEVICES.get(devices[-1].kind) if devices else None
        timing = workload.chosen.timing(devices[-1].kind if devices else run.spec.device_kind)
        cache = measurement.cache or timing.cache or (device and device.cache)
        found["measurement.cache"] = cache or "the device's default"
        found["measurement.clock"] = measurement.clock or timing.clock
    return found | workload.chosen.problem()


def sizes(spec: Spec) -> dict[str, object]:
    """These often set the problem's size, but may be the very change that is being judged."""
    constants = (each for each in spec.space.parameters if each.count() == 1)
    found = {f"The parameter {each.name}": each.first() for each in constants}
    return {**found, **spec.workload.chosen.sizes()}


def differences(a: Mapping[str, object], b: Mapping[str, object]) -> Iterator[str]:
    """A sentence for each thing that both have, but not alike."""
    for name in a:
        if name in b and a[name] != b[name]:
            values = a[name], b[name]
            is_text = all(isinstance(each, str) for each in values)
            first, second = values if is_text else map(json.dumps, values)
            yield f"{name} was {first} in A, and {second} in B."
