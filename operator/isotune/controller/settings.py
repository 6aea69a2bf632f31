"""What the chart tells the operator."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from kubernetes.utils import parse_quantity
from pydantic import ValidationError

from isotune.schema.duration import seconds
from isotune.schema.names import GPU_RESOURCE
from isotune.schema.runner import RunnerSettings

METRICS_PORT = 8080
LEDGER_PORT = 8081
RESULTS_PORT = 8082


class SettingsError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    database: str
    namespace: str
    service: str
    runner_defaults: RunnerSettings
    pull_policy: str = "IfNotPresent"
    namespaces: tuple[str, ...] = ()
    """Those whose runs it serves. If there are none, it serves all."""
    gpu_resource: str = GPU_RESOURCE
    retention: float = 7 * 24 * 3600
    """How many seconds a deleted run stays in the ledger."""
    quota: str = ""
    """Of each namespace in the ledger, as a quantity of bytes. If empty, there is none."""
    service_accounts: tuple[str, ...] = ()
    """Those that a run may name."""
    lease: str | None = None
    """The name of the Lease by which replicas choose one to reconcile, if there may be several."""
    device_class: str | None = None
    """Set if runners get their GPU through a claim, and not from a device plugin."""

    @property
    def quota_bytes(self) -> float:
        return float(parse_quantity(self.quota)) if self.quota else math.inf

    @property
    def ledger_address(self) -> str:
        return f"http://{self.service}.{self.namespace}.svc:{LEDGER_PORT}"

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        try:
            return cls(
                database=environment["ISOTUNE_DATABASE"],
                namespace=environment["ISOTUNE_NAMESPACE"],
                service=environment["ISOTUNE_SERVICE"],
                runner_defaults=RunnerSettings.model_validate_json(
                    environment["ISOTUNE_RUNNER_DEFAULTS"]
                ),
                pull_policy=environment.get("ISOTUNE_RUNNER_PULL_POLICY") or cls.pull_policy,
                gpu_resource=environment.get("ISOTUNE_GPU_RESOURCE") or cls.gpu_resource,
                retention=seconds(environment.get("ISOTUNE_RETENTION") or f"{cls.retention}s"),
                lease=environment.get("ISOTUNE_LEASE") or None,
                device_class=environment.get("ISOTUNE_DEVICE_CLASS") or None,
                quota=environment.get("ISOTUNE_NAMESPACE_QUOTA", ""),
                service_accounts=tuple(environment.get("ISOTUNE_SERVICE_ACCOUNTS", "").split()),
                namespaces=tuple(environment.get("ISOTUNE_NAMESPACES", "").split()),
            )
        except KeyError as error:
            raise SettingsError(f"{error.args[0]} is not set; install with the chart") from None
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, ("runner", *first["loc"])))
            raise SettingsError(f"the chart's value {field} is wrong: {first['msg']}") from None
