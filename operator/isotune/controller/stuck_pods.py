"""Pods that hold a device and do nothing, and nodes that a run should keep off."""

from collections.abc import Sequence
from datetime import datetime

from isotune.controller.objects import Job, Pod
from isotune.schema.reasons import Cause, Reason

START_SECONDS = 20 * 60
"""From when a pod has a node. It is long enough to pull an image of several gigabytes."""
_FIRST_AVOIDANCE_SECONDS, _LONGEST_AVOIDANCE_SECONDS = 120, 3600
_MOST_AVOIDED = 16


def holds_a_device_idle(pods: Sequence[Pod], now: datetime) -> bool:
    """A spare runner's sidecar is left until the others end, or no finals might ever finish."""
    lingering = [pod for pod in pods if pod.lingers]
    is_over = all(pod.ended for pod in pods) or any(pod.phase == "Failed" for pod in lingering)
    return bool(_unstarted(pods, now) or (lingering and is_over))


def failure(pods: Sequence[Pod], now: datetime) -> Cause | None:
    for pod in _unstarted(pods, now):
        why = pod.trouble.message if pod.trouble else "See the namespace's Events."
        return Reason.RunnersFailed(f"it did not start within {START_SECONDS // 60} minutes. {why}")
    return None


def to_avoid(last: Job, pods: Sequence[Pod], now: datetime) -> frozenset[str]:
    """A pod that can't start shows a fault of its node only if another has started elsewhere."""
    if has_waited_enough(last, pods, now):
        return frozenset()
    working = {pod.node for pod in pods if pod.phase == "Running"}
    sick = {pod.node for pod in pods if pod.rejected}
    sick |= {pod.node for pod in _unstarted(pods, now) if working and pod.node not in working}
    return frozenset(sorted((last.avoided | sick) - {""})[:_MOST_AVOIDED])


def has_waited_enough(job: Job, pods: Sequence[Pod], now: datetime) -> bool:
    """No other node has taken it, and the avoided ones may have been mended."""
    left = _avoidance_left(job, pods, now)
    return left is not None and left <= 0


def seconds_to_next(job: Job | None, pods: Sequence[Pod], now: datetime) -> float | None:
    """Until one of these time limits ends, which no watch will tell."""
    waits = [*(_start_left(pod, now) for pod in pods), job and _avoidance_left(job, pods, now)]
    return min((left for left in waits if left and left > 0), default=None)


def _unstarted(pods: Sequence[Pod], now: datetime) -> list[Pod]:
    return [pod for pod in pods if (left := _start_left(pod, now)) is not None and left <= 0]


def _start_left(pod: Pod, now: datetime) -> float | None:
    if pod.phase != "Pending" or pod.scheduled_at is None:
        return None
    return START_SECONDS - (now - pod.scheduled_at).total_seconds()


def _avoidance_left(job: Job, pods: Sequence[Pod], now: datetime) -> float | None:
    if not (job.avoided and pods) or any(pod.node for pod in pods):
        return None
    # Each round of avoiding and trying again takes two attempts.
    doublings = min(max(job.order.attempt // 2 - 1, 0), 8)
    seconds: int = min(_FIRST_AVOIDANCE_SECONDS << doublings, _LONGEST_AVOIDANCE_SECONDS)
    return seconds - (now - job.created_at).total_seconds()
