"""The Job that runs a run's pods."""

import hashlib
import math
from collections.abc import Collection, Mapping

from kubernetes.utils import parse_quantity

from isotune.controller import kueue
from isotune.controller.affinity import Pin, away_from, on_whole_gpus
from isotune.controller.api_server import Object
from isotune.controller.objects import (
    AVOIDED_ANNOTATION,
    DEFAULTS_ANNOTATION,
    ORDER_ANNOTATION,
    PIN_ANNOTATION,
    PRIORITY_LABEL,
    RUNNER_CONTAINER,
    Order,
    owner_reference,
)
from isotune.controller.settings import Settings
from isotune.schema import names
from isotune.schema.registry import is_host
from isotune.schema.run import TuningRun
from isotune.schema.runner import Resources, RunnerSettings
from isotune.schema.spec import Spec

_TOKEN_FOLDER = "/var/run/secrets/isotune"
_LONGEST_NAME = 63
_CPU_RUN_MEMORY = "4Gi"
_DISRUPTED = {"type": "DisruptionTarget", "status": "True"}
# Ours, and those by which a deployment tool would take the Job for its own, and prune it.
_KEPT_BACK = (f"{names.GROUP}/", "app.kubernetes.io/instance", "argocd.argoproj.io/", "applyset.")


def settings_digest(spec: Spec) -> str:
    """Changes when a running Job would no longer be the one that the spec asks for."""
    labels = {key: value for key, value in spec.runner.labels.items() if key != PRIORITY_LABEL}
    runner = spec.runner.model_copy(update={"labels": labels})
    text = f"{spec.device.count} {runner.model_dump_json(exclude_defaults=True)}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def defaults_digest(spec: Spec, settings: Settings) -> str:
    """Changes with the chart's values for runners."""
    unused = {"image"} if spec.runner.image else None
    values = settings.runner_defaults.model_dump_json(exclude_defaults=True, exclude=unused)
    text = f"{values} {settings.pull_policy} {settings.gpu_resource}"
    text += f" {settings.device_class}" if settings.device_class else ""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def runner_job(
    run: TuningRun, order: Order, settings: Settings, pin: Pin, avoided: Collection[str] = ()
) -> Object:
    name, uid = run.metadata.name, run.metadata.uid or ""
    own, defaults = run.spec.runner, settings.runner_defaults
    labels = (defaults.labels | own.labels) | {
        "app.kubernetes.io/managed-by": "isotune",
        names.RUN_LABEL: _shortened(name, _LONGEST_NAME),
        names.RUN_UID_LABEL: uid,
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            # The same order always gives the same name, so a repeated creation is refused.
            "name": job_name(run, f"{order.generation}-{order.attempt}"),
            "labels": _passed_on(run.metadata.labels or {}) | labels,
            "annotations": {
                **kueue.annotations_for_job(run),
                **({AVOIDED_ANNOTATION: " ".join(sorted(avoided))} if avoided else {}),
                ORDER_ANNOTATION: str(order),
                PIN_ANNOTATION: pin.digest,
                DEFAULTS_ANNOTATION: defaults_digest(run.spec, settings),
            },
            "ownerReferences": [owner_reference(run)],
        },
        "spec": {
            # With no `completions` it is a work queue: it ends when its pods do.
            "parallelism": run.spec.device.count,
            # Only ever set here, so that no pod starts before Kueue has seen the Job.
            "suspend": kueue.queue_of(run.spec) is not None,
            "backoffLimit": run.spec.device.count,
            "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [_DISRUPTED]}]},
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": defaults.annotations | own.annotations,
                },
                "spec": _pod(run.spec, settings, pin, avoided),
            },
        },
    }


def job_name(run: TuningRun, ending: str) -> str:
    suffix = f"-{(run.metadata.uid or '')[:6]}-{ending}"
    return _shortened(run.metadata.name.replace(".", "-"), _LONGEST_NAME - len(suffix)) + suffix


def _passed_on(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if not key.startswith(_KEPT_BACK)}


def _pod(spec: Spec, settings: Settings, pin: Pin, avoided: Collection[str]) -> Object:
    own, defaults = spec.runner, settings.runner_defaults
    gpu_taints = [
        {"key": key, "operator": "Exists", "effect": "NoSchedule"}
        for key in dict.fromkeys((settings.gpu_resource, names.GPU_RESOURCE))
    ]
    token = {"audience": names.TOKEN_AUDIENCE, "expirationSeconds": 3600, "path": "token"}
    secrets = [*defaults.image_pull_secrets, *own.image_pull_secrets]
    affinity = (defaults.affinity or {}) | (own.affinity or {})
    affinity = affinity if is_host(spec.device_kind) else on_whole_gpus(affinity, pin)
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # A runner stops at once when told to. One that can't must not keep its GPU for long.
        "terminationGracePeriodSeconds": 10,
        "securityContext": _user(own, defaults) | security,
        "serviceAccountName": own.service_account_name or defaults.service_account_name,
        "nodeSelector": defaults.node_selector | own.node_selector,
        "affinity": away_from(affinity, avoided),
        "tolerations": [
            *([] if is_host(spec.device_kind) else gpu_taints),
            *defaults.tolerations,
            *own.tolerations,
        ],
        "runtimeClassName": own.runtime_class_name or defaults.runtime_class_name,
        "priorityClassName": own.priority_class_name or defaults.priority_class_name,
        "imagePullSecrets": [{"name": name} for name in dict.fromkeys(s.name for s in secrets)],
        "resourceClaims": pin.claim
        and [{"name": "gpu", "resourceClaimTemplateName": pin.claim["metadata"]["name"]}],
        "containers": [_container(spec, settings, pin)],
        "volumes": [
            {"name": "isotune-tmp", "emptyDir": {}},
            {"name": "isotune-token", "projected": {"sources": [{"serviceAccountToken": token}]}},
            *(volume.to_json() for volume in own.volumes),
        ],
    }
    return {field: value for field, value in pod.items() if value is not None}


def _user(own: RunnerSettings, defaults: RunnerSettings) -> Object:
    given = (each.security_context for each in (defaults, own))
    return {field: n for each in given if each for field, n in each.to_json().items()}


def _container(spec: Spec, settings: Settings, pin: Pin) -> Object:
    own, defaults = spec.runner, settings.runner_defaults
    variables = {each.name: each.to_json() for each in (*defaults.env, *own.env)}
    if "runAsUser" in _user(own, defaults):
        # The image knows no such user, and libraries such as PyTorch ask for a name.
        variables.setdefault("USER", {"name": "USER", "value": "isotune"})
    resources = _resources(spec, defaults.resources, None if pin.claim else settings.gpu_resource)
    resources |= {"claims": [{"name": "gpu"}]} if pin.claim else {}
    if "cpu" in resources["requests"] and "cpu" not in resources["limits"]:
        cores = str(math.ceil(parse_quantity(resources["requests"]["cpu"])))
        variables[names.CORES_VARIABLE] = {"name": names.CORES_VARIABLE, "value": cores}
    has_own_tmp = any(mount.mount_path.rstrip("/") == "/tmp" for mount in own.volume_mounts)
    return {
        "name": RUNNER_CONTAINER,
        "image": own.image or defaults.image,
        "imagePullPolicy": settings.pull_policy,
        "command": ["python", "-m", "isotune_runner", "run"],
        "env": [
            *variables.values(),
            *([{"name": names.MODEL_BY_LABEL_VARIABLE, "value": "1"}] if pin.by_label else []),
            {"name": names.LEDGER_VARIABLE, "value": settings.ledger_address},
            {"name": names.TOKEN_FILE_VARIABLE, "value": f"{_TOKEN_FOLDER}/token"},
            {
                "name": names.NODE_VARIABLE,
                "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}},
            },
        ],
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            *([] if has_own_tmp else [{"name": "isotune-tmp", "mountPath": "/tmp"}]),
            {"name": "isotune-token", "mountPath": _TOKEN_FOLDER, "readOnly": True},
            *(mount.to_json() for mount in own.volume_mounts),
        ],
    }


def _shortened(name: str, length: int) -> str:
    return name[:length].rstrip("-.")


def pod_resources(
    own: Resources | None, defaults: Resources | None, never_default: Collection[str] = ()
) -> Object:
    own, defaults = own or Resources(), defaults or Resources()
    requests, limits = own.requests.to_json(), own.limits.to_json()
    # A default request could exceed the run's own limit, so each resource comes from one side.
    named = {*requests, *limits, *never_default}
    requests |= {k: v for k, v in defaults.requests.to_json().items() if k not in named}
    limits |= {k: v for k, v in defaults.limits.to_json().items() if k not in named}
    return {"requests": requests, "limits": limits}


def _resources(spec: Spec, defaults: Resources | None, gpu: str | None) -> Object:
    """What a runner pod asks of its node: exactly one GPU, or whole cores."""
    merged = pod_resources(spec.runner.resources, defaults, ["cpu"] * is_host(spec.device_kind))
    requests, limits = merged["requests"], merged["limits"]
    if is_host(spec.device_kind):
        # The static CPU manager gives a pod cores of its own only if both of these are equal in
        # its requests and its limits, and the cores are whole.
        most = requests | limits
        cores = max(spec.device.cores, math.ceil(parse_quantity(most.get("cpu", 0))))
        exact = {"cpu": cores, "memory": most.get("memory", _CPU_RUN_MEMORY)}
    else:
        exact = {gpu: 1} if gpu else {}
    return {"requests": requests | exact, "limits": limits | exact}
