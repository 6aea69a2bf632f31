"""Kueue takes a Job by a label, and from then on owns its `suspend`."""

from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec

_QUEUE = "kueue.x-k8s.io/queue-name"
_LABELS = (_QUEUE, "kueue.x-k8s.io/priority-class")


def with_its_labels(run: TuningRun) -> TuningRun:
    """People put them on the object that they submit, so those count as `runner.labels`."""
    given = {key: value for key, value in (run.metadata.labels or {}).items() if key in _LABELS}
    if not given:
        return run
    runner = run.spec.runner.model_copy(update={"labels": given | run.spec.runner.labels})
    return run.model_copy(update={"spec": run.spec.model_copy(update={"runner": runner})})


def queue_of(spec: Spec) -> str | None:
    return spec.runner.labels.get(_QUEUE) or None
