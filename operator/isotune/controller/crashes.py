"""Tells a runner that died from one that was taken away. Only a death counts against a run."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from isotune.controller.objects import Job, Pod
from isotune.ledger.summary import Summary
from isotune.protocol.messages import Stage
from isotune.schema.reasons import Cause, Reason

_TIME_TO_MAKE_PODS = timedelta(seconds=5)


def unblamed(summary: Summary, pods: Sequence[Pod]) -> dict[str, Cause]:
    """The runners that have died without the ledger knowing, each with the cause."""
    return {
        pod.uid: pod.trouble or Reason.RunnersFailed("its pod failed")
        for pod in pods
        if _died(pod) and pod.uid in summary.unblamed
    }


def lost_to_evictions(job: Job, pods: Sequence[Pod], summary: Summary) -> bool:
    """Evicted pods vanish, so this goes by there being no other cause for the Job's end.

    Kubernetes spares a Job's retries for an eviction, but not for a pod that is just deleted. And
    once a spare runner has ended well, a Job replaces no pod, whatever took it.
    """
    spare_left = summary.stage in (Stage.DRAINING, Stage.FINALS) and any(
        pod.phase == "Succeeded" and pod.uid in summary.unblamed for pod in pods
    )
    lost = any(pod.lost for pod in pods)
    return (job.failed or spare_left or lost) and not any(map(_died, pods))


def is_idle_after_evictions(job: Job, pods: Sequence[Pod], summary: Summary, now: datetime) -> bool:
    """A Job waits twice as long after each lost pod, evicted ones too. A new Job starts at once.

    One that Kueue manages is left alone, since a new one would go to the back of the queue.
    """
    worked = summary.total > job.order.trials and now - job.created_at > _TIME_TO_MAKE_PODS
    return worked and not job.in_queue and all(pod.ended and pod.evicted for pod in pods)


def _died(pod: Pod) -> bool:
    return pod.phase == "Failed" and not pod.evicted
