"""A GPU's memory, and who holds it, from NVML. Asking makes no context."""

from collections.abc import Collection
from typing import Any, Self

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.processes import process_tree


class GpuMemory:
    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle

    @classmethod
    def of(cls, device: DeviceInfo) -> Self | None:
        """None for a device that NVML doesn't know, and where NVML is absent."""
        try:
            import pynvml
        except ImportError:
            return None
        try:
            pynvml.nvmlInit()
            return cls(pynvml, pynvml.nvmlDeviceGetHandleByUUID(device.id))
        except pynvml.NVMLError:
            return None

    def free(self) -> int | None:
        try:
            return int(self._nvml.nvmlDeviceGetMemoryInfo(self._handle).free)
        except self._nvml.NVMLError:
            return None

    def held_by(self, pids: Collection[int]) -> int | None:
        """In bytes. None if the driver charges nothing to any of them.

        Old drivers list the host's PIDs, or give a size of zero. Some list a thread's ID.
        """
        try:
            listed = self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
        except self._nvml.NVMLError:
            return None
        ours = {thread for pid in pids for thread in process_tree.threads(pid)}
        return sum(each.usedGpuMemory or 0 for each in listed if each.pid in ours) or None
