"""What the rest of the spec asks of each kind of workload."""

from collections.abc import Collection, Mapping

from isotune.schema.model import Input
from isotune.schema.trial import DeviceKind


class WorkloadModel(Input):
    def named_files(self) -> dict[str, str]:
        """The files that it refers to, by the field that names each."""
        return {}

    def only_kind(self) -> DeviceKind | None:
        """The one kind of device that can run it, if there is only one."""
        return None

    def knows_device(self) -> bool:
        """Whether expressions may use the names of `device_values`."""
        return False

    def has_baseline(self) -> bool:
        return False

    def refusals(self, measurement: Mapping[str, object]) -> dict[str, str]:
        """Those of these fields of `spec.measurement` that it can't honour, each with why."""
        return {}

    def check_names(self, parameters: Collection[str]) -> None:
        """Raises `FieldError` if it refers to a parameter that is not among these."""
