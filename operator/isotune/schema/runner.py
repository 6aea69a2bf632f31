"""`spec.runner`: what a user may say about the pods that do the work."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, PlainValidator, model_validator

from isotune.schema.model import FieldError, Input, cel, fixed, with_rules
from isotune.schema.names import GROUP
from isotune.schema.volumes import Volume, VolumeMount

_QUANTITY = r"^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$"
_OUR_VARIABLES = "^(NVIDIA_|ISOTUNE_|CUDA_VISIBLE_DEVICES$)"
_VARIABLE_ADVICE = (
    "NVIDIA_*, ISOTUNE_* and CUDA_VISIBLE_DEVICES decide which device a runner holds; remove it"
)
_BARRED_KEYS = {
    "labels": (
        (f"{GROUP}/", "belong to isotune"),
        ("app.kubernetes.io/managed-by", "belong to isotune"),
        # With the operator's, a pod in its namespace would be sent other runners' calls.
        ("app.kubernetes.io/component", "belong to isotune"),
        ("azure.workload.identity/", "would bring a service account's token"),
    ),
    "annotations": (
        (f"{GROUP}/", "belong to isotune"),
        ("cdi.k8s.io/", "would bring more devices"),
        ("nvidia.cdi.k8s.io/", "would bring more devices"),
        ("devices.gke.io/", "would bring more devices"),
        ("io.kubernetes.cri-o.", "would bring the host's devices"),
        ("container.apparmor.security.beta.kubernetes.io/", "would loosen the container"),
    ),
}


def _key_advice(prefix: str, why: str) -> str:
    return f"keys that start with {prefix} {why}; remove them"


def _key_rule(field: str, prefix: str, why: str) -> dict[str, str]:
    rule = f"!has(self.{field}) || self.{field}.all(key, !key.startsWith('{prefix}'))"
    return cel(rule, _key_advice(prefix, why), field)


def _quantity(value: Any) -> int | str:
    if isinstance(value, int | str) and re.fullmatch(_QUANTITY, str(value)):
        return value
    raise ValueError("must be a whole number, or a quantity such as 500m or 4Gi")


def _not_our_variable(name: str) -> str:
    if re.match(_OUR_VARIABLES, name):
        raise ValueError(_VARIABLE_ADVICE)
    return name


Quantity = Annotated[
    int | str,
    PlainValidator(_quantity, json_schema_input_type=int | str),
    Field(json_schema_extra={"pattern": _QUANTITY}),
]
Name = Annotated[str, Field(min_length=1, max_length=253)]
Labels = Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=64)]
KubernetesObject = dict[str, JsonValue]
"""Passed on to the API server, which checks it."""


class Amounts(Input):
    """Amounts of the host's resources. isotune itself adds the one GPU."""

    cpu: Quantity | None = None
    """Cores. Builders use them to compile in parallel."""
    memory: Quantity | None = None
    """Memory."""
    ephemeral_storage: Quantity | None = Field(None, alias="ephemeral-storage")
    """Temporary disk space."""


class Resources(Input):
    """A runner's share of its node."""

    requests: Amounts = Amounts()
    """What the scheduler sets aside."""
    limits: Amounts = Amounts()
    """What a runner may use at most."""


class Variable(Input):
    """An environment variable, as in a pod."""

    model_config = with_rules(
        cel(f"!self.name.matches('{_OUR_VARIABLES}')", _VARIABLE_ADVICE, "name")
    )

    name: Annotated[Name, Field(pattern=r"^[^=\x00]+$"), AfterValidator(_not_our_variable)]
    """The variable's name."""
    value: Annotated[str, Field(max_length=32768, pattern=r"^[^\x00]*$")] | None = None
    """Its text."""
    value_from: KubernetesObject | None = None
    """Where its text comes from, as in a pod. In a cluster only."""


class Reference(Input):
    """An object in the run's namespace."""

    name: Annotated[Name, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]
    """The object's name."""


_Id = Annotated[int, Field(ge=1, le=2**31 - 1)]


class SecurityContext(Input):
    """The IDs under which a runner works, as in a pod. None may be root's."""

    run_as_user: _Id | None = None
    """The user. If absent, the image's."""
    run_as_group: _Id | None = None
    """Its primary group."""
    fs_group: _Id | None = None
    """The group that gets access to the volumes."""


class Builders(Input):
    """Pods with no GPU that compile for the run's runners. `isotune run` starts none."""

    count: Annotated[int, Field(ge=0, le=256)]
    """How many pods. It may change while the run goes on."""
    resources: Resources | None = None
    """CPU, memory and disk for each. It builds on each of its cores. If absent, the chart's values
    for runners."""
    node_selector: Labels = {}
    """Labels that a builder's node must have."""
    tolerations: Annotated[list[KubernetesObject], Field(max_length=64)] = []
    """Taints that builders accept, as in a pod."""
    affinity: KubernetesObject | None = None
    """Scheduling rules, as in a pod."""


class RunnerSettings(Input):
    """Settings for runner pods, over the chart's defaults. `isotune run` uses only `env`."""

    model_config = with_rules(
        *map(fixed, ("image", "env", "volumes", "volumeMounts")),
        *(_key_rule(field, *each) for field, barred in _BARRED_KEYS.items() for each in barred),
    )

    image: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    """The runner image, or one built on it."""
    resources: Resources | None = None
    """CPU, memory and disk for each runner."""
    node_selector: Labels = {}
    """Labels that a runner's node must have."""
    affinity: KubernetesObject | None = None
    """Scheduling rules, as in a pod."""
    tolerations: Annotated[list[KubernetesObject], Field(max_length=64)] = []
    """Taints that runners accept, as in a pod. The GPU's own taint is always accepted."""
    runtime_class_name: Name | None = None
    """The container runtime. Some clusters need `nvidia`."""
    priority_class_name: Name | None = None
    """The pods' priority."""
    security_context: SecurityContext | None = None
    """The IDs of the pods' user, as for files on a volume."""
    service_account_name: Name | None = None
    """The pods' ServiceAccount, which must be among the chart's `allowedServiceAccounts`. They get
    no token for the Kubernetes API."""
    env: Annotated[list[Variable], Field(max_length=128)] = []
    """Environment variables for the runner, its builders and its worker."""
    volumes: Annotated[list[Volume], Field(max_length=32)] = []
    """Volumes for the pods."""
    volume_mounts: Annotated[list[VolumeMount], Field(max_length=32)] = []
    """Where a runner sees them."""
    image_pull_secrets: Annotated[list[Reference], Field(max_length=16)] = []
    """Secrets with which to pull the image."""
    labels: Labels = {}
    """Labels for the Job and its pods."""
    annotations: Annotated[dict[str, str], Field(max_length=64)] = {}
    """Annotations for the pods. The Job gets Kueue's too."""

    @model_validator(mode="after")
    def _has_no_barred_key(self) -> Self:
        for field, barred in _BARRED_KEYS.items():
            for prefix, why in barred:
                if any(key.startswith(prefix) for key in getattr(self, field)):
                    raise FieldError(field, _key_advice(prefix, why))
        return self

    @model_validator(mode="after")
    def _mounts_its_own_volumes(self) -> Self:
        for index, mount in enumerate(self.volume_mounts):
            if mount.name not in [volume.name for volume in self.volumes]:
                advice = f"{mount.name} is not among runner.volumes; add it there"
                raise FieldError(f"volumeMounts[{index}].name", advice)
        return self
