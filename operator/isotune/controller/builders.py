"""The Job of builder pods. It exists only while a runner has a node, and candidates to build."""

import hashlib
import math
from collections.abc import Sequence
from datetime import datetime

from kubernetes.utils import parse_quantity

from isotune.controller.affinity import Pin
from isotune.controller.api_server import Object
from isotune.controller.objects import Job, Order, Pod
from isotune.controller.runner_job import job_name, pod_resources, runner_job
from isotune.controller.settings import Settings
from isotune.controller.watches import Watches
from isotune.protocol.messages import Stage
from isotune.results.advice import BuilderState
from isotune.schema.names import BUILDER_LABEL, BUILDER_PORT, CORES_VARIABLE, FEWEST_CORES, GROUP
from isotune.schema.run import TuningRun
from isotune.schema.runner import Builders, Resources
from isotune.schema.spec import Spec

_FAILURES_EACH = 3
_SHORTEST_LIFE = 300


def are_wanted(spec: Spec, stage: Stage, runners: Sequence[Pod]) -> bool:
    """So they never take the room, or the quota in Kueue, that a waiting runner needs."""
    has_work = stage in (Stage.SEARCHING, Stage.DRAINING) and not spec.suspend
    is_placed = any(pod.node and not (pod.ended or pod.evicted) for pod in runners)
    return bool(spec.builders and spec.builders.count and has_work and is_placed)


def is_due_again(job: Job, now: datetime) -> bool:
    """A Job that has failed stays for a while, so that its pods can say why."""
    return job.ended and (now - job.created_at).total_seconds() > _SHORTEST_LIFE


def builder_job(run: TuningRun, settings: Settings) -> Object:
    """A runner's Job, with its image, files and user, but without its device and its nodes."""
    spec, given = run.spec, run.spec.builders
    assert given
    runner = spec.runner.model_copy(update={"resources": given.resources})
    plain = run.model_copy(update={"spec": spec.model_copy(update={"runner": runner})})
    job = runner_job(plain, Order(0, 0, "", 0, 0), settings, Pin())
    pod, metadata = job["spec"]["template"]["spec"], job["metadata"]
    for field in ("affinity", "runtimeClassName"):
        pod.pop(field, None)
    pod |= {"nodeSelector": given.node_selector, "tolerations": given.tolerations}
    pod |= {"affinity": given.affinity} if given.affinity else {}
    [container] = pod["containers"]
    container["command"][-1] = "serve"
    container["ports"] = [{"name": "builder", "containerPort": BUILDER_PORT}]
    container["resources"] = resources = pod_resources(given.resources, _usual(settings))
    ours = {CORES_VARIABLE: str(_cores(resources)), "NVIDIA_VISIBLE_DEVICES": "void"}
    others = [each for each in container["env"] if each["name"] not in ours]
    container["env"] = [*others, *({"name": name, "value": text} for name, text in ours.items())]
    for each in (metadata, job["spec"]["template"]["metadata"]):
        each["labels"] = each["labels"] | {BUILDER_LABEL: "true"}
    metadata["annotations"] = {
        key: text for key, text in metadata["annotations"].items() if not key.startswith(GROUP)
    }
    job["spec"] |= {"parallelism": given.count, "backoffLimit": _FAILURES_EACH * given.count}
    # It is named for its content, so any change replaces it.
    digest = hashlib.sha256(repr(job).encode()).hexdigest()[:6]
    metadata["name"] = job_name(run, f"b{digest}")
    return job


def state(
    spec: Spec, settings: Settings, jobs: Sequence[Job], pods: Sequence[Pod], refusal: str | None
) -> BuilderState:
    given = spec.builders or Builders(count=0)
    pods = [pod for pod in pods if pod.job_uid in [job.uid for job in jobs]]
    running = sum(map(_serves, pods))
    causes = [pod.trouble.message for pod in pods if pod.trouble and running < given.count]
    causes += ["They wait in Kueue's queue." for job in jobs if job.suspended]
    return BuilderState(
        running if given.count else None,
        _cores(pod_resources(given.resources, _usual(settings))),
        _cores(pod_resources(spec.runner.resources, _usual(settings))),
        refusal
        or next((each.replace("runner.resources", "builders.resources") for each in causes), None),
    )


def addresses(watches: Watches, uid: str) -> list[str]:
    """Of the pods that a run's own Job has made, in the run's own namespace."""
    if not (run := watches.runs.get(uid)):
        return []
    jobs = {job.uid for job in watches.jobs.of(run) if job.is_builder}
    hosts = [pod.address for pod in watches.pods.of(run) if pod.job_uid in jobs and _serves(pod)]
    return [
        f"[{each}]:{BUILDER_PORT}" if ":" in each else f"{each}:{BUILDER_PORT}" for each in hosts
    ]


def _serves(pod: Pod) -> bool:
    return pod.phase == "Running" and bool(pod.address) and not pod.evicted


def _usual(settings: Settings) -> Resources | None:
    return settings.runner_defaults.resources


def _cores(resources: Object) -> int:
    """On how many a pod with these builds."""
    if limit := resources["limits"].get("cpu"):
        return max(math.floor(parse_quantity(limit)), 1)
    return max(math.ceil(parse_quantity(resources["requests"].get("cpu", 0))), FEWEST_CORES)
