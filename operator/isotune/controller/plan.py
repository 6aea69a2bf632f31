"""What to do about one run, as a pure function of what is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from isotune.controller import kueue, lost_pods, stuck_pods
from isotune.controller.crashes import is_idle_after_evictions, lost_to_evictions
from isotune.controller.objects import Job, Order, Pod
from isotune.controller.runner_job import settings_digest
from isotune.ledger.summary import Summary
from isotune.protocol.messages import Stage
from isotune.results.status import Placement
from isotune.schema.reasons import Cause, Reason
from isotune.schema.spec import Spec

BARREN_JOBS = 2
"""A run fails after this many Jobs in a row have ended without adding a trial."""
GRACE_SECONDS = 30
"""Runners see by themselves that a run has ended. This is for those that don't."""


@dataclass(frozen=True)
class Plan:
    placement: Placement
    create: Order | None = None
    avoid: frozenset[str] = frozenset()
    """Nodes that the new Job is to keep off."""
    delete: tuple[Job, ...] = ()
    release: frozenset[str] = frozenset()
    """Runners whose pods have gone."""
    fail: Cause | None = None
    short_of_pods: Job | None = None
    """Only its Events can say why."""
    short_of_nodes: Job | None = None
    """The nodes' labels may say why."""
    slow_to_start: Pod | None = None
    """Only its Events tell of a volume that can't be mounted."""
    look_again: float | None = None
    """In seconds."""


def plan(
    spec: Spec,
    summary: Summary,
    jobs: Sequence[Job],
    pods: Sequence[Pod],
    now: datetime,
    defaults: str = "",
    pause: Cause | None = None,
) -> Plan:
    """`defaults` is the digest of the chart's values that a new Job would have. With `pause`, the
    run may hold no device for now."""
    jobs = sorted(jobs, key=lambda each: each.order)
    job = jobs[-1] if jobs else None
    pods = lost_pods.written_off(pods, now)
    own = sorted((pod for pod in pods if job and pod.job_uid == job.uid), key=lambda p: p.version)
    if summary.stage is Stage.FINISHED:
        step = _wind_down(summary, job, own, now)
    elif cause := (Reason.Suspended() if spec.suspend else pause):
        step = Plan(Placement(0, cause), delete=(job,) if job else ())
    elif job and job.suspended and not job.ended and _keeps_its_place(job, spec):
        # Whatever became of its pods, a new Job would only lose its place in the queue.
        step = Plan(Placement(0, Reason.Queued(kueue.queue_of(spec) or "that it chose")))
    elif job is None or _is_spent(job, own, spec, summary, now) or _is_outdated(job, own, defaults):
        step = _next_job(spec, summary, job, own, defaults, now)
    else:
        step = _follow(job, own, now)
    waits = step.look_again, lost_pods.seconds_to_next(pods, now)
    held = stuck_pods.seconds_to_next(job, own, now)
    return replace(
        step,
        look_again=min(filter(None, (*waits, held)), default=None),
        delete=(*jobs[:-1], *step.delete),
        release=summary.leased - {pod.uid for pod in pods if not pod.ended},
    )


def _keeps_its_place(job: Job, spec: Spec) -> bool:
    return (job.order.settings, job.priority) == (settings_digest(spec), kueue.priority_of(spec))


def _is_spent(job: Job, pods: Sequence[Pod], spec: Spec, summary: Summary, now: datetime) -> bool:
    if stuck_pods.holds_a_device_idle(pods, now) or stuck_pods.has_waited_enough(job, pods, now):
        return True
    # A new priority matters only to a Job that waits in the queue.
    if job.suspended and not _keeps_its_place(job, spec):
        return True
    # Once one pod has succeeded a Job starts no more, as when a budget is raised while draining.
    # One that left a busy device is not replaced: its successor might get the same device.
    left = [pod for pod in pods if pod.phase == "Succeeded" and pod.uid not in summary.gave_up]
    depleted = summary.stage is Stage.SEARCHING and bool(left)
    idle = is_idle_after_evictions(job, pods, summary, now)
    # A Job waits for ever for a lost pod to end before it starts another.
    stranded = any(pod.lost for pod in pods) and not any(pod.phase == "Running" for pod in pods)
    return job.ended or depleted or idle or stranded or job.order.settings != settings_digest(spec)


def _is_outdated(job: Job, pods: Sequence[Pod], defaults: str) -> bool:
    """The chart's new values may be what its pods lack, and no runner is there to disturb."""
    if job.defaults == defaults or any(pod.phase == "Running" for pod in pods):
        return False
    # One that Kueue has just admitted has no running pod either, and a new one would queue anew.
    return not job.in_queue or any(pod.phase == "Pending" and pod.trouble for pod in pods)


def _wind_down(summary: Summary, job: Job | None, pods: Sequence[Pod], now: datetime) -> Plan:
    """A Job that ended by itself is kept, for its logs."""
    if job is None or job.ended:
        return Plan(Placement(0))
    left = GRACE_SECONDS - (now - summary.updated_at).total_seconds()
    only_waiting = {pod.phase for pod in pods if not pod.ended} == {"Pending"}
    if left <= 0 or only_waiting or job.suspended:
        return Plan(Placement(0), delete=(job,))
    return Plan(Placement(0), look_again=left)


def _next_job(
    spec: Spec,
    summary: Summary,
    last: Job | None,
    pods: Sequence[Pod],
    defaults: str,
    now: datetime,
) -> Plan:
    order = Order(summary.generation, 1, settings_digest(spec), summary.total, barren=0)
    if last is None:
        return Plan(Placement(0), create=order)
    avoid = stuck_pods.to_avoid(last, pods, now)
    if last.order.generation == summary.generation:
        # A change of queue, or of the chart's values, replaces a Job within one generation.
        evicted = lost_to_evictions(last, pods, summary)
        counts = (last.order.settings, last.defaults) == (order.settings, defaults) and not evicted
        counts = counts and avoid == last.avoided and not (last.suspended and not last.ended)
        barren = 0 if summary.total > last.order.trials else last.order.barren + counts
        if barren >= BARREN_JOBS:
            silent = Reason.RunnersFailed("it gave no cause; is runner.image an isotune runner?")
            return Plan(
                Placement(0), fail=stuck_pods.failure(pods, now) or _last_failure(pods) or silent
            )
        order = replace(order, attempt=last.order.attempt + 1, barren=barren)
    # An ended Job stays until the next exists, since it holds the count of attempts.
    return Plan(Placement(0), create=order, avoid=avoid, delete=() if last.ended else (last,))


def _follow(job: Job, pods: Sequence[Pod], now: datetime) -> Plan:
    running = sum(pod.phase == "Running" for pod in pods)
    obstacle = next((pod.trouble for pod in pods if pod.phase == "Pending" and pod.trouble), None)
    if not (running or obstacle) and (failure := _last_failure(pods)):
        obstacle = Reason.RunnerRestarting(failure.message)
    placement = Placement(running, obstacle)
    if obstacle and obstacle.reason == Reason.Unschedulable.name:
        if job.avoided:
            return Plan(Placement(running, Reason.NodeAvoided(", ".join(sorted(job.avoided)))))
        return Plan(placement, short_of_nodes=job)
    age = (now - job.created_at).total_seconds()
    soon, overdue = min(max(age, 3), 60), age > 2
    if len(pods) < job.parallelism:
        return Plan(placement, short_of_pods=job if overdue else None, look_again=soon)
    if not obstacle and (slow := next((pod for pod in pods if pod.phase == "Pending"), None)):
        return Plan(placement, slow_to_start=slow if overdue else None, look_again=soon)
    return Plan(placement)


def _last_failure(pods: Sequence[Pod]) -> Cause | None:
    return next((pod.trouble for pod in reversed(pods) if pod.ended and pod.trouble), None)
