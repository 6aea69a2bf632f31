"""The little that the controller needs to know of a run, a Job and a pod."""

import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import ValidationError
from pydantic_core import to_json

from isotune.controller.api_server import Object
from isotune.manifest.validation_errors import mistakes
from isotune.protocol.subcommands import last_words
from isotune.schema.names import API_VERSION, BUILDER_LABEL, GROUP, KIND, PLURAL, RUN_UID_LABEL
from isotune.schema.reasons import Cause, Reason
from isotune.schema.run import TuningRun
from isotune.schema.status import Status

ORDER_ANNOTATION = f"{GROUP}/order"
PIN_ANNOTATION = f"{GROUP}/pin"
DEFAULTS_ANNOTATION = f"{GROUP}/defaults"
AVOIDED_ANNOTATION = f"{GROUP}/avoided-nodes"
KUEUE_PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL, PRIORITY_LABEL = f"{KUEUE_PREFIX}queue-name", f"{KUEUE_PREFIX}priority-class"
RUNNER_CONTAINER = "runner"

# In bytes of JSON, so that the operator's memory does not grow with the size of specs.
_LARGEST_CACHED = 8 * 1024
_CANNOT_START = {
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
}


@dataclass(frozen=True)
class Watched:
    uid: str
    name: str
    namespace: str
    version: int
    run_uid: str


def _identity(body: Object, run_uid: str | None = None) -> tuple[str, str, str, int, str]:
    metadata = body["metadata"]
    owner = run_uid or metadata.get("labels", {}).get(RUN_UID_LABEL, "")
    version = int(metadata["resourceVersion"])
    return metadata["uid"], metadata["name"], metadata["namespace"], version, owner


@dataclass(frozen=True)
class RunObject(Watched):
    generation: int
    deleting: bool
    resource: TuningRun | Cause | None
    """A cause if the spec has a mistake that the API server can't see. None if it has fields of a
    newer CRD, as for a moment in an upgrade: that run is left to the newer operator."""
    status: Status | None
    ttl: int | None = None
    """Apart from `resource`, since it holds for a spec with a mistake too."""
    is_large: bool = False
    """If so `resource` is left out, and each pass reads it from the API server."""

    @property
    def path(self) -> str:
        return f"/apis/{API_VERSION}/namespaces/{self.namespace}/{PLURAL}/{self.name}"

    @classmethod
    def parse(cls, body: Object, *, whole: bool = False) -> Self:
        # kubectl keeps a copy of the whole manifest in another annotation.
        given = body["metadata"].get("annotations") or {}
        annotations = {key: text for key, text in given.items() if key.startswith(KUEUE_PREFIX)}
        metadata = body["metadata"] | {"annotations": annotations or None, "managedFields": None}
        parts = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata}
        parts["spec"] = body.get("spec")
        is_large = not whole and len(to_json(parts)) > _LARGEST_CACHED
        status = None
        with contextlib.suppress(ValidationError):
            status = Status.model_validate(body.get("status"))
        deleting, resource = "deletionTimestamp" in metadata, None if is_large else _run(parts)
        identity = _identity(body, metadata["uid"])
        ttl = (body.get("spec") or {}).get("ttlSecondsAfterFinished")
        return cls(*identity, metadata["generation"], deleting, resource, status, ttl, is_large)


def _run(body: Object) -> TuningRun | Cause | None:
    try:
        return TuningRun.model_validate(body)
    except ValidationError as error:
        newer = any(each["type"] == "extra_forbidden" for each in error.errors())
        return None if newer else Reason.InvalidSpec("; ".join(map(str, mistakes(error))))


@dataclass(frozen=True, order=True)
class Order:
    """Why a Job was made. Later Jobs sort higher."""

    generation: int
    attempt: int
    settings: str
    """A digest of what the spec said of its runners."""
    trials: int
    """How many the run had by then."""
    barren: int
    """How many Jobs in a row before it ended without adding a trial."""

    def __str__(self) -> str:
        return f"{self.generation} {self.attempt} {self.settings} {self.trials} {self.barren}"

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            generation, attempt, settings, trials, barren = text.split()
            return cls(int(generation), int(attempt), settings, int(trials), int(barren))
        except ValueError:
            return cls(0, 0, "", 0, 0)


@dataclass(frozen=True)
class Job(Watched):
    order: Order
    parallelism: int
    created_at: datetime
    ended: bool
    pin: str = ""
    """A digest of the rules that hold it to one model of GPU."""
    failed: bool = False
    suspended: bool = False
    in_queue: bool = False
    """Whether Kueue, or whoever suspended it, decides when it has pods."""
    defaults: str = ""
    """A digest of the chart's values that it was made with."""
    image: str = ""
    priority: str = ""
    """Its priority class in Kueue."""
    avoided: frozenset[str] = frozenset()
    """The nodes that it keeps off."""
    is_builder: bool = False

    @property
    def path(self) -> str:
        return f"/apis/batch/v1/namespaces/{self.namespace}/jobs/{self.name}"

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata, conditions = body["metadata"], body.get("status", {}).get("conditions", [])
        containers = body["spec"].get("template", {}).get("spec", {}).get("containers", [])
        return cls(
            *_identity(body),
            order=Order.parse(metadata.get("annotations", {}).get(ORDER_ANNOTATION, "")),
            pin=metadata.get("annotations", {}).get(PIN_ANNOTATION, ""),
            defaults=metadata.get("annotations", {}).get(DEFAULTS_ANNOTATION, ""),
            image=next(
                (each["image"] for each in containers if each["name"] == RUNNER_CONTAINER), ""
            ),
            is_builder=BUILDER_LABEL in metadata.get("labels", {}),
            priority=metadata.get("labels", {}).get(PRIORITY_LABEL, ""),
            avoided=frozenset(metadata.get("annotations", {}).get(AVOIDED_ANNOTATION, "").split()),
            parallelism=body["spec"].get("parallelism", 1),
            suspended=body["spec"].get("suspend", False),
            created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
            in_queue=body["spec"].get("suspend", False)
            or QUEUE_LABEL in metadata.get("labels", {}),
            failed=any(
                each["type"] == "Failed" and each["status"] == "True" for each in conditions
            ),
            ended=any(
                each["type"] in ("Complete", "Failed") and each["status"] == "True"
                for each in conditions
            ),
        )


@dataclass(frozen=True)
class Pod(Watched):
    job_uid: str | None
    phase: str
    trouble: Cause | None
    """Why it can't start, or why it failed."""
    evicted: bool = False
    """Whether it was preempted, drained, deleted or lost with its node."""
    due: datetime | None = None
    """When it should be gone, if it is being deleted."""
    lost: bool = False
    """Whether it is only taken to have ended, since it is long overdue."""
    lingers: bool = False
    """Whether a sidecar keeps it running, and its GPU held. `phase` is then the runner's own."""
    node: str = ""
    scheduled_at: datetime | None = None
    rejected: bool = False
    """Whether its kubelet would not admit it, as when a GPU has dropped off the node."""
    is_builder: bool = False
    address: str = ""

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @classmethod
    def parse(cls, body: Object) -> Self:
        owners, status = body["metadata"].get("ownerReferences", []), body.get("status", {})
        due = body["metadata"].get("deletionTimestamp")
        phase, code = status.get("phase", "Pending"), _exit_code(status)
        lingers = phase in ("Pending", "Running") and code is not None
        conditions = {each["type"]: each for each in status.get("conditions", [])}
        node = body.get("spec", {}).get("nodeName", "")
        bound = node and conditions.get("PodScheduled", {}).get("lastTransitionTime")
        return cls(
            *_identity(body),
            lingers=lingers,
            is_builder=BUILDER_LABEL in body["metadata"].get("labels", {}),
            address=status.get("podIP", ""),
            node=node,
            scheduled_at=datetime.fromisoformat(bound) if bound else None,
            rejected=phase == "Failed" and status.get("reason") == "UnexpectedAdmissionError",
            due=datetime.fromisoformat(due) if due else None,
            job_uid=next((each["uid"] for each in owners if each["kind"] == "Job"), None),
            phase=("Failed" if code else "Succeeded") if lingers else phase,
            trouble=_trouble(status),
            evicted="deletionTimestamp" in body["metadata"]
            or any(
                each["type"] == "DisruptionTarget" and each["status"] == "True"
                for each in status.get("conditions", [])
            ),
        )


def _exit_code(status: Object) -> int | None:
    """The runner's, once it has ended."""
    for container in status.get("containerStatuses", []):
        if container.get("name") == RUNNER_CONTAINER and "terminated" in container.get("state", {}):
            return int(container["state"]["terminated"]["exitCode"])
    return None


def _trouble(status: Object) -> Cause | None:
    if status.get("phase") == "Failed" and status.get("message"):
        return Reason.RunnersFailed(status["message"])
    for condition in status.get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            # The rest of the scheduler's message is about preemption, and changes often.
            said = re.split(" no new claims| preemption:", condition.get("message", ""))[0]
            return Reason.Unschedulable(said or condition.get("reason", ""))
    for container in status.get("containerStatuses", []):
        match container.get("state"):
            case {"waiting": {"reason": reason} as state} if reason in _CANNOT_START:
                return Reason.ContainerNotStarted(state.get("message", reason))
            case {"terminated": {"reason": "OOMKilled"}}:
                return Reason.RunnersFailed("it ran out of memory; raise runner.resources")
            case {"terminated": {"exitCode": code} as state} if code:
                return last_words(code, state.get("message", ""))
    return None


def owner_reference(run: TuningRun) -> Object:
    """Kubernetes deletes an object that has this with its run."""
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": run.metadata.name}
    return owner | {"uid": run.metadata.uid or "", "controller": True}
