"""The little that the controller needs to know of a run, a Job and a pod."""

import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import ValidationError

from isotune.controller.api_server import Object
from isotune.manifest.validation_errors import mistakes
from isotune.protocol.subcommands import last_words
from isotune.schema.names import API_VERSION, GROUP, KIND, PLURAL, RUN_UID_LABEL
from isotune.schema.reasons import Cause, Reason
from isotune.schema.run import TuningRun
from isotune.schema.status import Status

ORDER_ANNOTATION = f"{GROUP}/order"
PIN_ANNOTATION = f"{GROUP}/pin"
DEFAULTS_ANNOTATION = f"{GROUP}/defaults"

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

    @property
    def path(self) -> str:
        return f"/apis/{API_VERSION}/namespaces/{self.namespace}/{PLURAL}/{self.name}"

    @classmethod
    def parse(cls, body: Object) -> Self:
        # Annotations are left out: kubectl keeps a copy of the whole manifest in one.
        metadata = body["metadata"] | {"annotations": None}
        parts = {"apiVersion": API_VERSION, "kind": KIND, "spec": body.get("spec")}
        resource: TuningRun | Cause | None
        try:
            resource = TuningRun.model_validate(parts | {"metadata": metadata})
        except ValidationError as error:
            newer = any(each["type"] == "extra_forbidden" for each in error.errors())
            resource = None if newer else Reason.InvalidSpec("; ".join(map(str, mistakes(error))))
        status = None
        with contextlib.suppress(ValidationError):
            status = Status.model_validate(body.get("status"))
        deleting = "deletionTimestamp" in metadata
        identity = _identity(body, metadata["uid"])
        ttl = (body.get("spec") or {}).get("ttlSecondsAfterFinished")
        return cls(*identity, metadata["generation"], deleting, resource, status, ttl)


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
            image=next((each["image"] for each in containers if each["name"] == "runner"), ""),
            parallelism=body["spec"].get("parallelism", 1),
            suspended=body["spec"].get("suspend", False),
            created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
            in_queue=body["spec"].get("suspend", False)
            or "kueue.x-k8s.io/queue-name" in metadata.get("labels", {}),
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

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @classmethod
    def parse(cls, body: Object) -> Self:
        owners, status = body["metadata"].get("ownerReferences", []), body.get("status", {})
        due = body["metadata"].get("deletionTimestamp")
        return cls(
            *_identity(body),
            due=datetime.fromisoformat(due) if due else None,
            job_uid=next((each["uid"] for each in owners if each["kind"] == "Job"), None),
            phase=status.get("phase", "Pending"),
            trouble=_trouble(status),
            evicted="deletionTimestamp" in body["metadata"]
            or any(
                each["type"] == "DisruptionTarget" and each["status"] == "True"
                for each in status.get("conditions", [])
            ),
        )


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
