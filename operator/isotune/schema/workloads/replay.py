"""`spec.workload.replay`: recorded timings in place of a device."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, JsonValue

from isotune.schema.registry import HOST_DEVICE, DeviceKind
from isotune.schema.workloads.base import WorkloadModel


class ReplayWorkload(WorkloadModel):
    """Recorded timings in place of a device. The space is the recording's configurations."""

    file: Annotated[str, Field(min_length=1, max_length=255)]
    """A Kernel Tuner cache, T4 results, or a CSV file with a column `time` in seconds. Beside the
    manifest, it may be gzipped."""

    has_own_space = is_recorded = True
    why_not_sampled = "a replay uses no device"

    def export_details(self) -> dict[str, JsonValue]:
        return {"file": self.file}

    def named_files(self) -> dict[str, str]:
        return {"file": self.file}

    def refusals(self, measurement: Mapping[str, object]) -> dict[str, str]:
        fields = (field for field in ("cache", "clock", "warmup") if field in measurement)
        return dict.fromkeys(fields, "a replay times nothing")

    def kinds(self) -> tuple[DeviceKind]:
        return (HOST_DEVICE,)
