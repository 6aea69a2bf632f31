"""The monitors of NVIDIA GPUs."""

from collections.abc import Callable

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import driver_library, nvml, user_context
from isotune_runner.devices.cuda.context_timer import ContextTimer
from isotune_runner.devices.cuda.guard import LONGEST_GAP, NvidiaGuard
from isotune_runner.devices.cuda.memory_usage import GpuMemory
from isotune_runner.devices.cuda.sharing import is_under_mps, sharing
from isotune_runner.devices.cuda.use_detector import GpuUse
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.monitor import (
    CallTimer,
    Flusher,
    MemoryUsage,
    Monitor,
    Usage,
    UseDetector,
)


class NvidiaMonitor(Monitor):
    """Through NVML, whichever API drives the GPU."""

    def guard(self, parent: int | None = None) -> Guard:
        return NvidiaGuard(self.device)

    def usage(self) -> Usage:
        reading = nvml.read(self.device.id)
        return Usage(
            shared=sharing(self.device, reading),
            mps=is_under_mps(self.device, reading),
            exclusive=bool(self.device.exclusive or reading.exclusive),
            utilization=reading.utilization,
            memory_used=reading.memory_used,
            memory_total=reading.memory_total,
            processes=None if reading.processes is None else len(reading.processes),
        )

    def memory(self) -> MemoryUsage | None:
        return GpuMemory.of(self.device)

    def energy_counter(self) -> Callable[[], int | None] | None:
        gpu = nvml.Gpu.of(self.device.id)
        return gpu.millijoules if gpu and gpu.millijoules() is not None else None

    def variables(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": self.device.id}


class CudaMonitor(NvidiaMonitor):
    longest_gap = LONGEST_GAP

    def use_detector(self) -> UseDetector:
        return GpuUse(self.device)

    def is_open(self) -> bool:
        return driver_library.has_context()

    def synchronizer(self) -> Callable[[], None]:
        return user_context.synchronizer()

    def flusher(self) -> Flusher:
        return user_context.flushing

    def call_timer(self) -> Callable[[], CallTimer]:
        return ContextTimer


def monitor(device: DeviceInfo) -> Monitor:
    return CudaMonitor(device)
